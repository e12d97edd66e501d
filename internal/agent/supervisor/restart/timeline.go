package restart

import (
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// This file notes the times that "jobwire history" accounts with. No decision depends on them.

// launches collects the members' word that their programs have started.
type launches struct {
	awaited           int
	last, resumedFrom time.Time
}

// awaitLaunches runs as an attempt starts.
func (c *Coordinator) awaitLaunches() {
	c.attempt.launches.awaited = len(c.peers)
	c.history[len(c.history)-1].Preparing = true
}

func (c *Coordinator) noteLaunch(launch *Launch) {
	l := &c.attempt.launches
	if l.awaited == 0 || launch.Attempt != c.attempt.start.Attempt {
		return
	}
	if at := c.now.Add(-launch.Age); at.After(l.last) {
		l.last = at
	}
	// Members with checkpoints of their own resume from different moments, and the earliest has the most to redo.
	if from := launch.ResumedFrom; !from.IsZero() && (l.resumedFrom.IsZero() || from.Before(l.resumedFrom)) {
		l.resumedFrom = from
	}
	l.awaited--
	if l.awaited == 0 {
		last := &c.history[len(c.history)-1]
		last.Preparing = false
		last.Launched = l.last.UTC()
		last.ResumedFrom = l.resumedFrom.UTC()
		c.historyUnreported = true
	}
}

func (c *Coordinator) noteStop(cause *protocol.Cause) {
	last := &c.history[len(c.history)-1]
	last.Stopped = c.now.UTC()
	last.Suspected = cause
	if c.attempt.stallTimeout > 0 && (cause.Kind == protocol.Stalled || cause.Kind == protocol.Lost) {
		last.Quiet = c.attempt.lastProgress.UTC()
	}
}

// noteIdle runs when no connected member has a process.
func (c *Coordinator) noteIdle() {
	if n := len(c.history); n > 0 && c.attempt.witnessed && c.history[n-1].Idle.IsZero() {
		c.history[n-1].Idle = c.now.UTC()
		c.historyUnreported = true
	}
}

// launch keeps the news for the next status.
func (m *Member) launch(e Launched) {
	m.unsentLaunch = &Launch{Attempt: m.memory.Ran - 1, ResumedFrom: e.ResumedFrom}
	m.launchedAt = m.now
}

func (m *Member) takeLaunch() *Launch {
	launch := m.unsentLaunch
	m.unsentLaunch = nil
	if launch != nil {
		launch.Age = m.now.Sub(m.launchedAt)
	}
	return launch
}
