package ranks

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// RemakeWindow is how long a role that vanished unfinished has to come back, as under "kubectl replace --force".
const RemakeWindow = 30 * time.Second

// Group is the roles that restart together.
type Group struct {
	Roles []*Role
	// Attempts is what to store. It has no Epoch if the job has never had a group.
	Attempts protocol.Attempts
	Circle
	// Goals are set if a successPolicy lets it succeed without some members.
	Goals []protocol.Goal
	// Sidecars has, by URL, the members that share a checkpoint.
	Sidecars map[string]Circle
	// Upgrade is nil while all its pods speak one protocol.
	Upgrade *Upgrade
}

// Circle is a set of members with one coordinator: those that restart together, or those that share a checkpoint.
type Circle struct {
	// Coordinator is nil while there is no member to be one.
	Coordinator *Member
	// Ranks has the first and last rank of each consecutive run. It is empty while a role is known to be missing.
	Ranks [][2]int
}

// Has reports whether a role is in the group.
func (g *Group) Has(role string) bool {
	return slices.ContainsFunc(g.Roles, func(r *Role) bool { return r.Name == role })
}

// formGroup keeps the stored epoch, unless the group has a workload that is not part of that epoch.
func (p *step) formGroup() {
	g := &p.Group
	g.Attempts = p.Job.Attempts
	g.Roles = slices.DeleteFunc(p.Live(), func(r *Role) bool { return r.Settings.Restarts == nil })
	if len(g.Roles) == 0 {
		return
	}
	// A role that runs until others end may come and go within an epoch.
	makers := slices.DeleteFunc(slices.Clone(g.Roles), func(r *Role) bool { return len(r.Settings.Until) > 0 })
	known := func(r *Role) bool { return slices.Contains(g.Attempts.Workloads, string(r.Owner.UID)) }
	newcomer := func(r *Role) bool { return slices.Contains(makers, r) && !known(r) }
	switch {
	// The last group is still ending, and newcomers must not take its verdict for theirs.
	case g.Attempts.Verdict != nil && slices.ContainsFunc(makers, func(r *Role) bool { return known(r) && r.Owner.Kind == "Job" }):
		g.Roles = slices.DeleteFunc(g.Roles, newcomer)
	case slices.ContainsFunc(makers, newcomer):
		g.Attempts = newEpoch(makers)
	case len(makers) == 0 && !slices.ContainsFunc(g.Roles, func(r *Role) bool { return known(r) || r.hasJoined(g.Attempts.Epoch) }):
		g.Attempts = newEpoch(g.Roles)
	}
	g.Attempts.SkipsBackoff = p.Job.SkipsBackoff
	p.placeGroup()
	if g.Sizes() != nil {
		p.nameCoordinator()
		p.noteGonePods()
	}
	if g.Attempts.Verdict == nil {
		p.endIfRoleHasLeft()
		p.endIfUnreplaced()
		p.noteSuspension()
		p.noteDeletion()
	}
}

func (r *Role) hasJoined(epoch string) bool {
	return slices.ContainsFunc(r.Pods, func(pod *facts.Pod) bool { return pod.Signal().Group != nil && pod.Signal().Group.Epoch == epoch })
}

func newEpoch(roles []*Role) protocol.Attempts {
	a := protocol.Attempts{Version: protocol.Version}
	for _, r := range roles {
		a.Workloads = append(a.Workloads, string(r.Owner.UID))
	}
	slices.Sort(a.Workloads)
	a.Epoch = fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(a.Workloads, ","))))
	return a
}

// endIfRoleHasLeft fails the group if one of its roles has left the job. The coordinator would wait for that role for ever.
func (p *step) endIfRoleHasLeft() {
	a := &p.Group.Attempts
	for _, r := range p.Group.Roles {
		for _, name := range slices.Sorted(maps.Keys(r.Ended)) {
			if end := r.Ended[name]; slices.Contains(a.Workloads, string(end.Workload)) && (!end.Unfinished || p.Passed(end.At.Add(RemakeWindow))) {
				p.failGroup(&protocol.Cause{Kind: protocol.Left, Member: name})
				return
			}
		}
	}
}

// failGroup records a verdict that the coordinator cannot reach by itself.
func (p *step) failGroup(cause *protocol.Cause) {
	a := &p.Group.Attempts
	attempt := protocol.Attempt{Number: max(a.Tally.Started-1, 0), Ended: p.Job.Now.UTC(), Cause: cause, Final: true}
	*a = a.With(protocol.AttemptsReport{Epoch: a.Epoch, Tally: a.Tally, History: []protocol.Attempt{attempt}, Verdict: &protocol.Verdict{Attempt: attempt.Number, Cause: cause}}, p.Job.Now)
}

// noteSuspension gives the attempt that runs its cause. Its members see only that their pods are deleted.
func (p *step) noteSuspension() {
	a := &p.Group.Attempts
	i := slices.IndexFunc(p.Group.Roles, func(r *Role) bool { return r.Owner.Suspended })
	if i < 0 || len(a.History) == 0 {
		return
	}
	cause := &protocol.Cause{Kind: protocol.Suspended, Member: p.Group.Roles[i].Owner.String()}
	last := a.History[len(a.History)-1]
	// The members' report may be quicker than the news of the suspension, and so may end the attempt.
	const race = 2 * time.Second
	switch seen := last.Suspected; {
	case last.Ended.IsZero() && (seen == nil || seen.Kind == protocol.Stopped):
		last.Stopped = cmp.Or(last.Stopped, p.Job.Now.UTC())
		last.Suspected = cause
	case last.Cause != nil && last.Cause.Kind == protocol.Stopped && p.Job.Now.Sub(last.Recorded) < race:
		last.Cause = cause
	}
	a.History = append(slices.Clone(a.History[:len(a.History)-1]), last)
}

func (p *step) placeGroup() {
	g := &p.Group
	g.Circle = p.circleOf(g.Roles)
	if len(g.Ranks) > 0 {
		g.Goals = goalsOf(g.Roles)
	}
	g.Sidecars = map[string]Circle{}
	for _, r := range g.Roles {
		if url := r.Settings.Checkpoint; r.Settings.Shared {
			g.Sidecars[url] = p.circleOf(slices.DeleteFunc(slices.Clone(g.Roles), func(other *Role) bool { return other.Settings.Checkpoint != url }))
		}
	}
}

func (p *step) circleOf(roles []*Role) (c Circle) {
	for i := range p.Members {
		// A member whose name is kept is better, since the others then need not be told of its replacement.
		if m := &p.Members[i]; slices.Contains(roles, m.Of) && coordinatesBetter(m, c.Coordinator) {
			c.Coordinator = m
		}
	}
	var ranks []int
	for _, r := range roles {
		if len(r.Seats) < r.Size || p.lacksRole(r) {
			return c
		}
		for _, seat := range r.Seats[:r.Size] {
			ranks = append(ranks, seat.Rank)
		}
	}
	slices.Sort(ranks)
	for _, rank := range ranks {
		c.Ranks = protocol.ExtendSpans(c.Ranks, rank)
	}
	return c
}

// lacksRole reports whether a role names one that has yet to come, and may be in the group too.
func (p *step) lacksRole(r *Role) bool {
	named := slices.Clone(r.Settings.Until)
	if wait := r.Settings.Wait; wait != nil && wait.Ready != "" {
		named = append(named, wait.Ready)
	}
	for _, declared := range slices.Concat(r.Settings.Roles, r.Owner.Roles) {
		named = append(named, declared.Name)
	}
	return slices.ContainsFunc(named, func(name string) bool {
		_, ended := r.Ended[name]
		return !ended && !p.IsLive(name)
	})
}

// Stage counts the roles of the group that must be up, one after another, before a role starts.
func (p *Roster) Stage(r *Role) (stage int) {
	for ; stage < len(p.Group.Roles) && r.Settings.Wait != nil && p.Group.Has(r.Settings.Wait.Ready); stage++ {
		r = p.Role(r.Settings.Wait.Ready)
	}
	return stage
}

func coordinatesBetter(m, than *Member) bool {
	return than == nil || (m.Of.Owner.Indexed && !than.Of.Owner.Indexed)
}
