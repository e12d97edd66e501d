package mutate

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

func addInputs(w *wiring) {
	s := w.settings
	a := &w.added
	if len(s.Inputs) == 0 {
		return
	}
	// The first fetch is never the sidecar's: a failed sidecar restarts, and only an init container can fail the pod.
	inputs := w.inputsVolume()
	if isWritable(s.Inputs) && w.userOf(w.programs()[0]).id == nil {
		fetch := w.agent(protocol.OwnFetchContainer, protocol.Prepare, protocol.Task{Inputs: s.Inputs, OneCommit: true}, inputs, stateVolume, signalVolume)
		w.addInputAccess(&fetch, s.Inputs)
		w.shareUser(&fetch, w.programs()[0])
		a.before = append(a.before, fetch)
		w.mountEverywhere(inputs)
		return
	}
	a.setup.Inputs = s.Inputs
	a.volumes = append(a.volumes, inputs, stateVolume)
	if s.InputsRefresh == 0 {
		a.setup.OneCommit = true
		w.mountEverywhere(inputs)
		return
	}
	w.mountEverywhere(inputs.locked())

	task := protocol.Task{Inputs: s.Inputs, Refresh: s.InputsRefresh}
	fetcher := w.sidecar(protocol.FetcherContainer, protocol.Refresh, task, inputs, stateVolume, signalVolume)
	w.addInputAccess(&fetcher, s.Inputs)
	fetcher.ReadinessProbe = &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{protocol.ImageAgent, protocol.Ready}}},
		TimeoutSeconds: 5,
	}
	a.after = append(a.after, fetcher)
}

func (w *wiring) inputsVolume() volume {
	inputs := scratch(protocol.InputsVolume, protocol.InputsDir)
	inputs.own = w.ownInputs()
	return inputs
}

func (w *wiring) addInputAccess(c *corev1.Container, inputs []location.Input) {
	for _, in := range inputs {
		w.addStoreAccess(c, in.Store, true)
		if in.Secret.Name != "" {
			archive := secretVolume(protocol.VolumeFor(protocol.SecretVolume, in.Secret.Name), path.Join(protocol.ArchivesDir, in.Name), in.Secret.Name)
			c.VolumeMounts = append(c.VolumeMounts, w.use(archive))
		}
	}
	readsAClaim := slices.ContainsFunc(inputs, func(in location.Input) bool { return in.Store.Scheme == location.Volume })
	switch {
	case len(inputs) == 0 || isWritable(inputs):
	// A volume of the user's may be private to some other user.
	case readsAClaim || w.ownInputs() != nil:
		w.letRead(c)
	default:
		w.letOwnAsRoot(c)
	}
}

func isWritable(inputs []location.Input) bool {
	return slices.ContainsFunc(inputs, func(in location.Input) bool { return in.Writable })
}

// ownInputs returns the main container's own mount at /inputs, or nil.
func (w *wiring) ownInputs() *corev1.VolumeMount {
	for _, m := range w.programs()[0].VolumeMounts {
		if sameFolder(m.MountPath, protocol.InputsDir) && m.Name != protocol.AddedPrefix+protocol.InputsVolume {
			return &m
		}
	}
	return nil
}

// checkInputs refuses a mount of the user's that would hide an input. One at /inputs is fetched into, if it is the pod's alone.
func checkInputs(w *wiring) {
	s := w.settings
	if len(s.Inputs) == 0 || len(w.programs()) == 0 {
		return
	}
	own := cmp.Or(w.ownInputs(), &corev1.VolumeMount{})
	private := own.SubPathExpr == "" && slices.ContainsFunc(w.pod.Spec.Volumes, func(v corev1.Volume) bool {
		livesWithPod := v.EmptyDir != nil || v.Ephemeral != nil || v.VolumeSource == corev1.VolumeSource{}
		return v.Name == own.Name && livesWithPod
	})
	for i, c := range w.wired {
		for _, m := range c.VolumeMounts {
			rest, inside := strings.CutPrefix(path.Clean("/"+m.MountPath)+"/", protocol.InputsDir+"/")
			folder, _, _ := strings.Cut(rest, "/")
			hides := folder == "" || slices.ContainsFunc(s.Inputs, func(in location.Input) bool { return in.Name+"/" == rest })
			fault := fmt.Sprintf("the container %q mounts the volume %q at %s, which would hide what is fetched", c.Name, m.Name, m.MountPath)
			switch {
			case !inside || !hides:
			case folder == "" && private && isSameFolder(m, *own):
			case i == 0:
				s.Refuse("inputs", fault+"; mount it elsewhere, or to choose the disk, put an emptyDir or an ephemeral volume at "+protocol.InputsDir)
			default:
				w.warn(fault)
			}
		}
	}
}

func isSameFolder(a, b corev1.VolumeMount) bool { return a.Name == b.Name && a.SubPath == b.SubPath }
