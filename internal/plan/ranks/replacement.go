package ranks

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
)

// endIfUnreplaced fails the group once a later attempt has lacked members for jobwire.io/replace-timeout.
func (p *step) endIfUnreplaced() {
	g := &p.Group
	var timeout time.Duration
	for _, r := range g.Roles {
		if own := r.Settings.ReplaceTimeout; own > 0 && (timeout == 0 || own < timeout) {
			timeout = own
		}
	}
	lacking := p.lackingMembers()
	isSuspended := slices.ContainsFunc(g.Roles, func(r *Role) bool { return r.Owner.Suspended })
	if timeout == 0 || g.Attempts.Tally.Started == 0 || len(lacking) == 0 || isSuspended {
		g.Attempts.LackingSince = time.Time{}
		return
	}
	if g.Attempts.LackingSince.IsZero() {
		g.Attempts.LackingSince = p.Job.Now.UTC()
	}
	if p.Passed(g.Attempts.LackingSince.Add(timeout)) {
		p.failGroup(&protocol.Cause{Kind: protocol.Unreplaced, Member: note.Some(lacking), Detail: fmt.Sprint("jobwire.io/replace-timeout is ", timeout)})
	}
}

// lackingMembers names those without which the next attempt cannot start.
func (p *step) lackingMembers() (names []string) {
	g := &p.Group
	for _, m := range slices.Concat(p.Members, p.Vacancies) {
		runs := m.Pod != nil && m.Pod.Active() && m.Pod.Status.Phase == corev1.PodRunning
		// A coordinator cannot report its own absence.
		isCoordinator := g.Coordinator == nil || g.Coordinator.Rank == m.Rank
		if g.Has(m.Role) && (slices.Contains(g.Attempts.Missing, m.Rank) || (isCoordinator && !runs && !m.Done)) {
			names = append(names, fmt.Sprint(m.Role, "-", m.Index))
		}
	}
	return names
}

// noteDeletion marks an attempt after which a Job delays a replacement, since it takes a plain deletion for a failure.
func (p *step) noteDeletion() {
	a := &p.Group.Attempts
	wasDeleted := func(r *Role) bool {
		return r.Owner.Batch && !r.Owner.Suspended && slices.ContainsFunc(r.Pods, func(pod *facts.Pod) bool {
			isDisrupted := pod.Condition(corev1.DisruptionTarget).Status == corev1.ConditionTrue
			return pod.Terminating() && pod.Signal().Group != nil && !isDisrupted
		})
	}
	if len(a.History) > 0 && slices.ContainsFunc(p.Group.Roles, wasDeleted) {
		a.History = slices.Clone(a.History)
		a.History[len(a.History)-1].PodDeleted = true
	}
}
