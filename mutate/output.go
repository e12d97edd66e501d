package mutate

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// The waiter only watches a file. With less CPU than this, it takes seconds to start.
var waiterCPU, waiterMemory = resource.MustParse("50m"), resource.MustParse("32Mi")

// addOutput adds two containers. Only a native sidecar is stopped after the user's containers,
// so it saves; only a regular container can keep the pod from succeeding, so one waits for it.
func addOutput(w *wiring) {
	s := w.settings
	if s.Output.Scheme == "" {
		return
	}
	s.Saved = names(w.programs())
	s.SavedTo = s.Output.String()
	output := &protocol.Output{To: s.Output, Containers: s.Saved, Always: s.OutputAlways, Timeout: s.OutputTimeout, Grace: w.gracePeriod(), IsSized: s.Sizes != nil}
	if s.Output.Scheme == location.Secret {
		output.Manager = "https://" + w.options.ManagerService + protocol.PublishPath
	}

	task := protocol.Task{Output: output}
	volumes := []volume{signalVolume, stateVolume}
	if w.resultHasWorkdir() {
		task.Workdir = w.workdir()
		volumes = append(volumes, w.inputsVolume().locked())
	}
	persist := w.sidecar(protocol.PersistContainer, protocol.Persist, task, volumes...)
	for _, c := range w.programs() {
		w.mount(c, scratch(protocol.VolumeFor(protocol.OutputsVolume, c.Name), protocol.OutputsDir))
		for _, mount := range mirrorOutputs(c) {
			persist.VolumeMounts = append(persist.VolumeMounts, mount)
			// Only a checkpoint's claim has any.
			w.shareSubPathVariables(&persist, mount)
		}
	}
	w.addStoreAccess(&persist, s.Output, false)
	w.letRead(&persist)
	// If root is forbidden and only the image knows its user, only that image can read private files.
	if main := w.programs()[0]; !w.mayBeRoot() && w.userOf(main).id == nil {
		w.inImage(&persist, main.Image, main.ImagePullPolicy)
		persist.SecurityContext.RunAsUser = nil
		w.added.setup.Small = false
	}

	waiter := w.agentWith(w.sidecarResources(waiterCPU, waiterMemory), protocol.WaiterContainer, protocol.Await, protocol.Task{}, stateVolume.locked())
	w.added.after = append(w.added.after, persist)
	w.added.regular = append(w.added.regular, waiter)
}

// mirrorOutputs shows the sidecar all that a container sees in /outputs, the user's own mounts included.
func mirrorOutputs(c container) []corev1.VolumeMount {
	var mirrored []corev1.VolumeMount
	for _, m := range c.VolumeMounts {
		if rest, inside := withinOutputs(m); inside {
			mirrored = append(mirrored, corev1.VolumeMount{Name: m.Name, SubPath: m.SubPath, SubPathExpr: m.SubPathExpr, MountPath: path.Join(protocol.SavedDir, c.Name, rest)})
		}
	}
	return mirrored
}

func withinOutputs(m corev1.VolumeMount) (rest string, inside bool) {
	return strings.CutPrefix(path.Clean("/"+m.MountPath)+"/", protocol.OutputsDir+"/")
}
