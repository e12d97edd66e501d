package restart

import (
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// settle closes the last attempt: it counts a restart, or ends the job. With no cause, the attempt has succeeded.
func (c *Coordinator) settle(cause *protocol.Cause) {
	number := c.tally.Started - 1
	if c.isRepeat(cause) {
		cause = new(*cause)
		cause.Repeated = true
	}
	final := isFailure(cause) && (cause.Fatal || cause.Repeated || c.tally.Restarts >= c.maxRestarts)
	if n := len(c.history); n == 0 || c.history[n-1].Number != number {
		c.history = append(c.history, protocol.Attempt{Number: number})
	}
	if cause == nil {
		c.endSilence()
	}
	last := &c.history[len(c.history)-1]
	last.Suspected = nil
	last.Ended = c.now.UTC()
	last.Cause = cause
	last.Final = final

	c.lastReport.waits = nil

	settled := c.tally
	settled.Settled = settled.Started
	verdict := &protocol.Verdict{Attempt: number, Cause: cause}
	switch {
	case final && c.allRestartAlways():
		c.tally = protocol.Tally{Started: settled.Started, Settled: settled.Settled}
		c.report(c.tally, nil)
		c.broadcast(Order{Verdict: verdict, Again: true})
		c.enter(finished)
	case final || cause == nil:
		// The members keep the open tally. If this coordinator is lost before the verdict is recorded, the next one decides again.
		c.report(settled, verdict)
		c.enter(recording)
	default:
		c.tally = settled
		if cause.Failure() {
			c.countRestart()
		}
		if last.Fault() != nil {
			c.pauseForMove()
		}
		// The next start carries the tally to the members and to the manager. Only a wait needs messages of its own.
		if !c.complete() || c.pauses() {
			c.broadcast(Order{})
			c.report(c.tally, nil)
		}
	}
}

// isRepeat reports whether the program has failed early twice in the same way, and no node is to blame for that.
func (c *Coordinator) isRepeat(cause *protocol.Cause) bool {
	if cause == nil || !cause.Early {
		return false
	}
	hasNoOtherNode := c.move.After == 0 && all(c.peers, func(p *peer) bool { return p.Node == cause.Node })
	return slices.ContainsFunc(c.history, func(a protocol.Attempt) bool {
		isTheSame := a.Failed() && a.Cause.Early && a.Cause.ExitCode == cause.ExitCode
		return isTheSame && (a.Cause.Node != cause.Node || hasNoOtherNode)
	})
}

// countRestart uses a restart. From the second quick failure in a row, it also delays the next attempt.
func (c *Coordinator) countRestart() {
	c.tally.Restarts++
	if c.attempt.stoppedAt.Sub(c.attempt.startedAt) >= quickFailure {
		c.tally.Quick = 0
		return
	}
	c.tally.Quick++
	if c.tally.Quick < 2 {
		return
	}
	const maxDoublings = 6
	backoff := min(time.Second<<min(c.tally.Quick-2, maxDoublings), maxCrashBackoff)
	if end := c.now.Add(backoff); end.After(c.notBefore) {
		c.notBefore = end
	}
}

// announce tells the members the verdict that the manager has recorded.
func (c *Coordinator) announce(verdict *protocol.Verdict) {
	if c.state != finished {
		c.broadcast(Order{Verdict: verdict})
		c.enter(finished)
	}
}
