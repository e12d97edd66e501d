package group

import (
	"cmp"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

const (
	// quick is how soon an attempt must fail to count towards a pause, and maxPause the longest that one gets.
	quick, maxPause = 5 * time.Second, time.Minute
	// mentionAfter keeps a restart that waits for nobody from costing a second report.
	mentionAfter = 3 * time.Second
	// repeatLost is well within protocol.LostFor.
	repeatLost = 10 * time.Second
)

// ledger is a coordinator's account of the attempts.
type ledger struct {
	epoch   string
	tally   protocol.Tally
	history []protocol.Attempt

	// cause is what the last attempt was stopped for, and watched says that this coordinator stopped it.
	// silent is a member that never heard of that.
	cause, silent *protocol.Cause
	watched       bool

	// finishers says that some members are waited for, and others perhaps not.
	finishers                 bool
	stall                     time.Duration
	began, progressed         time.Time
	waitingSince, pausedUntil time.Time

	missing, lost []int
	reported      time.Time
}

// open reports whether the last attempt is yet to be settled.
func (l *ledger) open() bool { return l.tally.Started > l.tally.Settled }

// learn takes in what a member knows of the attempts.
func (c *Coordinator) learn(p *peer) {
	if later := c.tally.Later(p.Tally); later != c.tally {
		c.tally, c.cause, c.silent, c.watched = later, nil, nil, false
	}
	if p.Tally == c.tally && c.open() {
		c.cause = cmp.Or(c.cause, p.Told)
	}
}

func (c *Coordinator) opened(now time.Time) {
	c.history = append(c.history[max(len(c.history)+1-protocol.MaxHistory, 0):], protocol.Attempt{Number: c.tally.Started, Started: now.UTC()})
	c.tally.Started++
	c.cause, c.silent, c.watched, c.began, c.progressed, c.missing, c.lost = nil, nil, false, now, now, nil, nil
	for _, p := range c.peers {
		p.Died = nil
	}
	c.report(now, c.tally, nil)
}

// settle decides why the last attempt ended, and whether that uses a restart.
func (c *Coordinator) settle(now time.Time) {
	cause := cmp.Or(c.cause, &protocol.Cause{Kind: protocol.Lost})
	if cause.Failure() && c.silent != nil {
		cause = c.silent
	}
	// A broken connection looks the same whether a container has died or a node was lost. The member's return tells.
	for _, p := range c.peers {
		if p.Died != nil && cause.Kind == protocol.Lost {
			cause = p.Died
		}
	}
	c.conclude(now, cause)
}

// conclude ends the attempt's account. With no cause it has succeeded.
func (c *Coordinator) conclude(now time.Time, cause *protocol.Cause) {
	tally, number := c.tally, c.tally.Started-1
	final := cause != nil && cause.Failure() && (cause.Fatal || tally.Restarts >= c.maxRestarts)
	if n := len(c.history); n == 0 || c.history[n-1].Number != number {
		c.history = append(c.history, protocol.Attempt{Number: number})
	}
	attempt := &c.history[len(c.history)-1]
	attempt.Ended, attempt.Cause, attempt.Final, tally.Settled = now.UTC(), cause, final, tally.Started
	verdict := &protocol.Verdict{Attempt: number, Cause: cause}

	switch {
	case final && c.allAlways():
		c.tally = protocol.Tally{Started: tally.Started, Settled: tally.Settled}
		c.report(now, c.tally, nil)
		c.broadcast(now, Order{Verdict: verdict, Again: true})
		c.await(over)
	// The members keep the open tally. If this coordinator is lost before the verdict is recorded, the next one decides again.
	case final || cause == nil:
		c.report(now, tally, verdict)
		c.await(recording)
	default:
		if cause.Failure() {
			tally.Restarts++
			if tally.Quick++; c.waitingSince.Sub(c.began) >= quick {
				tally.Quick = 0
			} else if tally.Quick > 1 {
				c.pausedUntil = now.Add(max(min(time.Second<<min(tally.Quick-2, 6), maxPause), c.pausedUntil.Sub(now)))
			}
		}
		// The next start carries the tally to the members, and the report of it to the manager. Only a wait needs more.
		if c.tally = tally; !c.complete() || now.Before(c.pausedUntil) {
			c.broadcast(now, Order{})
			c.report(now, tally, nil)
		}
	}
}

func (c *Coordinator) allAlways() bool {
	for _, p := range c.last {
		if !p.Always {
			return false
		}
	}
	return true
}

// Recorded takes the verdict that stands at the manager.
func (c *Coordinator) Recorded(now time.Time, verdict *protocol.Verdict) {
	if c.state != over {
		c.broadcast(now, Order{Verdict: verdict})
		c.await(over)
	}
}

func (c *Coordinator) report(now time.Time, tally protocol.Tally, verdict *protocol.Verdict) {
	c.reported = now
	c.orders.Report = &protocol.AttemptsReport{Epoch: c.epoch, Tally: tally, History: slices.Clone(c.history), Verdict: verdict, Missing: c.missing, Lost: c.lost}
}

// reportMissing tells the manager who is being waited for, and who may be removed.
func (c *Coordinator) reportMissing(now time.Time) {
	if c.state != gathering || now.Sub(c.waitingSince) < mentionAfter {
		return
	}
	var missing, lost []int
	for _, span := range c.ranks {
		for rank := span[0]; rank <= span[1] && len(missing) < protocol.MaxMissing; rank++ {
			last := cmp.Or(c.last[rank], &peer{heard: c.born})
			if c.present[rank] < max(last.Containers, 1) {
				if missing = append(missing, rank); now.Sub(last.heard) >= MustHaveStopped {
					lost = append(lost, rank)
				}
			}
		}
	}
	changed := !slices.Equal(missing, c.missing) || !slices.Equal(lost, c.lost)
	if since := now.Sub(c.reported); (changed && since >= mentionAfter) || (len(lost) > 0 && since >= repeatLost) {
		c.missing, c.lost = missing, lost
		c.report(now, c.tally, nil)
	}
}
