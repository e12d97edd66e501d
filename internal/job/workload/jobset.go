package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"jobwire.io/jobwire/internal/protocol"
)

const (
	jobSetName    = "jobset.sigs.k8s.io/jobset-name"
	jobSetUID     = "jobset.sigs.k8s.io/jobset-uid"
	jobSetPart    = "jobset.sigs.k8s.io/replicatedjob-name"
	jobSetRestart = "jobset.sigs.k8s.io/restart-attempt"
)

// A JobSet is one job. Each replicated job is a part, and is several Jobs.
var jobSet = SetKind{
	Ref: Ref{APIVersion: "jobset.x-k8s.io/v1alpha2", Kind: "JobSet"},
	locate: func(pod *metav1.ObjectMeta) (protocol.Membership, bool) {
		m := protocol.Membership{Name: pod.Labels[jobSetName], Part: pod.Labels[jobSetPart], Revision: pod.Labels[jobSetUID] + "." + pod.Labels[jobSetRestart]}
		return m, m.Name != "" && m.Part != ""
	},
	describe: describeJobSet,
}

type jobSetObject struct {
	Spec struct {
		ReplicatedJobs []struct {
			Name      string                  `json:"name"`
			Replicas  *int                    `json:"replicas"`
			Template  batchv1.JobTemplateSpec `json:"template"`
			DependsOn []Ref                   `json:"dependsOn"`
		} `json:"replicatedJobs"`
		Network struct {
			EnableDNSHostnames *bool  `json:"enableDNSHostnames"`
			Subdomain          string `json:"subdomain"`
		} `json:"network"`
		StartupPolicy struct {
			Order string `json:"startupPolicyOrder"`
		} `json:"startupPolicy"`
		SuccessPolicy struct {
			Operator string   `json:"operator"`
			Targets  []string `json:"targetReplicatedJobs"`
		} `json:"successPolicy"`
		FailurePolicy struct {
			MaxRestarts int `json:"maxRestarts"`
			Rules       []struct {
				Action string `json:"action"`
			} `json:"rules"`
		} `json:"failurePolicy"`
		Suspend bool `json:"suspend"`
	} `json:"spec"`
	Status struct {
		Restarts   int                `json:"restarts"`
		Counted    int                `json:"restartsCountTowardsMax"`
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func describeJobSet(s *Set, object *unstructured.Unstructured, _ protocol.Membership) error {
	var js jobSetObject
	if err := decode(object, &js); err != nil {
		return err
	}
	s.Revision = fmt.Sprint(s.UID, ".", js.Status.Restarts)
	s.Suspended = js.Spec.Suspend
	s.MayRestart = js.Status.Counted < js.Spec.FailurePolicy.MaxRestarts
	for _, rule := range js.Spec.FailurePolicy.Rules {
		s.MayRestart = s.MayRestart || strings.HasSuffix(rule.Action, "AndIgnoreMaxRestarts")
		s.RemakesJobs = s.RemakesJobs || rule.Action == "RestartJob" || rule.Action == "RestartJobAndIgnoreMaxRestarts"
	}
	if c := meta.FindStatusCondition(js.Status.Conditions, "Failed"); c != nil && c.Status == metav1.ConditionTrue {
		s.Finished = c.LastTransitionTime.Time
		s.Failure = cmp.Or(c.Message, c.Type)
	} else if c := meta.FindStatusCondition(js.Status.Conditions, "Completed"); c != nil && c.Status == metav1.ConditionTrue {
		s.Finished = c.LastTransitionTime.Time
	}
	for _, replicated := range js.Spec.ReplicatedJobs {
		p := Part{Name: replicated.Name, Stem: s.Name + "-" + replicated.Name, Count: ptr.Deref(replicated.Replicas, 1), Before: map[string]string{}}
		success := js.Spec.SuccessPolicy
		p.Unawaited = len(success.Targets) > 0 && !slices.Contains(success.Targets, p.Name)
		p.Decisive = success.Operator == "Any" && !p.Unawaited
		first := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: p.Stem + "-0"}, Spec: replicated.Template.Spec}
		spec := &first.Spec
		pod := &first.Spec.Template
		spec.CompletionMode = cmp.Or(spec.CompletionMode, new(batchv1.IndexedCompletion))
		spec.Completions = cmp.Or(spec.Completions, spec.Parallelism, new(int32(1)))
		pod.Spec.RestartPolicy = cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyOnFailure)
		pod.Labels = withKeys(pod.Labels, map[string]string{jobSetName: s.Name, jobSetUID: string(s.UID), jobSetPart: p.Name, jobSetRestart: fmt.Sprint(js.Status.Restarts)})
		if ptr.Deref(js.Spec.Network.EnableDNSHostnames, true) {
			pod.Spec.Subdomain = cmp.Or(js.Spec.Network.Subdomain, s.Name)
		}
		for _, earlier := range s.Parts {
			if slices.ContainsFunc(replicated.DependsOn, func(on Ref) bool { return on.Name == earlier.Name }) {
				earlier.Before[p.Name] = "remove that dependsOn, and order the members with jobwire.io/wait"
			} else if js.Spec.StartupPolicy.Order == "InOrder" {
				earlier.Before[p.Name] = "remove its startupPolicy, and order the members with jobwire.io/wait"
			}
		}
		p.First = first
		s.Parts = append(s.Parts, p)
	}
	return nil
}
