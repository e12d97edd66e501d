package mutate

import (
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/protocol"
)

func (w *wiring) warn(text string) { w.warnings = append(w.warnings, text) }

func warnOfClosedPorts(w *wiring) {
	if w.settings.Open || w.pod.Spec.HostNetwork {
		return
	}
	var closed []string
	for _, c := range w.containers() {
		for _, port := range c.Ports {
			if !slices.ContainsFunc(w.settings.Ports, func(open protocol.Port) bool { return open.Number == port.ContainerPort }) {
				closed = append(closed, strconv.Itoa(int(port.ContainerPort)))
			}
		}
	}
	if len(closed) > 0 {
		w.warn("the job's NetworkPolicy closes port " + strings.Join(closed, ", ") + ` to all but members; open it with jobwire.io/ports, or set jobwire.io/network-policy to "none"`)
	}
}

func warnOfIdleSettings(w *wiring) {
	s := w.settings
	w.warnings = append(w.warnings, slices.Concat(s.Idle(), s.Doubts)...)
	if s.Has("agent-resources") && w.unsized() {
		w.warn("jobwire.io/agent-resources has no effect: sidecars have no limits in a pod whose containers have no resources of their own")
	}
	needsSize := s.Wait != nil || len(s.Frameworks) > 0
	if metav1.GetControllerOfNoCopy(w.pod) == nil && len(s.Roles) == 0 && needsSize {
		w.warn("a pod with no owner cannot know how many peers to expect; give the number in jobwire.io/roles, such as " + s.Role + "=4")
	}
}
