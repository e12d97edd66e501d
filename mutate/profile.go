package mutate

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"jobwire.io/jobwire/internal/job"
)

// everyContainer is the name under which a profile speaks to all wired containers.
const everyContainer = "*"

// maxProfiles bounds the look-ups that one admission can cause.
const maxProfiles = 32

// loadProfiles adds what the rest of the settings depend on: labels, annotations, volumes and whole containers.
// A profile only fills in what is unset, so the last one goes first.
func loadProfiles(w *wiring) job.Faults {
	var faults job.Faults
	value := w.pod.Annotations[job.ProfileLabel]
	names := job.Split(value)
	if len(names) > maxProfiles {
		faults.Add(job.ProfileLabel, value, fmt.Sprintf("name at most %d profiles", maxProfiles))
		return faults
	}
	for _, name := range slices.Backward(names) {
		profile, err := w.findProfile(name)
		if err != nil {
			faults.Add(job.ProfileLabel, name, err.Error())
			continue
		}
		w.profiles = append(w.profiles, profile)
		w.fillKeys(labelsPath, &w.pod.Labels, profile.pod.Labels)
		w.fillKeys(annotationsPath, &w.pod.Annotations, profile.pod.Annotations)
		addProfileSpec(w, &profile.pod.Spec)
	}
	return faults
}

func (w *wiring) fillKeys(path string, values *map[string]string, from map[string]string) {
	if len(from) == 0 {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(from)) {
		if _, found := (*values)[key]; !found {
			w.setKey(path, values, key, from[key])
		}
	}
}

func addProfileSpec(w *wiring, from *corev1.PodSpec) {
	p := &w.patch
	spec := &w.pod.Spec
	extend(p, "/spec/volumes", &spec.Volumes, absent(spec.Volumes, from.Volumes, func(a, b *corev1.Volume) bool { return a.Name == b.Name })...)
	extend(p, "/spec/imagePullSecrets", &spec.ImagePullSecrets, absent(spec.ImagePullSecrets, from.ImagePullSecrets, equal)...)
	extend(p, "/spec/tolerations", &spec.Tolerations, absent(spec.Tolerations, from.Tolerations, (*corev1.Toleration).MatchToleration)...)
	w.fillKeys("/spec/nodeSelector", &spec.NodeSelector, from.NodeSelector)
	fill(p, "/spec/securityContext", &spec.SecurityContext, from.SecurityContext)
	extend(p, "/spec/containers", &spec.Containers, w.extras(from.Containers)...)
	prepend(p, "/spec/initContainers", &spec.InitContainers, w.extras(from.InitContainers)...)
}

func equal[T any](a, b *T) bool { return equality.Semantic.DeepEqual(a, b) }

// extras returns a profile's whole containers that the pod does not have.
func (w *wiring) extras(containers []corev1.Container) []corev1.Container {
	var extras []corev1.Container
	for i := range containers {
		if c := &containers[i]; c.Image != "" && !slices.Contains(names(w.containers()), c.Name) {
			extras = append(extras, *c)
		}
	}
	return extras
}

// addProfileSettings adds the profiles' settings for named containers and for every wired one.
func addProfileSettings(w *wiring) {
	for _, profile := range w.profiles {
		for _, c := range w.containers() {
			entries := profile.pod.Spec.Containers
			if c.init {
				entries = profile.pod.Spec.InitContainers
			}
			w.fillContainer(c, entries, c.Name)
			if slices.Contains(w.wired, c) {
				w.fillContainer(c, entries, everyContainer)
			}
		}
	}
}

func (w *wiring) fillContainer(c container, entries []corev1.Container, name string) {
	i := slices.IndexFunc(entries, func(entry corev1.Container) bool { return entry.Name == name })
	if i < 0 {
		return
	}
	p := &w.patch
	from := &entries[i]
	w.addEnv(c, from.Env...)
	prepend(p, c.path+"/envFrom", &c.EnvFrom, absent(c.EnvFrom, from.EnvFrom, equal)...)
	extend(p, c.path+"/volumeMounts", &c.VolumeMounts, absent(c.VolumeMounts, from.VolumeMounts, func(a, b *corev1.VolumeMount) bool {
		return sameFolder(a.MountPath, b.MountPath)
	})...)
	extend(p, c.path+"/ports", &c.Ports, absent(c.Ports, from.Ports, func(a, b *corev1.ContainerPort) bool {
		return a.ContainerPort == b.ContainerPort || (a.Name != "" && a.Name == b.Name)
	})...)
	setIfUnset(p, c.path+"/readinessProbe", &c.ReadinessProbe, from.ReadinessProbe)
	setIfUnset(p, c.path+"/livenessProbe", &c.LivenessProbe, from.LivenessProbe)
	setIfUnset(p, c.path+"/startupProbe", &c.StartupProbe, from.StartupProbe)
	setIfUnset(p, c.path+"/workingDir", &c.WorkingDir, from.WorkingDir)
	fill(p, c.path+"/lifecycle", &c.Lifecycle, from.Lifecycle)
	fill(p, c.path+"/securityContext", &c.SecurityContext, from.SecurityContext)
	if from.SecurityContext != nil {
		fill(p, c.path+"/securityContext/capabilities", &c.SecurityContext.Capabilities, from.SecurityContext.Capabilities)
	}
}

func setIfUnset[T comparable](p *patch, path string, field *T, value T) {
	var unset T
	if *field == unset && value != unset {
		set(p, path, field, value)
	}
}
