//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

const (
	moving = "move-after=2"
	// crashesOnSecondNode then works, on any other.
	crashesOnSecondNode = `[ $JOBWIRE_NODE_NAME.$JOBWIRE_RANK != ` + secondNode + `.1 ] || { sleep 3; exit 3; }; [ $JOBWIRE_NODE_NAME != ` + secondNode + ` ] || sleep 3600; `
	removalTaint        = "karpenter.sh/disrupted"
)

func nodesOf(pods []corev1.Pod) (names string) {
	for _, pod := range pods {
		names += pod.Spec.NodeName + " "
	}
	return strings.TrimSpace(names)
}

// awaitStatus waits for "jobwire status" to have all of some words.
func (s *space) awaitStatus(job string, words ...string) {
	s.Helper()
	s.awaitCommand([]string{"status", job}, words...)
}

func TestAJobLeavesABadNodeAndResumesFromItsCheckpoint(t *testing.T) {
	needs(t, twoNodes)
	s, store := withS3(t)
	s.use(store)
	const script = `cd /checkpoints; echo found $(cat shard-$JOBWIRE_RANK); [ $JOBWIRE_ATTEMPT != 0 ] || { echo saved >shard-$JOBWIRE_RANK; sleep 3; }; `
	s.Create(undisturbed(kube.Script("train", script+crashesOnSecondNode+working, "max-restarts=3", moving, "checkpoint=s3://results", perPod, quickly, credentials).With(preferSecondNode).With(onSecondNodeFirst).IndexedJob("train", 2)))
	pods := s.running("train", 2)
	s.Equal(nodesOf(pods), firstNode+" "+firstNode)
	s.Contains(s.logs(&pods[1], "main"), "found saved")
	s.open(pods...)
	s.completes("train")
	s.hadAttempts("train", 2, "Failed worker-1 on node "+secondNode, "Failed worker-1 on node "+secondNode, "Succeeded")
	const why = "since 2 attempts in a row failed first on node " + secondNode
	s.Event("Moved", why)
	s.Contains(s.jobwire("status", "train"), "Moved", "▲", why)
	s.Contains(s.must(command(nil, "kubectl", "describe", "node", secondNode)), "job "+s.ID+"/train: moved worker-")
}

// onSecondNodeFirst keeps the scheduler's other scores from outweighing the preference.
func onSecondNodeFirst(spec *corev1.PodSpec, _ *corev1.Container) {
	spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 100, TopologyKey: "absent", WhenUnsatisfiable: corev1.ScheduleAnyway}}
}

// preferApart has a job's pods take different nodes if they can.
func preferApart(job string) func(*corev1.PodSpec, *corev1.Container) {
	return func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
			Weight: 1, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"job-name": job}}},
		}}}}
	}
}

func TestPodsThatPreferToBeApartLeaveABadNodeAtOnce(t *testing.T) {
	leaveToFull(t)
	needs(t, twoNodes)
	s := parallel(t)
	const script = `[ $JOBWIRE_NODE_NAME != ` + secondNode + ` ] || exit 3; `
	s.Create(undisturbed(kube.Script("train", script+working, "max-restarts=3", moving).With(preferApart("train")).IndexedJob("train", 2)))
	s.Equal(nodesOf(s.running("train", 2)), firstNode+" "+firstNode)
}

func TestAStatefulSetLeavesABadNode(t *testing.T) {
	leaveToFull(t)
	needs(t, twoNodes)
	s := parallel(t)
	s.Create(kube.Script("serve", crashesOnSecondNode+working, "max-restarts=3", moving).With(preferSecondNode).With(onSecondNodeFirst).StatefulSet("serve", 2))
	s.Equal(nodesOf(s.running("serve", 2)), firstNode+" "+firstNode)
}

func TestAProgramThatFailsAnywhereIsMovedOnceAndThenBlamed(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	s.Create(undisturbed(kube.Script("train", "[ $JOBWIRE_RANK = 1 ] || sleep 3600; exit 3", "max-restarts=3", "move-after=1").IndexedJob("train", 2)))
	s.diagnoses("train", "Failed", "failed for good in attempt 3")
	status := s.jobwire("status", "train", "-o", "wide")
	s.Contains(status, "Warning: the failure has followed worker-1", "the program is at fault")
	s.Equal(fmt.Sprint(strings.Count(status, "Moved")), "1")
	s.Event("ProgramAtFault", "worker-1")
}

func TestMembersWithNowhereToGoStayAndStatusSaysWhy(t *testing.T) {
	needs(t, twoNodes)
	s := parallel(t)
	member := kube.Script("auto", "[ $JOBWIRE_ATTEMPT -gt 1 ] || [ $JOBWIRE_RANK = 0 ] || exit 3; "+working, "max-restarts=3", moving)
	pinned := member.With(func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.NodeSelector = map[string]string{corev1.LabelHostname: secondNode}
	})
	s.Create(&policyv1.PodDisruptionBudget{ObjectMeta: kube.Named("budget"), Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(2)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"job-name": "protected"}},
	}})
	plain := member.With(asIs)
	delete(plain.Annotations, "jobwire.io/move-after")
	s.Create(undisturbed(pinned.IndexedJob("pinned", 2)), undisturbed(member.IndexedJob("protected", 2)), undisturbed(plain.IndexedJob("plain", 2)))
	for job, want := range map[string]string{
		"pinned": "nothing was moved, since no other node is ready that the selector", "protected": "the PodDisruptionBudget budget protects", "plain": "set jobwire.io/move-after",
	} {
		for _, pod := range s.running(job, 2) {
			s.Contains(s.logs(&pod, "main"), "attempt 0 starts")
		}
		s.awaitStatus(job, "Warning: 2 attempts in a row failed first on node", want)
	}
}

// taint marks the second node for removal, until the result is called or the test ends.
func (s *space) taint() (takeBack func()) {
	s.kubectl("taint", "node", secondNode, removalTaint+":NoSchedule")
	takeBack = func() { _, _ = s.try("kubectl", "taint", "node", secondNode, removalTaint+"-") }
	s.Cleanup(takeBack)
	return takeBack
}

func TestANodeThatIsMarkedForRemovalIsLeftWithALastSave(t *testing.T) {
	needs(t, twoNodes)
	s := alone(t)
	s.use(servers.S3(t, hostIP(t)))
	const script = `cd /checkpoints; echo found $(cat shard-$JOBWIRE_RANK); trap 'echo last >shard-$JOBWIRE_RANK; exit 0' TERM; ` + working
	s.Create(undisturbed(kube.Script("train", script, "max-restarts=0", moving, "checkpoint=s3://results", perPod, credentials).With(preferSecondNode).With(onSecondNodeFirst).IndexedJob("train", 2)))
	s.Contains(nodesOf(s.running("train", 0)), secondNode)
	takeBack := s.taint()
	pods := s.running("train", 1)
	s.Equal(nodesOf(pods), firstNode+" "+firstNode)
	s.Contains(s.logs(&pods[0], "main"), "found last")
	s.Contains(s.logs(&pods[1], "main"), "found last")
	s.hadAttempts("train", 0, "Interrupted", "Running")
	s.Event("Moved", "is marked for removal, by the taint "+removalTaint)

	takeBack()
	s.Eventually(func() error {
		roster := s.Data("train-roster", "roster.json")
		return kube.Expect(strings.Contains(roster, `"over":true`), "the mark to be forgotten", roster)
	})
	s.evict(&pods[1])
	replacement := s.running("train", 2)[1]
	s.Equal(protocol.Encode(replacement.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution), "null")
}

func TestGroupsLeaveABadNode(t *testing.T) {
	needs(t, twoNodes)
	s := needsAddons(t)
	member := kube.Script("auto", crashesOnSecondNode+"echo running 9; "+kube.Linger, "scope=group", "max-restarts=3", moving).With(preferSecondNode).With(onSecondNodeFirst)
	part := strings.Replace(partOf("worker", "", 2, member), "backoffLimit: 0,", "backoffLimit: 0, podFailurePolicy: "+protocol.Encode(kube.FailurePolicy())+",", 1)
	member.Spec.RestartPolicy = ""
	s.apply("---\n" + jobSetOf("set", "", "", part))
	for name, policy := range map[string]string{"recreated": "RecreateGroupOnPodRestart", "kept": "None"} {
		s.apply(fmt.Sprintf("---\n{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: %s}, spec: {leaderWorkerTemplate: {size: 2, restartPolicy: %s, workerTemplate: %s}}}",
			name, policy, protocol.Encode(member)))
	}
	for _, job := range []string{"set", "recreated-0", "kept-0"} {
		s.Equal(nodesOf(s.running(job, 9)), firstNode+" "+firstNode)
		s.awaitStatus(job, "2 attempts in a row failed first on node "+secondNode)
	}
}

// BenchmarkRemovalTaint measures the time from the start of "kubectl taint" until the last of four programs has SIGTERM.
func BenchmarkRemovalTaint(b *testing.B) {
	needs(b, nodeAccess)
	s := alone(b)
	var seconds []float64
	for b.Loop() {
		name, folder := fmt.Sprint("job", len(seconds)), b.TempDir()
		j := undisturbed(kube.Script(name, `trap 'touch /shared/stopped-$JOBWIRE_RANK; exit 0' TERM; touch /shared/up-$JOBWIRE_RANK; sleep 3600 & wait`, "max-restarts=0", moving).
			With(sharing(folder)).With(preferSecondNode).IndexedJob(name, 4))
		s.Create(j)
		awaitAll := func(prefix string) {
			for found, deadline := 0, time.Now().Add(kube.Patience); found < 4 && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
				found = len(expect.Must(filepath.Glob(folder + "/" + prefix + "-*")))
			}
		}
		awaitAll("up")
		began := time.Now()
		takeBack := s.taint()
		awaitAll("stopped")
		seconds = append(seconds, time.Since(began).Seconds())
		takeBack()
		s.kubectl("delete", "job", name, "--cascade=foreground")
	}
	b.ReportMetric(median(seconds), "s-median")
	b.ReportMetric(slices.Max(seconds), "s-slowest")
}
