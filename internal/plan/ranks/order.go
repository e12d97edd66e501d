package ranks

import (
	"cmp"
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
)

// order sorts the roles as jobwire.io/roles lists them, then by their arrival, and adds those that are only declared.
func (p *step) order() {
	arrival := func(r *Role) uint {
		return position(p.Job.State.Roles, func(s facts.RoleState) bool { return s.Name == r.Name })
	}
	slices.SortStableFunc(p.Roles, func(a, b *Role) int {
		return cmp.Or(cmp.Compare(arrival(a), arrival(b)), a.Owner.Created.Compare(b.Owner.Created))
	})
	p.dropClashes()

	declared := p.Declared()
	for _, d := range declared {
		r := p.Role(d.Name)
		if r == nil {
			r = &Role{RoleState: p.Job.State.Role(d.Name)}
			r.vacate()
			r.Size = len(r.Seats)
			p.Roles = append(p.Roles, r)
		}
		if d.Size > 0 && (r.Owner == nil || r.Owner.Opaque) {
			r.Size = d.Size
		}
	}
	listed := func(r *Role) uint {
		return position(declared, func(d protocol.RoleSize) bool { return d.Name == r.Name })
	}
	slices.SortStableFunc(p.Roles, func(a, b *Role) int { return cmp.Compare(listed(a), listed(b)) })
}

// position returns where an item is, and sorts one that is absent last: as a uint, -1 is the largest.
func position[T any](list []T, is func(T) bool) uint { return uint(slices.IndexFunc(list, is)) }

// Declared returns the list in jobwire.io/roles that counts, which is the first, or else the roles of a set.
func (p *Roster) Declared() []protocol.RoleSize {
	for _, r := range p.Roles {
		if r.Owner != nil && len(r.Settings.Roles) > 0 {
			return r.Settings.Roles
		}
	}
	for _, r := range p.Roles {
		if r.Owner != nil && len(r.Owner.Roles) > 0 {
			return r.Owner.Roles
		}
	}
	return nil
}

// dropClashes holds a role that would share a variable with an earlier one, or that is one too many.
func (p *step) dropClashes() {
	taken := map[string]string{}
	p.Roles = slices.DeleteFunc(p.Roles, func(r *Role) bool {
		variable := job.Variable(r.Name)
		switch other, clash := taken[variable]; {
		case clash:
			p.holdAll(r.Pods, note.RoleClash, job.VariableClash(other, r.Name).Error())
		case len(taken) == job.MaxRoles:
			p.holdAll(r.Pods, note.RosterTooLarge, fmt.Sprintf("a job has at most %d roles", job.MaxRoles))
		default:
			taken[variable] = r.Name
			return false
		}
		p.dismiss(r.Pods)
		return true
	})
}
