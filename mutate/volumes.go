package mutate

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
)

// volume is a volume and where containers see it.
type volume struct {
	name, folder string
	source       corev1.VolumeSource
	readOnly     bool
	// own is a mount of the user's whose volume stands in for this one.
	own *corev1.VolumeMount
}

func scratch(name, folder string) volume {
	return volume{name: name, folder: folder, source: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

func (v volume) locked() volume {
	v.readOnly = true
	return v
}

// use adds the volume to the pod, unless it is there, and returns its mount.
func (w *wiring) use(v volume) corev1.VolumeMount {
	if v.own != nil {
		return corev1.VolumeMount{Name: v.own.Name, SubPath: v.own.SubPath, MountPath: v.folder, ReadOnly: v.readOnly}
	}
	name := job.AddedPrefix + v.name
	if !slices.ContainsFunc(w.pod.Spec.Volumes, func(other corev1.Volume) bool { return other.Name == name }) {
		extend(&w.patch, "/spec/volumes", &w.pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: v.source})
	}
	return corev1.VolumeMount{Name: name, MountPath: v.folder, ReadOnly: v.readOnly}
}

// mount gives a container volumes, but for those whose folder it already uses.
func (w *wiring) mount(c container, volumes ...volume) {
	for _, v := range volumes {
		if !c.hasMount(v.folder) {
			extend(&w.patch, c.path+"/volumeMounts", &c.VolumeMounts, w.use(v))
		}
	}
}

func (c container) hasMount(folder string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return sameFolder(m.MountPath, folder) })
}

func sameFolder(a, b string) bool { return path.Clean("/"+a) == path.Clean("/"+b) }
