package moves

import (
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresources "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"jobwire.io/jobwire/internal/plan/facts"
)

// Placement looks for room for the pods that are to leave a node. It is offered the other nodes one by one.
// It knows less than the scheduler does: nothing of volumes, and of pods' affinities only that two may not share a node.
type Placement struct {
	// Unplaced are whole pods, which have no room yet.
	Unplaced []*corev1.Pod
	// Shunned are the node that they leave, and those that the job avoids.
	Shunned []string
	Marks   Marks
	// Home is the node that they leave.
	Home *corev1.Node

	// sawAllowed says that some node was open to an unplaced pod, and sawShunned that one would have been if it were not shunned.
	sawAllowed, sawShunned bool
}

// Considers reports whether some unplaced pod may run on a node, if that has room.
func (p *Placement) Considers(node *corev1.Node) bool {
	if !slices.ContainsFunc(p.Unplaced, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node.Name && allows(node, pod) }) {
		return false
	}
	if slices.Contains(p.Shunned, node.Name) || p.Marks.On(node) != "" {
		p.sawShunned = true
		return false
	}
	p.sawAllowed = true
	return true
}

// Offer places the pods that fit on a node, beside those that it has.
func (p *Placement) Offer(node *corev1.Node, residents []*corev1.Pod) {
	var unplaced []*corev1.Pod
	for _, pod := range p.Unplaced {
		isRepelled := slices.ContainsFunc(residents, func(other *corev1.Pod) bool { return repels(pod, other) || repels(other, pod) })
		if allows(node, pod) && hasRoom(node, residents, pod) && p.hasDevices(node, residents, pod) && !isRepelled {
			residents = append(residents, pod)
		} else {
			unplaced = append(unplaced, pod)
		}
	}
	p.Unplaced = unplaced
}

// hasDevices guesses for a pod with claims, whose devices no node lists. Another machine of its kind has them, unless a pod there has claims.
func (p *Placement) hasDevices(node *corev1.Node, residents []*corev1.Pod, pod *corev1.Pod) bool {
	hasClaims := func(pod *corev1.Pod) bool { return len(pod.Spec.ResourceClaims) > 0 }
	if !hasClaims(pod) {
		return true
	}
	isSameKind := node.Labels[corev1.LabelInstanceTypeStable] == p.Home.Labels[corev1.LabelInstanceTypeStable]
	return isSameKind && !slices.ContainsFunc(residents, hasClaims)
}

// Obstacle says why a pod has no place, or returns "".
func (p *Placement) Obstacle() string {
	switch {
	case len(p.Unplaced) == 0:
		return ""
	case p.sawAllowed:
		return "no other node has room for pod " + p.Unplaced[0].Name
	case p.sawShunned:
		return fmt.Sprintf("every other node that could take pod %s has been blamed too, or is marked for removal", p.Unplaced[0].Name)
	}
	return fmt.Sprintf("no other node is ready that the selector, affinity and tolerations of pod %s allow", p.Unplaced[0].Name)
}

func allows(node *corev1.Node, pod *corev1.Pod) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // the API server has checked the terms
	bars := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	_, untolerated := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, bars, true)
	takesPods := !node.Spec.Unschedulable && IsReady(node)
	return matches && !untolerated && takesPods
}

// IsReady reports whether Kubernetes is in touch with a node.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func hasRoom(node *corev1.Node, residents []*corev1.Pod, pod *corev1.Pod) bool {
	needed := podresources.PodRequests(pod, podresources.PodResourcesOptions{})
	for _, other := range residents {
		for name, amount := range podresources.PodRequests(other, podresources.PodResourcesOptions{}) {
			if sum, wanted := needed[name]; wanted && !sum.IsZero() {
				sum.Add(amount)
				needed[name] = sum
			}
		}
	}
	needed[corev1.ResourcePods] = *resource.NewQuantity(int64(len(residents)+1), resource.DecimalSI)
	for name, amount := range needed {
		if amount.Cmp(node.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	return true
}

// repels reports whether a pod may not be near another of its namespace.
func repels(pod, other *corev1.Pod) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil || pod.Namespace != other.Namespace {
		return false
	}
	return slices.ContainsFunc(pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		return facts.Selects(term.LabelSelector, other)
	})
}
