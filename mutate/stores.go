package mutate

import (
	"path"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/wire"
)

// addStoreAccess gives one added container what it needs to reach a store.
func (w *wiring) addStoreAccess(c *corev1.Container, at location.Location, readOnly bool) {
	var mount corev1.VolumeMount
	switch {
	case at.Scheme == location.Secret:
		return
	case at.Scheme == location.Volume:
		mount = w.claimMount(at.Bucket)
		mount.ReadOnly = readOnly
	case w.settings.StorageSecret != "":
		mount = w.use(secretVolume("storage", wire.CredentialsDir, w.settings.StorageSecret))
	default:
		return
	}
	if !(container{Container: c}).hasMount(mount.MountPath) {
		c.VolumeMounts = append(c.VolumeMounts, mount)
	}
}

// claimMount shares the pod's own volume if it has one: the kubelet hangs on a claim that two volumes name.
func (w *wiring) claimMount(claim string) corev1.VolumeMount {
	folder := path.Join(wire.ClaimsDir, claim)
	if own := w.claimVolume(claim); own != nil {
		return corev1.VolumeMount{Name: own.Name, MountPath: folder}
	}
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	return w.use(volume{name: numbered("claim", claim), folder: folder, source: source})
}

func (w *wiring) claimVolume(claim string) *corev1.Volume {
	for i, v := range w.pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim {
			return &w.pod.Spec.Volumes[i]
		}
	}
	return nil
}
