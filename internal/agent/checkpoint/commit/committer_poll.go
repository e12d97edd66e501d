package commit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// round is one run of the task poll.
type round struct {
	members []*remote
	// missing names a member that is not among them, if any is.
	missing string
	// busy says that files are changing.
	busy bool
}

func (r *round) complete() bool { return r.missing == "" }

func (c *Committer) pollSoon() {
	c.poll.notBefore = c.now
	c.pollAgain = c.poll.running
}

func (c *Committer) startPoll() {
	c.poll.running = true
	c.pollAgain = false
	r := &round{}
	r.members, r.missing = c.members.present()
	c.checkSession(r)
	// A member that is leaving may still be needed for the upload of a snapshot.
	nothingToWaitFor := !r.complete() && !c.commit.running && pendingSnapshot(statesOf(r.members)) == nil && c.isKnown(r.members)
	c.tryAsking(r.members, func(m *remote) Request {
		request := c.session.statusRequest(m)
		request.NothingToWaitFor = nothingToWaitFor
		return request
	}, func(answers []Answer, err error) {
		if err != nil {
			c.endPoll(r, err)
			return
		}
		c.snapshotIfDue(r, answers, func(err error) { c.startWork(r, err) })
	})
}

// isKnown reports whether all of some members have told their state.
func (c *Committer) isKnown(members []*remote) bool {
	return !slices.ContainsFunc(members, func(m *remote) bool { return m.state.Now.IsZero() })
}

func (c *Committer) endPoll(r *round, err error) {
	c.end(&c.poll, err)
	interval := idlePollInterval
	if r.busy {
		interval = busyPollInterval
	}
	c.poll.notBefore = c.now.Add(interval + time.Duration(len(r.members))*pollIntervalPerMember)
	if c.pollAgain && err == nil {
		c.poll.notBefore = c.now
	}
	c.updateAbsence(r)
}

// snapshotIfDue takes a snapshot if a save has ended, and then goes on.
func (c *Committer) snapshotIfDue(r *round, answers []Answer, then func(error)) {
	states := statesOf(r.members)
	if !r.complete() || policyOf(states) == never || c.restore.running {
		then(nil)
		return
	}
	if i := slices.IndexFunc(states, func(s State) bool { return s.Unreadable != "" }); i >= 0 {
		// Whatever is missing from that member's journal, its next session will make up for.
		c.session = nil
		then(fmt.Errorf("rank %d: %s: %s", states[i].Rank, protocol.CheckpointsDir, states[i].Unreadable))
		return
	}
	c.followSession(r, answers, then)
}

// startWork starts whichever task the members' states call for. snapshotErr is why no snapshot can be taken, if none can.
func (c *Committer) startWork(r *round, snapshotErr error) {
	if errors.Is(snapshotErr, errUnreachable) || len(r.members) == 0 || c.requested != nil {
		c.endPoll(r, snapshotErr)
		return
	}
	states := statesOf(r.members)
	pending := pendingSnapshot(states)
	next := wantedAttempt(states)
	mustCommit := pending != nil || len(c.laggards(r.members)) > 0
	if !mustCommit && !c.commit.running {
		c.commit.forgetFailure()
	}
	if next == (protocol.AttemptID{}) && !c.restore.running {
		c.restore.forgetFailure()
	}

	// No member can catch up with a damaged generation, but a restore passes over it.
	isHopeless := errors.Is(c.commit.err, checkpoint.ErrDamaged)
	allSaved := !c.commit.running && (!mustCommit || isHopeless)
	policy := policyOf(states)
	if policy == finalAlways && r.complete() {
		c.claim.Succeeded = c.Run
	}
	lastSnapshotTaken := policy == never || snapshotErr != nil || c.session.isFinished()
	mayRestore := r.complete() && next != (protocol.AttemptID{}) && c.restore.isDue(c.now) && !isAbandoned(states, next) &&
		((policy.programsEnded() && lastSnapshotTaken) || (policy == waitForPrograms && !anyProgram(states, isAlive)))
	switch {
	case mayRestore && c.canRewind(r.members, pending, next):
		c.startRewind(r.members, *pending, next)
	case mayRestore && (allSaved || c.hasRewound(r.members, next)):
		c.startRestore(r.members, next)
	}
	if mustCommit && c.commit.isDue(c.now) && (!c.restore.running || c.rewinding) {
		c.startCommit(r.members)
	}
	if r.complete() && next == (protocol.AttemptID{}) && policy.programsEnded() && lastSnapshotTaken && !c.restore.running {
		c.finishIfDone(r, allSaved && !mustCommit, snapshotErr)
		return
	}
	c.endPoll(r, snapshotErr)
}

// finishIfDone tells the members of an attempt that has ended that nothing is left to wait for, or that waiting is in vain.
func (c *Committer) finishIfDone(r *round, allSaved bool, snapshotErr error) {
	failing := &c.commit
	if snapshotErr != nil {
		failing = &c.poll
	}
	unsaved := c.warnings.lastFilesLost
	if failing.err != nil && c.now.Sub(failing.failingSince) >= giveUpAfter {
		unsaved = failing.err.Error()
	} else if !allSaved || snapshotErr != nil {
		c.endPoll(r, snapshotErr)
		return
	}
	// A member that has gone ahead of a newcomer is still at work.
	unfinished := those(r.members, func(s State) bool {
		return !s.Finished && s.Started.Epoch != "" && (s.Until || !slices.ContainsFunc(s.Programs, isAlive))
	})
	c.tryAsking(unfinished, func(*remote) Request { return Request{Op: OpFinish, Unsaved: unsaved} }, func(_ []Answer, err error) {
		c.endPoll(r, cmp.Or(snapshotErr, err))
	})
}
