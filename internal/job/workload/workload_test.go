package workload

import (
	"cmp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func TestATrimmedJobWithTheDocsRulesGetsNoWarning(t *testing.T) {
	j := expect.YAML[batchv1.Job](`{spec: {parallelism: 9, template: {spec: {restartPolicy: Never}}, podFailurePolicy: {rules: [
		{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}, {action: FailJob, onExitCodes: {operator: In, values: [76]}}]}}}`)
	Trim(j)
	expect.Equal(t, Of(j).Warnings("worker", &protocol.PodSettings{Restarts: &protocol.Restarts{Containers: []string{"main"}}}), nil)
}

func TestWhatEachKindSaysOfItsPods(t *testing.T) {
	for _, c := range []struct {
		object Object
		want   Workload
		// hostname is the longest that its pods get.
		hostname string
	}{
		{expect.YAML[batchv1.Job](`{spec: {parallelism: 5, completions: 3}}`), Workload{Size: 3, Parallelism: 5, Completions: 3}, "w-xxxxx"},
		{expect.YAML[batchv1.Job](`{spec: {completionMode: Indexed, completions: 11, suspend: true, successPolicy: {}}, status: {conditions: [{type: FailureTarget, status: "True", message: m}]}}`),
			Workload{Size: 11, Parallelism: 1, Completions: 11, Indexed: true, Suspended: true, EndsEarly: true, Failed: true, Failure: "m"}, "w-10"},
		{expect.YAML[batchv1.CronJob](`{}`), Workload{Size: 1, Parallelism: 1}, "w-00000000-xxxxx"},
		{expect.YAML[appsv1.StatefulSet](`{spec: {replicas: 2, ordinals: {start: 9}}}`), Workload{Size: 2, Parallelism: 2, Indexed: true, Ordered: true, Updates: true, FirstOrdinal: 9}, "w-10"},
		{expect.YAML[appsv1.Deployment](`{}`), Workload{Size: 1, Parallelism: 1, Rolls: true, Surges: true}, "w-xxxxx-xxxxxxxxxx"},
		{expect.YAML[appsv1.Deployment](`{spec: {strategy: {rollingUpdate: {maxSurge: 0}}}}`), Workload{Size: 1, Parallelism: 1, Rolls: true}, "w-xxxxx-xxxxxxxxxx"},
		{expect.YAML[appsv1.Deployment](`{spec: {strategy: {type: Recreate}}}`), Workload{Size: 1, Parallelism: 1}, "w-xxxxx-xxxxxxxxxx"},
		{expect.YAML[appsv1.ReplicaSet](`{spec: {replicas: 0}}`), Workload{}, "w-xxxxx"},
		{expect.YAML[appsv1.DaemonSet](`{}`), Workload{Size: Uncounted, Parallelism: Uncounted}, "w-xxxxx"},
		{expect.YAML[appsv1.DaemonSet](`{status: {observedGeneration: 1, desiredNumberScheduled: 4}}`), Workload{Size: 4, Parallelism: 4}, "w-xxxxx"},
		{expect.YAML[corev1.ReplicationController](`{}`), Workload{Size: 1, Parallelism: 1}, "w-xxxxx"},
	} {
		c.object.SetName("w")
		Trim(c.object)
		got, first := Of(c.object), FirstPod(c.object)
		expect.Equal(t, got.LongestHostname(cmp.Or(first.Spec.Hostname, first.Name)), c.hostname)
		expect.Equal(t, Of(RefTo(&first.OwnerReferences[0]).Empty()).Kind, got.Kind)
		expect.Equal(t, got.BackoffLimit != nil, got.Kind == "Job")
		expect.Equal(t, got.Batch, got.Kind == "Job")
		got.Batch = false
		got.Ref = Ref{}
		got.Template = nil
		got.Through = ""
		got.BackoffLimit = nil
		expect.Equal(t, *got, c.want)
	}
	expect.Equal(t, Of(&corev1.Secret{}), nil)
}

func TestWhatAWorkloadIsWarnedOf(t *testing.T) {
	policy := expect.YAML[batchv1.PodFailurePolicy](`{rules: [{action: FailJob, onExitCodes: {containerName: main, operator: In, values: [74]}}, {action: FailJob, onExitCodes: {operator: NotIn, values: [1]}}]}`)
	for _, c := range []struct {
		w              Workload
		settings, want string
	}{
		{Workload{Rolls: true, Surges: true}, `{}`, ""},
		{Workload{Rolls: true}, `{frameworks: [jax]}`, "a rollout of Kind w will stall, since it would mix two revisions and leave gaps among the ranks of jax; " + FixedRanksAdvice},
		{Workload{Surges: true}, `{frameworks: [ray]}`, "a rollout of Kind w adds pods before it removes any, which leaves gaps among the ranks; use the strategy Recreate, or a StatefulSet"},
		{Workload{Size: 3}, `{roles: [{name: a, size: 2}]}`, "jobwire.io/roles says a=2 but Kind w has 3 members, which is what counts; write a without a number"},
		{Workload{FailurePolicy: policy}, `{saved: [main]}`, "podFailurePolicy.rules[1] also matches exit code 74 of jobwire-output-wait, which means that outputs were not saved; give the rule a containerName"},
		{Workload{Ordered: true, Size: 2}, `{wait: {}}`, `jobwire.io/wait: "peers": Kind w starts each pod only once the one before is Ready; set its podManagementPolicy to Parallel, or jobwire.io/wait to "none"`},
	} {
		settings := expect.YAML[protocol.PodSettings](c.settings)
		c.w.Ref = Ref{Kind: "Kind", Name: "w"}
		expect.Equal(t, strings.Join(append(c.w.Warnings("a", settings), c.w.Check("a", settings)...), "; "), c.want)
	}
}
