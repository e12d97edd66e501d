package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

// advise warns of likely mistakes that do not stop the job.
func (p *step) advise() {
	for _, r := range p.Live() {
		i := slices.IndexFunc(r.Pods, (*facts.Pod).Active)
		if i < 0 {
			continue
		}
		pod := r.Pods[i]
		// The Service may come later in the same "kubectl apply".
		if subdomain := pod.Spec.Subdomain; !slices.Contains(p.Subdomains, subdomain) && p.Passed(pod.Created().Add(2*time.Second)) && !serves(p.Job.Services[subdomain], pod) {
			p.Warn(r.Workload, r.Pods, note.NoService, fmt.Sprintf("the subdomain %q is yours to serve, and no headless Service of that name selects the pods, so their names do not resolve; create one, or remove the subdomain", subdomain))
		}
		for _, warning := range r.Owner.Warnings(r.Name, r.Settings) {
			p.Warn(r.Workload, r.Pods, note.DoubtfulSettings, warning)
		}
		if len(r.Settings.Roles) > 0 && !slices.EqualFunc(r.Settings.Roles, p.Declared(), func(a, b protocol.RoleSize) bool { return a.Name == b.Name }) {
			p.Warn(r.Workload, r.Pods, note.DoubtfulSettings, "the job's workloads disagree on jobwire.io/roles, and the first one's order counts; write the same list in each")
		}
		if r.Settings.ReadyOnly && p.PublishesEarly() {
			p.Warn(r.Workload, r.Pods, note.DoubtfulSettings, `jobwire.io/publish-not-ready: "false" takes effect only if every role of the job has it`)
		}
		for _, name := range r.Settings.Until {
			if _, ended := r.Ended[name]; !ended && !p.IsLive(name) && p.Passed(pod.Created().Add(ranks.Patience)) {
				p.Warn(r.Workload, r.Pods, note.MissingPods, fmt.Sprintf("the pods run until the role %q ends, and the job has no such pods", name))
			}
		}
		if len(p.Members) > 1 && pod.Container("istio-proxy").Name != "" {
			p.Warn(r.Workload, r.Pods, note.DoubtfulSettings, `under strict mTLS, Istio's sidecar refuses members' connections to each other, since the job's Service lists no ports; give the pods the label sidecar.istio.io/inject: "false"`)
		}
		if m, inSet := workload.Locate(&pod.ObjectMeta); inSet && r.Settings.Scope == "" {
			p.Warn(r.Workload, r.Pods, note.DoubtfulSettings, fmt.Sprintf(`%s is only a part of the %s %s; to have the parts form one job, set %s to "group", and to keep them as they are, to "workload"`, r.Owner, m.Kind, m.Name, job.ScopeAnnotation))
		}
		p.adviseOnCount(r)
	}
}

// serves reports whether a Service gives a pod a name.
func serves(service *corev1.Service, pod *facts.Pod) bool {
	isHeadless := service != nil && service.Spec.ClusterIP == corev1.ClusterIPNone
	return isHeadless && len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// adviseOnCount points to the usual cause when a workload has stopped short of its size.
func (p *step) adviseOnCount(r *ranks.Role) {
	expected := r.Size
	if r.Owner.Indexed {
		expected = min(r.Size, r.Owner.Parallelism)
	}
	// Once a group has started, its members' waits say why a pod is missing.
	replacing := p.Group.Has(r.Name) && p.Group.Attempts.Tally.Started > 0
	mayBeShort := replacing || r.Owner.Ordered || r.Owner.Suspended
	if mayBeShort || r.Present() >= expected {
		return
	}
	hasFailed := func(pod *facts.Pod) bool { return !pod.Active() && !pod.Succeeded() }
	if last := r.Pods[len(r.Pods)-1]; p.Passed(last.Created().Add(ranks.Patience)) && !slices.ContainsFunc(r.Pods, hasFailed) {
		p.Warn(r.Workload, r.Pods, note.MissingPods, fmt.Sprintf("role %s has %d of %d pods%s", r.Name, r.Present(), expected, r.Hint()))
	}
}
