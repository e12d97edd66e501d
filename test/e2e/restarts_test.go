//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// working is a program that prints for as long as it runs, and succeeds once the test opens its gate.
const working = "echo running $JOBWIRE_ATTEMPT; until [ -e /tmp/go ]; do echo step; sleep 0.5; done; "

// undisturbed gives a Job the docs' rules, and lets it replace a few pods that fail otherwise.
func undisturbed(j *batchv1.Job) *batchv1.Job {
	j.Spec.PodFailurePolicy = kube.FailurePolicy()
	return retried(j)
}

// running waits until both of a job's members have started an attempt, and returns their pods.
func (s *space) running(job string, attempt int) []corev1.Pod {
	s.Helper()
	return s.allRunning(job, 2, attempt)
}

func (s *space) allRunning(job string, size, attempt int) (pods []corev1.Pod) {
	s.Helper()
	s.Eventually(func() error {
		pods = nil
		for _, pod := range s.Pods("jobwire.io/id=" + job) {
			if !kube.Ungated(&pod) || pod.Status.Phase != corev1.PodRunning {
				continue
			}
			if logs, _ := s.try("kubectl", "logs", pod.Name, "-c", "main", "--request-timeout=3s"); strings.Contains(logs, fmt.Sprint("running ", attempt)) {
				pods = append(pods, pod)
			}
		}
		return kube.Expect(len(pods) == size, fmt.Sprint(size, " members in attempt ", attempt), len(pods))
	})
	return pods
}

// hadAttempts waits for "jobwire status" to list attempts that start with these words, and this many restarts.
func (s *space) hadAttempts(job string, restarts int, want ...string) {
	s.Helper()
	s.Eventually(func() error {
		var document struct{ Jobs [1]status.Job }
		out, _ := s.try("dist/jobwire", "status", job, "-o", "json")
		err := json.Unmarshal([]byte(out), &document)
		j := document.Jobs[0]
		holds := err == nil && j.RestartsUsed == restarts && len(j.Attempts) == len(want)
		for i := 0; holds && i < len(want); i++ {
			holds = strings.HasPrefix(j.Attempts[i].State+" "+j.Attempts[i].Cause, want[i])
		}
		return kube.Expect(holds, fmt.Sprintf("%d restarts and %q", restarts, want), j.Attempts)
	})
}

func (s *space) inPod(pod *corev1.Pod, script string) {
	s.Helper()
	s.kubectl("exec", pod.Name, "-c", "main", "--", "sh", "-c", script)
}

func TestRestartsExample(t *testing.T) {
	s := parallel(t)
	s.kubectl("apply", "-f", "examples/restarts.yaml")
	for rank, pod := range s.completes("restarts") {
		s.Contains(s.logs(&pod, "main"), "jobwire: attempt 1 starts\n", fmt.Sprintf("rank %d has finished in attempt 1\n", rank))
	}
	s.Event("Restarted", "attempt 0 failed", "worker-1 on node", "exited with 1")
}

func TestRestartsFollowAKillAndAHangInTheSamePods(t *testing.T) {
	s, store := withS3(t)
	s.use(store)
	s.Create(kube.Script("train", `[ -z "$(pidof sleep)" ] || exit 9
		echo $$$$ >/tmp/pid; setsid sleep 777 & setsid sleep 778 & sleep 0.1; kill -STOP $!
		`+working+`echo $JOBWIRE_ATTEMPT >/outputs/attempt`,
		"max-restarts=2", "stall-timeout=3s", "progress-pattern=^step$", `pre=sh -c 'echo pre $JOBWIRE_ATTEMPT'`, "wrap=env WRAPPED=1",
		`post=sh -c 'echo post $JOBWIRE_EXIT_CODE'`, toS3, credentials).IndexedJob("train", 2))
	pods := s.running("train", 0)
	s.inPod(&pods[1], "kill -9 $(cat /tmp/pid)")
	// A member that has succeeded waits, and is restarted with the one that hangs.
	s.running("train", 1)
	s.inPod(&pods[0], "touch /tmp/go")
	s.inPod(&pods[1], "kill -STOP $(cat /tmp/pid); touch /tmp/go")

	for rank, pod := range s.completes("train") {
		s.Equal(fmt.Sprint(pod.UID, pod.Status.ContainerStatuses[1].RestartCount), fmt.Sprint(pods[rank].UID, 0))
		logs := s.logs(&pod, "main")
		s.Equal(fmt.Sprint(strings.Count(logs, "jobwire: attempt 1 starts\n"), " marks"), "2 marks")
		// jobwire's own lines are on standard error, whose order against standard output the runtime does not keep.
		stdout := regexp.MustCompile(`jobwire: .*\n`).ReplaceAllString(logs, "")
		s.Contains(stdout, "pre 0\nrunning 0", []string{"post 143\n", "post 137\n"}[rank]+"pre 1\nrunning 1", "running 2\npost 0\n")
	}
	s.Equal(s.fetched("train"), "worker-0/main/attempt: 2\nworker-1/main/attempt: 2\n")
	s.hadAttempts("train", 2, "Failed worker-1 on node", "Failed no member showed progress", "Succeeded")
	s.Event("Restarted", "attempt 0 failed", "137 (signal 9)")
}

func TestRestartsRunOut(t *testing.T) {
	s := parallel(t)
	failing := kube.Script("auto", "echo running $JOBWIRE_ATTEMPT; [ $JOBWIRE_RANK = 0 ] || { sleep 1; exit 3; }; "+kube.Linger, "max-restarts=1")
	fatal := failing.IndexedJob("fatal", 2)
	fatal.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action: batchv1.PodFailurePolicyActionFailJob, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{3}},
	}}}
	s.Create(retried(failing.IndexedJob("spent", 2)), fatal, retried(failing.With(kube.OnFailure).IndexedJob("onfailure", 2)))

	for _, name := range []string{"spent", "fatal", "onfailure"} {
		s.Equal(string(s.ending(name)), "Failed")
	}
	s.hadAttempts("fatal", 0, "Failed worker-1")
	s.hadAttempts("onfailure", 1, "Failed worker-1", "Failed worker-1")
	s.diagnoses("spent", "Failed", "failed for good in attempt 1", "worker-1", "exited with 3")
	ends := map[string]bool{}
	for _, pod := range s.Pods("job-name=spent") {
		if end := pod.Status.ContainerStatuses[0].State.Terminated; end != nil && pod.DeletionTimestamp == nil {
			s.Contains(end.Message, "failed for good in attempt 1: worker-1")
			// Which ranks the Job controller replaces before its limit is reached depends on timing.
			who := "a replacement"
			if ran := strings.Count(s.logs(&pod, "main"), "running"); ran > 0 {
				who = fmt.Sprint("rank ", kube.Rank(&pod), " ran ", ran, " times")
			}
			ends[fmt.Sprint(who, ", exit ", end.ExitCode)] = true
		}
	}
	s.Equal(strings.Join(slices.Sorted(maps.Keys(ends)), "; "), "a replacement, exit 76; rank 0 ran 2 times, exit 76; rank 1 ran 2 times, exit 3")
}

func TestRestartsFollowAProgramThatRanOutOfMemory(t *testing.T) {
	s := parallel(t)
	s.Create(retried(kube.Script("hungry", "[ $JOBWIRE_RANK.$JOBWIRE_ATTEMPT != 1.0 ] || head -c 300000000 /dev/zero | tail -c 299999999; sleep 1", "max-restarts=1").
		With(func(_ *corev1.PodSpec, main *corev1.Container) {
			main.Resources.Requests, main.Resources.Limits = kube.Resources("1m", "16Mi"), kube.Resources("500m", "48Mi")
		}).IndexedJob("hungry", 2)))
	s.completes("hungry")
	s.hadAttempts("hungry", 1, "Failed ", "Succeeded")
	s.Event("Restarted", "worker-1", "137", "ran out of memory")
}

// Under cgroup v2, running out of memory kills the wrapper too.
func TestRestartsCountAWholeContainerThatDies(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	member := kube.Script("auto", working+"# in $(JOBWIRE_POD_NAME).", "max-restarts=1")
	s.Create(retried(member.With(kube.OnFailure).IndexedJob("coordinator", 2)), retried(member.IndexedJob("replaced", 2)))
	for rank, name := range []string{"coordinator", "replaced"} {
		s.must(command(nil, "pkill", "-9", "-f", "^/.jobwire/bin/.* in "+s.running(name, 0)[rank].Name))
	}
	for rank, name := range []string{"coordinator", "replaced"} {
		s.open(s.running(name, 1)...)
		s.completes(name)
		s.hadAttempts(name, 1, fmt.Sprint("Failed the container main of worker-", rank), "Succeeded")
	}
}

func TestRestartsAreNotUsedByInterruptions(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	j := undisturbed(kube.Script("train", `[ $JOBWIRE_RANK.$JOBWIRE_ATTEMPT != 1.0 ] || exit 1
		trap 'sleep 1; echo last checkpoint; exit 0' TERM; `+working+`echo $JOBWIRE_ATTEMPT >/outputs/attempt`, "max-restarts=1", toS3, credentials).IndexedJob("train", 2))
	s.Create(j)
	pods := s.running("train", 1)
	s.evict(&pods[0])
	s.awaitLog(&pods[1], "last checkpoint")
	s.running("train", 2)
	s.kubectl("delete", "pod", pods[1].Name, "--force", "--wait=false")
	s.running("train", 3)
	s.Patch(j, `{"spec":{"suspend":true}}`)
	s.AwaitPods("job-name=train", 0, func(*corev1.Pod) bool { return true })
	s.Patch(j, `{"spec":{"suspend":false}}`)
	s.open(s.running("train", 4)...)

	s.completes("train")
	s.Equal(s.fetched("train"), "worker-0/main/attempt: 4\nworker-1/main/attempt: 4\n")
	s.hadAttempts("train", 1, "Failed worker-1", "Interrupted worker-0", "Interrupted worker-1", "Interrupted Job train was suspended", "Succeeded")
}

func TestRestartsOfAStatefulSetOnATerminal(t *testing.T) {
	s := parallel(t)
	s.Create(kube.Script("serve", "[ -t 0 ] && [ -t 1 ] && echo on a terminal; "+working+"rm /tmp/go", "max-restarts=1", "stall-timeout=1m").
		With(func(_ *corev1.PodSpec, main *corev1.Container) { main.TTY, main.Stdin = true, true }).StatefulSet("serve", 2))
	pods := s.running("serve", 0)
	s.inPod(&pods[1], "touch /tmp/go")
	s.running("serve", 1)
	s.Contains(s.logs(&pods[0], "main"), "attempt 1 starts\non a terminal\nrunning 1\n")
	// With the restarts used up, the containers exit, and the count starts again.
	s.inPod(&pods[1], "touch /tmp/go")
	s.running("serve", 2)
	s.endedWith(&s.AwaitPods("app=serve", 2, func(pod *corev1.Pod) bool { return pod.Status.ContainerStatuses[0].RestartCount == 1 })[0], "main", 76, "worker-1", "exited with 0")
	s.hadAttempts("serve", 0, "Failed worker-1", "Failed worker-1", "Running")
}

func TestRestartsNeedNoManagerButTheVerdictDoes(t *testing.T) {
	leaveToFull(t)
	s := alone(t)
	s.Create(kube.Script("train", "echo $$$$ >/tmp/pid; "+working+"echo finished", "max-restarts=1").IndexedJob("train", 2))
	pods := s.running("train", 0)
	s.scaleManager(0)
	back := sync.OnceFunc(func() { s.scaleManager(2) })
	defer back()
	s.inPod(&pods[0], "kill -9 $(cat /tmp/pid)")
	s.open(s.running("train", 1)...)
	s.awaitLog(&pods[1], "finished")
	s.awaitLog(&pods[0], "the job cannot end")
	s.AwaitPods("job-name=train", 2, kube.In(corev1.PodRunning))
	back()
	s.completes("train")
	s.hadAttempts("train", 1, "Failed worker-0", "Succeeded")
	s.Event("Restarted", "attempt 0 failed")
}

// Three jobs share one lost node, since losing it takes over a minute.
func TestALostNodeIsOutlivedByRestartsAndNamedByStatus(t *testing.T) {
	leaveToFull(t)
	needs(t, twoNodes)
	s := alone(t)
	followAdvice := alone(t).onNodeToBeLost()
	s.outliveNode(func() (mend func()) {
		s.must(command(nil, onenode, "kill", "1"))
		return func() {
			defer func() {
				_, _ = s.try("kubectl", "taint", "node", secondNode, "node.kubernetes.io/out-of-service-") // a failed test may have set none
				s.must(command(nil, onenode, "join", "1"))
				s.kubectl("wait", "--for=condition=Ready", "node/"+secondNode, "--timeout=3m")
			}()
			followAdvice()
		}
	})
}

func TestFaultsRestartsOutliveACut(t *testing.T) {
	leaveTo(t, "test-faults")
	s := alone(t)
	s.outliveNode(s.cut)
}

// outliveNode runs two jobs. In one the coordinator is on the node that is lost, and in the other it is not.
func (s *space) outliveNode(lose func() (mend func())) {
	s.use(servers.S3(s, hostIP(s)))
	jobs := map[string]string{"coordinator": "roles=far,near", "other": "roles=near,far"}
	for name, roles := range jobs {
		for role, place := range map[string]func(*corev1.PodSpec, *corev1.Container){"far": preferSecondNode, "near": onFirstNode} {
			s.Create(undisturbed(kube.Script(name, working+"echo $JOBWIRE_ATTEMPT >/outputs/attempt # in-"+s.ID+"-"+role,
				"role="+role, roles, "max-restarts=0", toS3, credentials).With(place).IndexedJob(name+"-"+role, 1)))
		}
	}
	for name := range jobs {
		s.running(name, 0)
		s.Equal(s.Pods("job-name=" + name + "-far")[0].Spec.NodeName, secondNode)
	}
	lost, mend := time.Now(), sync.OnceFunc(lose())
	defer mend()
	for _, name := range []string{"other", "coordinator"} {
		s.running(name, 1)
		s.Logf("%s runs again %.0f s after the loss", name, time.Since(lost).Seconds())
	}
	// The programs on a node that is only cut off have stopped by themselves.
	s.Equal(s.must(command(nil, "pgrep", "-cf", "^sh -ec .*in-"+s.ID+"-far")), "2\n")
	mend()
	for name := range jobs {
		s.open(s.running(name, 1)...)
		s.completes(name + "-far")
		s.completes(name + "-near")
		s.Equal(s.fetched(name), "far-0/main/attempt: 1\nnear-0/main/attempt: 1\n")
		s.hadAttempts(name, 0, "Interrupted", "Succeeded")
	}
	s.Event("LostPodRemoved", secondNode)
}

func onFirstNode(spec *corev1.PodSpec, _ *corev1.Container) {
	spec.NodeSelector = map[string]string{corev1.LabelHostname: firstNode}
}

func TestTrainingRestartsUnderTorchrun(t *testing.T) {
	leaveTo(t, "test-training")
	s := parallel(t)
	s.runExample("pytorch", "pytorch", func(_ *corev1.PodSpec, main *corev1.Container) {
		// Importing torch can take a busy machine longer than the stall-timeout, so that counts as progress.
		const launch = `until [ -e /tmp/met-$JOBWIRE_ATTEMPT ]; do echo step; sleep 2; done & exec torchrun --no-python python -uc "$0"`
		main.Command = []string{"sh", "-c", launch, `
import os, signal, torch, torch.distributed as dist
dist.init_process_group("gloo")
attempt, total = int(os.environ["JOBWIRE_ATTEMPT"]), torch.tensor([dist.get_rank() + 1])
dist.barrier()
open(f"/tmp/met-{attempt}", "w").close()
if dist.get_rank() == 1 and attempt < 2:
    os.kill(os.getpid(), [signal.SIGKILL, signal.SIGSTOP][attempt])
dist.all_reduce(total)
print(f"sum {total.item()} in attempt {attempt}")
dist.destroy_process_group()`}
	}, "max-restarts=2", "stall-timeout=40s", "progress-pattern=^step")
	// Each step is awaited apart, since a busy machine takes over a minute for an attempt.
	s.AwaitPods("job-name=pytorch", 3, kube.In(corev1.PodRunning))
	s.Event("Restarted", "attempt 0 failed")
	s.Event("Restarted", "attempt 1 failed")
	s.Contains(s.logs(&s.completes("pytorch")[0], "main"), "sum 6 in attempt 2")
	s.hadAttempts("pytorch", 2, "Failed worker-", "Failed no member showed progress", "Succeeded")
}

func TestRestartsOfMPI(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	s.runMPI("mpi", "openmpi5", func(main *corev1.Container) {
		if len(main.Command) > 0 {
			main.Command = []string{"mpirun", "sh", "-c", "[ $JOBWIRE_ATTEMPT.$OMPI_COMM_WORLD_RANK != 0.1 ] || { sleep 1; kill -9 $$$$; }; exec ./allreduce"}
		}
	}, "max-restarts=1")
	_, last, _ := strings.Cut(s.logs(&s.completes("mpi-launcher")[0], "main"), "attempt 1 starts")
	s.Contains(last, "sum 6 of 3 ranks on mpi-worker-0", "sum 6 of 3 ranks on mpi-worker-2")
	s.completes("mpi-worker")
	s.hadAttempts("mpi", 1, "Failed launcher-0", "Succeeded")
}
