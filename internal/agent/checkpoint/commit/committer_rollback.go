package commit

import (
	"cmp"
	"errors"
	"slices"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// The phases of the task rollback, in order. It copies while the programs run, so one that fails there has disturbed nothing.
// The members give the attempt up before the generation exists, so none can commit on top of it whatever becomes of the committer.
const (
	claimingToCopy     phase = "checking the claim"
	copying            phase = "copying"
	abandoning         phase = "having the members give the attempt up"
	claimingToRollBack phase = "checking the claim again"
	committingRollback phase = "writing the manifest"
)

// abandonment has a member forget its snapshots, take no more, and have its programs stopped.
// One member is enough for that: the others then find nobody to make a snapshot with.
var abandonment = Request{Op: OpFinish, Abandon: true}

// rollingBack is the task rollback.
type rollingBack struct {
	task
	attempt  protocol.AttemptID
	prepared *checkpoint.Rollback
}

func (c *Committer) requestRollback(target protocol.RollbackTarget) {
	if c.HasStore() {
		c.requested = &target
	} else {
		c.effects.RolledBack = &protocol.RollbackNews{Failure: protocol.NoGenerations}
	}
}

func (c *Committer) startRollback() {
	states := statesOf(c.members.inOrder())
	c.rollback.attempt = cmp.Or(c.claimed, wantedAttempt(states))
	if len(states) > 0 {
		c.rollback.attempt = cmp.Or(c.rollback.attempt, states[0].Started)
	}
	c.checkClaim(&c.rollback.task, claimingToCopy, c.rollback.attempt)
}

func (c *Committer) advanceRollback(o outcome) {
	r := &c.rollback
	if r.phase == abandoning {
		o.Err = nil
		if !slices.ContainsFunc(o.answers, c.hasAbandoned) {
			o.Err = errors.New("no member's sidecar has answered; try again")
		}
	}
	if o.Err != nil {
		c.endRollback(protocol.RollbackNews{Failure: o.Err.Error()})
		return
	}
	switch r.phase {
	case claimingToCopy:
		c.perform(&r.task, copying, PrepareRollback{*c.requested})
	case copying:
		r.prepared = o.Rollback
		c.ask(&r.task, abandoning, c.members.inOrder(), abandonment)
	case abandoning:
		c.checkClaim(&r.task, claimingToRollBack, r.attempt)
	case claimingToRollBack:
		c.perform(&r.task, committingRollback, FinishRollback{r.prepared})
	case committingRollback:
		c.setBase(r.prepared.Generation)
		// The generations that were left behind stay until the next save.
		c.prune.newest = nil
		c.log("rolled back: " + r.prepared.String())
		c.endRollback(protocol.RollbackNews{Done: r.prepared.String()})
	}
}

// hasAbandoned reports whether an answer is enough to keep the attempt from another generation. On a shared volume only the keeper's is.
func (c *Committer) hasAbandoned(a Answer) bool {
	return a.State.Abandoned && a.Failure == "" && (!c.isShared() || a.State.Rank == c.Rank)
}

func (c *Committer) endRollback(news protocol.RollbackNews) {
	c.requested = nil
	c.rollback.prepared = nil
	c.effects.RolledBack = &news
	c.end(&c.rollback.task, nil)
}

// isNewRollback reports whether a generation is a rollback that some members have not heard of, as when they were out of touch.
func isNewRollback(g *checkpoint.Generation, members []*remote) bool {
	return g.RolledBack && !slices.ContainsFunc(members, func(m *remote) bool { return m.state.Newest >= g.Number })
}

// isAbandoned reports whether any member has given an attempt up.
func isAbandoned(states []State, attempt protocol.AttemptID) bool {
	return slices.ContainsFunc(states, func(s State) bool { return s.Abandoned && s.Started == attempt })
}
