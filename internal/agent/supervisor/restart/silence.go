package restart

import (
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
)

// This file tells users of an attempt that shows no progress. Only a stall stops one.

const (
	// An attempt is silent after silenceFactor times its job's longest silence, and after minSilence at the earliest.
	silenceFactor = 10
	minSilence    = 2 * time.Minute
)

func (c *Coordinator) noteProgress(at time.Time) {
	if !at.After(c.attempt.lastProgress) {
		return
	}
	// A program that has hung may print as it is stopped.
	if c.attemptRuns() {
		c.longestSilence = max(c.longestSilence, at.Sub(c.attempt.lastProgress))
		c.endSilence()
	}
	c.attempt.lastProgress = at
}

func (c *Coordinator) isSilent() bool {
	due := c.attempt.lastProgress.Add(max(silenceFactor*c.longestSilence, minSilence))
	return c.attemptRuns() && !c.now.Before(due) && c.hasHeardAllSince(due)
}

func (c *Coordinator) checkForSilence() {
	if !c.attempt.silent && c.isSilent() {
		c.beginSurvey(false)
	}
}

// noteSilence runs at the end of each survey.
func (c *Coordinator) noteSilence(report *stacks.Report) {
	if c.attempt.silent || !c.isSilent() {
		return
	}
	c.attempt.silent = true
	last := &c.history[len(c.history)-1]
	last.Quiet = c.attempt.lastProgress.UTC()
	last.Silence = protocol.Shorten(report.Conclusion(), maxStallDetail)
	c.effects.StoreStacks = true
	c.report(c.tally, nil)
}

func (c *Coordinator) endSilence() {
	if !c.attempt.silent {
		return
	}
	c.attempt.silent = false
	last := &c.history[len(c.history)-1]
	last.Quiet = time.Time{}
	last.Silence = ""
	c.historyUnreported = true
}
