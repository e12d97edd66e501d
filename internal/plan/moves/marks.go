package moves

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Marks are the taints and the conditions that announce a node's removal.
type Marks struct{ Taints, Conditions []string }

// On names the first that a node has, or returns "".
func (m Marks) On(node *corev1.Node) string {
	for _, taint := range node.Spec.Taints {
		if slices.Contains(m.Taints, taint.Key) {
			return "the taint " + taint.Key
		}
	}
	for _, condition := range node.Status.Conditions {
		if condition.Status == corev1.ConditionTrue && slices.Contains(m.Conditions, string(condition.Type)) {
			return "the condition " + string(condition.Type)
		}
	}
	return ""
}

// Trim cuts a node down to its name and its marks, so that a cache of thousands stays small.
func (m Marks) Trim(node *corev1.Node) {
	small := corev1.Node{}
	small.Name = node.Name
	small.ResourceVersion = node.ResourceVersion
	if m.On(node) != "" {
		small.Spec.Taints = node.Spec.Taints
		small.Status.Conditions = node.Status.Conditions
	}
	*node = small
}
