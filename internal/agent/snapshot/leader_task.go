package snapshot

import (
	"cmp"
	"errors"
	"time"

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
func (l *Leader) end(t *task, err error) {
	t.running = false
	switch {
	case err == nil:
		t.forgetFailure()
	// A member that has gone is reported as missing, and the task is worth trying as soon as it is back.
	case errors.Is(err, errUnreachable):
	default:
		t.err = err
		t.failingSince = cmp.Or(t.failingSince, l.now)
		t.notBefore = l.now.Add(retryDelay)
	}
	if t == &l.commit || t == &l.restore {
		l.pollSoon()
	}
}

// try starts an operation, and goes on with its result.
func (l *Leader) try(work Work, then func(Result)) {
	l.lastID++
	l.operations[OperationID(l.lastID)] = then
	l.effects.Start = append(l.effects.Start, Operation{OperationID(l.lastID), work})
}

// perform is try for an operation whose failure ends a task.
func (l *Leader) perform(t *task, work Work, then func(Result)) {
	l.try(work, func(r Result) {
		if r.Err != nil {
			l.end(t, r.Err)
			return
		}
		then(r)
	})
}

// ask is tryAsking for a request whose failure ends a task.
func (l *Leader) ask(t *task, members []*remote, request Request, then func([]Answer)) {
	l.tryAsking(members, func(*remote) Request { return request }, func(answers []Answer, err error) {
		if err != nil {
			l.end(t, err)
			return
		}
		then(answers)
	})
}

// withGeneration goes on with a generation's manifest.
func (l *Leader) withGeneration(t *task, number int, then func(*checkpoint.Generation)) {
	if l.base != nil && l.base.Number == number {
		then(l.base)
		return
	}
	l.try(ReadGeneration{number}, func(r Result) {
		if r.Err != nil {
			l.end(t, inGeneration(number, r.Err))
			return
		}
		l.setBase(r.Generation)
		then(r.Generation)
	})
}

func (l *Leader) setBase(g *checkpoint.Generation) {
	l.base = g
	l.report.Generation = g.Number
	l.report.Taken = g.Taken
}

// withClaim goes on once the URL is known to be this leader's. It takes the URL over only if this leader has not had it.
func (l *Leader) withClaim(t *task, attempt protocol.AttemptID, takeOver bool, then func()) {
	takeOver = takeOver || l.claimed == (protocol.AttemptID{})
	if l.claimed.Epoch == attempt.Epoch && l.claimed.Number > attempt.Number {
		attempt = l.claimed
	}
	l.perform(t, WriteClaim{l.claimFor(attempt, l.now.UTC()), takeOver}, func(r Result) {
		l.claimed = attempt
		l.claim.Succeeded = cmp.Or(l.claim.Succeeded, r.Claim.Succeeded)
		l.renewal.notBefore = l.now.Add(checkpoint.RenewEvery)
		then()
	})
}

func (l *Leader) claimFor(attempt protocol.AttemptID, renewed time.Time) checkpoint.Claim {
	claim := l.claim
	claim.Renewed = renewed
	if claim.Run == "" {
		claim.Run = attempt.Epoch
		claim.Turn = int64(attempt.Number)
	}
	return claim
}

// startRenewal keeps other jobs from the URL, or frees it if the leader has resigned. The next commit tells users of any failure.
func (l *Leader) startRenewal() {
	l.renewal.running = true
	claim := l.claimFor(l.claimed, l.now.UTC())
	if l.resigned {
		claim.Renewed = time.Time{}
		l.claimed = protocol.AttemptID{}
	}
	l.try(WriteClaim{Claim: claim}, func(Result) {
		l.renewal.running = false
		l.renewal.notBefore = l.now.Add(checkpoint.RenewEvery)
	})
}

// startPrune first checks the claim, since a successor may be restoring an earlier generation.
func (l *Leader) startPrune() {
	l.prune.running = true
	newest := l.unpruned
	l.unpruned = nil
	l.withClaim(&l.prune, l.claimed, false, func() {
		l.perform(&l.prune, Prune{newest, l.Keep}, func(Result) { l.end(&l.prune, nil) })
	})
}
