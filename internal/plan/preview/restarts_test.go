package preview_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/preview"
	"jobwire.io/jobwire/mutate"
	"jobwire.io/jobwire/test/kube"
)

func TestWhatCannotRestartTogetherIsRefusedAndWhatIsRiskyIsWarnedOf(t *testing.T) {
	member := func(settings ...string) kube.Template {
		return kube.Script("j", "true", append([]string{"max-restarts= 3 "}, settings...)...)
	}
	job := func(template kube.Template, change func(*batchv1.JobSpec)) workload.Object {
		j := template.IndexedJob("j", 2)
		j.Spec.BackoffLimit, j.Spec.PodFailurePolicy = nil, kube.FailurePolicy()
		if change != nil {
			change(&j.Spec)
		}
		return j
	}
	ignoring := func(rule batchv1.PodFailurePolicyRule) func(*batchv1.JobSpec) {
		rule.Action = batchv1.PodFailurePolicyActionIgnore
		return func(spec *batchv1.JobSpec) {
			spec.BackoffLimit, spec.PodFailurePolicy = new(int32(0)), &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{rule}}
		}
	}
	launcher := member("framework=mpi", "role=launcher", "max-restarts=0").Job("j", 1)
	launcher.Spec.PodFailurePolicy = kube.FailurePolicy()
	single, sweep := member().Job("j", 1), member().Job("j", 1)
	single.Spec.BackoffLimit = nil
	single.Spec.PodFailurePolicy, sweep.Spec.Completions = kube.FailurePolicy(), new(int32(5))
	succeeding := func(rule batchv1.SuccessPolicyRule) func(*batchv1.JobSpec) {
		return func(spec *batchv1.JobSpec) {
			spec.SuccessPolicy = &batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{rule}}
		}
	}
	for _, c := range []struct {
		object  workload.Object
		options mutate.Options
		want    string
	}{
		{object: job(member("stall-timeout=10m", `progress-pattern=step \d+$`), nil)},
		{object: launcher},
		{object: single},
		{object: sweep, want: "refused|completionMode Indexed"},
		{object: job(member("checkpoint=s3://b"), succeeding(batchv1.SuccessPolicyRule{SucceededIndexes: new("0")}))},
		{object: job(member("checkpoint=s3://b"), succeeding(batchv1.SuccessPolicyRule{SucceededCount: new(int32(1))})), want: "refused|needs none in particular"},
		{object: job(member(), func(spec *batchv1.JobSpec) { slices.Reverse(spec.PodFailurePolicy.Rules) }), want: "warned|DisruptionTarget}]} as the first rule"},
		{object: job(member(), func(spec *batchv1.JobSpec) { spec.PodFailurePolicy.Rules = spec.PodFailurePolicy.Rules[:1] }), want: "warned|rules: {action: FailJob, onExitCodes: {operator: In, values: [76]}}"},
		{object: job(member(), ignoring(batchv1.PodFailurePolicyRule{OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}}})), want: "warned|backoffLimit of 0"},
		{object: job(member("max-restarts=4"), nil), want: "warned|backoffLimit of 6, and all may be in one save; set that to 8"},
		{object: job(member("max-restarts=-1"), nil), want: "refused|0 or more"},
		{object: job(member("max-restarts=", "stall-timeout=1m"), nil), want: "refused|set jobwire.io/max-restarts too"},
		{object: job(member("stall-timeout=1m", "progress-pattern=(?=x)"), nil), want: "refused|RE2"},
		{object: job(member("publish-not-ready=false"), nil), want: "refused|must find each other"},
		{object: job(member(), nil), options: mutate.Options{NoSecrets: true}, want: "refused|rbac.secrets"},
		{object: member().Job("j", 2), want: "refused|completionMode Indexed"},
		{object: member().Deployment("j", 2), want: "refused|StatefulSet"},
		{object: job(member(), func(spec *batchv1.JobSpec) { spec.Template.Spec.Containers[0].Command = nil }), want: "refused|max-restarts needs the command"},
		{object: job(member(), func(spec *batchv1.JobSpec) { spec.Parallelism = new(int32(1)) }), want: "refused|set its parallelism to 2"},
		{object: job(member(), ignoring(batchv1.PodFailurePolicyRule{OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: "NotIn", Values: []int32{1}}})), want: "refused|ignores exit code 76"},
		{object: job(member("progress-pattern=x", "max-restarts="), nil), want: "warned|no effect without jobwire.io/max-restarts"},
		{object: job(member(), func(spec *batchv1.JobSpec) { spec.Template.Spec.Containers[0].LivenessProbe = &corev1.Probe{} }), want: "warned|probed while it waits"},
		{object: member().With(kube.OnFailure).IndexedJob("j", 2), want: "warned|backoffLimit of 0"},
		{object: member().StatefulSet("j", 2), want: "warned|OnDelete"},
	} {
		got := ""
		if admitted, err := preview.Admit(c.object, c.options, mutate.Namespace{}); err != nil {
			got = fmt.Sprint("refused: ", err)
		} else if len(admitted[0].Warnings) > 0 {
			got = fmt.Sprint("warned: ", admitted[0].Warnings)
		}
		if kind, words, _ := strings.Cut(c.want, "|"); !strings.HasPrefix(got, kind) || !strings.Contains(got, words) || (got == "") != (c.want == "") {
			t.Errorf("want %q, got %q", c.want, got)
		}
	}
}
