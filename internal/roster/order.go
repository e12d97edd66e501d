package roster

import (
	"cmp"
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

// order sorts the roles as jobwire.io/roles lists them, then by their arrival, and adds those that are only declared.
func (p *planner) order() {
	arrival := func(r *role) int {
		return position(p.State.Roles, func(s RoleState) bool { return s.Name == r.Name })
	}
	slices.SortStableFunc(p.roles, func(a, b *role) int {
		return cmp.Or(cmp.Compare(arrival(a), arrival(b)), a.owner.Created.Compare(b.owner.Created))
	})
	p.dropClashes()

	declared := p.declared()
	for _, d := range declared {
		r := p.role(d.Name)
		if r == nil {
			r = &role{RoleState: p.State.role(d.Name)}
			r.vacate()
			r.size = len(r.Seats)
			p.roles = append(p.roles, r)
		}
		if d.Size > 0 && (r.owner == nil || r.owner.Opaque) {
			r.size = d.Size
		}
	}
	listed := func(r *role) int {
		return position(declared, func(d protocol.RoleSize) bool { return d.Name == r.Name })
	}
	slices.SortStableFunc(p.roles, func(a, b *role) int { return cmp.Compare(listed(a), listed(b)) })
}

// position returns where an item is, and sorts one that is absent last.
func position[T any](list []T, is func(T) bool) int {
	if i := slices.IndexFunc(list, is); i >= 0 {
		return i
	}
	return len(list)
}

func (p *planner) declared() []protocol.RoleSize {
	for _, r := range p.roles {
		if r.owner != nil && len(r.Settings.Roles) > 0 {
			return r.Settings.Roles
		}
	}
	return nil
}

// dropClashes holds a role that would share a variable with an earlier one, or that is one too many.
func (p *planner) dropClashes() {
	taken := map[string]string{}
	p.roles = slices.DeleteFunc(p.roles, func(r *role) bool {
		variable := job.Variable(r.Name)
		switch other, clash := taken[variable]; {
		case clash:
			p.holdAll(r.pods, RoleClash, job.VariableClash(other, r.Name).Error())
		case len(taken) == job.MaxRoles:
			p.holdAll(r.pods, RosterTooLarge, fmt.Sprintf("a job has at most %d roles", job.MaxRoles))
		default:
			taken[variable] = r.Name
			return false
		}
		p.dismiss(r.pods)
		return true
	})
}
