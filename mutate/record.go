package mutate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

var spoolVolume = scratch(protocol.SpoolVolume, protocol.SpoolDir)

func checkRecord(w *wiring) { w.checkWritable("record", w.settings.RecordTo) }

// spooling returns nil for a container whose output is not recorded.
func (w *wiring) spooling(c container) *protocol.Spooling {
	if w.settings.Record == "" || c.init {
		return nil
	}
	spooling := &protocol.Spooling{Container: c.Name, Limit: protocol.MaxSpool}
	// The kubelet evicts a pod that passes its limit of storage, so the record takes a tenth of that at most.
	if limit := w.storageLimit(); limit > 0 {
		spooling.Limit = min(spooling.Limit, limit/10/int64(len(w.programs())))
	}
	return spooling
}

// addRecord gives the upload to a sidecar that the pod has anyway. The first of those is stopped last.
func addRecord(w *wiring) {
	s := w.settings
	if s.Record == "" {
		return
	}
	record := &protocol.Record{To: s.RecordTo, Containers: names(w.programs()), Host: w.pod.Spec.Hostname + "." + w.pod.Spec.Subdomain, Checkpoint: s.Keeps.To, Origin: s.Origin}
	if s.Checkpoint != "" && !s.Keeps.HasStore() {
		record.Folder = s.Keeps.Folder()
	}
	if s.Output.Scheme != "" {
		record.Output = &protocol.Output{To: s.Output, Containers: s.Saved}
	}
	for _, c := range w.programs() {
		w.mount(c, spoolVolume)
	}
	host := w.addedSidecar()
	if host == nil {
		w.added.after = append(w.added.after, w.sidecar(protocol.RecordContainer, protocol.Upload, protocol.Task{Record: record}, signalVolume, stateVolume))
		host = w.addedSidecar()
		// Like the sidecar that saves outputs, it can then write wherever the program could.
		if s.RecordTo.Scheme == location.Volume {
			w.letRead(host)
		}
	}
	task, _ := protocol.ParseTask(host.Args[0]) // it has just been written
	task.Record = record
	host.Args = []string{task.Arg()}
	if !needsProxy(task.Output) {
		w.shareProxy(host)
	}
	host.Env = append(host.Env, framework.FromField(protocol.NodeVariable, "spec.nodeName"), framework.FromField(protocol.IPVariable, "status.podIP"))
	host.VolumeMounts = append(host.VolumeMounts, w.use(spoolVolume))
	w.addStoreAccess(host, s.RecordTo, false)
}

func (w *wiring) addedSidecar() *corev1.Container {
	for _, added := range [][]corev1.Container{w.added.after, w.added.before} {
		if i := slices.IndexFunc(added, func(c corev1.Container) bool { return c.RestartPolicy != nil }); i >= 0 {
			return &added[i]
		}
	}
	return nil
}
