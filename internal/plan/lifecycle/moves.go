package lifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/moves"
	"jobwire.io/jobwire/internal/protocol"
)

// move deletes the pods that are to leave their node. Their owner replaces them.
func (p *step) move() {
	for _, pod := range p.moves.Leaving {
		if pod.Active() {
			p.update(pod, "go, since its node is blamed or is about to be removed").Disrupt = facts.MovedReason
		}
	}
}

// preferencesOf returns those that keep a pod from the nodes that its job avoids, or nil. Only a gated pod's can be changed.
func (p *step) preferencesOf(pod *facts.Pod) []corev1.PreferredSchedulingTerm {
	mayMove := pod.Settings.MoveAfter > 0 && p.Job.MovesMembers
	if len(p.moves.Avoided) == 0 || !mayMove || len(pod.Spec.SchedulingGates) == 0 {
		return nil
	}
	return moves.Avoiding(pod.Pod, p.moves.Avoided)
}

// considered returns the count with which the coordinator may go on after a failure. It stays as it was told while pods are leaving.
func (p *step) considered(told *protocol.Group) int {
	if len(p.moves.Leaving) > 0 && told != nil {
		return told.Considered
	}
	for _, a := range slices.Backward(p.Group.Attempts.History) {
		if a.Failed() && moves.LeastMoveAfter(p.Job) > 0 {
			return a.Number + 1
		}
	}
	return 0
}
