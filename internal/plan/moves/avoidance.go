package moves

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// maxWeight is Kubernetes' limit for one term.
	maxWeight = 100
	// outweigh is how many times the avoidance weighs as much as the pod's own preferences, which may well be for the bad node.
	outweigh  = 4
	maxCopies = 32
)

// Avoiding returns a pod's preferences, followed by a stronger one for any node but these. A preference never strands a pod.
func Avoiding(pod *corev1.Pod, nodes []string) []corev1.PreferredSchedulingTerm {
	var own []corev1.PreferredSchedulingTerm
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		own = a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	}
	weight := 0
	for _, term := range own {
		weight += int(term.Weight)
	}
	avoidance := corev1.PreferredSchedulingTerm{Weight: maxWeight}
	for _, node := range nodes {
		avoidance.Preference.MatchFields = append(avoidance.Preference.MatchFields, corev1.NodeSelectorRequirement{
			Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{node},
		})
	}
	return slices.Concat(own, slices.Repeat([]corev1.PreferredSchedulingTerm{avoidance}, min(1+outweigh*weight/maxWeight, maxCopies)))
}
