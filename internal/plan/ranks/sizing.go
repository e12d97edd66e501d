package ranks

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// Sizes returns nil unless the group has jobwire.io/size.
func (g *Group) Sizes() protocol.Sizes {
	if len(g.Roles) == 0 {
		return nil
	}
	return g.Roles[0].Settings.Restarts.Sizes
}

// nameCoordinator keeps a coordinator for as long as its pod lasts, since a change ends the attempt.
func (p *step) nameCoordinator() {
	g := &p.Group
	s := &g.Attempts.Sizing
	g.Coordinator = nil
	g.Sidecars = nil
	var best *Member
	for i := range p.Members {
		m := &p.Members[i]
		if m.Pod == nil || !g.Has(m.Role) || !p.mayCoordinate(m.Pod) {
			continue
		}
		if string(m.Pod.UID) == s.Coordinator {
			g.Coordinator = m
			return
		}
		if hasWrapper(m.Pod) && (best == nil || p.fitness(m) > p.fitness(best)) {
			best = m
		}
	}
	if best != nil && g.Attempts.Verdict == nil {
		g.Coordinator = best
		s.Coordinator = string(best.Pod.UID)
		s.Term++
	}
}

func (p *step) mayCoordinate(pod *facts.Pod) bool {
	ended, all := pod.Programs()
	hasEnded := ended == all && pod.Spec.RestartPolicy == corev1.RestartPolicyNever
	return pod.Told && pod.Active() && !hasEnded && !p.Job.NotReady[pod.Spec.NodeName]
}

func hasWrapper(pod *facts.Pod) bool {
	return pod.Status.PodIP != "" && pod.Container(pod.Settings.Restarts.Containers[0]).State.Running != nil
}

// fitness is highest for a member that has a rank, since the loss of a spare should end no attempt.
func (p *step) fitness(m *Member) int {
	attempts := &p.Group.Attempts
	switch {
	case slices.Contains(attempts.Lost, m.Rank):
		return 0
	case attempts.Sizing.Current.RankOf(string(m.Pod.UID)) < 0:
		return 1
	}
	return 2
}

// noteGonePods is for a new coordinator, which may otherwise never know that an earlier attempt is over.
func (p *step) noteGonePods() {
	s := &p.Group.Attempts.Sizing
	byUID := map[string]*facts.Pod{}
	for _, pod := range p.Pods {
		byUID[string(pod.UID)] = pod
	}
	gone := map[string]bool{}
	for _, holder := range slices.Concat(s.Current, s.Proposed) {
		pod := byUID[holder.PodUID]
		if pod == nil {
			gone[holder.PodUID] = s.Gone[holder.PodUID]
			continue
		}
		ended, all := pod.Programs()
		startsAgain := pod.Active() && pod.Spec.RestartPolicy != corev1.RestartPolicyNever
		if wasSeenToStop := ended == all && !startsAgain; wasSeenToStop || pod.Stopped() {
			gone[holder.PodUID] = cmp.Or(wasSeenToStop, s.Gone[holder.PodUID])
		}
	}
	s.Gone = gone
}
