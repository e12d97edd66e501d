//go:build e2e

package e2e

import (
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// withQueue gives the namespace a queue with room for two members, on the nodes that have some labels.
func withQueue(t *testing.T, nodeLabels string) *space {
	t.Helper()
	s := needsAddons(t)
	s.Label("kueue", "true")
	s.apply(strings.ReplaceAll(`---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: SPACE}, spec: {nodeLabels: {`+nodeLabels+`}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: urgent}, value: 100}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: queue}, spec: {clusterQueue: SPACE}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: SPACE}, spec: {namespaceSelector: {}, preemption: {withinClusterQueue: LowerPriority},
  resourceGroups: [{coveredResources: [cpu, memory], flavors: [{name: SPACE, resources: [{name: cpu, nominalQuota: 100m}, {name: memory, nominalQuota: 1Gi}]}]}]}}
`, "SPACE", s.ID))
	return s
}

func halfTheQuota(_ *corev1.PodSpec, main *corev1.Container) {
	main.Resources.Requests = kube.Resources("50m", "16Mi")
}

func queued(j *batchv1.Job) *batchv1.Job {
	j.Labels = map[string]string{"kueue.x-k8s.io/queue-name": "queue"}
	return j
}

func TestGroupsKueuePreemptsAJobWhichThenResumes(t *testing.T) {
	s := withQueue(t, "")
	s.use(servers.S3(s, hostIP(s)))
	s.Create(queued(kube.Script("train", `cd /checkpoints; echo resumed $JOBWIRE_RESUMED with $(cat rank-*)
		echo start >rank-$JOBWIRE_RANK; trap 'echo preempted >rank-$JOBWIRE_RANK; exit 0' TERM; `+working,
		"checkpoint=s3://results", perPod, quickly, credentials).With(halfTheQuota).IndexedJob("train", 2)))
	s.Contains(s.Warnings(), "which Kueue does not count")
	s.awaitGeneration("train", 1)
	s.kubectl("wait", "--for=condition=PodsReady", "workloads", "--all", "--timeout=3m")

	urgent := queued(kube.Script("urgent", greeting, "wait=peers").With(halfTheQuota).IndexedJob("urgent", 2))
	urgent.Labels["kueue.x-k8s.io/priority-class"] = "urgent"
	s.Create(urgent)
	s.completes("urgent")
	s.open(s.running("train", 1)...)
	s.Contains(s.logs(&s.completes("train")[1], "main"), "resumed true with preempted")
	s.Event("Preempted")
	s.hadAttempts("train", 0, "Interrupted", "Succeeded")
}

func TestGroupsKueueAdmitsPlainPodsAndAJobSet(t *testing.T) {
	s := withQueue(t, "")
	for _, name := range []string{"first", "second"} {
		pod := kube.Script("plain", greeting, "roles=worker=2", "wait=peers").With(halfTheQuota).Pod(name)
		pod.Labels["kueue.x-k8s.io/queue-name"] = "queue"
		pod.Labels["kueue.x-k8s.io/pod-group-name"] = "plain"
		pod.Annotations["kueue.x-k8s.io/pod-group-total-count"] = "2"
		s.Create(pod)
	}
	s.Equal(s.logs(&s.AwaitPods("jobwire.io/id=plain", 2, kube.In(corev1.PodSucceeded))[1], "main"), "rank 1 of 2\n")

	set := jobSetOf("set", "", "", partOf("worker", "replicas: 2,", 1, kube.Script("auto", greeting, "scope=group", "max-restarts=1").With(halfTheQuota)))
	s.apply("---\n" + strings.Replace(set, "annotations: {}", "labels: {kueue.x-k8s.io/queue-name: queue}", 1))
	s.setCompletes("set")
	s.Contains(s.logs(&s.Pods("jobwire.io/id=set")[1], "main"), "rank 1 of 2\n")
}

func TestGroupsMembersThatKueueHasPinnedStayOnABadNode(t *testing.T) {
	needs(t, twoNodes)
	s := withQueue(t, corev1.LabelHostname+": "+secondNode)
	member := kube.Script("train", "[ $JOBWIRE_ATTEMPT -gt 1 ] || [ $JOBWIRE_RANK = 0 ] || exit 3; "+working, "max-restarts=3", moving)
	s.Create(queued(undisturbed(member.With(halfTheQuota).IndexedJob("train", 2))))
	pods := s.running("train", 2)
	s.Equal(nodesOf(pods), secondNode+" "+secondNode)
	s.Contains(s.logs(&pods[1], "main"), "attempt 0 starts")
	s.awaitStatus("train", "nothing was moved, since no other node is ready that the selector")
}
