package mutate

import (
	"fmt"
	"maps"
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
	s := w.settings
	all := w.containers()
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

// field returns the container's path as users know it: spec.containers[0].
func (c container) field() string {
	parts := strings.Split(c.path, "/")
	return fmt.Sprintf("spec.%s[%s]", parts[2], parts[3])
}
