package mutate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"jobwire.io/jobwire/internal/protocol"
)

// qosResources decide a pod's QoS class, which added containers must not change.
var qosResources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// unsized reports whether added containers must have no resources.
func (w *wiring) unsized() bool {
	sized := func(r corev1.ResourceRequirements) bool {
		names := func(list corev1.ResourceList) bool { return !list.Cpu().IsZero() || !list.Memory().IsZero() }
		return names(r.Requests) || names(r.Limits)
	}
	if pod := w.pod.Spec.Resources; pod != nil && sized(*pod) {
		return true
	}
	return !slices.ContainsFunc(w.containers(), func(c container) bool { return sized(c.Resources) })
}

// initResources copies the main container's, which the pod has reserved anyway.
func (w *wiring) initResources() corev1.ResourceRequirements {
	if w.unsized() {
		return corev1.ResourceRequirements{}
	}
	main := w.programs()[0].Resources
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, name := range qosResources {
		if request, ok := main.Requests[name]; ok {
			r.Requests[name] = request
		}
		if limit, ok := main.Limits[name]; ok {
			r.Limits[name] = limit
		}
	}
	// Whole CPUs would be pinned to some NUMA node, which the main container would then have to share, wherever its devices are.
	cpu := r.Limits[corev1.ResourceCPU]
	isGuaranteed := r.Requests.Cpu().IsZero() || cpu.Equal(*r.Requests.Cpu())
	if isGuaranteed && !cpu.IsZero() && cpu.MilliValue()%1000 == 0 {
		shared := w.allowed(corev1.ResourceCPU, *resource.NewMilliQuantity(cpu.MilliValue()-1, resource.DecimalSI))
		r.Requests[corev1.ResourceCPU] = shared
		r.Limits[corev1.ResourceCPU] = shared
	}
	// A small program's limit would kill the agent.
	if limit, ok := r.Limits[corev1.ResourceMemory]; ok && limit.Cmp(w.sidecarMemory()) < 0 {
		memory := w.allowed(corev1.ResourceMemory, w.sidecarMemory())
		r.Requests[corev1.ResourceMemory] = memory
		r.Limits[corev1.ResourceMemory] = memory
	}
	return r
}

func (w *wiring) sidecarCPU() resource.Quantity {
	return *cmp.Or(w.settings.AgentCPU, &w.options.SidecarCPU)
}

func (w *wiring) sidecarMemory() resource.Quantity {
	return *cmp.Or(w.settings.AgentMemory, &w.options.SidecarMemory)
}

// limits reports whether each program has a limit of a resource. If not, neither a QoS class nor a quota depends on a sidecar's.
func (w *wiring) limits(name corev1.ResourceName) bool {
	return !slices.ContainsFunc(w.programs(), func(c container) bool { return c.Resources.Limits.Name(name, resource.DecimalSI).IsZero() })
}

func (w *wiring) sidecarResources(cpu, memory resource.Quantity) corev1.ResourceRequirements {
	if w.unsized() {
		return corev1.ResourceRequirements{}
	}
	requests := corev1.ResourceList{
		corev1.ResourceCPU:    w.allowed(corev1.ResourceCPU, cpu),
		corev1.ResourceMemory: w.allowed(corev1.ResourceMemory, memory),
	}
	limits := requests.DeepCopy()
	if !w.limits(corev1.ResourceCPU) {
		delete(limits, corev1.ResourceCPU)
	}
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}
}

// checkpointResources leave room for the largest checkpoint. They request that too only beside programs with a limit, whose QoS class may depend on it.
func (w *wiring) checkpointResources() corev1.ResourceRequirements {
	r := w.sidecarResources(w.sidecarCPU(), w.sidecarMemory())
	if w.unsized() || w.settings.AgentMemory != nil || r.Limits.Memory().Value() >= int64(protocol.CheckpointMemory) {
		return r
	}
	r.Limits[corev1.ResourceMemory] = w.allowed(corev1.ResourceMemory, *resource.NewQuantity(int64(protocol.CheckpointMemory), resource.BinarySI))
	if w.limits(corev1.ResourceMemory) {
		r.Requests[corev1.ResourceMemory] = r.Limits[corev1.ResourceMemory]
	}
	return r
}

// allowed returns the nearest amount that the namespace's LimitRanges admit.
func (w *wiring) allowed(name corev1.ResourceName, amount resource.Quantity) resource.Quantity {
	if w.namespace.LimitRanges == nil {
		return amount
	}
	for _, limitRange := range w.namespace.LimitRanges() {
		for _, item := range limitRange.Spec.Limits {
			if item.Type != corev1.LimitTypeContainer {
				continue
			}
			if least, ok := item.Min[name]; ok && amount.Cmp(least) < 0 {
				amount = least
			}
			if most, ok := item.Max[name]; ok && amount.Cmp(most) > 0 {
				amount = most
			}
		}
	}
	return amount
}
