package commit

import (
	"cmp"
	"errors"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// task is a sequence of steps, of which each waits for the members or for the store.
type task struct {
	running   bool
	notBefore time.Time
	// err is why it last failed, and failingSince when it last worked. Both are zero while it does.
	err          error
	failingSince time.Time
}

func (t *task) isDue(now time.Time) bool { return !t.running && !now.Before(t.notBefore) }

func (t *task) forgetFailure() {
	t.err = nil
	t.failingSince = time.Time{}
}

// end finishes a task. After a failure it is tried again from its start, if it is still needed.
func (c *Committer) end(t *task, err error) {
	t.running = false
	switch {
	case err == nil:
		t.forgetFailure()
	// A member that has gone is reported as missing, and the task is worth trying as soon as it is back.
	case errors.Is(err, errUnreachable):
	default:
		t.err = err
		t.failingSince = cmp.Or(t.failingSince, c.now)
		t.notBefore = c.now.Add(retryDelay)
	}
	if t == &c.rollback {
		c.endRollback(err)
	}
	if t == &c.commit || t == &c.restore || t == &c.rollback {
		c.pollSoon()
	}
}

// try starts an operation, and goes on with its result.
func (c *Committer) try(work Work, then func(Result)) {
	c.lastID++
	c.operations[OperationID(c.lastID)] = then
	c.effects.Start = append(c.effects.Start, Operation{OperationID(c.lastID), work})
}

// perform is try for an operation whose failure ends a task.
func (c *Committer) perform(t *task, work Work, then func(Result)) {
	c.try(work, func(r Result) {
		if r.Err != nil {
			c.end(t, r.Err)
			return
		}
		then(r)
	})
}

// ask is tryAsking for a request whose failure ends a task.
func (c *Committer) ask(t *task, members []*remote, request Request, then func([]Answer)) {
	c.tryAsking(members, func(*remote) Request { return request }, func(answers []Answer, err error) {
		if err != nil {
			c.end(t, err)
			return
		}
		then(answers)
	})
}

// withGeneration goes on with a generation's manifest.
func (c *Committer) withGeneration(t *task, number int, then func(*checkpoint.Generation)) {
	if c.base != nil && c.base.Number == number {
		then(c.base)
		return
	}
	c.try(ReadGeneration{number}, func(r Result) {
		if r.Err != nil {
			c.end(t, inGeneration(number, r.Err))
			return
		}
		c.setBase(r.Generation)
		then(r.Generation)
	})
}

func (c *Committer) setBase(g *checkpoint.Generation) {
	c.base = g
	c.report.Generation = g.Number
	c.report.Taken = g.Taken
	c.report.Saved = g.HoldsWorkUntil()
	c.report.Previous = 0
	// The parent of a generation with only newer logs has the same save, and that of a rollback is what was left behind.
	if c.Keep > 1 && !g.LogsOnly() && !g.RolledBack {
		c.report.Previous = g.Parent
	}
}

// withClaim goes on once the URL is known to be this committer's. It takes the URL over only if this committer has not had it.
func (c *Committer) withClaim(t *task, attempt protocol.AttemptID, takeOver bool, then func()) {
	takeOver = takeOver || c.claimed == (protocol.AttemptID{})
	if c.claimed.Epoch == attempt.Epoch && c.claimed.Number > attempt.Number {
		attempt = c.claimed
	}
	c.perform(t, WriteClaim{c.claimFor(attempt, c.now.UTC()), takeOver}, func(r Result) {
		c.claimed = attempt
		c.claim.Succeeded = cmp.Or(c.claim.Succeeded, r.Claim.Succeeded)
		c.renewal.notBefore = c.now.Add(checkpoint.RenewEvery)
		then()
	})
}

func (c *Committer) claimFor(attempt protocol.AttemptID, renewed time.Time) checkpoint.Claim {
	claim := c.claim
	claim.Renewed = renewed
	if claim.Run == "" {
		claim.Run = attempt.Epoch
		claim.Turn = int64(attempt.Number)
	}
	return claim
}

// startRenewal keeps other jobs from the URL, or frees it if the committer has resigned. The next commit tells users of any failure.
func (c *Committer) startRenewal() {
	c.renewal.running = true
	claim := c.claimFor(c.claimed, c.now.UTC())
	if c.resigned {
		claim.Renewed = time.Time{}
		c.claimed = protocol.AttemptID{}
	}
	c.try(WriteClaim{Claim: claim}, func(Result) {
		c.renewal.running = false
		c.renewal.notBefore = c.now.Add(checkpoint.RenewEvery)
	})
}

// startPrune first checks the claim, since a successor may be restoring an earlier generation.
// Another job's generation is pinned before it can be pruned.
func (c *Committer) startPrune() {
	c.prune.running = true
	c.withClaim(&c.prune, c.claimed, false, func() {
		if number := c.inherited; number != c.pinned {
			c.perform(&c.prune, PinInherited{number}, func(Result) {
				c.pinned = number
				c.end(&c.prune, nil)
			})
			return
		}
		newest := c.unpruned
		c.unpruned = nil
		c.perform(&c.prune, Prune{newest, location.Retention{Keep: c.Keep, Every: c.Every}}, func(Result) { c.end(&c.prune, nil) })
	})
}
