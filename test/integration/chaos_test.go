//go:build integration

package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/plane"
	"jobwire.io/jobwire/test/servers"
)

// TestJobsConvergeWhileLeadersDie starts, scales and churns jobs, kills the leader, and restarts the API server.
// A rank lasts for a pod's life and pods go only when this test says so, so it sees any rank that is held twice.
func TestJobsConvergeWhileLeadersDie(t *testing.T) {
	i, random := own(t), rand.New(rand.NewPCG(6, 2))
	managers := []*plane.Manager{i.start(t, i.Address, "--lease=6s"), i.start(t, servers.FreeAddress("127.0.0.1"), "--lease=6s")}
	n := i.namespace(t)

	var jobs []*batchv1.Job
	for name := range 4 {
		j := kube.Script("auto", "").Job(fmt.Sprint("j", name), 3)
		j.Spec.Completions = nil
		if name%2 == 0 {
			j = kube.Script("auto", "").IndexedJob(j.Name, 3)
		}
		j.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(3600))
		n.Create(j)
		jobs = append(jobs, j)
	}
	for round := range 5 {
		for range 1 + random.IntN(6) {
			j := jobs[random.IntN(len(jobs))]
			size := 1 + random.IntN(6)
			if j.Spec.Completions == nil {
				n.Patch(j, fmt.Sprintf(`{"spec":{"parallelism":%d}}`, size))
			} else {
				n.Patch(j, fmt.Sprintf(`{"spec":{"parallelism":%d,"completions":%[1]d}}`, size))
			}
			churn(n, j, random)
		}
		leader := awaitLeader(n, managers)
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		leader.Crash()
		if round == 2 {
			n.Must(i.CrashAPIServer())
		}
		n.Eventually(n.Probe)
	}

	for _, j := range jobs {
		churn(n, j, nil)
		var hosts strings.Builder
		for _, pod := range n.AwaitPods("job-name="+j.Name, int(*j.Spec.Parallelism), kube.Ungated) {
			fmt.Fprintf(&hosts, "%s.%s-peers\n", pod.Spec.Hostname, j.Name)
		}
		checkRanks(n, j)
		n.Eventually(func() error {
			return kube.Expect(n.Data(j.Name+"-hosts", "hosts") == hosts.String(), hosts.String(), n.Data(j.Name+"-hosts", "hosts"))
		})
		n.Delete(j)
	}
	n.Must(n.API.DeleteAllOf(t.Context(), &corev1.Pod{}, client.GracePeriodSeconds(0)))
	n.OnlyLeft()
}

// awaitLeader returns as soon as one has taken over, and so is at work on what has piled up.
func awaitLeader(n *kube.Namespace, managers []*plane.Manager) *plane.Manager {
	var i int
	n.Eventually(func() error {
		i = slices.IndexFunc(managers, func(m *plane.Manager) bool { return m.Metric("leader_election_master_status") > 0 })
		return kube.Expect(i >= 0, "a leader", "none")
	})
	return managers[i]
}

func checkRanks(n *kube.Namespace, j *batchv1.Job) []corev1.Pod {
	pods := n.Pods("job-name=" + j.Name)
	for k := 1; k < len(pods); k++ {
		if rank := kube.Rank(&pods[k]); rank >= 0 && rank == kube.Rank(&pods[k-1]) {
			n.Errorf("%s and %s both have rank %d", pods[k-1].Name, pods[k].Name, rank)
		}
	}
	return pods
}

// churn plays the Job's controller, the scheduler and the kubelet. With a source of chance it also loses pods.
func churn(n *kube.Namespace, j *batchv1.Job, random *rand.Rand) {
	size, chance := int(*j.Spec.Parallelism), func() bool { return random != nil && random.IntN(3) == 0 }
	var kept []string
	for _, pod := range checkRanks(n, j) {
		beyond := len(kept) == size || (j.Spec.Completions != nil && pod.Spec.Hostname >= fmt.Sprint(j.Name, "-", size))
		if kube.Ungated(&pod) && pod.Spec.NodeName == "" {
			n.Must(n.Bind(&pod))
		}
		switch {
		case random == nil && (pod.DeletionTimestamp != nil || beyond), pod.DeletionTimestamp != nil && chance():
			n.Must(n.API.Delete(n.Context(), &pod, client.GracePeriodSeconds(0)))
		case pod.DeletionTimestamp != nil:
		case beyond || chance():
			n.Delete(&pod)
		default:
			kept = append(kept, pod.Spec.Hostname)
		}
	}
	for index := 0; len(kept) < size; index++ {
		if pod := kube.PodOf(j, index); !slices.Contains(kept, pod.Spec.Hostname) {
			n.Eventually(func() error { return n.API.Create(n.Context(), pod) })
			kept = append(kept, pod.Spec.Hostname)
		}
	}
}
