//go:build integration

package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/test/kube"
)

const members = "jobwire.io/job"

func TestAReplacementWaitsForTheRankAndThenTakesIt(t *testing.T) {
	t.Parallel()
	member := kube.Script("j", "").With(func(spec *corev1.PodSpec, _ *corev1.Container) { spec.TerminationGracePeriodSeconds = new(int64(600)) })
	for name, owner := range map[string]client.Object{"indexed": member.IndexedJob("j", 2), "observed": member.Job("j", 2)} {
		t.Run(name, func(t *testing.T) {
			n := parallel(t)
			n.Create(owner)
			n.Create(kube.PodOf(owner, 0), kube.PodOf(owner, 1))
			old := &n.AwaitPods(members, 2, kube.Ungated)[0]
			n.Must(n.Bind(old))
			n.AwaitBinding(old)
			n.Delete(old)
			replacement := kube.PodOf(owner, 0)
			n.Create(replacement)
			n.Event("WaitingForRank", old.Name)
			n.AwaitPods(members, 1, kube.Ungated)
			n.Must(n.API.Delete(t.Context(), old, client.GracePeriodSeconds(0)))
			now := n.AwaitPods(members, 2, kube.Ungated)[0]
			n.Equal(fmt.Sprint(now.Name, kube.Rank(&now), now.Spec.SchedulingGates), replacement.Name+"0 []")
		})
	}
}

func TestASecondWorkloadIsHeldUntilTheFirstHasGone(t *testing.T) {
	n := parallel(t)
	first, second := kube.Script("j", "").Job("first", 1), kube.Script("j", "").Job("second", 1)
	n.Create(first, second)
	pod := kube.PodOf(first, 0)
	n.Create(pod)
	n.AwaitPods(members, 1, kube.Ungated)
	n.Create(kube.PodOf(second, 0))
	n.Event("RoleTaken", "Job first")
	n.Delete(first, pod)
	last := n.AwaitPods("job-name=second", 1, kube.Ungated)[0]
	n.Equal(n.Data("j-hosts", "hosts"), last.Name+".j-peers\n")
	// There is no garbage collector here, so this is the controller's own work.
	n.Delete(second, &last)
	n.OnlyLeft()
}

func TestRolesThatWouldShareAVariable(t *testing.T) {
	n := parallel(t)
	n.Create(kube.Script("j", "", "role=a-b").Pod("one"))
	n.AwaitPods(members, 1, kube.Ungated)
	n.Create(kube.Script("j", "", "role=a.b").Pod("two"))
	n.Event("RoleClash", "JOBWIRE_A_B_HOSTS")
}

func TestAStatefulSetKeepsItsOwnSubdomain(t *testing.T) {
	n := parallel(t)
	set := kube.Script("j", "").StatefulSet("db", 2)
	set.Spec.ServiceName = "theirs"
	n.Create(set)
	n.Create(kube.PodOf(set, 0))
	n.Event("NoService", `"theirs"`)
	n.Equal(n.Data("j-hosts", "hosts"), "db-0.theirs\ndb-1.theirs\n")
	n.Equal(n.Data("j-env", "JOBWIRE_LEADER"), "db-0.theirs."+n.ID+".svc.cluster.local")
}

func TestAnOptionalSecretIsNoReasonToHold(t *testing.T) {
	n := parallel(t)
	n.Create(kube.Script("j", "").With(func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "absent", Optional: new(true)}}}}
	}).Pod("p"))
	n.Equal(fmt.Sprint(n.AwaitPods(members, 1, kube.Ungated)[0].Spec.SchedulingGates), "[]")
}

func TestDeletedObjectsComeBackAndRanksStay(t *testing.T) {
	n := parallel(t)
	a, b := kube.Script("j", "").Pod("a"), kube.Script("j", "").Pod("b")
	n.Create(a, b)
	n.AwaitPods(members, 2, kube.Ungated)
	n.Delete(a, &corev1.ConfigMap{ObjectMeta: kube.Named("j-roster")}, &corev1.Service{ObjectMeta: kube.Named("j-peers")})
	n.Create(kube.Script("j", "").Pod("c"))
	n.AwaitPods(members, 2, kube.Ungated)
	n.Await("j-peers", &corev1.Service{})
	n.Equal(n.Data("j-hosts", "hosts"), "c.j-peers\nb.j-peers\n")
}

func TestARosterThatCannotFitIsToldTheLimit(t *testing.T) {
	n := parallel(t)
	j := kube.Script("a-job-with-a-name-that-goes-on-for-as-long-as-it-may", "").IndexedJob("and-a-workload-with-a-name-that-does-the-same", 15000)
	n.Create(j)
	n.Create(kube.PodOf(j, 0))
	n.Event("RosterTooLarge", "1048576 bytes")
	n.Refused(kube.Script("j", "").IndexedJob("huge", 20001), "write it in jobwire.io/roles")
}

// This test runs alone, because it counts all of the manager's writes.
func TestWritesAreFewAndMetricsTell(t *testing.T) {
	const size = 100
	n, m := shared.namespace(t), shared.manager
	j := kube.Script("j", "", "secrets=late").IndexedJob("j", size)
	n.Create(j)
	writes, admissions := m.Writes(), m.Metric("jobwire_admissions_total", "pods")
	for i := range size {
		n.Create(kube.PodOf(j, i))
	}
	unlabelled := kube.Script("", "").Pod("unlabelled")
	unlabelled.Labels = nil
	n.Create(unlabelled)
	n.Eventually(func() error {
		held := m.Metric("jobwire_held_pods", "MissingReference")
		return kube.Expect(held == size, "all held", held)
	})
	n.Create(kube.Secret("late"))
	n.AwaitPods(members, size, kube.Ungated)
	n.Equal(fmt.Sprint(m.Metric("jobwire_admissions_total", "pods")-admissions), fmt.Sprint(size))
	writes = m.Writes() - writes
	if writes > 1.5*size {
		t.Errorf("%d members took %.0f writes", size, writes)
	}
}

func TestAJobThatRunsTwoAtATimeUsesTwoRanks(t *testing.T) {
	s := withControllers(t)
	j := kube.Script("queue", "true").Job("queue", 10)
	j.Spec.Parallelism = new(int32(2))
	s.Create(j)
	unfinished := func(pod *corev1.Pod) bool { return kube.Ungated(pod) && pod.Status.Phase == corev1.PodPending }
	for range 5 {
		for rank, pod := range s.AwaitPods(members, 2, unfinished) {
			s.Equal(fmt.Sprint(kube.Rank(&pod)), fmt.Sprint(rank))
			s.Must(s.API.Status().Patch(t.Context(), &pod, client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`))))
		}
	}
	s.Eventually(func() error {
		return kube.Expect(s.Get("queue", j) == nil && j.Status.CompletionTime != nil, "the Job to complete", j.Status)
	})
	s.Equal(fmt.Sprint(len(s.Pods(members))), "10")
}

func TestARosterOutlivesItsWorkloadUntilThePodsHaveGone(t *testing.T) {
	s := withControllers(t)
	j := kube.Script("slow", kube.Linger).IndexedJob("slow", 1)
	j.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(600))
	s.Create(j)
	pod := &s.AwaitPods(members, 1, kube.Ungated)[0]
	s.Must(s.Bind(pod))
	s.AwaitBinding(pod)
	var before, after corev1.Service
	s.Await("slow-peers", &before)
	s.Delete(j)
	s.Eventually(func() error {
		return kube.Expect(s.Get("slow-peers", &after) == nil && len(after.OwnerReferences) == 1, "the pod as the only owner", after.OwnerReferences)
	})
	s.Equal(string(after.UID), string(before.UID))
	s.Must(s.API.Delete(t.Context(), pod, client.GracePeriodSeconds(0)))
	s.OnlyLeft()
}
