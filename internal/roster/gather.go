package roster

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job/workload"
)

// patience is how long pods with no barrier wait for the rest to be created.
const patience = 5 * time.Second

// shortfall is a role with fewer pods than expected.
type shortfall struct{ role, message string }

// gather holds new pods until the expected ones exist, so that all start with the same list of hosts.
func (p *planner) gather() {
	for _, r := range p.roles {
		switch {
		case r.owner == nil:
			p.shortfalls = append(p.shortfalls, absence(r.Name))
		case r.owner.Size == workload.Uncounted:
			p.shortfalls = append(p.shortfalls, shortfall{r.Name, r.owner.String() + " has not counted its nodes"})
		case !r.owner.Indexed && r.present() < r.size:
			p.shortfalls = append(p.shortfalls, shortfall{r.Name, fmt.Sprintf("role %s has %d of %d pods%s", r.Name, r.present(), r.size, r.hint())})
		}
	}
	running := !p.firstStart().IsZero()
	for _, r := range p.live() {
		p.gatherRole(r, running)
	}
}

func absence(role string) shortfall { return shortfall{role, "role " + role + " has no pods"} }

func (p *planner) gatherRole(r *role, running bool) {
	seated := map[string]bool{}
	for _, seat := range r.Seats {
		seated[seat.Pod] = true
	}
	expired := false
	for _, pod := range r.pods {
		if !pod.Active() || pod.Told || pod.held {
			continue
		}
		missing := p.lacking(r, pod, "")
		if len(missing) == 0 {
			continue
		}
		limit := patience
		if wait := pod.Settings.Wait; wait != nil && (!running || wait.Ready != "") && len(p.lacking(r, pod, wait.Ready)) > 0 {
			limit = wait.Timeout
			pod.gaveUp = p.passed(pod.created().Add(limit))
		}
		// Once the oldest has waited enough, all go: one change of the files, and not one for each pod.
		if expired = expired || p.passed(pod.created().Add(limit)); !expired && !seated[short(pod.UID)] {
			p.hold(pod, WaitingForMembers, "waiting for members: "+some(missing))
		}
	}
}

// lacking returns the shortfalls that concern a pod, in one role or in all.
func (p *planner) lacking(r *role, pod *Pod, only string) []string {
	var missing []string
	shortfalls := p.shortfalls
	if wait := pod.Settings.Wait; wait != nil && wait.Ready != "" && p.role(wait.Ready) == nil {
		shortfalls = append([]shortfall{absence(wait.Ready)}, shortfalls...)
	}
	for _, s := range shortfalls {
		if _, ended := r.Ended[s.role]; !ended && (only == "" || s.role == only) {
			missing = append(missing, s.message)
		}
	}
	return missing
}

// present counts the pods that exist or have done their work, across all of a Deployment's ReplicaSets.
func (r *role) present() int {
	active, succeeded := 0, 0
	for _, pod := range r.pods {
		if pod.Active() {
			active++
		} else if pod.succeeded() && r.finishes(pod) {
			succeeded++
		}
	}
	return active + max(succeeded, r.owner.Succeeded)
}

// finishes reports whether a success counts. Under a Deployment it is only a pod that was shut down.
func (r *role) finishes(pod *Pod) bool {
	return pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && (r.owner.Kind != "" || !pod.created().Before(r.owner.Created) || r.seats(pod))
}

func (r *role) seats(pod *Pod) bool {
	return pod.Told && pod.Index < len(r.Seats) && r.Seats[pod.Index].Pod == short(pod.UID)
}

func (r *role) hint() string {
	switch r.owner.Kind {
	case "":
		return ""
	case "Deployment":
		return fmt.Sprintf(" (if no more come, see the FailedCreate Events of the ReplicaSets of %s)", r.owner)
	}
	return fmt.Sprintf(" (if no more come, see the FailedCreate Events of %s)", r.owner)
}
