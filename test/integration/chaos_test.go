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
	"jobwire.io/jobwire/test/servers"
)

// TestJobsConvergeWhileLeadersDie starts, scales and churns jobs, kills the leader, and restarts the API server.
// A rank lasts for a pod's life and pods go only when this test says so, so it sees any rank that is held twice.
func TestJobsConvergeWhileLeadersDie(t *testing.T) {
	i, random := own(t), rand.New(rand.NewPCG(6, 2))
	leader := i.start(t, i.Address, "--lease=3s")
	standby := i.start(t, servers.FreeAddress("127.0.0.1"), "--lease=3s")
	n := i.namespace(t)

	var jobs []*batchv1.Job
	for name := range 4 {
		j := kube.Script("auto", "").Job(fmt.Sprint("j", name), 3)
		if j.Spec.Completions = nil; name%2 == 0 {
			j = kube.Script("auto", "").IndexedJob(j.Name, 3)
		}
		j.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(3600))
		n.Create(j)
		jobs = append(jobs, j)
	}
	for round := range 8 {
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
		time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
		// Which of the two leads is theirs to settle, so the rounds take turns.
		if round%2 == 0 || round == 3 {
			leader.Kill()
		}
		if round%2 == 1 {
			standby.Kill()
		}
		if round == 3 {
			n.Must(i.ControlPlane.APIServer.Stop())
			n.Must(i.ControlPlane.APIServer.Start())
		}
		if leader.ProcessState != nil {
			leader = i.start(t, i.Address, "--lease=3s")
		}
		if standby.ProcessState != nil {
			standby = i.start(t, servers.FreeAddress("127.0.0.1"), "--lease=3s")
		}
		awaitWebhook(n)
	}
	// With a lease this short, a slow machine makes leaders resign, which ends their process.
	leader.Kill()
	standby.Kill()
	i.start(t, i.Address)
	awaitWebhook(n)

	for _, j := range jobs {
		churn(n, j, nil)
		var hosts strings.Builder
		for _, pod := range n.AwaitPods("job-name="+j.Name, int(*j.Spec.Parallelism), kube.Released) {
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
		if kube.Released(&pod) && pod.Spec.NodeName == "" {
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
			n.Create(pod)
			kept = append(kept, pod.Spec.Hostname)
		}
	}
}
