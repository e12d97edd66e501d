package objects

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

func (p *step) services() []workload.Object {
	var services []workload.Object
	for _, name := range p.Subdomains {
		services = append(services, &corev1.Service{ObjectMeta: p.meta(name), Spec: corev1.ServiceSpec{
			ClusterIP:                corev1.ClusterIPNone,
			Selector:                 map[string]string{job.IDLabel: p.Job.ID},
			PublishNotReadyAddresses: p.PublishesEarly(),
		}})
	}
	for _, r := range p.Live() {
		var ports []corev1.ServicePort
		for _, port := range r.Settings.Ports {
			ports = append(ports, corev1.ServicePort{Name: port.Name, Protocol: corev1.ProtocolTCP, Port: port.Number, TargetPort: intstr.FromInt32(port.Number)})
		}
		selector := p.selector(r)
		if r.Settings.PortsOnLeader {
			selector[protocol.IndexLabel] = strconv.Itoa(p.lowestIndex(r))
		}
		if len(ports) > 0 {
			services = append(services, &corev1.Service{ObjectMeta: p.meta(job.Derived(p.Job.ID, r.Name)), Spec: corev1.ServiceSpec{Selector: selector, Ports: ports}})
		}
	}
	return services
}

// lowestIndex returns that of the role's member with the lowest rank.
func (p *step) lowestIndex(r *ranks.Role) int {
	if i := slices.IndexFunc(p.Members, func(m ranks.Member) bool { return m.Of == r }); i >= 0 {
		return p.Members[i].Index
	}
	return 0
}

func (p *step) selector(r *ranks.Role) map[string]string {
	return map[string]string{job.IDLabel: p.Job.ID, protocol.CanonicalRoleLabel: r.Name}
}

func (p *step) policies() []workload.Object {
	members := metav1.LabelSelector{MatchLabels: map[string]string{job.IDLabel: p.Job.ID}}
	peers := p.policy(job.Peers(p.Job.ID), members, networkingv1.NetworkPolicyIngressRule{
		From: []networkingv1.NetworkPolicyPeer{{PodSelector: &members}},
	})
	policies := []workload.Object{peers}
	var open []string
	for _, r := range p.Live() {
		switch {
		case r.Settings.Open:
			open = append(open, r.Name)
		case len(r.Settings.Ports) == 0:
		case len(p.Roles) == 1:
			peers.Spec.Ingress = append(peers.Spec.Ingress, opening(r.Settings))
		// A rule holds for all of a policy's pods, and other roles must stay closed.
		default:
			policies = append(policies, p.policy(job.Derived(p.Job.ID, r.Name), metav1.LabelSelector{MatchLabels: p.selector(r)}, opening(r.Settings)))
		}
	}
	if len(open) == len(p.Live()) {
		return nil
	}
	if len(open) > 0 {
		peers.Spec.PodSelector.MatchExpressions = []metav1.LabelSelectorRequirement{
			{Key: protocol.CanonicalRoleLabel, Operator: metav1.LabelSelectorOpNotIn, Values: open},
		}
	}
	return policies
}

func (p *step) policy(name string, pods metav1.LabelSelector, rule networkingv1.NetworkPolicyIngressRule) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{ObjectMeta: p.meta(name), Spec: networkingv1.NetworkPolicySpec{
		PodSelector: pods,
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress:     []networkingv1.NetworkPolicyIngressRule{rule},
	}}
}

// opening admits every pod of the namespace, and of those in jobwire.io/ports-from, to a role's ports.
func opening(s *protocol.PodSettings) networkingv1.NetworkPolicyIngressRule {
	rule := networkingv1.NetworkPolicyIngressRule{From: []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{}}}}
	for _, namespace := range s.PortsFrom {
		rule.From = append(rule.From, networkingv1.NetworkPolicyPeer{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		})
	}
	for _, port := range s.Ports {
		rule.Ports = append(rule.Ports, networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(port.Number))})
	}
	return rule
}
