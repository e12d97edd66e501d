// Package plan decides everything about a job, in four steps. It does no I/O and reads no clock.
package plan

import (
	"slices"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/lifecycle"
	"jobwire.io/jobwire/internal/plan/moves"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/objects"
	"jobwire.io/jobwire/internal/plan/ranks"
)

// Plan is what should be true of a job. Its objects must be stored before any pod is ungated.
type Plan struct {
	*ranks.Roster
	objects.Set
	Updates []*lifecycle.Update
	note.Sheet
}

// For returns the plan for a job. It does not change the job.
func For(job *facts.Job) *Plan {
	roster, first := ranks.Assign(job)
	decision, second := moves.Decide(job, roster)
	set, third := objects.Build(job, roster, decision.Moves)
	updates, fourth := lifecycle.Advance(job, roster, decision, set)
	p := &Plan{Roster: roster, Set: set, Updates: updates, Sheet: note.Sheet{Job: job}}
	for _, step := range []note.Sheet{first, second, third, fourth} {
		p.Notes = append(p.Notes, step.Notes...)
		p.Recheck = note.Earlier(p.Recheck, step.Recheck)
	}
	return p
}

// HoldAll cancels the plan's ungatings and moves. It is for when the job's objects cannot be created.
func (p *Plan) HoldAll(reason note.Reason, cause error) {
	p.Updates = slices.DeleteFunc(p.Updates, func(u *lifecycle.Update) bool { return u.Ungate || u.Disrupt != "" })
	later := p.Notes
	p.Notes = nil
	for _, pod := range p.Pods {
		if pod.Active() && !pod.Told {
			p.Hold(pod, reason, cause.Error())
		}
	}
	p.Notes = append(p.Notes, later...)
}
