//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

const trioSize = 3

// trio returns a member that may use no restart. It saves as it starts, and again on SIGTERM.
func trio(name string) kube.Template {
	return kube.Script(name, `cd /checkpoints; echo found $(cat part-*) in attempt $JOBWIRE_ATTEMPT
		echo start$JOBWIRE_ATTEMPT >part-$JOBWIRE_RANK; trap 'sleep 1; echo stop$JOBWIRE_ATTEMPT >part-$JOBWIRE_RANK; exit 0' TERM; `+working,
		"checkpoint=s3://results", quickly, "max-restarts=0", credentials)
}

// trioJob fails as soon as any of its pods counts as failed.
func trioJob(name string) *batchv1.Job {
	j := trio(name).IndexedJob(name, trioSize)
	j.Spec.PodFailurePolicy = kube.FailurePolicy()
	return j
}

// resumed waits until all members run an attempt, with one agent, from what the attempt before has saved on SIGTERM.
func (s *space) resumed(job string, attempt int, agent string) []corev1.Pod {
	s.Helper()
	pods := s.allRunning(job, trioSize, attempt)
	for _, pod := range pods {
		s.Equal(pod.Spec.InitContainers[0].Image, agent)
		if attempt > 0 {
			s.Contains(s.logs(&pod, "main"), fmt.Sprintf("found stop%d stop%[1]d stop%[1]d in attempt %d\n", attempt-1, attempt))
		}
	}
	return pods
}

func (s *space) suspend(job string, suspended bool) {
	s.Helper()
	s.Patch(&batchv1.Job{ObjectMeta: kube.Named(job)}, fmt.Sprintf(`{"spec":{"suspend":%t}}`, suspended))
}

// upgrade installs dist/, and returns the image of its agent.
func (s *space) upgrade(flags ...string) string {
	s.Helper()
	s.must(command(nil, "test/cluster/install", flags...))
	s.scaleManager(2)
	return s.wiredAgent()
}

func (s *space) wiredAgent() string {
	s.Helper()
	return s.kubectl("run", "probe", "--image="+kube.Image, "-l", "jobwire.io/job=probe", "--annotations=jobwire.io/wait=peers", "--annotations=jobwire.io/roles=worker=1",
		"--dry-run=server", "-o", "jsonpath={.spec.initContainers[0].image}")
}

// In one job the coordinator is evicted first, in one another member is, and one is suspended during the upgrade.
func TestUpgradeOfJobsWithRestartsAndACheckpoint(t *testing.T) {
	released := releasedDist(t)
	s := alone(t)
	s.use(servers.S3(t, hostIP(t)))
	s.installReleased(released)
	oldAgent := s.wiredAgent()
	evictions := map[string][]int{"coordinator": {0, 1, 2}, "member": {2, 0, 1}, "suspended": {1, 2, 0}}
	for name := range evictions {
		s.Create(trioJob(name))
	}
	for name := range evictions {
		s.resumed(name, 0, oldAgent)
		s.awaitGeneration(name, 1)
	}
	s.suspend("suspended", true)
	s.AwaitPods("job-name=suspended", 0, func(*corev1.Pod) bool { return true })

	newAgent := s.upgrade()
	if newAgent == oldAgent {
		t.Fatal("both agents are", newAgent)
	}
	s.suspend("suspended", false)
	first := map[string]int{"suspended": 1}
	s.resumed("suspended", 1, newAgent)
	s.hadAttempts("coordinator", 0, "Running")
	s.hadAttempts("member", 0, "Running")

	for round := range 3 {
		for name, ranks := range evictions {
			agent := newAgent
			if first[name]+round == 0 {
				agent = oldAgent
			}
			s.evict(&s.resumed(name, first[name]+round, agent)[ranks[round]])
		}
	}
	for name := range evictions {
		last := first[name] + 3
		s.open(s.resumed(name, last, newAgent)...)
		s.completes(name)
		s.hadAttempts(name, 0, append(strings.Fields(strings.Repeat("Interrupted ", last)), "Succeeded")...)
		s.Equal(s.kept(name), fmt.Sprintf("part-0: start%d\npart-1: start%[1]d\npart-2: start%[1]d\n", last))
	}
}

// The evicted pod has no part in the save, and so may go before that is stored.
func TestUpgradeWaitsUntilTheNewestSaveIsStored(t *testing.T) {
	released := releasedDist(t)
	s := alone(t)
	store := servers.S3(t, hostIP(t))
	s.use(store)
	s.installReleased(released)
	j := kube.Script("train", `cd /checkpoints; echo found $(cat model); save() { [ $JOBWIRE_RANK = 1 ] || echo $1 >model; }
		save start; trap 'save stop; exit 0' TERM; `+working, "checkpoint=s3://results", quickly, "max-restarts=0", credentials).With(grace(6)).IndexedJob("train", 2)
	j.Spec.PodFailurePolicy = kube.FailurePolicy()
	s.Create(j)
	pods := s.running("train", 0)
	s.awaitGeneration("train", 1)
	s.upgrade()

	store.Stop()
	s.evict(&pods[1])
	s.diagnoses("train", "Stuck", "waiting for their newest save to be stored", "connection refused")
	// That is longer than the controller waits for a report, and than the pod's grace period.
	time.Sleep(25 * time.Second)
	store.Start()
	s.Contains(s.logs(&s.running("train", 1)[1], "main"), "found stop\n")
}

func TestUpgradeGivesACommandWhereItMayNotReplacePods(t *testing.T) {
	released := releasedDist(t)
	s := alone(t)
	s.use(servers.S3(t, hostIP(t)))
	s.installReleased(released)
	oldAgent := s.wiredAgent()
	s.Create(trioJob("train"), trio("serve").StatefulSet("serve", trioSize), trioJob("guarded"))
	s.kubectl("create", "poddisruptionbudget", "guard", "--selector=job-name=guarded", "--min-available=1")
	for _, name := range []string{"train", "serve", "guarded"} {
		s.resumed(name, 0, oldAgent)
		s.awaitGeneration(name, 1)
	}
	followAdvice := func(name, obstacle, newAgent string) {
		s.evict(&s.resumed(name, 0, oldAgent)[1])
		s.diagnoses(name, "Stuck", obstacle, "if you run: ")
		s.AwaitPods("jobwire.io/id="+name, 2, kube.In(corev1.PodRunning))
		first, _, _ := strings.Cut(s.jobwire("status", name), "\n")
		_, advice, _ := strings.Cut(first, "if you run: ")
		s.must(command(nil, "sh", "-ec", advice))
		s.resumed(name, 1, newAgent)
		s.hadAttempts(name, 0, "Interrupted", "Running")
	}
	followAdvice("guarded", "the PodDisruptionBudget guard", s.upgrade())
	newAgent := s.upgrade("--set", "rbac.removeLostPods=false")
	followAdvice("train", "rbac.removeLostPods", newAgent)
	followAdvice("serve", "rbac.removeLostPods", newAgent)
}
