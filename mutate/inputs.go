package mutate

import (
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/wire"
)

func addInputs(w *wiring) {
	s, a := w.settings, &w.added
	if len(s.Inputs) == 0 {
		return
	}
	// The first fetch is never the sidecar's: a failed sidecar restarts, and only an init container can fail the pod.
	inputs := scratch("inputs", wire.InputsDir)
	a.setup.Inputs = s.Inputs
	a.volumes = append(a.volumes, inputs, stateVolume)
	if s.InputsRefresh == 0 {
		w.mountEverywhere(inputs)
		return
	}
	w.mountEverywhere(inputs.locked())

	task := wire.Task{Inputs: s.Inputs, Refresh: s.InputsRefresh}
	fetcher := w.sidecar(job.FetcherContainer, wire.Refresh, task, inputs, stateVolume, signalVolume)
	w.addInputAccess(&fetcher, s.Inputs)
	fetcher.ReadinessProbe = &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{wire.ImageAgent, wire.Ready}}},
		TimeoutSeconds: 5,
	}
	a.after = append(a.after, fetcher)
}

func (w *wiring) addInputAccess(c *corev1.Container, inputs []location.Input) {
	for _, in := range inputs {
		w.addStoreAccess(c, in.Store, true)
		if in.Store.Scheme == location.Volume {
			w.letRead(c)
		}
	}
}
