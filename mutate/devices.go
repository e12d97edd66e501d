package mutate

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
)

// Beside any */gpu, these start the names of the resources of which one serves one process.
var acceleratorPrefixes = []string{
	"nvidia.com/gpu.", "nvidia.com/mig-", "habana.ai/gaudi", "aws.amazon.com/neuroncore", "gpu.intel.com/i915", "gpu.intel.com/xe", "huawei.com/Ascend",
}

// chips are the resources that hold several cores each, in a number that depends on the machine.
var chips = []corev1.ResourceName{"aws.amazon.com/neuron", "aws.amazon.com/neurondevice"}

const nvidiaDevicesVariable = "NVIDIA_VISIBLE_DEVICES"

// accelerators counts those that a container's limits show.
func accelerators(c container) (count int) {
	for name, limit := range c.Resources.Limits {
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(string(name), prefix) }
		if strings.HasSuffix(string(name), "/gpu") || slices.ContainsFunc(acceleratorPrefixes, hasPrefix) {
			count += int(limit.Value())
		}
	}
	return count
}

// checkDevices finds the devices of which one process would use only one. A workload that exists already goes on, with a warning.
func checkDevices(w *wiring) {
	s := w.settings
	if s.Slots > 0 || len(w.programs()) == 0 || !framework.FillsSlots(&s.PodSettings, s.Role) {
		return
	}
	main := w.programs()[0]
	hasChips := slices.ContainsFunc(chips, func(name corev1.ResourceName) bool { return !main.Resources.Limits.Name(name, "").IsZero() })
	s.UncountedDevices = accelerators(main) == 0 && (hasChips || len(main.Resources.Claims) > 0)
	switch {
	case !s.UncountedDevices:
	case metav1.GetControllerOfNoCopy(w.pod) == nil:
		s.Refuse("framework", job.SlotsAdvice)
	default:
		w.warn(job.SlotsAdvice)
	}
}

// mayHaveDevices reports whether anything in the spec could give a container an accelerator.
func (w *wiring) mayHaveDevices(c container) bool {
	isExtended := func(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") }
	asks := len(c.Resources.Claims) > 0 || slices.ContainsFunc(slices.Collect(maps.Keys(c.Resources.Limits)), isExtended)
	isPrivileged := c.SecurityContext != nil && c.SecurityContext.Privileged != nil && *c.SecurityContext.Privileged
	namesDevices := slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == nvidiaDevicesVariable })
	bypassesLimits := isPrivileged || namesDevices || w.pod.Spec.RuntimeClassName != nil
	return asks || bypassesLimits || w.settings.Has("slots")
}
