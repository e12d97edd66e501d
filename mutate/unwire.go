package mutate

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/protocol"
)

// wiredFor returns the hosts ConfigMap of a pod that has been through the webhook, or "".
func wiredFor(pod *corev1.Pod) string {
	for _, v := range pod.Spec.Volumes {
		projectsConfigMap := v.Projected != nil && len(v.Projected.Sources) > 0 && v.Projected.Sources[0].ConfigMap != nil
		if v.Name == protocol.AddedPrefix+protocol.HostsVolume && projectsConfigMap {
			return v.Projected.Sources[0].ConfigMap.Name
		}
	}
	return ""
}

func isWired(pod *corev1.Pod) bool { return wiredFor(pod) != "" }

// unwire takes from a copy of a wired pod all that ties it to its old job, name or settings.
// Its variables stay, since they only point to the pod's own labels and annotations.
func unwire(w *wiring) {
	pod, spec := w.pod, &w.pod.Spec
	oldIDs := []string{strings.TrimSuffix(wiredFor(pod), "-hosts")}
	if id := pod.Labels[job.IDLabel]; id != "" {
		oldIDs = append(oldIDs, id)
	}
	w.removeKey(labelsPath, pod.Labels, job.IDLabel)
	if spec.Hostname != "" && spec.Hostname == pod.Annotations[protocol.HostnameAnnotation] {
		set(&w.patch, "/spec/hostname", &spec.Hostname, "")
	}

	removeIf(&w.patch, "/spec/containers", &spec.Containers, isAdded)
	removeIf(&w.patch, "/spec/initContainers", &spec.InitContainers, isAdded)
	removeIf(&w.patch, "/spec/volumes", &spec.Volumes, func(v corev1.Volume) bool { return protocol.IsAddedVolume(v.Name) })
	for _, c := range w.containers() {
		removeIf(&w.patch, c.path+"/volumeMounts", &c.VolumeMounts, func(m corev1.VolumeMount) bool { return protocol.IsAddedVolume(m.Name) })
		unwrap(w, c)
	}
	for _, id := range oldIDs {
		unwireFrom(w, id)
	}
}

func unwireFrom(w *wiring, id string) {
	spec := &w.pod.Spec
	var frameworks []*framework.Framework
	if settings, err := protocol.ParsePodSettings(w.pod.Annotations[protocol.SettingsAnnotation]); err == nil {
		frameworks = framework.Named(settings.Frameworks)
	}
	if spec.Subdomain == framework.Subdomain(id, frameworks) || spec.Subdomain == job.Peers(id) {
		set(&w.patch, "/spec/subdomain", &spec.Subdomain, "")
	}
	for _, c := range w.containers() {
		removeIf(&w.patch, c.path+"/envFrom", &c.EnvFrom, func(source corev1.EnvFromSource) bool {
			return source.ConfigMapRef != nil && job.IsEnv(source.ConfigMapRef.Name, id)
		})
	}
}

func isAdded(c corev1.Container) bool {
	runsAgent := len(c.Command) == 2 && (c.Command[0] == protocol.ImageAgent || c.Command[0] == protocol.Wrapper)
	return strings.HasPrefix(c.Name, protocol.AddedPrefix) && runsAgent && c.Command[1] != protocol.Run
}

func unwrap(w *wiring, c container) {
	if own, wrapped := protocol.Unwrap(c.Command); wrapped && len(own) > 0 {
		set(&w.patch, c.path+"/command", &c.Command, own)
	} else if wrapped {
		c.Command = nil
		w.remove(c.path + "/command")
	}
}
