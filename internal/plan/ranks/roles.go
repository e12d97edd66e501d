package ranks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
)

// Role is a role and the workload that holds it.
type Role struct {
	facts.RoleState
	// Owner is nil if the role is only declared.
	Owner *workload.Workload
	// Size is the number of members to expect, or zero if nobody has said.
	Size int
	// Pods are all of the owner's in this role, and Occupants the active ones by index.
	Pods, Occupants []*facts.Pod
	// unseated are the active pods that have no index yet.
	unseated []*facts.Pod
}

// claim is one workload's pods in one role.
type claim struct {
	Owner *workload.Workload
	Pods  []*facts.Pod
	// expected stands in for the pods until there are any.
	expected facts.Expected
	// interrupted is for RoleState.
	interrupted map[int]string
}

// findRoles gives each role to one live workload.
func (p *step) findRoles() {
	claims := p.claims()
	ends := map[string]facts.End{}
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		before := p.Job.State.Role(name)
		var live []*claim
		for _, c := range claims[name] {
			c.interrupted = p.interruptions(name, c)
			end, ended := p.ending(c)
			if !ended {
				live = append(live, c)
				continue
			}
			p.dismiss(c.Pods)
			end.Workload = c.Owner.UID
			if (!end.Unfinished || c.Owner.UID == before.Workload.UID) && !end.At.Before(ends[name].At) {
				ends[name] = end
			}
		}
		if len(live) > 0 {
			p.Roles = append(p.Roles, p.award(before, live))
		}
	}
	p.order()
	p.remember(ends)
}

// claims groups the pods, and adds the workloads that hold a role and have no pods just now.
func (p *step) claims() map[string][]*claim {
	claims := map[string][]*claim{}
	hasPods := map[types.UID]bool{}
	for _, pod := range p.Pods {
		i := slices.IndexFunc(claims[pod.Role], func(c *claim) bool { return c.Pods[0].Owner == pod.Owner })
		if i < 0 {
			i = len(claims[pod.Role])
			claims[pod.Role] = append(claims[pod.Role], &claim{Owner: p.Job.Workloads[pod.Owner]})
		}
		claims[pod.Role][i].Pods = append(claims[pod.Role][i].Pods, pod)
		hasPods[pod.Owner] = true
	}
	for name, list := range claims {
		for _, c := range list {
			if c.Owner == nil {
				c.Owner = p.ownerless(name, c.Pods)
			}
		}
	}
	for _, e := range p.Job.Expected {
		if !hasPods[e.Owner] {
			claims[e.Role] = append(claims[e.Role], &claim{Owner: p.Job.Workloads[e.Owner], expected: e})
			hasPods[e.Owner] = true
		}
	}
	for _, r := range p.Job.State.Roles {
		isIdle := r.Workload.UID != "" && !hasPods[r.Workload.UID]
		if isIdle && (r.Workload.Kind != "" || claims[r.Name] == nil) {
			owner := cmp.Or(p.Job.Workloads[r.Workload.UID], &workload.Workload{Ref: r.Workload, Opaque: true})
			claims[r.Name] = append(claims[r.Name], &claim{Owner: owner})
		}
	}
	return claims
}

// ownerless treats a role's bare pods as one workload. That workload lasts while any pod with a seat in it exists.
func (p *step) ownerless(name string, pods []*facts.Pod) *workload.Workload {
	w := &workload.Workload{Opaque: true, Ref: workload.Ref{UID: pods[0].UID}, Created: pods[0].Created()}
	if i := slices.IndexFunc(pods, (*facts.Pod).Active); i >= 0 {
		w.UID = pods[i].UID
		w.Created = pods[i].Created()
	}
	before := p.Job.State.Role(name)
	seated := map[string]bool{}
	for _, seat := range before.Seats {
		seated[seat.Pod] = true
	}
	if before.Workload.Kind == "" && slices.ContainsFunc(pods, func(pod *facts.Pod) bool { return seated[facts.Short(pod.UID)] }) {
		w.UID = before.Workload.UID
	}
	return w
}

func (p *step) dismiss(pods []*facts.Pod) {
	for _, pod := range pods {
		if pod.Told && !pod.Stopped() {
			p.Leaving = append(p.Leaving, pod)
		}
	}
}

// award chooses the workload for a role: one with running pods in it, or else its last holder, or else the oldest.
func (p *step) award(before facts.RoleState, live []*claim) *Role {
	strength := func(c *claim) int {
		switch {
		case slices.ContainsFunc(c.Pods, func(pod *facts.Pod) bool { return pod.Told && pod.Active() }):
			return 3
		case c.Owner.UID == before.Workload.UID && (c.Owner.Opaque || c.Owner.Size != 0):
			return 2
		case slices.ContainsFunc(c.Pods, (*facts.Pod).Active):
			return 1
		}
		return 0
	}
	winner := slices.MaxFunc(live, func(a, b *claim) int { return cmp.Compare(strength(a), strength(b)) })
	for _, c := range live {
		if c != winner {
			p.dismiss(c.Pods)
			p.holdAll(c.Pods, note.RoleTaken, fmt.Sprintf("the role %q of job %s is held by %s; delete that, or give this workload another %s or %s",
				before.Name, p.Job.ID, winner.Owner, job.RoleLabel, job.NameLabel))
		}
	}

	r := &Role{RoleState: before, Owner: winner.Owner, Pods: winner.Pods, Size: max(winner.Owner.Size, 0)}
	r.Seats = slices.Clone(before.Seats)
	if before.Workload.UID != r.Owner.UID {
		r.vacate()
	}
	r.Workload = r.Owner.Ref
	r.Interrupted = winner.interrupted
	for _, newest := range slices.Backward(r.Pods) {
		if newest.Unreadable == nil {
			r.Settings = newest.Settings
			r.Subdomain = newest.Spec.Subdomain
			break
		}
	}
	r.Settings = cmp.Or(r.Settings, winner.expected.Settings, &protocol.PodSettings{})
	r.Subdomain = cmp.Or(r.Subdomain, winner.expected.Subdomain)
	return r
}

// vacate forgets a role's workload and keeps its ranks.
func (r *Role) vacate() {
	r.RoleState = facts.RoleState{Name: r.Name, Seats: slices.Clone(r.Seats)}
	for i, seat := range r.Seats {
		r.Seats[i] = facts.Seat{Rank: seat.Rank}
	}
}

func (p *step) holdAll(pods []*facts.Pod, reason note.Reason, message string) {
	for _, pod := range pods {
		if pod.Active() && !pod.Told && !pod.Held {
			p.hold(pod, reason, message)
		}
	}
}

// Role returns nil if the job has none of that name.
func (p *Roster) Role(name string) *Role {
	if i := slices.IndexFunc(p.Roles, func(r *Role) bool { return r.Name == name }); i >= 0 {
		return p.Roles[i]
	}
	return nil
}

// Live returns the roles that a workload holds.
func (p *Roster) Live() []*Role {
	return slices.DeleteFunc(slices.Clone(p.Roles), func(r *Role) bool { return r.Owner == nil })
}

// IsLive reports whether a workload holds a role.
func (p *Roster) IsLive(name string) bool {
	r := p.Role(name)
	return r != nil && r.Owner != nil
}
