package controller

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"jobwire.io/jobwire/internal/manager/metrics"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/lifecycle"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/world"
)

func observed(w *world.World) *observe.Observation {
	return &observe.Observation{Job: &w.Job, Plan: w.Plan}
}

func TestWhenANoteBecomesAnEvent(t *testing.T) {
	type moment struct {
		after   time.Duration
		message string
		events  int
	}
	start := world.New().Now
	for name, c := range map[string]struct {
		note    note.Note
		moments []moment
	}{
		"a warning, on the pod and its workload": {note.Note{}, []moment{{0, "a", 2}, {time.Second, "b", 0}, {quiet, "b", 2}, {time.Minute, "b", 0}, {repeat, "b", 2}}},
		"a usual wait":                           {note.Note{Usual: true}, []moment{{0, "a", 0}, {quiet, "a", 2}}},
		"good news, on the pod alone":            {note.Note{Usual: true, At: start}, []moment{{0, "a", 1}, {repeat, "a", 0}}},
		"what an earlier leader has told":        {note.Note{At: start.Add(-time.Hour)}, []moment{{0, "a", 0}}},
	} {
		w, events := world.New(), record.NewFakeRecorder(10)
		r := &reporter{events: events, metrics: metrics.New(prometheus.NewRegistry(), time.Now), started: start, jobs: map[types.NamespacedName]report{}}
		w.Pod(w.Workload("a", 1, true), 0, protocol.PodSettings{})
		for i, m := range c.moments {
			w.After(m.after)
			c.note.Message, events.Events = m.message, make(chan string, 10)
			w.Plan.On(w.Pods[0], c.note)
			r.report(t.Context(), observed(w))
			expect.Equal(t, fmt.Sprint(name, i, len(events.Events)), fmt.Sprint(name, i, m.events))
		}
	}
}

func TestObjectsAreOwnedByTheWorkloadAndByPodsThatMayOutliveIt(t *testing.T) {
	w := world.New()
	o := w.Workload("a", 2, true)
	first, second := w.Pod(o, 0, protocol.PodSettings{}), w.Pod(o, 1, protocol.PodSettings{})
	var have []metav1.OwnerReference
	settle := func() (names []string) {
		w.After(0)
		if owners := ownersOf(observed(w)); !owners.satisfiedBy(have) {
			have = owners.addedTo(have)
		}
		for _, ref := range have {
			names = append(names, ref.Name)
		}
		return names
	}
	expect.Equal(t, settle(), []string{"a", "a-0", "a-1"})
	w.Remove(first)
	expect.Equal(t, settle(), []string{"a", "a-0", "a-1"})
	w.Remove(second)
	w.Pod(o, 1, protocol.PodSettings{})
	expect.Equal(t, settle(), []string{"a", "a-1"})
}

func TestAPatchLiftsOnlyJobwiresGateOfThatVeryPod(t *testing.T) {
	pod := facts.NewPod(expect.YAML[corev1.Pod](`{metadata: {uid: u}, spec: {schedulingGates: [{name: other}]}}`), nil, "")
	for want, u := range map[string]*lifecycle.Update{
		`{"metadata":{"uid":"u","annotations":{"a":"b"}}}`: {Pod: pod, Annotations: map[string]string{"a": "b"}},
		`{"metadata":{"uid":"u"},"spec":{"schedulingGates":[{"$patch":"delete","name":"jobwire.io/hold"}],"activeDeadlineSeconds":1}}`: {Pod: pod, Ungate: true, Fail: true},
	} {
		expect.Equal(t, string(expect.Must(patchFor(u).Data(nil))), want)
	}
}
