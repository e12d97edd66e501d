package snapshot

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

func (l *Leader) pollSoon() {
	l.poll.notBefore = l.now
	l.pollAgain = l.poll.running
}

func (l *Leader) startPoll() {
	l.poll.running = true
	l.pollAgain = false
	r := &round{}
	r.members, r.missing = l.members.present()
	l.checkSession(r)
	// A member that is leaving may still be needed for the upload of a snapshot.
	nothingToWaitFor := !r.complete() && !l.commit.running && pendingSnapshot(statesOf(r.members), false) == nil && l.isKnown(r.members)
	l.tryAsking(r.members, func(m *remote) Request {
		return Request{Op: OpStatus, NothingToWaitFor: nothingToWaitFor, Journal: l.session.request(m)}
	}, func(answers []Answer, err error) {
		if err != nil {
			l.endPoll(r, err)
			return
		}
		l.snapshotIfDue(r, answers, func(err error) { l.startWork(r, err) })
	})
}

// isKnown reports whether all of some members have told their state.
func (l *Leader) isKnown(members []*remote) bool {
	return !slices.ContainsFunc(members, func(m *remote) bool { return m.state.Now.IsZero() })
}

func (l *Leader) endPoll(r *round, err error) {
	l.end(&l.poll, err)
	interval := idlePollInterval
	if r.busy {
		interval = busyPollInterval
	}
	l.poll.notBefore = l.now.Add(interval + time.Duration(len(r.members))*pollIntervalPerMember)
	if l.pollAgain && err == nil {
		l.poll.notBefore = l.now
	}
	l.updateAbsence(r)
}

// snapshotIfDue takes a snapshot if a save has ended, and then goes on.
func (l *Leader) snapshotIfDue(r *round, answers []Answer, then func(error)) {
	states := statesOf(r.members)
	if !r.complete() || policyOf(states) == never || l.restore.running {
		then(nil)
		return
	}
	if i := slices.IndexFunc(states, func(s State) bool { return s.Unreadable != "" }); i >= 0 {
		// Whatever is missing from that member's journal, its next session will make up for.
		l.session = nil
		then(fmt.Errorf("rank %d: %s: %s", states[i].Rank, protocol.CheckpointsDir, states[i].Unreadable))
		return
	}
	if l.members.allHaveJournals() {
		l.followSession(r, answers, then)
	} else {
		l.snapshotThePresentIfDue(r, then)
	}
}

// startWork starts whichever task the members' states call for. snapshotErr is why no snapshot can be taken, if none can.
func (l *Leader) startWork(r *round, snapshotErr error) {
	if errors.Is(snapshotErr, errUnreachable) || len(r.members) == 0 {
		l.endPoll(r, snapshotErr)
		return
	}
	states := statesOf(r.members)
	pending := pendingSnapshot(states, r.complete())
	next := wantedAttempt(states)
	mustCommit := pending != nil || len(l.laggards(r.members)) > 0
	if !mustCommit && !l.commit.running {
		l.commit.forgetFailure()
	}
	if next == (protocol.AttemptID{}) && !l.restore.running {
		l.restore.forgetFailure()
	}

	// No member can catch up with a damaged generation, but a restore passes over it.
	isHopeless := errors.Is(l.commit.err, checkpoint.ErrDamaged)
	allSaved := !l.commit.running && (!mustCommit || isHopeless)
	policy := policyOf(states)
	if policy == finalAlways && r.complete() {
		l.claim.Succeeded = l.Run
	}
	lastSnapshotTaken := policy == never || snapshotErr != nil || l.session.isFinished() || l.legacy.finished
	mayRestore := r.complete() && next != (protocol.AttemptID{}) && l.restore.isDue(l.now) &&
		((policy.programsEnded() && lastSnapshotTaken) || (policy == waitForPrograms && !anyProgram(states, isAlive)))
	switch {
	case mayRestore && l.canRewind(r.members, pending, next):
		l.startRewind(r.members, *pending, next)
	case mayRestore && (allSaved || l.hasRewound(r.members, next)):
		l.startRestore(r.members, next)
	}
	if mustCommit && l.commit.isDue(l.now) && (!l.restore.running || l.rewinding) {
		l.startCommit(r.members, r.complete())
	}
	if r.complete() && next == (protocol.AttemptID{}) && policy.programsEnded() && lastSnapshotTaken && !l.restore.running {
		l.finishIfDone(r, allSaved && !mustCommit, snapshotErr)
		return
	}
	l.endPoll(r, snapshotErr)
}

// finishIfDone tells the members of an attempt that has ended that nothing is left to wait for, or that waiting is in vain.
func (l *Leader) finishIfDone(r *round, allSaved bool, snapshotErr error) {
	failing := &l.commit
	if snapshotErr != nil {
		failing = &l.poll
	}
	unsaved := l.warnings.lastFilesLost
	if failing.err != nil && l.now.Sub(failing.failingSince) >= giveUpAfter {
		unsaved = failing.err.Error()
	} else if !allSaved || snapshotErr != nil {
		l.endPoll(r, snapshotErr)
		return
	}
	// A member that has gone ahead of a newcomer is still at work.
	unfinished := those(r.members, func(s State) bool {
		return !s.Finished && s.Released.Epoch != "" && (s.Until || !slices.ContainsFunc(s.Programs, isAlive))
	})
	l.tryAsking(unfinished, func(*remote) Request { return Request{Op: OpFinish, Unsaved: unsaved} }, func(_ []Answer, err error) {
		l.endPoll(r, cmp.Or(snapshotErr, err))
	})
}
