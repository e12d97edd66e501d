package preview

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/protocol"
)

const queueLabel = "kueue.x-k8s.io/queue-name"

// beyondQuota warns of what Kueue does not see, since it counts a workload's template. A bare pod it counts as it is.
func beyondQuota(object workload.Object, pod *corev1.Pod) []string {
	if _, bare := object.(*corev1.Pod); bare || object.GetLabels()[queueLabel] == "" {
		return nil
	}
	var cpu, memory resource.Quantity
	for i, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		// An init container that ends asks for no more than the main one.
		if protocol.IsReserved(c.Name) && (i < len(pod.Spec.Containers) || c.RestartPolicy != nil) {
			cpu.Add(*c.Resources.Requests.Cpu())
			memory.Add(*c.Resources.Requests.Memory())
		}
	}
	if cpu.IsZero() && memory.IsZero() {
		return nil
	}
	return []string{fmt.Sprintf("jobwire's containers request %s of CPU and %s of memory in each pod, which Kueue does not count; leave that much room on the nodes, beyond the queue's quota", &cpu, &memory)}
}
