package commit

import (
	"cmp"
	"errors"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/protocol"
)

// This file has the phases of the task poll that only a volume which outlives the pods needs.
const (
	opening       phase = "having the members open their folders"
	askingWriters phase = "asking which files the programs have open"
	looking       phase = "looking at the shared folder again"
)

func (c Config) isShared() bool { return c.Volume == protocol.SharedVolume }

// keepers returns those of some members that follow a folder. On a shared volume that is the lowest rank alone.
func (c *Committer) keepers(members []*remote) []*remote {
	if c.isShared() {
		return slices.DeleteFunc(slices.Clone(members[:min(len(members), 1)]), func(m *remote) bool { return m.Rank != c.Rank })
	}
	return members
}

// isOneFolder reports whether a single folder, which outlives the pods, has all members' files.
func (c *Committer) isOneFolder() bool {
	return c.isShared() || (c.Lasts() && len(c.poll.members) == 1 && c.poll.isComplete())
}

// afterStates goes on with a poll once the members' states are there.
func (c *Committer) afterStates(answers []Answer) {
	p := &c.poll
	p.states = convert(answers, func(a Answer) State { return a.State })
	unopened := those(p.keepers, func(s State) bool { return s.AwaitsOpening })
	switch {
	case len(unopened) > 0:
		c.ask(&p.task, opening, unopened, Request{Op: OpOpen})
	case len(p.keepers) > 0 && p.isComplete() && p.states[0].AwaitsWriters && !c.restore.isRunning():
		atWork := those(p.members, func(s State) bool { return slices.ContainsFunc(s.Programs, isAlive) })
		c.ask(&p.task, askingWriters, atWork, Request{Op: OpWriting})
	default:
		c.snapshotIfDue()
	}
}

func (c *Committer) afterOpening(o outcome) {
	p := &c.poll
	attempt := wantedAttempt(statesOf(p.members))
	why := refusalIn(o.answers)
	if why != "" && c.restore.isDue(c.now) {
		c.restore = restoration{task: c.restore.task, attempt: attempt, late: p.members}
		c.refuse(errors.New(why))
	}
	for _, a := range o.answers {
		c.lastSave = cmp.Or(c.lastSave, a.LastSave)
	}
	c.endPoll(o.Err)
	if o.Err != nil || why != "" {
		p.notBefore = c.now.Add(retryDelay)
	} else {
		c.pollSoon()
	}
}

func (c *Committer) look(answers []Answer) {
	var writing []string
	for _, a := range answers {
		writing = append(writing, a.Writing...)
	}
	c.ask(&c.poll.task, looking, c.poll.keepers, Request{Op: OpLook, Writing: writing})
}

// policy is policyOf for the members of any volume. On a shared one, the keeper's attempt is the one that counts.
func (c *Committer) policy(states []State) snapshotPolicy {
	return policyOf(c.inKeepersAttempt(states))
}

// inKeepersAttempt says of each member of a shared volume what has become of its rank in the keeper's attempt, which its pod may never have seen.
func (c *Committer) inKeepersAttempt(states []State) []State {
	if !c.isShared() || len(states) == 0 {
		return states
	}
	keeper := states[0]
	return convert(states, func(s State) State {
		s.Finished = keeper.Finished
		switch {
		case s.Started == keeper.Started:
		case s.Wanted == keeper.Started:
			s.Started = keeper.Started
			s.Programs = []protocol.Program{{State: protocol.ProgramWaiting}}
		case s.Wanted != protocol.AttemptID{}:
			s.Started = keeper.Started
			s.Programs = []protocol.Program{vanished}
			s.Vanished = true
		}
		return s
	})
}

// commonStop returns how all members' programs have ended, by the keeper's clock.
func (c *Committer) commonStop() *detect.Stop {
	p := &c.poll
	stop := &detect.Stop{ExitedZero: true}
	for i, s := range p.states {
		stop.ExitedZero = stop.ExitedZero && s.Stop.ExitedZero
		if s.Started == p.states[0].Started && !s.Stop.At.IsZero() {
			stop.At = earliest(stop.At, s.Stop.At.Add(p.members[i].clock.offset-p.members[0].clock.offset))
			stop.Interrupted = stop.Interrupted || s.Stop.Interrupted
		}
	}
	return stop
}
