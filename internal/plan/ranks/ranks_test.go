package ranks_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/world"
)

var plain protocol.PodSettings

func TestObservedPodsGatherForFiveSeconds(t *testing.T) {
	w := world.New()
	first := w.Pod(w.Workload("a", 2, false), 0, protocol.PodSettings{})
	w.After(4 * time.Second)
	expect.Equal(t, world.Ranks(first), "-")
	w.After(time.Second)
	expect.Equal(t, world.Ranks(first), "0")
}

func TestAPodOnALostNodeDoesNotStallAnObservedRole(t *testing.T) {
	w := world.New()
	o := w.Workload("a", 1, false)
	lost := w.Pod(o, 0, protocol.PodSettings{})
	w.After(0)
	lost.DeletionTimestamp = &metav1.Time{Time: w.Now}
	replacement := w.Pod(o, 1, protocol.PodSettings{})
	w.After(time.Second)
	expect.Equal(t, world.Ranks(replacement), "-")
	w.After(30 * time.Second)
	expect.Equal(t, world.Ranks(replacement), "1")
}

func TestAnInterruptedMemberHasNotFinished(t *testing.T) {
	interrupted := &protocol.Stop{ExitCode: 143, Reason: "launcher was interrupted before it had finished"}
	succeeded := &protocol.Stop{Reason: "launcher succeeded"}
	exit := func(w *world.World, pod *corev1.Pod) {
		pod.Status.Phase = corev1.PodSucceeded
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(w.Now)}}}}
	}
	for name, c := range map[string]struct {
		happen func(w *world.World, o *workload.Workload, pod *corev1.Pod)
		want   *protocol.Stop
	}{
		"deleted, and gone before its Job completes": {func(w *world.World, _ *workload.Workload, pod *corev1.Pod) {
			pod.DeletionTimestamp = &metav1.Time{Time: w.Now}
			w.After(time.Second)
			w.Remove(pod)
		}, interrupted},
		"first seen when it has exited": {func(w *world.World, _ *workload.Workload, pod *corev1.Pod) {
			pod.DeletionTimestamp = &metav1.Time{Time: w.Now.Add(-time.Second)}
			exit(w, pod)
		}, interrupted},
		"its node shut down": {func(w *world.World, _ *workload.Workload, pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.Now)}}
			exit(w, pod)
		}, interrupted},
		"deleted in the second in which it had finished": {func(w *world.World, _ *workload.Workload, pod *corev1.Pod) {
			exit(w, pod)
			pod.DeletionTimestamp = &metav1.Time{Time: w.Now}
		}, succeeded},
		"replaced by one that succeeds": {func(w *world.World, o *workload.Workload, pod *corev1.Pod) {
			pod.DeletionTimestamp = &metav1.Time{Time: w.Now}
			w.After(time.Second)
			w.Remove(pod)
			next := w.Pod(o, 0, protocol.PodSettings{})
			w.After(time.Second)
			exit(w, next)
		}, succeeded},
	} {
		w := world.New()
		launcher := w.Workload("launcher", 1, true)
		launcher.Completions = 1
		leader, worker := w.Pod(launcher, 0, protocol.PodSettings{}), w.Pod(w.Workload("worker", 1, true), 0, protocol.PodSettings{Until: []string{"launcher"}})
		w.After(time.Minute)
		c.happen(w, launcher, leader)
		w.After(time.Second)
		launcher.Finished = w.Now
		w.After(time.Second)
		if diff := cmp.Diff(c.want, world.Signal(worker).Stop); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestARunIsSharedByItsWorkloadsAndNewWhenOneIsMadeAgain(t *testing.T) {
	w, saves := world.New(), protocol.PodSettings{Saved: []string{"main"}, SavedTo: "s3://b"}
	runOf := func(pod *corev1.Pod) string { w.After(0); return world.Signal(pod).Writer.RunID }
	remake := func(o *workload.Workload, pod *corev1.Pod) string {
		o.Gone = true
		w.Remove(pod)
		return runOf(w.Pod(w.Workload(o.Name, 1, true), 0, saves))
	}
	a := w.Workload("a", 1, true)
	podA := w.Pod(a, 0, saves)
	first := runOf(podA)
	w.After(time.Minute)
	b := w.Workload("b", 1, true)
	podB := w.Pod(b, 0, saves)
	later := runOf(podB)
	w.State = facts.State{}
	w.Remove(podA)
	podA = w.Pod(a, 0, saves)
	retry := runOf(podA)
	second, secondToo := remake(a, podA), remake(b, podB)
	if first != later || first != retry || second <= first || second != secondToo || !strings.HasPrefix(first, "20010909-014640-") {
		t.Error(first, later, retry, second, secondToo)
	}
}

func TestRanksFollowTheDeclaredOrderOrElseArrival(t *testing.T) {
	for want, roles := range map[string][]protocol.RoleSize{"0 1 2": nil, "1 2 0": {{Name: "b"}, {Name: "a"}}, "3 4 0": {{Name: "b"}, {Name: "absent", Size: 2}, {Name: "a"}}} {
		w, settings := world.New(), protocol.PodSettings{Roles: roles}
		a := w.Workload("a", 2, true)
		w.Now = w.Now.Add(time.Second)
		pods := []*corev1.Pod{w.Pod(a, 0, settings), w.Pod(a, 1, settings), w.Pod(w.Workload("b", 1, false), 0, settings)}
		w.After(time.Minute)
		expect.Equal(t, world.Ranks(pods...), want)
	}
}

func TestWhoIsHeldAndWhy(t *testing.T) {
	for want, arrive := range map[string]func(*world.World, *workload.Workload) *corev1.Pod{
		`RoleTaken: the role "a.b" of job j is held by Job a.b; delete that, or give this workload another jobwire.io/role or jobwire.io/job`: func(w *world.World, _ *workload.Workload) *corev1.Pod {
			return w.Pod(w.Workload("a.b", 1, true), 0, plain)
		},
		`RoleClash: the roles "a.b" and "a-b" would share JOBWIRE_A_B_HOSTS; rename one`: func(w *world.World, _ *workload.Workload) *corev1.Pod {
			return w.Pod(w.Workload("a-b", 1, true), 0, plain)
		},
		"RosterTooLarge: Job c has 100001 members, and a job has at most 100000": func(w *world.World, _ *workload.Workload) *corev1.Pod {
			return w.Pod(w.Workload("c", 100_001, true), 0, plain)
		},
		"WaitingForRank: index 0 is held by pod a.b-0":                func(w *world.World, o *workload.Workload) *corev1.Pod { return w.Pod(o, 0, plain) },
		"WaitingForRank: a.b-1 is not among the 1 members of Job a.b": func(w *world.World, o *workload.Workload) *corev1.Pod { return w.Pod(o, 1, plain) },
		"WaitingForMembers: waiting for members: role c has 1 of 2 pods (if no more come, see the FailedCreate Events of the ReplicaSets of Deployment c)": func(w *world.World, _ *workload.Workload) *corev1.Pod {
			o := w.Workload("c", 2, false)
			o.Kind, o.Through = "Deployment", "the ReplicaSets of "
			return w.Pod(o, 0, plain)
		},
		"UnreadableState: pod c-0 is held: damaged; delete the pod": func(w *world.World, _ *workload.Workload) *corev1.Pod {
			pod := w.Pod(w.Workload("c", 1, true), 0, plain)
			w.Pods[1].Unreadable = errors.New("damaged")
			return pod
		},
	} {
		w := world.New()
		o := w.Workload("a.b", 1, true)
		first := w.Pod(o, 0, plain)
		w.After(time.Second)
		second := arrive(w, o)
		w.After(time.Second)
		expect.Equal(t, world.Ranks(first, second), "0 -")
		expect.Equal(t, w.Notes(), []string{want})
	}
}

func TestPodsWithNoOwnerAreOneWorkloadWhoseSuccessesStayMembers(t *testing.T) {
	w, two := world.New(), protocol.PodSettings{Roles: []protocol.RoleSize{{Name: "a", Size: 2}}}
	none := &workload.Workload{Ref: workload.Ref{Name: "a"}}
	first, second := w.Pod(none, 0, two), w.Pod(none, 1, two)
	w.After(0)
	first.Status.Phase = corev1.PodSucceeded
	w.After(0)
	w.Remove(first)
	w.After(0)
	expect.Equal(t, w.Data("j-hosts")["hosts"], "a-0.j-peers\na-1.j-peers\n")
	third := w.Pod(none, 2, two)
	w.After(0)
	expect.Equal(t, world.Ranks(second, third), "1 0")
}

func TestANumberedFrameworkNeverGetsARankBeyondItsSize(t *testing.T) {
	w, torch := world.New(), protocol.PodSettings{Frameworks: []string{"pytorch"}, Wait: &protocol.Wait{In: protocol.BarrierContainer, Timeout: time.Hour}}
	o := w.Workload("a", 3, false)
	o.Kind = "Deployment"
	_ = w.Pod(o, 0, torch)
	second := w.Pod(o, 1, torch)
	third := w.Pod(o, 2, torch)
	w.After(0)
	surge := w.Pod(o, 3, torch)
	w.After(time.Minute)
	expect.Equal(t, world.Ranks(surge), "-")
	w.Remove(surge)

	o.Size = 2
	w.Remove(second)
	w.After(time.Second)
	expect.Equal(t, third.Spec.ActiveDeadlineSeconds, new(int64(1)))
	expect.Equal(t, w.Data("j-env.pytorch")["WORLD_SIZE"], "3")
	third.Status.Phase = corev1.PodFailed
	rolled := w.Pod(o, 4, torch)
	rolled.OwnerReferences = []metav1.OwnerReference{{UID: "another revision", Controller: new(true)}}
	next := w.Pod(o, 5, torch)
	w.After(time.Second)
	expect.Equal(t, world.Ranks(rolled, next), "- 1")
	expect.Equal(t, w.Data("j-env.pytorch")["WORLD_SIZE"], "2")
}

func TestARunIsRecoveredFromItsPods(t *testing.T) {
	w := world.New()
	owner := w.Workload("a", 1, true)
	pod := w.Pod(owner, 0, protocol.PodSettings{})
	w.After(0)
	first := w.State.Run

	w.State = facts.State{Damaged: true}
	w.Pods[0].CreationTimestamp.Time = w.Now.Add(time.Hour)
	w.After(time.Hour)
	expect.Equal(t, w.State.Run, first)

	// The state of a deleted job may be collected while its pods still stop.
	owner.Gone = true
	w.Delete(pod)
	w.State = facts.State{}
	w.After(0)
	expect.Equal(t, w.Plan.Run, first)

	w.Pod(w.Workload("a", 1, true), 0, protocol.PodSettings{})
	w.After(0)
	expect.Equal(t, w.Plan.Run.ID > first.ID, true)
}
