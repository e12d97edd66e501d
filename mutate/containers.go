package mutate

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
)

// proxies never exit and belong to the platform, so they are not wired unless they are named.
var proxies = []string{
	"istio-proxy", "istio-init", "istio-validation",
	"linkerd-proxy", "linkerd-init", "linkerd-network-validator",
	"consul-dataplane", "kuma-sidecar", "kuma-init", "daprd",
	"cloud-sql-proxy", "cloudsql-proxy", "vault-agent", "vault-agent-init",
}

// container is one of the pod's containers, and where it is.
type container struct {
	*corev1.Container
	path string
	init bool
}

func (w *wiring) containers() []container {
	spec := &w.pod.Spec
	all := make([]container, 0, len(spec.Containers)+len(spec.InitContainers))
	for i := range spec.Containers {
		all = append(all, container{Container: &spec.Containers[i], path: "/spec/containers/" + strconv.Itoa(i)})
	}
	for i := range spec.InitContainers {
		all = append(all, container{Container: &spec.InitContainers[i], path: "/spec/initContainers/" + strconv.Itoa(i), init: true})
	}
	return all
}

// programs returns the wired containers that are not init containers. The first is the main one.
func (w *wiring) programs() []container {
	if i := slices.IndexFunc(w.wired, func(c container) bool { return c.init }); i >= 0 {
		return w.wired[:i]
	}
	return w.wired
}

func names(containers []container) []string {
	list := make([]string, len(containers))
	for i, c := range containers {
		list[i] = c.Name
	}
	return list
}

func selectContainers(w *wiring) {
	s, all := w.settings, w.containers()
	for _, name := range s.Containers {
		if !slices.Contains(names(all), name) {
			s.Refuse("containers", fmt.Sprintf("the pod has no container %q; %s", name, job.Suggest(name, names(all))))
		}
	}
	w.wired = slices.DeleteFunc(all, func(c container) bool {
		if len(s.Containers) > 0 {
			return !slices.Contains(s.Containers, c.Name)
		}
		return slices.Contains(proxies, c.Name)
	})
	if len(w.programs()) == 0 && len(s.Faults) == 0 {
		s.Refuse("containers", "no container would be wired; name at least one that is not an init container")
	}
	for _, key := range slices.Sorted(maps.Keys(s.Written)) {
		if _, name, scoped := strings.Cut(key, "."); scoped && !slices.Contains(names(w.wired), name) {
			s.Refuse(key, fmt.Sprintf("the pod has no wired container %q; %s", name, job.Suggest(name, names(w.wired))))
		}
	}
}

// addEnv puts variables in front of the container's own, which win.
func (w *wiring) addEnv(c container, variables ...corev1.EnvVar) {
	same := func(a, b *corev1.EnvVar) bool { return a.Name == b.Name }
	prepend(&w.patch, c.path+"/env", &c.Env, absent(c.Env, variables, same)...)
}

func (w *wiring) addEnvFrom(c container, configMap string) {
	prepend(&w.patch, c.path+"/envFrom", &c.EnvFrom, corev1.EnvFromSource{
		ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}},
	})
}

func sameFolder(a, b string) bool { return path.Clean("/"+a) == path.Clean("/"+b) }

func (c container) hasMount(folder string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return sameFolder(m.MountPath, folder) })
}

// volume is a volume and where containers see it.
type volume struct {
	name, folder string
	source       corev1.VolumeSource
	readOnly     bool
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
