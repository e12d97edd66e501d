package commit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// The phases of the task poll. All but the first are passed over unless they are needed.
const (
	askingStates    phase = "asking for the members' states"
	readingLastSave phase = "reading what the attempt began from"
	takingSnapshot  phase = "taking a snapshot"
	preparing       phase = "setting writes aside"
	accepting       phase = "accepting a snapshot"
	finishing       phase = "finishing the attempt"
)

// polling is the task poll.
type polling struct {
	task
	round
	// again says that something has happened since the running poll began.
	again bool
}

// round is one run of it.
type round struct {
	members, keepers []*remote
	// place is the one that they were chosen by.
	place *protocol.Place
	// missing names a member that is not among them, if any is.
	missing string
	// states are those for which a snapshot is taken. They may be older than the members' own.
	states []State
	// snapshot is the one that is taken, and decision and save say what becomes of it.
	snapshot detect.Snapshot
	decision detect.Decision
	save     Save
	// snapshotErr is why no snapshot can be taken, if none can.
	snapshotErr error
}

func (r *round) isComplete() bool { return r.missing == "" }

func (c *Committer) pollSoon() {
	c.poll.notBefore = c.now
	c.poll.again = c.poll.isRunning()
}

func (c *Committer) startPoll() {
	p := &c.poll
	p.again = false
	p.round = round{place: c.members.place}
	p.members, p.missing = c.members.present()
	p.keepers = c.keepers(p.members)
	last := cmp.Or(c.lastSave, &Save{})
	// A member that is leaving may still be needed for the upload of a snapshot.
	isKnown := !slices.ContainsFunc(p.members, func(m *remote) bool { return m.state.Now.IsZero() })
	mayBeNeeded := !isKnown || c.commit.isRunning() || pendingSnapshot(statesOf(p.members)) != nil
	c.askEach(&p.task, askingStates, p.members, convert(p.members, func(m *remote) Request {
		return Request{
			Op: OpStatus, IsComplete: p.isComplete() && !c.restore.isRunning(), NothingToWaitFor: !p.isComplete() && !mayBeNeeded,
			MovesTaken: m.movesTaken, SaveID: last.ID, SaveEnded: last.Ended,
		}
	}))
}

func (c *Committer) advancePoll(o outcome) {
	p := &c.poll
	switch {
	case p.phase == finishing:
		c.endPoll(cmp.Or(p.snapshotErr, o.Err))
	case p.phase == readingLastSave:
		c.takeLastSave(o.Result)
	case p.phase == opening:
		c.afterOpening(o)
	case (p.phase == askingStates || p.phase == askingWriters) && o.Err != nil:
		c.endPoll(o.Err)
	case o.Err != nil:
		// The judge may have counted on what has failed.
		c.watch = watch{}
		c.startWork(o.Err)
	case p.phase == askingStates:
		c.afterStates(o.answers)
	case p.phase == askingWriters:
		c.look(o.answers)
	case p.phase == looking:
		// A program that has ended meanwhile may have closed a file by that.
		p.states = statesOf(p.members)
		c.snapshotIfDue()
	case p.phase == takingSnapshot:
		c.judgeSnapshot(o.answers)
	case p.phase == preparing:
		c.acceptSnapshot(o.answers)
	case p.phase == accepting:
		c.endSnapshot()
	}
}

func (c *Committer) endPoll(err error) {
	p := &c.poll
	c.end(&p.task, err)
	interval := idlePollInterval
	busyFor := min(c.judge.Rest, protocol.DefaultQuiet)
	isBusy := func(s State) bool { return s.Activity.Still < busyFor && s.Activity.Changes > 0 }
	if c.watch.isActive() && slices.ContainsFunc(p.states, isBusy) {
		interval = busyPollInterval
	}
	p.notBefore = c.now.Add(interval + time.Duration(len(p.members))*pollIntervalPerMember)
	if p.again && err == nil {
		p.notBefore = c.now
	}
	c.noteAside(statesOf(p.members))
	c.updateAbsence(statesOf(p.members))
}

// startWork starts whichever task the members' states call for. snapshotErr is why no snapshot can be taken, if none can.
func (c *Committer) startWork(snapshotErr error) {
	p := &c.poll
	p.snapshotErr = snapshotErr
	if errors.Is(snapshotErr, errUnreachable) || len(p.members) == 0 || c.requested != nil {
		c.endPoll(snapshotErr)
		return
	}
	states := statesOf(p.members)
	pending := pendingSnapshot(states)
	next := wantedAttempt(states)
	isAwaited := next != protocol.AttemptID{}
	mustCommit := pending != nil || len(laggards(p.members)) > 0
	// The store may have something newer than a folder that has just been opened, which the restore finds out.
	if isAwaited && c.isOneFolder() && states[0].IsNew {
		mustCommit = false
	}
	if !mustCommit && !c.commit.isRunning() {
		c.commit.forgetFailure()
	}
	if !isAwaited && !c.restore.isRunning() {
		c.restore.forgetFailure()
	}
	if c.policy(states) == afterSuccess && p.isComplete() {
		c.Claim.Succeeded = c.Run
	}

	// No member can catch up with a damaged generation, but a restore passes over it.
	isHopeless := errors.Is(c.commit.err, checkpoint.ErrDamaged)
	allSaved := !c.commit.isRunning() && (!mustCommit || isHopeless)
	if isAwaited && c.mayRestore(states, next) {
		c.startRestore(pending, next, allSaved)
	}
	if mustCommit && c.commit.isDue(c.now) && (!c.restore.isRunning() || c.restore.isRewind) {
		c.startCommit(p.members)
	}
	if !isAwaited && c.hasEnded(states) && !c.restore.isRunning() && c.isJudged(states) {
		c.finishIfDone(allSaved && !mustCommit)
		return
	}
	c.endPoll(snapshotErr)
}

// hasEnded reports whether all members' programs have, and their last snapshot has been taken if it can be.
func (c *Committer) hasEnded(states []State) bool {
	policy := c.policy(states)
	lastSnapshotTaken := policy == never || c.poll.snapshotErr != nil || c.watch.finished
	return c.poll.isComplete() && policy.programsEnded() && lastSnapshotTaken
}

// isJudged keeps a member that is new, or has yet to open its folder, from ending an attempt of which a volume still has the evidence.
func (c *Committer) isJudged(states []State) bool {
	return !c.Lasts() || c.policy(states) != never || states[0].Finished
}

func (c *Committer) mayRestore(states []State, attempt protocol.AttemptID) bool {
	if !c.poll.isComplete() || !c.restore.isDue(c.now) || isAbandoned(states, attempt) {
		return false
	}
	// Another member may hear of an attempt before the committer knows who is in it.
	if place := c.poll.place; place != nil && place.Attempt != attempt.Number {
		return false
	}
	if c.Lasts() && slices.ContainsFunc(c.poll.keepers, func(m *remote) bool { return !m.state.IsOpen }) {
		return false
	}
	hasLatecomers := c.isShared() && states[0].Started == attempt
	if hasLatecomers {
		return true
	}
	// A keeper whose own pod has no part in the attempt is being replaced, and its successor may have the folder already.
	if c.isShared() && states[0].Wanted != attempt {
		return false
	}
	// Until each has spoken, it is not known how the last attempt has ended on a shared volume.
	if c.isShared() && slices.ContainsFunc(states, func(s State) bool { return s.Started != states[0].Started && s.Wanted == protocol.AttemptID{} }) {
		return false
	}
	hasNeverRun := c.policy(states) == waitForPrograms && !anyProgram(states, isAlive)
	return hasNeverRun || c.hasEnded(states)
}

// finishIfDone tells the members of an attempt that has ended that nothing is left to wait for, or that waiting is in vain.
func (c *Committer) finishIfDone(allSaved bool) {
	p := &c.poll
	failing := &c.commit.task
	if p.snapshotErr != nil {
		failing = &p.task
	}
	unsaved := c.warnings.lastFilesLost
	if failing.err != nil && c.now.Sub(failing.failingSince) >= giveUpAfter {
		unsaved = failing.err.Error()
	} else if !allSaved || p.snapshotErr != nil {
		c.endPoll(p.snapshotErr)
		return
	}
	// A member that has gone ahead of a newcomer is still at work.
	unfinished := those(p.members, func(s State) bool {
		isAtWork := !s.Until && slices.ContainsFunc(s.Programs, isAlive)
		return !s.Finished && s.Started.Epoch != "" && !isAtWork
	})
	c.ask(&p.task, finishing, unfinished, Request{Op: OpFinish, Unsaved: unsaved})
}

func (c *Committer) unreadable(states []State) error {
	if i := slices.IndexFunc(states, func(s State) bool { return s.Unreadable != "" }); i >= 0 {
		return fmt.Errorf("rank %d: %s: %s", states[i].Rank, c.Folder(), states[i].Unreadable)
	}
	return nil
}
