//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
)

// Each program looks its peers up once, right after its start, while the DNS cache still has their last addresses.
func TestAnEvictedMemberIsReplacedWithNoBackoffAndNoDNS(t *testing.T) {
	s := parallel(t)
	const greet = `for host in $(cat /etc/jobwire/hosts); do nslookup $host.$NAMESPACE.svc.cluster.local >/dev/null || true; nc -w 1 $host 1 2>&1 </dev/null || true; done; `
	script := strings.ReplaceAll(greet, "$NAMESPACE", s.ID) + `trap 'sleep 2; exit 0' TERM; ` + working
	s.Create(undisturbed(kube.Script("train", script, "max-restarts=0").With(kube.Restricted).IndexedJob("train", 2)))
	pods := s.running("train", 0)
	for attempt, rank := range []int{1, 0} {
		s.evict(&pods[rank])
		s.AwaitPods("job-name=train", 1, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil && len(pod.Finalizers) == 0 })
		pods = s.running("train", attempt+1)
		logs := s.logs(&pods[1-rank], "main")
		_, latest, _ := strings.Cut(logs, fmt.Sprintf("jobwire: attempt %d starts", attempt+1))
		s.Contains(latest, "("+pods[rank].Status.PodIP+")")
		if strings.Contains(logs, "unresolved") {
			t.Errorf("it has waited for DNS:\n%s", logs)
		}
	}
	s.open(pods...)
	s.completes("train")
	s.hadAttempts("train", 0, "Interrupted worker-1", "Interrupted worker-0", "Succeeded")
}

func TestTheRestartCommand(t *testing.T) {
	s := parallel(t)
	s.Create(undisturbed(kube.Script("train", `trap 'echo last checkpoint; exit 0' TERM; `+working, "max-restarts=0").IndexedJob("train", 2)), kube.Script("plain", kube.Linger).Pod("plain"))
	pods := s.running("train", 0)
	s.Contains(s.jobwire("restart", "train"), "attempt 1 follows in the same pods")
	s.running("train", 1)
	s.Contains(s.logs(&pods[1], "main"), "last checkpoint")

	s.open(pods[1])
	s.Eventually(func() error {
		out := s.jobwire("status", "train")
		return kube.Expect(strings.Contains(out, "has succeeded, and waits for the others"), "a member that is Done", out)
	})
	s.open(pods[0])
	s.completes("train")
	s.hadAttempts("train", 0, "Interrupted jobwire restart", "Succeeded")
	for job, want := range map[string]string{"train": "no attempt is running", "plain": "only members with jobwire.io/max-restarts"} {
		_, err := s.try("dist/jobwire", "restart", job)
		s.Contains(fmt.Sprint(err), want)
	}
}

// The culprit has a sidecar that takes a while to stop. A peer's exit would have the Job delete it meanwhile.
func TestAJobThatFailsForGoodKeepsTheCulpritsPodAndLog(t *testing.T) {
	s := parallel(t)
	script := `[ $JOBWIRE_RANK = 2 ] || sleep 3600; sleep 1; echo the reason >&2; exit 3`
	s.Create(undisturbed(kube.Script("train", script, "max-restarts=0").With(func(spec *corev1.PodSpec, _ *corev1.Container) {
		slow := kube.Container("slow", `trap '[ $(hostname) != train-2 ] || sleep 6; exit 0' TERM; sleep 3600 & wait`)
		slow.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		spec.InitContainers = []corev1.Container{slow}
	}).IndexedJob("train", 3)))
	s.Eventually(func() error { _, err := s.try("dist/jobwire", "status", "train"); return err })
	_, err := s.try("dist/jobwire", "wait", "train")
	s.Equal(exitCode(err), "3")
	s.Equal(string(s.ending("train")), "Failed")
	culprit := s.Pods("batch.kubernetes.io/job-completion-index=2")[0]
	s.Equal(fmt.Sprint(culprit.DeletionTimestamp, " ", culprit.Status.Phase), "<nil> Failed")
	s.Contains(s.jobwire("logs", "train", "--failed"), "worker-2 | the reason\n")
}

func TestASuccessPolicyCompletesAJobWhoseOtherMembersNeverExit(t *testing.T) {
	needs(t, successPolicies)
	s, store := withS3(t)
	s.use(store)
	j := undisturbed(kube.Script("train", `echo $JOBWIRE_RANK >/checkpoints/shard-$JOBWIRE_RANK; sleep 2; [ $JOBWIRE_RANK = 0 ] || sleep 3600`, "max-restarts=1", "checkpoint=s3://results", perPod, credentials).IndexedJob("train", 2))
	j.Spec.SuccessPolicy = &batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{{SucceededIndexes: new("0")}}}
	s.Create(j)
	s.completes("train")
	s.Equal(s.jobwire("wait", "train"), "Job train: Succeeded\n")
	s.Equal(s.kept("train"), "shard-0: 0\nshard-1: 1\n")
}

// The Job is not Indexed. Its first attempt writes to the log by another way than its own output, for longer than the stall-timeout.
func TestAJobOfOnePodWhoseCrashFillsItsSharedMemory(t *testing.T) {
	s := parallel(t)
	script := `exec >/dev/null; [ $JOBWIRE_ATTEMPT != 0 ] || for step in $(seq 16); do echo step >/proc/1/fd/1; sleep 0.5; done
		head -c 10485760 /dev/zero >/dev/shm/batch-$JOBWIRE_ATTEMPT; [ $JOBWIRE_ATTEMPT != 0 ]`
	member := func(name string, more ...string) *batchv1.Job {
		return undisturbed(kube.Script(name, script, append(more, "max-restarts=1", "stall-timeout=4s", "shm=16Mi")...).Job(name, 1))
	}
	s.Create(member("full"), member("cleared", "pre=sh -c 'rm -rf /dev/shm/*'"))
	s.diagnoses("full", "Failed", "10.0 MiB of the 16.0 MiB of /dev/shm", `"batch-0"`, "jobwire.io/pre")
	s.completes("cleared")
	s.hadAttempts("cleared", 1, "Failed worker-0", "Succeeded")
}
