package commit

import (
	"cmp"
	"errors"
	"slices"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// startRollback copies while the programs run, so a rollback that fails there has disturbed nothing.
// The members give the attempt up before the generation exists, so none can commit on top of it whatever becomes of the committer.
func (c *Committer) startRollback() {
	c.rollback.running = true
	states := statesOf(c.members.inOrder())
	attempt := cmp.Or(c.claimed, wantedAttempt(states), append(states, State{})[0].Started)
	c.withClaim(&c.rollback, attempt, false, func() {
		c.perform(&c.rollback, PrepareRollback{*c.requested}, func(prepared Result) {
			c.abandonAttempt(&c.rollback, func() { c.commitRollback(attempt, prepared.Rollback) })
		})
	})
}

func (c *Committer) commitRollback(attempt protocol.AttemptID, rollback *checkpoint.Rollback) {
	c.withClaim(&c.rollback, attempt, false, func() {
		c.perform(&c.rollback, FinishRollback{rollback}, func(Result) {
			c.setBase(rollback.Generation)
			// The generations that were left behind stay until the next save.
			c.unpruned = nil
			c.log("rolled back: " + rollback.String())
			c.effects.RolledBack = &protocol.RollbackNews{Done: rollback.String()}
			c.end(&c.rollback, nil)
		})
	})
}

func (c *Committer) endRollback(err error) {
	c.requested = nil
	if err != nil {
		c.effects.RolledBack = &protocol.RollbackNews{Failure: err.Error()}
	}
}

// abandonAttempt has the members forget their snapshots, take no more, and have their programs stopped.
// One member is enough for that: the others then find nobody to make a snapshot with.
func (c *Committer) abandonAttempt(t *task, then func()) {
	members := c.members.inOrder()
	c.tryAsking(members, func(*remote) Request { return Request{Op: OpAbort} }, func([]Answer, error) {
		c.tryAsking(members, func(*remote) Request {
			return Request{Op: OpFinish, Abandon: true}
		}, func(answers []Answer, _ error) {
			if !slices.ContainsFunc(answers, func(a Answer) bool { return a.State.Abandoned && a.Failure == "" }) {
				c.end(t, errors.New("no member's sidecar has answered; try again"))
				return
			}
			then()
		})
	})
}

// isNewRollback reports whether a generation is a rollback that some members have not heard of, as when they were out of touch.
func isNewRollback(g *checkpoint.Generation, members []*remote) bool {
	return g.RolledBack && !slices.ContainsFunc(members, func(m *remote) bool { return m.state.Newest >= g.Number })
}

// isAbandoned reports whether any member has given an attempt up.
func isAbandoned(states []State, attempt protocol.AttemptID) bool {
	return slices.ContainsFunc(states, func(s State) bool { return s.Abandoned && s.Started == attempt })
}
