package mutate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
)

func addHold(w *wiring) {
	spec := &w.pod.Spec
	gate := corev1.PodSchedulingGate{Name: protocol.Gate}
	switch {
	// The API server refuses a gate on a pod that needs no scheduler.
	case spec.NodeName != "":
		w.added.setup.Hold = true
		removeIf(&w.patch, "/spec/schedulingGates", &spec.SchedulingGates, func(g corev1.PodSchedulingGate) bool { return g == gate })
	case !slices.Contains(spec.SchedulingGates, gate):
		extend(&w.patch, "/spec/schedulingGates", &spec.SchedulingGates, gate)
	}
}
