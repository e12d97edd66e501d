package plan_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/world"
)

// TestMain seeds the property tests. -rapid.seed=0 makes them random.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "500")
	m.Run()
}

func TestNoRankIsHeldTwiceAndEveryPodGetsOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, settings := world.New(), protocol.PodSettings{}
		if rapid.Bool().Draw(t, "declared") {
			settings.Roles = []protocol.RoleSize{{Name: "b"}, {Name: "a", Size: 2}}
		}
		owners := []*workload.Workload{w.Workload("a", 2, false), w.Workload("b", 2, true)}
		onPod := func(change func(*facts.Pod)) func(*rapid.T) {
			return func(t *rapid.T) {
				if len(w.Pods) > 0 {
					change(w.Pods[rapid.IntRange(0, len(w.Pods)-1).Draw(t, "pod")])
				}
			}
		}
		which := rapid.IntRange(0, 1)
		t.Repeat(map[string]func(*rapid.T){
			"create": func(t *rapid.T) {
				w.Pod(owners[which.Draw(t, "owner")], rapid.IntRange(0, 3).Draw(t, "index"), settings)
			},
			"scale": func(t *rapid.T) { owners[which.Draw(t, "owner")].Size = rapid.IntRange(0, 4).Draw(t, "size") },
			"remake": func(t *rapid.T) {
				i := which.Draw(t, "owner")
				owners[i].Gone = true
				owners[i] = w.Workload(owners[i].Name, 2, owners[i].Indexed)
			},
			"delete":     onPod(func(pod *facts.Pod) { pod.DeletionTimestamp = &metav1.Time{Time: w.Now} }),
			"succeed":    onPod(func(pod *facts.Pod) { pod.Status.Phase = corev1.PodSucceeded }),
			"remove":     onPod(func(pod *facts.Pod) { w.Remove(pod.Pod) }),
			"lose state": func(*rapid.T) { w.State = facts.State{} },
			"crash":      func(*rapid.T) { w.Pass(false) },
			"plan":       func(t *rapid.T) { w.After(time.Duration(rapid.IntRange(0, 40).Draw(t, "seconds")) * time.Second) },
			"": func(t *rapid.T) {
				held := map[string]bool{}
				for _, pod := range w.Pods {
					rank, index := fmt.Sprint(pod.Rank), fmt.Sprint(pod.Role, pod.Index)
					if pod.Told && !pod.Stopped() {
						if held[rank] || held[index] {
							t.Fatalf("rank %s or index %s is held twice", rank, index)
						}
						held[rank], held[index] = true, true
					}
				}
			},
		})
		w.Pods = slices.DeleteFunc(w.Pods, func(pod *facts.Pod) bool { return pod.DeletionTimestamp != nil || w.Workloads[pod.Owner].Gone })
		w.After(time.Minute)
		for _, pod := range w.Pods {
			if pod.Role == "a" && pod.Active() && !pod.Told {
				t.Fatalf("%s is held for ever: %+v", pod.Name, w.Plan.Notes)
			}
		}
		w.Pass(true)
		if len(w.Plan.Updates) > 0 {
			t.Fatalf("the plan does not settle: %+v", w.Plan.Updates[0])
		}
	})
}

// The state and the annotations here are format 1, which every later release must read.
func TestStoredStateIsRead(t *testing.T) {
	w := world.New()
	o := w.Workload("a", 2, false)
	member, err := protocol.ParsePodSettings(`{"v":1,"roles":[{"name":"a","size":2}],"frameworks":["jax"]}`)
	if err != nil {
		t.Fatal(err)
	}
	running, promised := w.Pod(o, 0, *member), w.Pod(o, 1, *member)
	running.Annotations = map[string]string{protocol.RankAnnotation: "0", protocol.IndexAnnotation: "0"}
	w.Pods[0] = facts.NewPod(running, member, o.UID)
	w.State, _ = facts.ParseState(&corev1.ConfigMap{Data: map[string]string{
		"roster.json": `{"v":1,"roles":[{"name":"a","workload":{"kind":"Job","name":"a","uid":"a1"},"seats":[{"r":0,"p":"2"},{"r":7,"p":"3"}]}]}`,
	}})
	w.After(0)
	expect.Equal(t, world.Ranks(promised), "7")
	expect.Equal(t, promised.Annotations[protocol.FrameworkRankAnnotation("jax")], "1")
}

func TestAPlanLeavesItsFactsAsTheyAre(t *testing.T) {
	w := world.New()
	o := w.Workload("a", 3, false)
	settings := protocol.PodSettings{Wait: &protocol.Wait{In: "main", Timeout: time.Hour}, Saved: []string{"main"}, Until: []string{"a"}}
	w.Delete(w.Pod(o, 0, settings))
	w.Pod(o, 1, settings)
	w.After(time.Minute)
	w.Pod(o, 2, settings)
	read := func() string {
		text := protocol.Encode(w.State)
		for _, pod := range w.Pods {
			text += fmt.Sprint(pod.Held, pod.GaveUp, pod.Index, pod.Rank, pod.Annotations, protocol.Encode(pod.Signal()))
		}
		return text
	}
	before := read()
	plan.For(&w.Job)
	expect.Equal(t, read(), before)
}

func TestHoldingAllTakesBackTheReleases(t *testing.T) {
	w := world.New()
	w.Pod(w.Workload("a", 1, true), 0, protocol.PodSettings{})
	w.Pass(false)
	w.Plan.HoldAll(note.ObjectRefused, errors.New("over quota"))
	expect.Equal(t, len(w.Plan.Updates), 0)
	expect.Equal(t, w.Notes(), []string{"ObjectRefused: over quota"})
}
