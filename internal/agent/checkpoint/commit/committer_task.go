package commit

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// task is a sequence of phases, of which each waits for the members or for the store.
type task struct {
	phase     phase
	notBefore time.Time
	// err is why it last failed, and failingSince when it last worked. Both are zero while it does.
	err          error
	failingSince time.Time
}

// phase is what a task waits for. Each task's file names its own.
type phase string

const idle phase = ""

// outcome is how a phase has ended: with an operation's result, or with the members' answers and their first error.
type outcome struct {
	Result
	answers []Answer
}

// awaited is an operation of a task's. claim is the attempt for which it writes the claim, if it does.
type awaited struct {
	task  *task
	claim *protocol.AttemptID
}

func (t *task) isRunning() bool { return t.phase != idle }

func anyRunning(tasks ...*task) bool { return slices.ContainsFunc(tasks, (*task).isRunning) }

func (t *task) isDue(now time.Time) bool { return !t.isRunning() && !now.Before(t.notBefore) }

func (t *task) forgetFailure() {
	t.err = nil
	t.failingSince = time.Time{}
}

// advance takes a task from one phase to the next.
func (c *Committer) advance(t *task, o outcome) {
	switch t {
	case &c.poll.task:
		c.advancePoll(o)
	case &c.commit.task:
		c.advanceCommit(o)
	case &c.restore.task:
		c.advanceRestore(o)
	case &c.rollback.task:
		c.advanceRollback(o)
	case &c.prune.task:
		c.advancePrune(o)
	case &c.renewal:
		c.endRenewal()
	}
}

// end finishes a task. After a failure it is tried again from its start, if it is still needed.
func (c *Committer) end(t *task, err error) {
	t.phase = idle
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
	if t != &c.poll.task && t != &c.prune.task {
		c.pollSoon()
	}
}

// perform puts a task into a phase, in which it waits for an operation.
func (c *Committer) perform(t *task, next phase, work Work) {
	t.phase = next
	c.lastID++
	c.operations[OperationID(c.lastID)] = awaited{task: t}
	c.effects.Start = append(c.effects.Start, Operation{OperationID(c.lastID), work})
}

func (c *Committer) complete(id OperationID, r Result) {
	operation, isAwaited := c.operations[id]
	if !isAwaited {
		return
	}
	delete(c.operations, id)
	if operation.claim != nil && r.Err == nil {
		c.claimed = *operation.claim
		c.Claim.Succeeded = cmp.Or(c.Claim.Succeeded, r.Claim.Succeeded)
		c.renewal.notBefore = c.now.Add(checkpoint.RenewEvery)
	}
	c.advance(operation.task, outcome{Result: r})
}

// checkClaim is perform for making sure that the URL is this committer's. It takes the URL over only if it has not had it.
func (c *Committer) checkClaim(t *task, next phase, attempt protocol.AttemptID) {
	takeover := FromPredecessors
	if c.hasClaim() {
		takeover = FromNobody
	}
	c.writeClaim(t, next, attempt, takeover)
}

func (c *Committer) writeClaim(t *task, next phase, attempt protocol.AttemptID, takeover Takeover) {
	if c.claimed.Epoch == attempt.Epoch && c.claimed.Number > attempt.Number {
		attempt = c.claimed
	}
	c.perform(t, next, WriteClaim{Claim: c.claimFor(attempt, c.now), Takeover: takeover})
	c.operations[OperationID(c.lastID)] = awaited{task: t, claim: &attempt}
}

// startRenewal keeps other jobs from the URL, or frees it if the committer has resigned.
func (c *Committer) startRenewal() {
	claim := c.claimFor(c.claimed, c.now)
	if c.resigned {
		claim.Renewed = time.Time{}
		c.claimed = protocol.AttemptID{}
	}
	c.perform(&c.renewal, "renewing the claim", WriteClaim{Claim: claim, Takeover: FromNobody})
}

// endRenewal leaves it to the next commit to tell users of a failure.
func (c *Committer) endRenewal() {
	c.renewal.phase = idle
	c.renewal.notBefore = c.now.Add(checkpoint.RenewEvery)
}

func (c *Committer) setBase(g *checkpoint.Generation) {
	c.base = g
	c.report.Generation = g.Number
	c.report.Taken = g.Taken
	c.report.Saved = g.HoldsWorkUntil()
	c.report.BeganAfresh = g.BeganAfresh
	c.report.Previous = 0
	// The parent of a generation with only newer logs has the same save, and that of a rollback is what was left behind.
	if (c.Keep > 1 || g.IsInterim()) && !g.LogsOnly() && !g.RolledBack {
		c.report.Previous = g.Parent
	}
	if g.SnapshotID == c.resumption.snapshotID {
		c.resumption.generation = g.Number
	}
}
