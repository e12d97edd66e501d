package mutate

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

// checkNames keeps a pod's author from speaking as jobwire to the controller and the CLI, and a volume from being taken for one of jobwire's.
func checkNames(w *wiring) {
	for _, c := range w.containers() {
		if protocol.IsReserved(c.Name) {
			w.settings.Faults.Add(c.field()+".name", c.Name, "this name is reserved for a container that jobwire adds; choose another")
		}
	}
	for i, v := range w.pod.Spec.Volumes {
		if protocol.IsAddedVolume(v.Name) {
			w.settings.Faults.Add(fmt.Sprintf("spec.volumes[%d].name", i), v.Name, "this name is reserved for a volume that jobwire adds; choose another")
		}
	}
}

// checkWired refuses a pod that the wiring has taken past a limit of the API server's or the kubelet's.
func checkWired(w *wiring) {
	spec, faults := &w.pod.Spec, &w.settings.Faults
	job.CheckFQDN(faults, spec, spec.Hostname, w.pod.Namespace, w.options.ClusterDomain)
	if spec.OS != nil && spec.OS.Name == corev1.Windows && slices.ContainsFunc(spec.InitContainers, isAdded) {
		faults.Add("spec.os.name", string(spec.OS.Name), "the containers that jobwire adds run on Linux alone; remove nodeName, and the annotations that need them")
	}
	// The controller needs room for the rank and the signals.
	const room = 2 << 10
	size := room
	for key, value := range w.pod.Annotations {
		size += len(key) + len(value)
	}
	if size > apivalidation.TotalAnnotationSizeLimitB {
		faults.Add("metadata.annotations", fmt.Sprint(size, " bytes"), "with jobwire's own they pass the limit of 256 KiB; move some to a ConfigMap")
	}
}
