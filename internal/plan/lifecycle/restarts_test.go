package lifecycle_test

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/world"
)

func restarting(containers ...string) protocol.PodSettings {
	s := waitsFor("")
	s.Wait.Group, s.Restarts = true, &protocol.Restarts{Max: 3, Containers: append([]string{"main"}, containers...)}
	return s
}

var (
	started = protocol.Tally{Started: 1}
	crash   = &protocol.Cause{Kind: protocol.Exited, Member: "a-1", Node: "node", ExitCode: 137}
)

func TestAGroupLeavesOtherRolesAloneAndARestartWritesToNoPod(t *testing.T) {
	w := world.New()
	other, a := w.Workload("other", 1, true), w.Workload("a", 2, true)
	other.Created = w.Now.Add(-time.Second)
	a.FailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{
		{Action: batchv1.PodFailurePolicyActionCount, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: "In", Values: []int32{2}}},
		{Action: batchv1.PodFailurePolicyActionFailJob, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: "In", Values: []int32{2, 3}}},
	}}
	outsider := w.Pod(other, 0, protocol.PodSettings{})
	first := w.Pod(a, 0, restarting())
	second := w.Pod(a, 1, restarting())
	outsider.Status.PodIP = "ip0"
	w.After(0)
	want := protocol.Group{Epoch: w.Attempts.Epoch, Coordinator: "a-0.j-peers.n.svc.c", CoordinatorRank: 1, RoleSize: 2, Fatal: map[string][]byte{"main": {3}}}
	expect.Equal(t, world.Signal(second).Group, &want)
	want.Ranks = [][2]int{{1, 2}}
	expect.Equal(t, world.Signal(first).Group, &want)
	expect.Equal(t, world.Signal(outsider).Group, nil)
	expect.Equal(t, len(told(first)), 2)

	w.After(time.Hour)
	w.Report(protocol.AttemptsReport{Tally: protocol.Tally{Started: 2, Settled: 1, Restarts: 1}, History: []protocol.Attempt{{Ended: w.Now, Cause: crash}, {Number: 1}}})
	w.Pass(true)
	expect.Equal(t, len(w.Plan.Updates), 0)
	expect.Equal(t, w.Notes(), []string{"Restarted: attempt 0 failed, and all members restart: a-1 on node node exited with 137 (signal 9)"})
}

func TestALauncherStartsAfterItsWorkersAndNoAttemptStartsWithoutIt(t *testing.T) {
	w := world.New()
	works := restarting()
	launches := restarting()
	works.Until, launches.Wait = []string{"launcher"}, waitsFor("worker").Wait
	worker := w.Pod(w.Workload("worker", 1, true), 0, works)
	w.After(time.Second)
	expect.Equal(t, world.Signal(worker).Group.Ranks, nil)
	launcher := w.Pod(w.Workload("launcher", 1, false), 0, launches)
	w.After(0)
	expect.Equal(t, *world.Signal(worker).Group, protocol.Group{Epoch: w.Attempts.Epoch, Coordinator: "worker-0.j-peers.n.svc.c", Ranks: [][2]int{{0, 1}}, RoleSize: 1, Awaited: true})
	expect.Equal(t, world.Signal(launcher).Group.Stage, 1)
	// The workers are not Ready, and will not be until the launcher is there.
	expect.Equal(t, len(told(launcher)), 2)
}

func TestAReplacementLearnsTheCountAndHowTheLastPodEnded(t *testing.T) {
	w := world.New()
	a := w.Workload("a", 2, true)
	w.Pod(a, 0, restarting("helper"))
	died := w.Pod(a, 1, restarting("helper"))
	w.After(0)
	w.Report(protocol.AttemptsReport{Tally: started, Missing: []int{1}})
	w.Run(died, "helper")
	w.Exit(died, "main", 137, "")
	w.After(time.Second)
	expect.Equal(t, died.Spec.ActiveDeadlineSeconds, new(int64(1)))

	w.Exit(died, "helper", 143, protocol.Ending{Sentence: "stopped"}.Message())
	died.Status.Phase = corev1.PodFailed
	w.After(0)
	expect.Equal(t, w.Notes(), []string{"WaitingForAttempt: waiting to start attempt 1: a-1 has no pod (if none comes, see the FailedCreate Events of Job a)"})
	next := w.Pod(a, 1, restarting("helper"))
	next.Status.PodIP = ""
	w.Run(next, protocol.BarrierContainer)
	w.After(0)
	joining := world.Signal(next).Joining
	expect.Equal(t, joining.Tally, started)
	expect.Equal(t, joining.Stopped, string(died.UID))
	expect.Equal(t, joining.Died.String(), "the container main of a-1 on node node died with 137 (signal 9)")
	w.After(time.Hour)
	expect.Equal(t, world.Signal(next).Start, nil)
}

func TestAVerdictReachesLatePodsAndOutlastsARole(t *testing.T) {
	w, saves := world.New(), restarting()
	saves.Saved = []string{"main"}
	a, b := w.Workload("a", 1, true), w.Workload("b", 2, true)
	done := w.Pod(a, 0, saves)
	saved := w.Pod(b, 0, saves)
	lost := w.Pod(b, 1, saves)
	w.After(0)
	verdict := &protocol.Verdict{}
	w.Report(protocol.AttemptsReport{Tally: protocol.Tally{Started: 1, Settled: 1}, Verdict: verdict})
	w.After(time.Second)
	expect.Equal(t, world.Signal(lost).Group.Verdict, nil)
	w.After(3 * time.Second)
	expect.Equal(t, world.Signal(lost).Group.Verdict, verdict)

	w.Exit(saved, "main", 0, "")
	w.Exit(saved, protocol.PersistContainer, 0, protocol.Ending{Sentence: "saved", Saved: map[string]protocol.Receipt{"main": {}}}.Message())
	done.Status.Phase = corev1.PodSucceeded
	saved.Status.Phase = corev1.PodFailed
	lost.Status.Phase = corev1.PodFailed
	a.Finished = w.Now
	first, second := w.Pod(b, 0, saves), w.Pod(b, 1, saves)
	newcomer := w.Pod(w.Workload("c", 1, true), 0, saves)
	w.After(time.Second)
	for pod, want := range map[*corev1.Pod]bool{first: true, second: false} {
		expect.Equal(t, world.Signal(pod).Group.Verdict, verdict)
		expect.Equal(t, world.Signal(pod).Group.Saved, want)
	}
	expect.Equal(t, world.Signal(newcomer).Group, nil)
	b.Finished = w.Now
	first.Status.Phase = corev1.PodSucceeded
	second.Status.Phase = corev1.PodSucceeded
	w.After(time.Second)
	expect.Equal(t, world.Signal(newcomer).Group.Verdict, nil)
	expect.Equal(t, w.Attempts.Tally, protocol.Tally{})
}

func TestAGroupFailsWhenARoleLeavesForGood(t *testing.T) {
	w := world.New()
	a, b := w.Workload("a", 1, true), w.Workload("b", 1, true)
	stays, goes := w.Pod(a, 0, restarting()), w.Pod(b, 0, restarting())
	stays.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	w.After(0)
	w.Report(protocol.AttemptsReport{Tally: started})
	b.Gone = true
	w.Remove(goes)
	w.After(time.Second)
	expect.Equal(t, w.Attempts.Verdict, nil)
	w.After(time.Minute)
	w.After(time.Minute)
	expect.Equal(t, world.Signal(stays).Group.Verdict.Cause.String(), "the role b has left the job")
	w.Exit(stays, "main", protocol.ExitPeerFailed, protocol.Ending{Sentence: "failed"}.Message())
	w.After(0)
	expect.Equal(t, stays.Spec.ActiveDeadlineSeconds, new(int64(1)))
}

func TestAPodIsRemovedOnlyIfKubernetesAndAMemberHaveLostIt(t *testing.T) {
	for name, c := range map[string]struct {
		lost     []int
		notReady bool
		age      time.Duration
		want     []string
	}{
		"both":                        {[]int{1}, true, 0, []string{"a-1"}},
		"the coordinator, and so all": {[]int{0}, true, 0, []string{"a-0", "a-1"}},
		"only a member":               {[]int{1}, false, 0, nil},
		"only Kubernetes":             {nil, true, 0, nil},
		"a member, long ago":          {[]int{1}, true, 2 * time.Minute, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New()
			a := w.Workload("a", 3, true)
			pods := []*corev1.Pod{w.Pod(a, 0, restarting()), w.Pod(a, 1, restarting()), w.Pod(a, 2, restarting())}
			w.Pod(w.Workload("other", 1, true), 0, protocol.PodSettings{})
			pods[2].Spec.NodeName, w.NotReady = "healthy", map[string]bool{"node": c.notReady}
			removed := func() (names []string) {
				for _, u := range w.Plan.Updates {
					if u.Remove {
						names = append(names, u.Pod.Name)
					}
				}
				return names
			}
			w.After(0)
			w.Report(protocol.AttemptsReport{Tally: started, Lost: c.lost})
			w.After(c.age)
			expect.Equal(t, removed(), c.want)

			pods[1].Status.Phase, pods[1].Status.Conditions = corev1.PodFailed, []corev1.PodCondition{{Type: corev1.DisruptionTarget, Reason: facts.LostReason}}
			w.After(time.Hour)
			expect.Equal(t, removed(), []string{"a-1"})
		})
	}
}

func TestOnlyAnEvictionForAFullDiskIsADeath(t *testing.T) {
	for message, want := range map[string]bool{
		"The node was low on resource: ephemeral-storage. Threshold quantity: 1Gi":    true,
		"Pod ephemeral local storage usage exceeds the total limit of containers 1Gi": true,
		"The node was low on resource: memory. Threshold quantity: 100Mi":             false,
	} {
		w := world.New()
		a := w.Workload("a", 2, true)
		saving := restarting()
		saving.Checkpoint = "s3://b"
		w.Pod(a, 0, saving)
		evicted := w.Pod(a, 1, saving)
		w.After(0)
		w.Exit(evicted, "main", 143, protocol.Ending{Sentence: "stopped"}.Message())
		evicted.Status.Phase, evicted.Status.Reason, evicted.Status.Message = corev1.PodFailed, "Evicted", message
		next := w.Pod(a, 1, saving)
		next.Status.PodIP = ""
		w.Run(next, protocol.BarrierContainer)
		w.After(0)
		died := world.Signal(next).Joining.Died
		expect.Equal(t, died != nil && died.Detail == protocol.FullDisk, want)
	}
}
