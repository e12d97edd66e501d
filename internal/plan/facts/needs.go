package facts

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
)

// Need is a Secret or ConfigMap without which a pod cannot start.
type Need struct{ Kind, Name string }

// clusterCA is in every pod's token volume, and the cluster itself provides it.
const clusterCA = "kube-root-ca.crt"

type needs []Need

func (n *needs) add(kind, name string, optional *bool) {
	isRequired := optional == nil || !*optional
	if need := (Need{kind, name}); isRequired && name != clusterCA && !slices.Contains(*n, need) {
		*n = append(*n, need)
	}
}

// Needs returns the Secrets and ConfigMaps that the kubelet would wait for. It omits those that the pod may create itself.
func (p *Pod) Needs() []Need { return needsOf(&p.Spec) }

func needsOf(spec *corev1.PodSpec) needs {
	var n needs
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	syncs := false
	for i, v := range spec.Volumes {
		// The kubelet ignores a volume that no container mounts.
		if slices.ContainsFunc(containers, func(c corev1.Container) bool {
			return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == v.Name })
		}) {
			n.addVolume(&spec.Volumes[i])
			syncs = syncs || (v.CSI != nil && strings.Contains(v.CSI.Driver, "secret"))
		}
	}
	// Variables are read as each container starts, so the first can create what the others need.
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return !protocol.IsReserved(c.Name) }); i >= 0 {
		n.addVariables(&containers[i])
	}
	// Some CSI drivers, such as the Secrets Store's, create Secrets once their volume is mounted.
	return slices.DeleteFunc(n, func(need Need) bool { return syncs && need.Kind == "Secret" })
}

func (n *needs) addVariables(c *corev1.Container) {
	for _, from := range c.EnvFrom {
		if from.SecretRef != nil {
			n.add("Secret", from.SecretRef.Name, from.SecretRef.Optional)
		} else if from.ConfigMapRef != nil {
			n.add("ConfigMap", from.ConfigMapRef.Name, from.ConfigMapRef.Optional)
		}
	}
	for _, v := range c.Env {
		switch from := v.ValueFrom; {
		case from == nil:
		case from.SecretKeyRef != nil:
			n.add("Secret", from.SecretKeyRef.Name, from.SecretKeyRef.Optional)
		case from.ConfigMapKeyRef != nil:
			n.add("ConfigMap", from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional)
		}
	}
}

func (n *needs) addVolume(v *corev1.Volume) {
	switch {
	case v.Secret != nil:
		n.add("Secret", v.Secret.SecretName, v.Secret.Optional)
	case v.ConfigMap != nil:
		n.add("ConfigMap", v.ConfigMap.Name, v.ConfigMap.Optional)
	case v.Projected != nil:
		for _, source := range v.Projected.Sources {
			if source.Secret != nil {
				n.add("Secret", source.Secret.Name, source.Secret.Optional)
			} else if source.ConfigMap != nil {
				n.add("ConfigMap", source.ConfigMap.Name, source.ConfigMap.Optional)
			}
		}
	}
}

// asContainer returns a container that has these needs and nothing else.
func (n needs) asContainer() corev1.Container {
	var c corev1.Container
	for _, need := range n {
		name := corev1.LocalObjectReference{Name: need.Name}
		if need.Kind == "Secret" {
			c.EnvFrom = append(c.EnvFrom, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: name}})
		} else {
			c.EnvFrom = append(c.EnvFrom, corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: name}})
		}
	}
	return c
}
