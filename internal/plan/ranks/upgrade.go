package ranks

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
)

// Upgrade is the state of a group whose newest pod cannot talk to some of the others.
type Upgrade struct {
	// Newest speaks the protocol that the webhook gives now, and that every replacement will speak.
	Newest *facts.Pod
	// Outdated are the pods that speak another, and have not ended.
	Outdated []*facts.Pod
}

// findUpgrade runs once the group is formed. After a verdict no attempt follows, and so nothing can be mixed.
func (p *step) findUpgrade() {
	g := &p.Group
	g.Attempts.Irreplaceable = ""
	var seated, leaving []*facts.Pod
	for _, r := range g.Roles {
		for _, pod := range r.Pods {
			switch {
			case pod.Settings.Restarts == nil || pod.Stopped():
			case pod.Index < len(r.Occupants) && r.Occupants[pod.Index] == pod:
				seated = append(seated, pod)
			case pod.Told:
				leaving = append(leaving, pod)
			}
		}
	}
	pods := slices.Concat(seated, leaving)
	if g.Attempts.Verdict != nil || len(seated) == 0 || !facts.MixesProtocols(pods) {
		return
	}
	newest := slices.MaxFunc(seated, byAge)
	outdated := slices.DeleteFunc(pods, func(pod *facts.Pod) bool { return peerProtocol(pod) == peerProtocol(newest) })
	g.Upgrade = &Upgrade{Newest: newest, Outdated: outdated}
	g.Attempts.Irreplaceable = p.obstacleToReplacing(outdated)
}

func peerProtocol(pod *facts.Pod) int { return pod.Settings.Restarts.PeerProtocol() }

// byAge sorts the oldest first. Times of creation are whole seconds, so the protocol breaks a tie.
func byAge(a, b *facts.Pod) int {
	return cmp.Or(a.Created().Compare(b.Created()), cmp.Compare(peerProtocol(a), peerProtocol(b)))
}

// obstacleToReplacing returns why the controller must leave some pods to the user, or "".
func (p *step) obstacleToReplacing(pods []*facts.Pod) string {
	var active []*corev1.Pod
	for _, pod := range pods {
		if !pod.Active() {
			continue
		}
		if !p.Job.RemovesLostPods {
			return "the chart value rbac.removeLostPods is false"
		}
		if owner := p.Role(pod.Role).Owner; !owner.ReplacesDisrupted() {
			return fmt.Sprintf("%s might count that as a failure", owner)
		}
		active = append(active, pod.Pod)
	}
	return facts.Protection(p.Job.Budgets, active)
}
