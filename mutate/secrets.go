package mutate

import (
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
)

func addSecrets(w *wiring) {
	s := w.settings
	for _, c := range w.wired {
		for _, m := range s.Secrets.Merged(c.Name) {
			w.mount(c, secretVolume(protocol.VolumeFor(protocol.SecretVolume, m.Name), m.Path, m.Name))
		}
		for _, m := range s.ConfigMaps.Merged(c.Name) {
			source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: m.Name}}
			w.mount(c, volume{name: protocol.VolumeFor(protocol.ConfigVolume, m.Name), folder: m.Path, source: corev1.VolumeSource{ConfigMap: source}, readOnly: true})
		}
		for _, v := range s.SecretEnv.Merged(c.Name) {
			w.addEnv(c, corev1.EnvVar{Name: v.Name, ValueFrom: &corev1.EnvVarSource{
				SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: v.Secret}, Key: v.Key},
			}})
		}
	}
}

func secretVolume(name, folder, secret string) volume {
	return volume{name: name, folder: folder, source: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}, readOnly: true}
}
