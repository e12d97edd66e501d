package mutate

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
)

// volume is a volume and where containers see it.
type volume struct {
	name, folder string
	source       corev1.VolumeSource
	readOnly     bool
	// subPath is the part of the volume to mount, if not all.
	subPath string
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
	name := protocol.AddedPrefix + v.name
	if !slices.ContainsFunc(w.pod.Spec.Volumes, func(other corev1.Volume) bool { return other.Name == name }) {
		extend(&w.patch, "/spec/volumes", &w.pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: v.source})
	}
	return corev1.VolumeMount{Name: name, SubPath: v.subPath, MountPath: v.folder, ReadOnly: v.readOnly}
}

// mount gives a container volumes, but for those whose folder it already uses.
func (w *wiring) mount(c container, volumes ...volume) {
	for _, v := range volumes {
		if c.hasMount(v.folder) {
			continue
		}
		if own := w.obstacle(c, v); own != "" {
			w.warn(fmt.Sprintf("the container %q gets no %s, which cannot be mounted together with its own %s; move that", c.Name, v.folder, own))
			continue
		}
		extend(&w.patch, c.path+"/volumeMounts", &c.VolumeMounts, w.use(v))
	}
}

// obstacle returns the path of the user's that would keep the container from starting if it got the hosts files, or "".
// A pod that has the label alone has asked for nothing, and must run all the same.
func (w *wiring) obstacle(c container, v volume) string {
	if v.folder != protocol.HostsDir {
		return ""
	}
	for _, device := range c.VolumeDevices {
		if sameFolder(device.DevicePath, v.folder) || below(device.DevicePath, v.folder) {
			return device.DevicePath
		}
	}
	for _, m := range c.VolumeMounts {
		// The kubelet makes folders to mount on, and only in the volumes that it fills itself.
		isSubPathWithin := below(m.MountPath, v.folder) && m.SubPath+m.SubPathExpr != ""
		if isSubPathWithin || (below(v.folder, m.MountPath) && w.isSealed(m)) {
			return m.MountPath
		}
	}
	return ""
}

// isSealed reports whether no folder can be made in a mount to mount on.
func (w *wiring) isSealed(m corev1.VolumeMount) bool {
	i := slices.IndexFunc(w.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name })
	if i < 0 {
		return false
	}
	v := &w.pod.Spec.Volumes[i]
	if v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil {
		return m.SubPath+m.SubPathExpr != ""
	}
	isReadOnlyClaim := v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ReadOnly
	return m.ReadOnly || v.Image != nil || isReadOnlyClaim
}

func below(inner, outer string) bool {
	return strings.HasPrefix(path.Clean("/"+inner), strings.TrimSuffix(path.Clean("/"+outer), "/")+"/")
}

func (c container) hasMount(folder string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return sameFolder(m.MountPath, folder) })
}

func sameFolder(a, b string) bool { return path.Clean("/"+a) == path.Clean("/"+b) }
