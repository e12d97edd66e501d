package lifecycle_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/lifecycle"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/world"
)

// upgraded is a group whose second pod has been evicted, and replaced by one with a later protocol.
type upgraded struct {
	group
	survivor, evicted, newcomer *corev1.Pod
}

func newUpgraded() upgraded {
	g := newGroup()
	g.After(time.Minute)
	g.disrupt(g.pods[1], "EvictionByEvictionAPI")
	g.Remove(g.pods[1])
	return upgraded{g, g.pods[0], g.pods[1], g.speaking(2, 1)}
}

func (g group) speaking(peerProtocol, index int) *corev1.Pod {
	pod := g.member(index)
	g.Pods[len(g.Pods)-1].Settings.Restarts.Protocol = peerProtocol
	return pod
}

func (g group) replaced() string {
	return g.updated(func(u *lifecycle.Update) bool { return u.Disrupt == facts.UpgradedReason })
}

// advice returns the end of what the new pods are said to wait for.
func (g group) advice() string {
	for _, text := range g.Notes() {
		if _, advice, found := strings.Cut(text, "cannot share an attempt with new ones; "); found {
			return advice
		}
	}
	return ""
}

func (u upgraded) sidecarReports(report protocol.Report) {
	u.Run(u.survivor, protocol.CheckpointContainer)
	u.survivor.Annotations[protocol.ReportAnnotation(protocol.CheckpointContainer)] = protocol.Encode(report)
}

const (
	podsOfA      = "pod -l 'jobwire.io/id=j,status.jobwire.io/role in (a)' --field-selector=status.phase!=Failed,status.phase!=Succeeded"
	suspendsAJob = `kubectl -n n patch job a --type=merge -p '{"spec":{"suspend":true}}' && kubectl -n n wait --for=delete --timeout=1h ` + podsOfA +
		` && kubectl -n n patch job a --type=merge -p '{"spec":{"suspend":false}}'`
)

func TestANewPodIsHeldUntilThoseOfAnotherProtocolHaveGone(t *testing.T) {
	u := newUpgraded()
	u.After(14 * time.Second)
	expect.Equal(t, world.Ranks(u.newcomer)+u.replaced(), "-")
	u.After(time.Second)
	expect.Equal(t, world.Ranks(u.newcomer)+" "+u.replaced(), "- a-0")

	u.disrupt(u.survivor, facts.UpgradedReason)
	second := u.speaking(2, 0)
	u.After(time.Second)
	expect.Equal(t, world.Ranks(second, u.newcomer)+u.replaced(), "- -")
	expect.Equal(t, u.updated(func(u *lifecycle.Update) bool { return u.Uncount }), "a-0")

	u.Remove(u.survivor)
	u.After(0)
	expect.Equal(t, world.Ranks(second, u.newcomer)+u.advice(), "0 1")
	expect.Equal(t, world.Signal(second).Joining.Tally, started)
}

func TestWhatKeepsOutdatedPodsFromBeingReplaced(t *testing.T) {
	const stored = "waiting for their newest save to be stored"
	refusal := func(why, command string) string {
		return "jobwire does not replace them, since " + why + "; it uses no restart if you run: " + command
	}
	warning := func(text string) protocol.Report {
		return protocol.Report{Warnings: []protocol.Warning{{Kind: protocol.CheckpointTrouble, Message: text}}}
	}
	for name, c := range map[string]struct {
		change         func(upgraded)
		replaced, want string
	}{
		"nothing":         {func(upgraded) {}, "a-0", "jobwire replaces them, which uses no restart"},
		"another warning": {func(u upgraded) { u.sidecarReports(warning("this job began from")) }, "a-0", "jobwire replaces them, which uses no restart"},
		"an upload": {
			func(u upgraded) {
				u.sidecarReports(protocol.Report{Progress: &protocol.Progress{Bytes: 1, Total: 2, Rate: 1}})
			},
			"", stored + " (pod a-0 has transferred 1 B of 2 B, at 1 B/s)",
		},
		"a store that is away": {
			func(u upgraded) { u.sidecarReports(warning("s3://b: the checkpoint cannot be saved: refused")) },
			"", stored + " (s3://b: the checkpoint cannot be saved: refused); to go on without that, run: " + suspendsAJob,
		},
		"a save on SIGTERM": {
			func(u upgraded) {
				u.Report(protocol.AttemptsReport{Tally: started, Waits: []protocol.RankWait{{Kind: protocol.WaitsForOwnStop}}})
			},
			"", "waiting for their programs to stop",
		},
		"an attempt that has only just ended": {
			func(u upgraded) {
				u.Report(protocol.AttemptsReport{Tally: started, History: []protocol.Attempt{{Ended: u.Now}}})
			},
			"", stored,
		},
		"an evicted pod that still runs": {
			func(u upgraded) {
				u.Pods = slices.Insert(u.Pods, 1, facts.NewPod(u.evicted, u.Pods[0].Settings, u.owner.UID))
			},
			"", "waiting for pod a-1 to end",
		},
		"no right":                      {func(u upgraded) { u.RemovesLostPods = false }, "", refusal("the chart value rbac.removeLostPods is false", suspendsAJob)},
		"a Job that counts disruptions": {func(u upgraded) { u.owner.FailurePolicy = nil }, "", refusal("Job a might count that as a failure", suspendsAJob)},
		"a budget": {
			func(u upgraded) {
				u.owner.Kind, u.owner.Batch = "StatefulSet", false
				u.Budgets = append(u.Budgets, *expect.YAML[policyv1.PodDisruptionBudget](`{metadata: {name: b}, spec: {selector: {}}}`))
			},
			"", refusal("the PodDisruptionBudget b protects pod a-0", "kubectl -n n delete "+podsOfA),
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUpgraded()
			u.Now = u.Now.Add(time.Hour)
			c.change(u)
			u.After(0)
			expect.Equal(t, []string{world.Ranks(u.newcomer), u.replaced(), u.advice()}, []string{"-", c.replaced, c.want})
		})
	}
}

func TestAGroupThatNeedsNoNewPodIsLeftAlone(t *testing.T) {
	g := newGroup()
	g.After(time.Hour)
	// Neither is a member: the role is taken, and the Job has two indexes.
	g.speaking(2, 7)
	rival := restarting()
	rival.Restarts.Protocol = 2
	g.Pod(g.Workload("a", 1, true), 0, rival)
	g.After(time.Hour)
	expect.Equal(t, g.replaced()+g.advice(), "")
}

func TestAPodThatComesAfterTheVerdictIsNotHeld(t *testing.T) {
	u := newUpgraded()
	u.Report(protocol.AttemptsReport{Tally: started, Verdict: &protocol.Verdict{}})
	u.After(time.Hour)
	expect.Equal(t, world.Ranks(u.newcomer)+u.replaced(), "1")
}

func TestAfterARollbackTheLaterProtocolIsTheOutdatedOne(t *testing.T) {
	u := newUpgraded()
	u.Pods[0].Settings.Restarts.Protocol = 3
	u.After(time.Hour)
	expect.Equal(t, u.replaced(), "a-0")
}

// While a manager is being upgraded, its earlier version may still be the one that lifts the gates.
func TestPodsThatAlreadyRunSideBySideAreSortedOut(t *testing.T) {
	u := newUpgraded()
	u.newcomer.Annotations[protocol.RankAnnotation], u.newcomer.Annotations[protocol.IndexAnnotation] = "1", "1"
	u.After(time.Hour)
	expect.Equal(t, u.replaced(), "a-0")
}
