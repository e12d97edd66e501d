package lifecycle_test

import (
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/lifecycle"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/world"
)

// group is the docs' Job, of two members, in its first attempt.
type group struct {
	*world.World
	owner *workload.Workload
	pods  []*corev1.Pod
}

func newGroup() group {
	w := world.New()
	w.RemovesLostPods, w.SkipsBackoff = true, true
	g := group{World: w, owner: w.Workload("a", 2, true)}
	g.owner.Batch, g.owner.BackoffLimit, g.owner.FailurePolicy = true, new(int32(6)), kube.FailurePolicy()
	g.pods = []*corev1.Pod{g.member(0), g.member(1)}
	w.After(0)
	w.Report(protocol.AttemptsReport{Tally: started, History: []protocol.Attempt{{Started: w.Now}}})
	return g
}

func (g group) member(index int) *corev1.Pod {
	settings := restarting()
	settings.Restarts.EtcHosts = true
	pod := g.Pod(g.owner, index, settings)
	pod.Finalizers = []string{batchv1.JobTrackingFinalizer}
	return pod
}

func (g group) disrupt(pod *corev1.Pod, reason string) {
	g.Delete(pod)
	pod.DeletionTimestamp.Time = g.Now.Add(30 * time.Second)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason}}
}

// updated names the pods for which the last plan has some change.
func (g group) updated(has func(*lifecycle.Update) bool) (names string) {
	for _, u := range g.Plan.Updates {
		if has(u) {
			names += u.Pod.Name
		}
	}
	return names
}

func uncounted(u *lifecycle.Update) bool { return u.Uncount }
func removed(u *lifecycle.Update) bool   { return u.Remove }

func TestTheFinalizerGoesOnlyFromATerminatingPodThatTheFirstRuleIgnores(t *testing.T) {
	for name, change := range map[string]func(group){
		"":                     func(group) {},
		"without the right":    func(g group) { g.SkipsBackoff = false },
		"not yet terminating":  func(g group) { g.pods[1].DeletionTimestamp = nil },
		"merely deleted":       func(g group) { g.pods[1].Status.Conditions = nil },
		"succeeded":            func(g group) { g.pods[1].Status.Phase = corev1.PodSucceeded },
		"after the verdict":    func(g group) { g.Report(protocol.AttemptsReport{Tally: started, Verdict: &protocol.Verdict{}}) },
		"backoffLimitPerIndex": func(g group) { g.owner.BackoffLimit = nil },
		"no policy":            func(g group) { g.owner.FailurePolicy = nil },
		"a later rule":         func(g group) { rules := g.owner.FailurePolicy.Rules; rules[0], rules[1] = rules[1], rules[0] },
	} {
		t.Run(name, func(t *testing.T) {
			g := newGroup()
			g.disrupt(g.pods[1], "EvictionByEvictionAPI")
			change(g)
			g.After(0)
			expect.Equal(t, g.updated(uncounted) == "a-1", name == "")
		})
	}
}

func TestAJobsBackoffIsNamedWithItsEnd(t *testing.T) {
	g := newGroup()
	g.SkipsBackoff = false
	stopped := &protocol.Cause{Kind: protocol.Stopped}
	g.Remove(g.pods[1])
	g.Report(protocol.AttemptsReport{Tally: protocol.Tally{Started: 3, Settled: 3}, Missing: []int{1}, History: []protocol.Attempt{
		{Ended: g.Now, Cause: stopped}, {Number: 1, Ended: g.Now, Cause: stopped}, {Number: 2, Ended: g.Now, Cause: stopped},
	}})
	g.After(39 * time.Second)
	expect.Equal(t, g.Notes()[3], "WaitingForAttempt: waiting to start attempt 3: a-1 has no pod (Job a backs off until about 01:47:20 UTC, after failed pod number 3)")
	g.After(time.Second)
	expect.Equal(t, strings.Contains(g.Notes()[3], "FailedCreate"), true)
}

func TestAGroupWaitsForNoDNSAndFollowsItsCoordinator(t *testing.T) {
	g := newGroup()
	const coordinator = "a-0.j-peers.n.svc.c"
	expect.Equal(t, len(world.Signal(g.pods[1]).Start.Peers), 0)
	expect.Equal(t, world.Signal(g.pods[1]).Addresses, map[string]string{coordinator: g.pods[0].Status.PodIP})
	g.Remove(g.pods[0])
	g.After(time.Second)
	next := g.member(0)
	next.Status.PodIP = ""
	g.After(0)
	expect.Equal(t, world.Signal(next).Start != nil, true)
	next.Status.PodIP = "new"
	g.After(0)
	expect.Equal(t, world.Signal(g.pods[1]).Addresses, map[string]string{coordinator: next.Status.PodIP})
}

func TestThePodThatFailedFirstEndsBeforeTheOthersAreLetGo(t *testing.T) {
	g := newGroup()
	verdict := &protocol.Verdict{Cause: &protocol.Cause{Kind: protocol.Exited, Pod: "a-1", ExitCode: 3}}
	g.Report(protocol.AttemptsReport{Tally: protocol.Tally{Started: 1, Settled: 1}, Verdict: verdict})
	g.After(time.Minute)
	expect.Equal(t, world.Signal(g.pods[0]).Group.Verdict, nil)
	g.pods[1].Status.Phase = corev1.PodFailed
	g.After(0)
	expect.Equal(t, world.Signal(g.pods[0]).Group.Verdict, verdict)
}

func TestAGroupWithEveryNodeLostIsRemovedOnceKubernetesDeletesIt(t *testing.T) {
	g := newGroup()
	g.pods[1].Spec.NodeName, g.NotReady = "other", map[string]bool{"node": true, "other": true}
	g.After(time.Hour)
	expect.Equal(t, g.updated(removed), "")
	g.disrupt(g.pods[0], "DeletionByTaintManager")
	g.After(0)
	expect.Equal(t, g.updated(removed), "a-0")
	g.NotReady["other"] = false
	g.After(0)
	expect.Equal(t, g.updated(removed), "")
}

func TestAPodWithAnUnkillableProcessIsRemoved(t *testing.T) {
	g := newGroup()
	g.Report(protocol.AttemptsReport{Tally: started, Unkillable: []protocol.Unkillable{{PodUID: string(g.pods[1].UID), Process: "python"}}})
	g.After(0)
	expect.Equal(t, g.Notes(), []string{"LostPodRemoved: removed pod a-1, since its process python has outlived SIGKILL on node node"})
	g.RemovesLostPods = false
	g.After(0)
	expect.Equal(t, g.updated(removed), "")
}

func TestASuspensionIsTheCauseWhateverTheMembersSaw(t *testing.T) {
	g := newGroup()
	g.owner.Suspended = true
	g.After(2 * time.Minute)
	g.owner.Suspended = false
	g.After(time.Hour)
	g.Report(protocol.AttemptsReport{Tally: protocol.Tally{Started: 1, Settled: 1}, History: []protocol.Attempt{{Ended: g.Now, Cause: &protocol.Cause{Kind: protocol.Lost}}}})
	attempt := g.Attempts.History[0]
	expect.Equal(t, attempt.Cause.String(), "Job a was suspended")
	expect.Equal(t, attempt.Stopped.Sub(attempt.Started), 2*time.Minute)
}

func TestSuccessPoliciesBecomeGoals(t *testing.T) {
	first := protocol.Goal{protocol.QuorumOfAll([2]int{0, 0})}
	for want, policy := range map[string]func(a, b *workload.Workload){
		"null | ": func(_, _ *workload.Workload) {},
		`[[{"members":[[0,1]],"count":2}],[{"members":[[2,2]],"count":1}]] | b-1`: func(_, b *workload.Workload) { b.Quorums = first },
		`[[{"members":[[0,1]],"count":2}]] | b-0b-1`:                              func(_, b *workload.Workload) { b.Unawaited = true },
		`[[{"members":[[2,2]],"count":1},{"members":[[3,3]],"count":1}]] | a-0a-1b-0b-1`: func(a, b *workload.Workload) {
			a.Unawaited, b.Decisive, b.Each = true, true, 1
		},
	} {
		w := world.New()
		a, b := w.Workload("a", 2, true), w.Workload("b", 2, true)
		a.Batch, b.Batch = true, true
		policy(a, b)
		pods := []*corev1.Pod{w.Pod(a, 0, restarting()), w.Pod(a, 1, restarting()), w.Pod(b, 0, restarting()), w.Pod(b, 1, restarting())}
		if b.Each > 0 {
			pods[2].Spec.Hostname, pods[3].Spec.Hostname = "b-0-0", "b-1-0"
		}
		w.After(0)
		got := protocol.Encode(world.Signal(pods[0]).Group.Goals) + " | "
		for _, pod := range pods {
			if world.Signal(pod).Group.Optional {
				got += pod.Name
			}
		}
		expect.Equal(t, got, want)
	}
}
