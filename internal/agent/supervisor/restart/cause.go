package restart

import (
	"cmp"
	"slices"

	"jobwire.io/jobwire/internal/protocol"
)

// fail takes a member's report that its program has failed.
func (c *Coordinator) fail(p *peer) {
	if p.upToDate() {
		c.stopAttempt(p.status.Failure, KillDelay)
	}
	if c.attemptIsOpen() {
		c.attempt.cause = graver(c.attempt.cause, p.status.Failure)
	}
}

// interrupt stops all programs with the grace period of a pod that is leaving.
func (c *Coordinator) interrupt(p *peer) {
	// Another program may have failed only because this one was stopped, and its message may have been quicker.
	if c.attemptIsOpen() && !p.upToDate() && isFailure(c.attempt.cause) {
		c.attempt.cause = p.Cause(protocol.Stopped)
	}
	c.stopAttempt(p.Cause(protocol.Stopped), p.status.Grace)
}

// learnFrom takes in what a new member knows of the attempts.
func (c *Coordinator) learnFrom(p *peer) {
	c.learnTally(p.Tally)
	if p.Tally == c.tally && c.attemptIsOpen() {
		c.attempt.cause = graver(c.attempt.cause, p.StopCause)
	}
}

func (c *Coordinator) learnTally(tally protocol.Tally) {
	if later := c.tally.Later(tally); later != c.tally {
		c.tally = later
		c.attempt.cause = nil
		c.attempt.lostMember = nil
		c.attempt.witnessed = false
	}
}

// graver returns the first of two causes, unless that is a failure which allows a restart and the second is one which does not.
func graver(first, second *protocol.Cause) *protocol.Cause {
	allowsRestart := isFailure(first) && !first.Fatal
	if allowsRestart && second != nil && second.Fatal {
		return second
	}
	return cmp.Or(first, second)
}

// rootCause decides why the last attempt ended.
func (c *Coordinator) rootCause() *protocol.Cause {
	cause := cmp.Or(c.attempt.cause, c.unseenLoss())
	// Programs crash when a peer vanishes, so a loss at the same time explains a failure.
	if cause.Failure() {
		cause = cmp.Or(c.attempt.lostMember, c.lossUnderPredecessor(cause), cause)
	}
	// A broken connection looks the same whether a container has died or a node was lost. The member's return tells which.
	var death *protocol.Cause
	for _, p := range c.peers {
		death = graver(death, p.Died)
	}
	if death != nil && (cause.Kind == protocol.Lost || death.Fatal || death.Detail == protocol.FullDisk) {
		return death
	}
	if cause.Kind == protocol.Lost && cause.Detail == "" && slices.ContainsFunc(c.peers, func(p *peer) bool { return !p.Fresh && p.Pod == cause.Pod && p.Container == cause.Container }) {
		silence := *cause
		silence.Kind = protocol.Silent
		return &silence
	}
	return cause
}

// fullDisk returns the eviction that a member's predecessor has brought on itself, unless that has used a restart. Only the replacement can tell of it.
func (c *Coordinator) fullDisk() *protocol.Cause {
	for _, p := range c.peers {
		isCounted := func(a protocol.Attempt) bool {
			return isFailure(a.Cause) && a.Cause.Pod == p.Died.Pod && a.Cause.Detail == protocol.FullDisk
		}
		if p.Died != nil && p.Died.Detail == protocol.FullDisk && !slices.ContainsFunc(c.history, isCounted) {
			return p.Died
		}
	}
	return nil
}

// unseenLoss returns the cause of an attempt whose coordinator has gone without a word. The pod and the node that it had are unknown.
func (c *Coordinator) unseenLoss() *protocol.Cause {
	loss := &protocol.Cause{Kind: protocol.Lost}
	if i := slices.IndexFunc(c.peers, func(p *peer) bool { return p.UID == c.id.PodUID }); i >= 0 && c.sizing == nil {
		loss.Member = c.peers[i].Name
	}
	return loss
}

func unkillable(p *peer) *protocol.Cause {
	cause := p.Cause(protocol.Lost)
	cause.Detail = "its process " + p.status.Unkillable + " outlived SIGKILL"
	return cause
}

// noteUnkillable has the attempt count against the member's node, whatever has ended it.
func (c *Coordinator) noteUnkillable(p *peer) {
	if n := len(c.history); n > 0 && c.history[n-1].Unkillable == nil {
		c.history[n-1].Unkillable = unkillable(p)
		c.historyUnreported = true
	}
}

// lossUnderPredecessor returns a loss that may have caused a failure in an attempt which an earlier coordinator ran, or nil.
func (c *Coordinator) lossUnderPredecessor(failure *protocol.Cause) *protocol.Cause {
	if c.attempt.witnessed {
		return nil
	}
	for _, p := range c.peers {
		if p.Fresh && p.UID != c.id.PodUID {
			return &protocol.Cause{Kind: protocol.Lost, Member: p.Name}
		}
	}
	if !c.complete() && c.sizing != nil {
		return c.unseenLoss()
	}
	// A member that knows of another pod's failure has it from the earlier coordinator, which so outlived that failure.
	relayed := slices.ContainsFunc(c.peers, func(p *peer) bool {
		return p.Tally == c.tally && isFailure(p.StopCause) && p.StopCause.Pod != p.Pod
	})
	if relayed || failure.Kind != protocol.Exited {
		return nil
	}
	return c.unseenLoss()
}

func isFailure(cause *protocol.Cause) bool { return cause != nil && cause.Failure() }
