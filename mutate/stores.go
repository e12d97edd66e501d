package mutate

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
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
		mount = w.use(secretVolume(protocol.StorageVolume, protocol.CredentialsDir, w.settings.StorageSecret))
	default:
		return
	}
	// One claim may be read for one purpose, and written for another.
	if i := slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == mount.MountPath }); i >= 0 {
		c.VolumeMounts[i].ReadOnly = c.VolumeMounts[i].ReadOnly && mount.ReadOnly
	} else {
		c.VolumeMounts = append(c.VolumeMounts, mount)
	}
}

// checkWritable refuses an annotation that names a claim which the pod has read-only.
func (w *wiring) checkWritable(key string, to location.Location) {
	if own := w.claimVolume(to.Bucket); to.Scheme == location.Volume && own != nil && own.PersistentVolumeClaim.ReadOnly {
		w.settings.Refuse(key, fmt.Sprintf("the volume %q makes this claim read-only; move readOnly from the volume to its mounts", own.Name))
	}
}

// claimMount shares the pod's own volume if it has one: the kubelet hangs on a claim that two volumes name.
func (w *wiring) claimMount(claim string) corev1.VolumeMount {
	folder := path.Join(protocol.ClaimsDir, claim)
	if own := w.claimVolume(claim); own != nil {
		return corev1.VolumeMount{Name: own.Name, MountPath: folder}
	}
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	return w.use(volume{name: protocol.VolumeFor(protocol.ClaimVolume, claim), folder: folder, source: source})
}

func (w *wiring) claimVolume(claim string) *corev1.Volume {
	for i, v := range w.pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim {
			return &w.pod.Spec.Volumes[i]
		}
	}
	return nil
}

// shareProxy shows an added container the main container's proxy, wherever that is set.
func (w *wiring) shareProxy(c *corev1.Container) {
	main := w.programs()[0]
	for _, v := range main.Env {
		if slices.Contains(protocol.ProxyVariables, strings.ToUpper(v.Name)) {
			c.Env = append(c.Env, corev1.EnvVar{Name: protocol.PodVariablePrefix + v.Name, Value: v.Value, ValueFrom: v.ValueFrom})
		}
	}
	for _, from := range main.EnvFrom {
		// The source may be one that an init container has yet to create.
		switch shared := (corev1.EnvFromSource{Prefix: protocol.PodVariablePrefix + from.Prefix}); {
		case from.SecretRef != nil:
			shared.SecretRef = &corev1.SecretEnvSource{LocalObjectReference: from.SecretRef.LocalObjectReference, Optional: new(true)}
			c.EnvFrom = append(c.EnvFrom, shared)
		case from.ConfigMapRef != nil && !job.IsEnv(from.ConfigMapRef.Name, w.settings.ID):
			shared.ConfigMapRef = &corev1.ConfigMapEnvSource{LocalObjectReference: from.ConfigMapRef.LocalObjectReference, Optional: new(true)}
			c.EnvFrom = append(c.EnvFrom, shared)
		}
	}
}
