package facts

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Selects reports whether a selector matches a pod. One that is invalid matches none.
func Selects(selector *metav1.LabelSelector, pod *corev1.Pod) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(pod.Labels))
}

// Protection names a disruption budget that covers one of some pods, as an obstacle, or returns "".
// It does not ask what the budget allows just now, since only an eviction could use that up safely.
func Protection(budgets []policyv1.PodDisruptionBudget, pods []*corev1.Pod) string {
	for _, budget := range budgets {
		if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return Selects(budget.Spec.Selector, pod) }); i >= 0 {
			return fmt.Sprintf("the PodDisruptionBudget %s protects pod %s", budget.Name, pods[i].Name)
		}
	}
	return ""
}
