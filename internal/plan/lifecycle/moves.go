package lifecycle

import (
	"slices"
	"strings"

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
	for _, pod := range p.moves.Stranded {
		p.update(pod, "go, since it finds no node while it avoids some").Disrupt = facts.MovedReason
	}
}

// avoid keeps a pod that is being ungated from the nodes that its job avoids. Only a gated pod's affinity can be changed.
func (p *step) avoid(u *Update) {
	avoided := p.moves.Avoided
	mayMove := u.Pod.Settings.MoveAfter > 0 && p.Job.MovesMembers
	if len(avoided) > 0 && mayMove && len(u.Pod.Spec.SchedulingGates) > 0 {
		u.Affinity = avoided.Affinity(u.Pod.Pod)
		u.Annotations[protocol.AvoidsAnnotation] = strings.Join(avoided, " ")
	}
}

// considered returns the count with which the coordinator may go on after a failure. It stays as it was told while pods are leaving.
func (p *step) considered(told *protocol.Group) int {
	if len(p.moves.Leaving) > 0 && told != nil {
		return told.Considered
	}
	for _, a := range slices.Backward(p.Group.Attempts.History) {
		if a.Fault() != nil && moves.LeastMoveAfter(p.Job) > 0 {
			return a.Number + 1
		}
	}
	return 0
}
