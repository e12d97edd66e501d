package roster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/protocol"
)

// role is a role and the workload that holds it.
type role struct {
	RoleState
	// owner is nil if the role is only declared.
	owner *workload.Workload
	// size is the number of members to expect, or zero if nobody has said.
	size int
	// pods are all of the owner's in this role, and occupants the active ones by index.
	pods, occupants []*Pod
	// unseated are the active pods that have no index yet.
	unseated []*Pod
}

// claim is one workload's pods in one role.
type claim struct {
	owner *workload.Workload
	pods  []*Pod
	// interrupted is for RoleState.
	interrupted map[int]string
}

// findRoles gives each role to one live workload.
func (p *planner) findRoles() {
	claims, ends := p.claims(), map[string]End{}
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		before := p.State.role(name)
		var live []*claim
		for _, c := range claims[name] {
			c.interrupted = p.interruptions(name, c)
			end, ended := p.ending(c)
			if !ended {
				live = append(live, c)
				continue
			}
			p.dismiss(c.pods)
			end.Workload = c.owner.UID
			if (!end.Unfinished || c.owner.UID == before.Workload.UID) && !end.At.Before(ends[name].At) {
				ends[name] = end
			}
		}
		if len(live) > 0 {
			p.roles = append(p.roles, p.award(before, live))
		}
	}
	p.order()
	p.remember(ends)
}

// claims groups the pods, and adds the workloads that hold a role and have no pods just now.
func (p *planner) claims() map[string][]*claim {
	claims := map[string][]*claim{}
	hasPods := map[types.UID]bool{}
	for _, pod := range p.Pods {
		i := slices.IndexFunc(claims[pod.Role], func(c *claim) bool { return c.pods[0].Owner == pod.Owner })
		if i < 0 {
			i = len(claims[pod.Role])
			claims[pod.Role] = append(claims[pod.Role], &claim{owner: p.Workloads[pod.Owner]})
		}
		claims[pod.Role][i].pods = append(claims[pod.Role][i].pods, pod)
		hasPods[pod.Owner] = true
	}
	for name, list := range claims {
		for _, c := range list {
			if c.owner == nil {
				c.owner = p.ownerless(name, c.pods)
			}
		}
	}
	for _, r := range p.State.Roles {
		if r.Workload.UID != "" && !hasPods[r.Workload.UID] && (r.Workload.Kind != "" || claims[r.Name] == nil) {
			owner := cmp.Or(p.Workloads[r.Workload.UID], &workload.Workload{Ref: r.Workload, Opaque: true})
			claims[r.Name] = append(claims[r.Name], &claim{owner: owner})
		}
	}
	return claims
}

// ownerless makes one workload of a role's bare pods. It lasts while any pod that it seated exists.
func (p *planner) ownerless(name string, pods []*Pod) *workload.Workload {
	w := &workload.Workload{Opaque: true, Ref: workload.Ref{UID: pods[0].UID}, Created: pods[0].created()}
	if i := slices.IndexFunc(pods, (*Pod).Active); i >= 0 {
		w.UID, w.Created = pods[i].UID, pods[i].created()
	}
	before := p.State.role(name)
	seated := map[string]bool{}
	for _, seat := range before.Seats {
		seated[seat.Pod] = true
	}
	if before.Workload.Kind == "" && slices.ContainsFunc(pods, func(pod *Pod) bool { return seated[short(pod.UID)] }) {
		w.UID = before.Workload.UID
	}
	return w
}

func (p *planner) dismiss(pods []*Pod) {
	for _, pod := range pods {
		if pod.Told && !pod.Stopped() {
			p.leaving = append(p.leaving, pod)
		}
	}
}

// award gives a role to whoever runs in it, else to its last holder, else to the oldest claimant.
func (p *planner) award(before RoleState, live []*claim) *role {
	strength := func(c *claim) int {
		switch {
		case slices.ContainsFunc(c.pods, func(pod *Pod) bool { return pod.Told && pod.Active() }):
			return 3
		case c.owner.UID == before.Workload.UID && (c.owner.Opaque || c.owner.Size != 0):
			return 2
		case slices.ContainsFunc(c.pods, (*Pod).Active):
			return 1
		}
		return 0
	}
	winner := slices.MaxFunc(live, func(a, b *claim) int { return cmp.Compare(strength(a), strength(b)) })
	for _, c := range live {
		if c != winner {
			p.dismiss(c.pods)
			p.holdAll(c.pods, RoleTaken, fmt.Sprintf("the role %q of job %s is held by %s; delete that, or give this workload another %s or %s",
				before.Name, p.ID, winner.owner, job.RoleLabel, job.NameLabel))
		}
	}

	r := &role{RoleState: before, owner: winner.owner, pods: winner.pods, size: max(winner.owner.Size, 0)}
	r.Seats = slices.Clone(before.Seats)
	if before.Workload.UID != r.owner.UID {
		r.vacate()
	}
	r.Workload, r.Interrupted = r.owner.Ref, winner.interrupted
	for _, newest := range slices.Backward(r.pods) {
		if newest.Unreadable == nil {
			r.Settings, r.Subdomain = newest.Settings, newest.Spec.Subdomain
			break
		}
	}
	r.Settings = cmp.Or(r.Settings, &protocol.PodSettings{})
	return r
}

// vacate forgets a role's workload and keeps its ranks.
func (r *role) vacate() {
	r.RoleState = RoleState{Name: r.Name, Seats: slices.Clone(r.Seats)}
	for i, seat := range r.Seats {
		r.Seats[i] = Seat{Rank: seat.Rank}
	}
}

func (p *planner) holdAll(pods []*Pod, reason Reason, message string) {
	for _, pod := range pods {
		if pod.Active() && !pod.Told && !pod.held {
			p.hold(pod, reason, message)
		}
	}
}

func (p *planner) role(name string) *role {
	if i := slices.IndexFunc(p.roles, func(r *role) bool { return r.Name == name }); i >= 0 {
		return p.roles[i]
	}
	return nil
}

// live returns the roles that a workload holds.
func (p *planner) live() []*role {
	return slices.DeleteFunc(slices.Clone(p.roles), func(r *role) bool { return r.owner == nil })
}

func (p *planner) isLive(name string) bool {
	r := p.role(name)
	return r != nil && r.owner != nil
}
