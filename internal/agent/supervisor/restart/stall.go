package restart

import (
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
)

// maxStallDetail leaves a cause within what the manager accepts.
const maxStallDetail = 500

func (c *Coordinator) stallDue() time.Time { return c.attempt.lastProgress.Add(c.attempt.stallTimeout) }

func (c *Coordinator) mayHaveStalled() bool {
	return c.attemptRuns() && c.attempt.stallTimeout > 0 && !c.now.Before(c.stallDue())
}

func (c *Coordinator) stalled() bool { return c.mayHaveStalled() && c.hasHeardAllSince(c.stallDue()) }

// hasHeardAllSince keeps a slow network from being taken for a hang.
func (c *Coordinator) hasHeardAllSince(moment time.Time) bool {
	return all(c.peers, func(p *peer) bool { return !c.createdAt.Add(p.status.Ack).Before(moment) })
}

// checkForStall takes the stacks before any program is stopped, since one that ends wakes its peers.
func (c *Coordinator) checkForStall() {
	switch {
	case c.stalled():
		c.beginSurvey(true)
	case c.mayHaveStalled() && c.attempt.polledAt.Before(c.stallDue()):
		c.attempt.polledAt = c.now
		for _, p := range c.peers {
			c.send(p, Order{Poll: true})
		}
	}
}

func (c *Coordinator) stopStalled(report *stacks.Report) {
	cause := &protocol.Cause{Kind: protocol.Stalled, Detail: protocol.Shorten(report.Conclusion(), maxStallDetail)}
	// The cause names no pod, since that would make it the one whose exit code the job fails with.
	if culprit := report.Culprit(); culprit != nil {
		cause.Member = culprit.Name
		if report.ShowsAHalt() {
			cause.Node = culprit.Node
		}
	}
	c.effects.StoreStacks = true
	c.stopAttempt(cause, KillDelay)
}
