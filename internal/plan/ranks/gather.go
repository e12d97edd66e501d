package ranks

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
)

// Patience is how long pods with no barrier are held while the rest of the job is created.
const Patience = 5 * time.Second

// shortfall is a role with fewer pods than expected.
type shortfall struct{ role, message string }

// gather holds new pods until the expected ones exist, so that all start with the same list of hosts.
func (p *step) gather() {
	for _, r := range p.Roles {
		switch {
		case r.Owner == nil:
			p.shortfalls = append(p.shortfalls, absence(r.Name))
		case r.Owner.Size == workload.Uncounted:
			p.shortfalls = append(p.shortfalls, shortfall{r.Name, r.Owner.String() + " has not counted its nodes"})
		case !r.Owner.Indexed && r.Present() < r.Size:
			p.shortfalls = append(p.shortfalls, shortfall{r.Name, fmt.Sprintf("role %s has %d of %d pods%s", r.Name, r.Present(), r.Size, r.Hint())})
		}
	}
	running := !p.FirstStart().IsZero()
	for _, r := range p.Live() {
		p.gatherRole(r, running)
	}
}

func absence(role string) shortfall { return shortfall{role, "role " + role + " has no pods"} }

func (p *step) gatherRole(r *Role, running bool) {
	seated := map[string]bool{}
	for _, seat := range r.Seats {
		seated[seat.Pod] = true
	}
	expired := false
	for _, pod := range r.Pods {
		if !pod.Active() || pod.Told || pod.Held {
			continue
		}
		missing := p.Lacking(r, pod, "")
		if len(missing) == 0 {
			continue
		}
		limit := Patience
		wait := pod.Settings.Wait
		waitsForOthers := wait != nil && (!running || wait.Ready != "")
		if waitsForOthers && len(p.Lacking(r, pod, wait.Ready)) > 0 {
			limit = wait.Timeout
			pod.GaveUp = p.Passed(pod.Created().Add(limit))
		}
		// When the oldest pod's time is up, all are ungated, so that the hosts files change once and not for each pod.
		expired = expired || p.Passed(pod.Created().Add(limit))
		if !expired && !seated[facts.Short(pod.UID)] {
			p.hold(pod, note.WaitingForMembers, "waiting for members: "+note.Some(missing))
		}
	}
}

// Lacking returns the shortfalls that concern a pod, in one role or in all.
func (p *Roster) Lacking(r *Role, pod *facts.Pod, only string) []string {
	var missing []string
	shortfalls := p.shortfalls
	if wait := pod.Settings.Wait; wait != nil && wait.Ready != "" && p.Role(wait.Ready) == nil {
		shortfalls = append([]shortfall{absence(wait.Ready)}, shortfalls...)
	}
	for _, s := range shortfalls {
		if _, ended := r.Ended[s.role]; !ended && (only == "" || s.role == only) {
			missing = append(missing, s.message)
		}
	}
	return missing
}

// Present counts the pods that exist or have done their work, across all of a Deployment's ReplicaSets.
func (r *Role) Present() int {
	active := 0
	succeeded := 0
	for _, pod := range r.Pods {
		if pod.Active() {
			active++
		} else if pod.Succeeded() && r.finishes(pod) {
			succeeded++
		}
	}
	return active + max(succeeded, r.Owner.Succeeded)
}

// finishes reports whether a succeeded pod has done a member's work. Under restartPolicy Always it was merely shut down.
func (r *Role) finishes(pod *facts.Pod) bool {
	isOfThisWorkload := r.Owner.Kind != "" || !pod.Created().Before(r.Owner.Created) || r.seats(pod)
	return pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && isOfThisWorkload
}

func (r *Role) seats(pod *facts.Pod) bool {
	return pod.Told && pod.Index < len(r.Seats) && r.Seats[pod.Index].Pod == facts.Short(pod.UID)
}

// Hint says where to look if the role stays short of pods.
func (r *Role) Hint() string {
	if r.Owner.Kind == "" {
		return ""
	}
	return fmt.Sprintf(" (%sif no more come, see the FailedCreate Events of %s%s)", r.unseenBackoff(), r.Owner.Through, r.Owner)
}

// FirstStart returns when the first of the running members was let through the barrier for peers, or zero.
func (p *Roster) FirstStart() time.Time {
	var first time.Time
	for _, r := range p.Live() {
		for _, pod := range r.Pods {
			waitsForPeers := pod.Settings.Wait != nil && pod.Settings.Wait.Ready == ""
			if !waitsForPeers || !pod.Active() || !pod.MayStart() {
				continue
			}
			if at := time.Unix(pod.Signal().Start.At, 0); first.IsZero() || at.Before(first) {
				first = at
			}
		}
	}
	return first
}
