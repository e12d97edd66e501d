package roster

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"jobwire.io/jobwire/internal/protocol"
)

// advise warns of what does not stop the job, and is unlikely to be meant.
func (p *planner) advise() {
	served := p.subdomains()
	for _, r := range p.live() {
		i := slices.IndexFunc(r.pods, (*Pod).Active)
		if i < 0 {
			continue
		}
		pod := r.pods[i]
		// The Service may come later in the same "kubectl apply".
		if subdomain := pod.Spec.Subdomain; !slices.Contains(served, subdomain) && p.passed(pod.created().Add(2*time.Second)) && !serves(p.Facts.Service(subdomain), pod) {
			p.warn(r, NoService, fmt.Sprintf("the subdomain %q is yours to serve, and no headless Service of that name selects the pods, so their names do not resolve; create one, or remove the subdomain", subdomain))
		}
		for _, warning := range r.owner.Warnings(r.Name, r.Settings) {
			p.warn(r, DoubtfulSettings, warning)
		}
		if len(r.Settings.Roles) > 0 && !slices.EqualFunc(r.Settings.Roles, p.declared(), func(a, b protocol.RoleSize) bool { return a.Name == b.Name }) {
			p.warn(r, DoubtfulSettings, "the job's workloads disagree on jobwire.io/roles, and the first one's order counts; write the same list in each")
		}
		if r.Settings.ReadyOnly && p.publishesEarly() {
			p.warn(r, DoubtfulSettings, `jobwire.io/publish-not-ready: "false" takes effect only if every role of the job has it`)
		}
		for _, name := range r.Settings.Until {
			if _, ended := r.Ended[name]; !ended && !p.isLive(name) && p.passed(pod.created().Add(patience)) {
				p.warn(r, MissingPods, fmt.Sprintf("the pods run until the role %q ends, and the job has no such pods", name))
			}
		}
		if len(p.Members) > 1 && pod.Container("istio-proxy").Name != "" {
			p.warn(r, DoubtfulSettings, `under strict mTLS, Istio's sidecar refuses members' connections to each other, since the job's Service lists no ports; give the pods the label sidecar.istio.io/inject: "false"`)
		}
		p.adviseOnCount(r)
	}
}

// serves reports whether a Service gives a pod a name.
func serves(service *corev1.Service, pod *Pod) bool {
	return service != nil && service.Spec.ClusterIP == corev1.ClusterIPNone &&
		len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// adviseOnCount points to the usual cause when a workload has stopped short of its size.
func (p *planner) adviseOnCount(r *role) {
	expected := r.size
	if r.owner.Indexed {
		expected = min(r.size, r.owner.Parallelism)
	}
	if r.owner.Ordered || r.owner.Suspended || r.present() >= expected {
		return
	}
	if last := r.pods[len(r.pods)-1]; p.passed(last.created().Add(patience)) && !slices.ContainsFunc(r.pods, func(pod *Pod) bool { return !pod.Active() && !pod.succeeded() }) {
		p.warn(r, MissingPods, fmt.Sprintf("role %s has %d of %d pods%s", r.Name, r.present(), expected, r.hint()))
	}
}
