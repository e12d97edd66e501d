package restart

import (
	"math"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// state is what a coordinator waits for.
type state int

const (
	// gathering waits for every member to be connected and idle.
	gathering state = iota
	// starting waits for the programs of a stage to be up.
	starting
	// running waits for the programs to be done.
	running
	// recording waits for the manager to record the verdict.
	recording
	// finished waits for nothing.
	finished
)

// attemptState is what a coordinator knows of the last attempt.
type attemptState struct {
	start        *Start
	stage        int
	stallTimeout time.Duration
	// hasFinishers says that some member is neither Until nor Always. Only those are then waited for.
	hasFinishers bool
	// goalsReached says that enough members have succeeded for a successPolicy.
	goalsReached bool
	startedAt    time.Time
	lastProgress time.Time
	// silent says that the manager has been told of a silence that goes on.
	silent bool
	// polledAt is when the members were last asked whether they have shown progress.
	polledAt time.Time
	launches launches

	// stoppedAt is when the wait for the next attempt began.
	stoppedAt time.Time
	// witnessed says that this coordinator stopped the attempt, and not an earlier one.
	witnessed bool
	// cause is the first reason that was heard for the attempt's end.
	cause *protocol.Cause
	// lostMember is one that went before it had heard of the attempt's end, and so may be the true cause.
	lostMember          *protocol.Cause
	stoppedAfterVerdict bool
}

func (c *Coordinator) attemptRuns() bool { return c.state == starting || c.state == running }

// attemptIsOpen reports whether it is yet to be decided if the last attempt uses a restart.
func (c *Coordinator) attemptIsOpen() bool { return c.tally.Started > c.tally.Settled }

func (c *Coordinator) enter(next state) {
	c.state = next
	c.awaited = map[*peer]bool{}
	for _, p := range c.peers {
		if !c.satisfies(p) {
			c.awaited[p] = true
		}
	}
}

// satisfies reports whether a member has done what the present state waits for.
func (c *Coordinator) satisfies(p *peer) bool {
	switch c.state {
	case gathering:
		return p.isIn(Idle)
	case starting:
		return p.Stage > c.attempt.stage || p.isIn(Up, Done)
	case running:
		isUnawaited := c.attempt.hasFinishers && (p.Until || p.Always)
		return p.isIn(Done) || isUnawaited
	}
	return true
}

// advance leaves the present state, if all that it waits for has happened.
func (c *Coordinator) advance() {
	switch {
	case c.state == recording && c.leaving:
		c.state = gathering
		c.sayGoodbye()
	case c.attemptRuns() && c.attempt.goalsReached:
		c.settle(nil)
	case len(c.awaited) > 0:
	case c.state == starting:
		c.startNextStage()
	case c.state == running:
		c.settle(nil)
	case c.state == gathering:
		c.prepareNextAttempt()
	}
}

func (c *Coordinator) goalsReached() bool {
	done := map[int]int{}
	var succeeded []int
	for _, p := range c.peers {
		if p.isIn(Done) {
			done[p.Rank]++
			if done[p.Rank] == p.Containers {
				succeeded = append(succeeded, p.Rank)
			}
		}
	}
	return all(c.goals, func(goal protocol.Goal) bool { return goal.Reached(succeeded) })
}

func all[T any](values []T, holds func(T) bool) bool {
	for _, value := range values {
		if !holds(value) {
			return false
		}
	}
	return true
}

// prepareNextAttempt runs when every connected member is idle.
func (c *Coordinator) prepareNextAttempt() {
	c.noteIdle()
	// If this coordinator saw the whole attempt, and every member has heard of its end, nothing more can come to light.
	awaitsLostMember := c.attempt.lostMember != nil && !c.leaving
	if c.attemptIsOpen() && c.attempt.witnessed && !awaitsLostMember {
		c.settle(c.rootCause())
	}
	switch {
	case c.state != gathering:
	case c.leaving || (c.sizing != nil && c.sizing.isDeposed):
		c.sayGoodbye()
	case c.sizing != nil && !c.chooseLineup():
	case !c.complete():
	case c.attemptIsOpen():
		if c.sizing == nil && c.noPodSurvives() {
			c.notBefore = c.createdAt.Add(FencingDelay)
		}
		c.settle(c.rootCause())
		c.advance()
	case c.fullDisk() != nil:
		// The attempt that it ended has been settled as an interruption, so the next one fails in its place.
		c.tally.Started++
		c.settle(c.fullDisk())
		c.advance()
	case c.mayStart():
		c.startAttempt()
	}
}

func (c *Coordinator) startAttempt() {
	start := &Start{Attempt: c.tally.Started, Size: len(c.containers), Addresses: map[string]string{}}
	c.updateNames()
	c.attempt = attemptState{start: start, stage: -1, startedAt: c.now, lastProgress: c.now}
	for _, p := range c.peers {
		isReplacement := p.Fresh && start.Attempt > 0
		if isReplacement && p.IP != "" && len(start.Addresses) < maxAddresses {
			start.Addresses[p.Host] = p.IP
		}
		c.attempt.stallTimeout = max(c.attempt.stallTimeout, p.StallTimeout)
		c.attempt.hasFinishers = c.attempt.hasFinishers || (!p.Until && !p.Always)
		// The hello spoke of earlier attempts.
		p.Fresh = false
		p.Orphans = nil
		p.Died = nil
		p.StopCause = nil
	}
	c.history = c.history[max(len(c.history)+1-protocol.MaxHistory, 0):]
	c.history = append(c.history, protocol.Attempt{Number: start.Attempt, Started: c.now.UTC()})
	c.awaitLaunches()
	c.tally.Started++
	if c.sizing != nil {
		c.beginWithLineup(start)
	}
	c.lastReport = report{}
	c.report(c.tally, nil)
	c.startNextStage()
}

func (c *Coordinator) startNextStage() {
	next := math.MaxInt
	last := 0
	for _, p := range c.peers {
		last = max(last, p.Stage)
		if p.Stage > c.attempt.stage {
			next = min(next, p.Stage)
		}
	}
	tally := new(c.tally)
	for _, p := range c.peers {
		if p.Stage == next {
			c.send(p, Order{Start: c.startFor(p), Tally: tally})
		}
	}
	c.attempt.stage = next
	if next == last {
		c.enter(running)
	} else {
		c.enter(starting)
	}
}

// stopAttempt ends the attempt, if one is running.
func (c *Coordinator) stopAttempt(cause *protocol.Cause, grace time.Duration) {
	if !c.attemptRuns() {
		return
	}
	c.attempt.cause = cause
	c.attempt.stoppedAt = c.now
	c.attempt.witnessed = true
	c.noteStop(cause)
	// The pod may be killed before the programs have stopped, and nobody else may be left to say why they did.
	if c.leaving {
		c.report(c.tally, nil)
	}
	c.broadcast(Order{Stop: &Stop{Cause: cause, Grace: grace}})
	c.enter(gathering)
}

// sayGoodbye ends the coordinator's work. If it cannot vouch that nothing runs, it hangs up instead, so that the members know of orphans.
func (c *Coordinator) sayGoodbye() {
	allStopped := len(c.unaccounted) == 0 && all(c.connected(), func(p *peer) bool { return p.isIn(Idle) })
	c.broadcast(Order{Goodbye: allStopped})
	if !allStopped {
		for _, p := range c.connected() {
			c.disconnect(p.link)
		}
	}
	c.enter(finished)
}
