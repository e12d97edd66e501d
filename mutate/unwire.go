package mutate

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/protocol"
)

// addedVolume matches every name that wiring.use is given.
var addedVolume = regexp.MustCompile(`^jobwire-(bin|inputs|key|run|signal|state|storage|token|hosts(-[a-z]+)?|(claim|config|outputs|secret|tool)-[0-9a-f]+)$`)

// wiredFor returns the hosts ConfigMap of a pod that has been through the webhook, or "".
func wiredFor(pod *corev1.Pod) string {
	for _, v := range pod.Spec.Volumes {
		if v.Name == job.AddedPrefix+hostsVolume && v.Projected != nil && len(v.Projected.Sources) > 0 && v.Projected.Sources[0].ConfigMap != nil {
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
	if spec.Hostname != "" && spec.Hostname == pod.Annotations[job.HostnameAnnotation] {
		set(&w.patch, "/spec/hostname", &spec.Hostname, "")
	}

	removeIf(&w.patch, "/spec/containers", &spec.Containers, isAdded)
	removeIf(&w.patch, "/spec/initContainers", &spec.InitContainers, isAdded)
	removeIf(&w.patch, "/spec/volumes", &spec.Volumes, func(v corev1.Volume) bool { return addedVolume.MatchString(v.Name) })
	for _, c := range w.containers() {
		removeIf(&w.patch, c.path+"/volumeMounts", &c.VolumeMounts, func(m corev1.VolumeMount) bool { return addedVolume.MatchString(m.Name) })
		unwrap(w, c)
	}
	for _, id := range oldIDs {
		unwireFrom(w, id)
	}
}

func unwireFrom(w *wiring, id string) {
	spec := &w.pod.Spec
	var frameworks []*framework.Framework
	if member, err := job.ParseMember(w.pod.Annotations[job.MemberAnnotation]); err == nil {
		frameworks = framework.Named(member.Frameworks)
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
	return strings.HasPrefix(c.Name, job.AddedPrefix) && len(c.Command) == 2 && c.Command[1] != protocol.Run &&
		(c.Command[0] == protocol.ImageAgent || c.Command[0] == protocol.Agent)
}

func unwrap(w *wiring, c container) {
	end := slices.Index(c.Command, "--")
	switch {
	case end < 2 || c.Command[0] != protocol.Agent:
	case end == len(c.Command)-1:
		c.Command = nil
		w.remove(c.path + "/command")
	default:
		set(&w.patch, c.path+"/command", &c.Command, c.Command[end+1:])
	}
}
