package mutate

import (
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

func addHostsFiles(w *wiring) {
	id := w.settings.ID
	sources := []corev1.VolumeProjection{projection(job.Hosts(id), nil), projection(job.Overflow(id), new(true))}
	for _, f := range w.frameworks {
		files := projection(job.Part(job.Hosts(id), f.Name), nil)
		switch f.FilesDir {
		case "":
		case protocol.HostsDir:
			sources = append(sources, files)
		default:
			w.mountEverywhere(projected(protocol.HostsVolume+"-"+f.Name, f.FilesDir, files))
		}
	}
	hosts := projected(protocol.HostsVolume, protocol.HostsDir, sources...)
	// Even if no container mounts it, the volume marks the pod as wired.
	w.use(hosts)
	declared := 0
	for _, role := range w.settings.Roles {
		declared += role.Size
	}
	// No ConfigMap holds that many names, so the pod gets ranges, and writes them out.
	if declared > job.MaxListed {
		own := scratch(protocol.OwnHostsVolume, protocol.HostsDir)
		hosts.folder = protocol.RangesDir
		w.settings.OwnHosts = true
		w.added.setup.Hosts = true
		w.added.volumes = append(w.added.volumes, hosts, own)
		hosts = own.locked()
	}
	w.mountEverywhere(hosts)
}

func (w *wiring) mountEverywhere(v volume) {
	for _, c := range w.wired {
		w.mount(c, v)
	}
}

func projection(configMap string, optional *bool) corev1.VolumeProjection {
	return corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{
		LocalObjectReference: corev1.LocalObjectReference{Name: configMap}, Optional: optional,
	}}
}

func projected(name, folder string, sources ...corev1.VolumeProjection) volume {
	source := corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}
	return volume{name: name, folder: folder, source: source, readOnly: true}
}
