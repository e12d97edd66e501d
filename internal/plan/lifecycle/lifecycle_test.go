package lifecycle_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/world"
)

var saves = protocol.PodSettings{Saved: []string{"main"}, SavedTo: "secret://out", Reports: true}

func TestAPodWaitsForWhatItNeedsAndForItsRanksLastHolder(t *testing.T) {
	w := world.New()
	o := w.Workload("a", 1, true)
	first := w.Pod(o, 0, protocol.PodSettings{})
	first.Spec.Containers = []corev1.Container{*expect.YAML[corev1.Container](`{envFrom: [{secretRef: {name: s}}]}`)}
	w.Absent = map[facts.Need]bool{{Kind: "Secret", Name: "s"}: true}
	w.After(0)
	expect.Equal(t, w.Notes(), []string{"MissingReference: waiting for Secret s: create what is missing, or correct the name"})
	w.Absent = nil
	w.After(0)
	w.Delete(first)
	second := w.Pod(o, 0, protocol.PodSettings{})
	w.After(time.Minute)
	expect.Equal(t, w.Notes(), []string{"WaitingForRank: waiting for pod a-0, which holds this rank, to stop; it is past its grace period, so its node may be lost: " + note.LostNodeAdvice("node")})
	w.Remove(first)
	w.After(0)
	expect.Equal(t, world.Ranks(first, second), "0 0")
}

func TestFilesAreRefreshedOnceTheRosterHasSettled(t *testing.T) {
	w := world.New()
	o := w.Workload("a", 1, true)
	pod := w.Pod(o, 0, protocol.PodSettings{})
	w.After(0)
	before := pod.Annotations[protocol.FilesAnnotation]
	o.Size = 2
	w.After(0)
	expect.Equal(t, pod.Annotations[protocol.FilesAnnotation], before)
	w.After(time.Second)
	expect.Equal(t, pod.Annotations[protocol.FilesAnnotation], w.State.Files)
}

func TestUntilHeedsOnlyItsOwnRun(t *testing.T) {
	for _, c := range []struct {
		end  func(w *world.World, o *workload.Workload, pod *corev1.Pod)
		want protocol.Stop
	}{
		{func(w *world.World, o *workload.Workload, _ *corev1.Pod) { o.Finished = w.Now }, protocol.Stop{Reason: "launcher succeeded"}},
		{func(w *world.World, o *workload.Workload, pod *corev1.Pod) {
			o.Finished = w.Now
			o.Failed = true
			pod.Status.Phase = corev1.PodFailed
			w.Exit(pod, "main", 7, "")
		}, protocol.Stop{ExitCode: 7, Reason: "launcher failed with exit code 7"}},
		{func(_ *world.World, o *workload.Workload, _ *corev1.Pod) { o.Gone = true }, protocol.Stop{ExitCode: 1, Reason: "launcher went away without finishing"}},
	} {
		w, until := world.New(), protocol.PodSettings{Until: []string{"launcher"}}
		launcher, workers := w.Workload("launcher", 1, true), w.Workload("worker", 1, true)
		leader, first := w.Pod(launcher, 0, protocol.PodSettings{}), w.Pod(workers, 0, until)
		w.After(time.Second)
		expect.Equal(t, world.Signal(first).Stop, nil)
		c.end(w, launcher, leader)
		w.After(0)
		w.After(30 * time.Second)
		expect.Equal(t, world.Signal(first).Stop, &c.want)

		workers.Gone = true
		w.Remove(leader)
		w.Remove(first)
		second := w.Pod(w.Workload("worker", 1, true), 0, until)
		w.After(time.Hour)
		expect.Equal(t, world.Ranks(second), "0")
		expect.Equal(t, world.Signal(second).Stop, nil)
	}
}

func TestAPodIsToldWhoItIsAndThenToSave(t *testing.T) {
	w := world.New()
	w.CA = "first"
	pod := w.Pod(w.Workload("a", 2, true), 1, saves)
	pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	w.After(0)
	want := &protocol.Signal{Version: 1, CA: "first", Sent: w.Now.UnixMilli(), Writer: &protocol.Writer{
		Author: protocol.Author{Workload: "a1", Member: "a-1"}, Run: []string{"a1"}, Ungated: w.Now, RunID: w.State.Run.ID, Roles: []protocol.RunRole{{Name: "a", Workload: "a1", Members: 2}},
	}}
	w.Exit(pod, "main", 1, "")
	w.After(0)
	expect.Equal(t, world.Signal(pod), want)

	pod.Annotations[protocol.SignalAnnotation] = "damaged"
	w.Exit(pod, "main", 0, "")
	w.CA = "second"
	w.After(0)
	w.After(time.Hour)
	want.CA = "second"
	want.Save = &protocol.Save{ExitCodes: map[string]int32{"main": 0}, CA: "second"}
	want.Repeats = 3
	expect.Equal(t, world.Signal(pod), want)
}

func TestWhatTheAgentSaysBecomesANoteAndMayFailThePod(t *testing.T) {
	const never, onFailure, always = corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure, corev1.RestartPolicyAlways
	doubtful := protocol.Ending{Sentence: "m", Warnings: []protocol.Warning{{Kind: protocol.DoubtfulInput, Message: "w"}, {Kind: "MadeUp"}}}.Message()
	for _, c := range []struct {
		policy             corev1.RestartPolicy
		container, message string
		code               int32
		note               string
		fails              bool
	}{
		{never, protocol.WaiterContainer, "jobwire: saved 1 file", 0, "OutputSaved: saved 1 file", false},
		{never, protocol.WaiterContainer, protocol.Ending{Sentence: "m", PassedOn: true}.Message(), 74, "OutputNotSaved: m", false},
		{never, protocol.WaiterContainer, "jobwire: m", 74, "OutputNotSaved: m", true},
		{never, protocol.SetupContainer, doubtful, 0, "DoubtfulInput: w", false},
		{never, protocol.SetupContainer, "jobwire: m", 74, "InputNotFetched: m", false},
		{onFailure, protocol.SetupContainer, "jobwire: m", 74, "InputNotFetched: m", true},
		{always, protocol.SetupContainer, "jobwire: m", 74, "InputNotFetched: m", false},
		{onFailure, protocol.BarrierContainer, "jobwire: m", 75, "", true},
		{onFailure, "main", "jobwire: m", 75, "", false},
	} {
		w := world.New()
		pod := w.Pod(w.Workload("a", 1, true), 0, saves)
		pod.Spec.RestartPolicy = c.policy
		w.Exit(pod, c.container, c.code, c.message)
		if c.policy == onFailure {
			w.After(0)
			expect.Equal(t, pod.Spec.ActiveDeadlineSeconds, nil)
			pod.Status.ContainerStatuses[len(pod.Status.ContainerStatuses)-1].RestartCount = 1
		}
		w.After(0)
		expect.Equal(t, fmt.Sprint(c, strings.Join(w.Notes(), "; "), pod.Spec.ActiveDeadlineSeconds != nil), fmt.Sprint(c, c.note, c.fails))
	}
}

func TestAdvice(t *testing.T) {
	for want, change := range map[string]func(*facts.Pod, *workload.Workload){
		"": func(*facts.Pod, *workload.Workload) {},
		`NoService: the subdomain "own" is yours to serve, and no headless Service of that name selects the pods, so their names do not resolve; create one, or remove the subdomain`: func(pod *facts.Pod, _ *workload.Workload) {
			pod.Spec.Subdomain = "own"
		},
		`MissingPods: the pods run until the role "z" ends, and the job has no such pods`:             func(pod *facts.Pod, _ *workload.Workload) { pod.Settings.Until = []string{"z"} },
		"MissingPods: role a has 1 of 2 pods (if no more come, see the FailedCreate Events of Job a)": func(_ *facts.Pod, o *workload.Workload) { o.Size, o.Parallelism = 2, 2 },
		`DoubtfulSettings: jobwire.io/publish-not-ready: "false" takes effect only if every role of the job has it`: func(pod *facts.Pod, _ *workload.Workload) {
			pod.Settings.ReadyOnly = true
		},
		`DoubtfulSettings: under strict mTLS, Istio's sidecar refuses members' connections to each other, since the job's Service lists no ports; give the pods the label sidecar.istio.io/inject: "false"`: func(pod *facts.Pod, _ *workload.Workload) {
			world.Set(pod.Pod, "istio-proxy", corev1.ContainerState{})
		},
	} {
		w := world.New()
		o := w.Workload("a", 1, true)
		w.Pod(o, 0, protocol.PodSettings{})
		w.Pod(w.Workload("b", 1, true), 0, protocol.PodSettings{})
		change(w.Pods[0], o)
		w.After(time.Minute)
		expect.Equal(t, strings.Join(w.Notes(), "; "), want)
	}
}

func TestTheSignalToSaveIsRepeatedUntilItShowsAnEffect(t *testing.T) {
	for report, want := range map[string]int{"": 4, `{"progress":{"bytes":1}}`: 0, `{"retrying":"away"}`: 0} {
		w := world.New()
		pod := w.Pod(w.Workload("a", 1, true), 0, saves)
		w.After(0)
		w.Exit(pod, "main", 0, "")
		w.After(0)
		pod.Annotations[protocol.ReportAnnotation(protocol.PersistContainer)] = report
		w.After(time.Minute)
		w.After(time.Minute)
		expect.Equal(t, world.Signal(pod).Repeats, want)
	}
}

func TestEachCommitThatMembersReadIsNamed(t *testing.T) {
	w := world.New()
	o := w.Workload("a", 3, true)
	for i, commit := range []string{"1", "1", "2"} {
		pinned := protocol.Warning{Kind: protocol.InputPinned, Input: "m", Commit: commit, Message: "at " + commit}
		w.Exit(w.Pod(o, i, saves), protocol.SetupContainer, 0, protocol.Ending{Sentence: "m", Warnings: []protocol.Warning{pinned}}.Message())
	}
	w.After(0)
	expect.Equal(t, w.Notes(), []string{"InputPinned: at 1", "InputPinned: at 2"})
}

func TestRanksBeyondSixteenBitsAreKeptInASmallRoster(t *testing.T) {
	w := world.New()
	w.Pod(w.Workload("a", 1, true), 0, protocol.PodSettings{OwnHosts: true})
	last := w.Pod(w.Workload("b", 99_999, true), 99_998, protocol.PodSettings{OwnHosts: true})
	w.Pass(true)
	w.Pass(true)
	expect.Equal(t, fmt.Sprint(world.Ranks(last), " ", len(w.Plan.Updates), len(w.State.Role("b").Seats)), "99999 0 99999")
	expect.Equal(t, protocol.Encode(w.State.Role("b").Seats), `[{"r":1,"more":99998}]`)
}
