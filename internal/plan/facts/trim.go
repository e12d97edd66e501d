package facts

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
)

// Trim cuts a pod down to what a plan reads, so that a cache of members stays small whatever their size.
func Trim(pod *corev1.Pod) {
	spec, status := pod.Spec, pod.Status
	annotations := map[string]string{}
	for key, value := range pod.Annotations {
		if strings.HasPrefix(key, protocol.StatusPrefix) {
			annotations[key] = value
		}
	}
	pod.Annotations, pod.ManagedFields, pod.Finalizers = annotations, nil, nil

	pod.Spec = corev1.PodSpec{
		Hostname: spec.Hostname, Subdomain: spec.Subdomain, NodeName: spec.NodeName, RestartPolicy: spec.RestartPolicy,
		SchedulingGates: spec.SchedulingGates, ActiveDeadlineSeconds: spec.ActiveDeadlineSeconds,
	}
	if annotations[protocol.RankAnnotation] == "" {
		pod.Spec.Containers = []corev1.Container{needsOf(&spec).asContainer()}
	}
	pod.Status = corev1.PodStatus{
		Phase: status.Phase, PodIP: status.PodIP,
		Conditions: slices.Clone(slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type != corev1.PodReady && c.Type != corev1.PodScheduled && c.Type != corev1.DisruptionTarget
		})),
		ContainerStatuses: trimStatuses(status.ContainerStatuses), InitContainerStatuses: trimStatuses(status.InitContainerStatuses),
	}
}

func trimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	for i, s := range statuses {
		statuses[i] = corev1.ContainerStatus{Name: s.Name, State: s.State, LastTerminationState: s.LastTerminationState}
	}
	return statuses
}
