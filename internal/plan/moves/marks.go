package moves

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/plan/facts"
)

// Marks are the taints and the conditions that announce a node's removal.
type Marks struct {
	Taints, Conditions []string
	// Autoscaled has the keys of the labels that say that an autoscaler can add more such nodes.
	Autoscaled []string
}

// karpenterTaint has no effect for as long as a pod on the node has facts.DoNotDisrupt.
const karpenterTaint = "karpenter.sh/disrupted"

// For returns the marks that count for the pods on a node.
func (m Marks) For(pods []*facts.Pod) Marks {
	if slices.ContainsFunc(pods, func(pod *facts.Pod) bool { return pod.Annotations[facts.DoNotDisrupt] == "true" }) {
		m.Taints = slices.DeleteFunc(slices.Clone(m.Taints), func(key string) bool { return key == karpenterTaint })
	}
	return m
}

// MayGrow reports whether an autoscaler can add a node like this one.
func (m Marks) MayGrow(node *corev1.Node) bool {
	return slices.ContainsFunc(m.Autoscaled, func(key string) bool { return metav1.HasLabel(node.ObjectMeta, key) })
}

// On names the first that a node has, or returns "".
func (m Marks) On(node *corev1.Node) string {
	for _, taint := range node.Spec.Taints {
		if slices.Contains(m.Taints, taint.Key) {
			return "the taint " + taint.Key
		}
	}
	for _, condition := range node.Status.Conditions {
		// AKS has one condition for all its events, and a freeze lasts seconds.
		isFreeze := strings.Contains(strings.ToLower(condition.Reason+condition.Message), "freeze")
		if condition.Status == corev1.ConditionTrue && !isFreeze && slices.Contains(m.Conditions, string(condition.Type)) {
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
