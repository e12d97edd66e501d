//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// TestFaults deletes and evicts pods, and kills the store and the manager, while Jobs save.
func TestFaults(t *testing.T) {
	needsNode(t)
	const members, atOnce = 4, 7
	s, store, random, jobs := alone(t), servers.S3(t, nodeIP), rand.New(rand.NewPCG(1, 2)), 3
	// The short run's faults fall on few pods, which need more retries for any Job to complete.
	retries := int32(5)
	if long() {
		jobs, retries = 25, 2
	}
	s.use(store)
	// The program exits 0 on SIGTERM, with half a result: the worst that it could do.
	member := kube.Script("auto", `trap 'exit 0' TERM; head -c 3000000 /dev/urandom >/outputs/data; sleep 1 & wait
		for i in $(seq 40); do echo $i >/outputs/f$i; done; echo "whole $JOBWIRE_JOB $JOBWIRE_RANK" >/outputs/last`, "output=s3://results", credentials).
		With(func(spec *corev1.PodSpec, _ *corev1.Container) { spec.TerminationGracePeriodSeconds = new(int64(2)) })

	faults := map[string]int{}
	for created := 0; ; time.Sleep(time.Duration(300+random.IntN(2500)) * time.Millisecond) {
		var list batchv1.JobList
		s.Must(s.API.List(t.Context(), &list))
		unfinished := 0
		for _, j := range list.Items {
			if len(j.Status.Conditions) == 0 {
				unfinished++
			}
		}
		if created < jobs && unfinished < atOnce {
			j := member.IndexedJob(fmt.Sprint("j", created), members)
			j.Spec.BackoffLimit, j.Spec.BackoffLimitPerIndex = nil, &retries
			s.Create(j)
			created++
		} else if created == jobs && (unfinished == 0 || faults["all"] > 12+2*jobs) {
			break
		}
		faults["all"]++
		faults[s.strike(faults["all"], random, store)]++
	}

	ended := map[batchv1.JobConditionType]int{}
	for i := range jobs {
		name := fmt.Sprint("j", i)
		end := s.ending(name)
		ended[end]++
		for rank := range members {
			last, err := s.saved(fmt.Sprintf("s3://results/%s/worker-%d/main", name, rank), "last")
			if absent := err != nil && strings.Contains(err.Error(), "no result"); !absent || end == batchv1.JobComplete {
				s.Must(err)
				s.Equal(last, fmt.Sprintf("whole %s %d\n", name, rank))
			}
		}
	}
	t.Logf("%d members, faults %v, Jobs %v", jobs*members, faults, ended)
	if ended[batchv1.JobComplete] == 0 {
		t.Error("no Job completed, so nothing was shown")
	}
	s.scaleManager(2)
}

// strike causes the nth fault, and returns its name. The manager's are rare, since each stops all work until its lease ends.
func (s *space) strike(nth int, random *rand.Rand, store *servers.Store) string {
	var running []corev1.Pod
	for _, pod := range s.Pods("jobwire.io/job") {
		if kube.In(corev1.PodRunning)(&pod) {
			running = append(running, pod)
		}
	}
	switch choice := random.IntN(12); {
	case nth%24 == 6:
		s.home("delete", "pods", "--all", "--wait=false", "--grace-period=1")
		return "manager"
	case choice <= 1 || nth == 9:
		store.Stop()
		time.Sleep(time.Duration(random.IntN(3000)) * time.Millisecond)
		store.Start()
		return "store"
	case len(running) == 0:
		return "none"
	case choice <= 7:
		s.Must(client.IgnoreNotFound(s.API.Delete(s.Context(), &running[random.IntN(len(running))])))
		return "deletion"
	}
	pod := &running[random.IntN(len(running))]
	s.Must(client.IgnoreNotFound(s.API.SubResource("eviction").Create(s.Context(), pod, &policyv1.Eviction{ObjectMeta: kube.Named(pod.Name)})))
	return "eviction"
}
