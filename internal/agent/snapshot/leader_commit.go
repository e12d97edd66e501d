package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

func inGeneration(number int, err error) error { return fmt.Errorf("generation %d: %w", number, err) }

// newestBase returns the state of a member that goes on from the newest generation.
func newestBase(states []State) State {
	return slices.MaxFunc(states, func(a, b State) int { return a.Base - b.Base })
}

// laggards returns the members that have missed the news of a generation.
func (l *Leader) laggards(members []*remote) []*remote {
	ahead := newestBase(statesOf(members))
	return those(members, func(s State) bool { return s.holds(ahead.BaseSnapshotID) })
}

// commitment is one run of the task commit.
type commitment struct {
	info Info
	// holders are the members that have the snapshot.
	holders []*remote
	base    *checkpoint.Generation
	// number is that of the generation to be.
	number int
}

// startCommit makes a generation of the pending snapshot, once all members go on from the same one.
func (l *Leader) startCommit(members []*remote, complete bool) {
	l.commit.running = true
	ahead := newestBase(statesOf(members))
	l.tryAsking(l.laggards(members), func(*remote) Request {
		return Request{Op: OpCommitted, SnapshotID: ahead.BaseSnapshotID, Generation: ahead.Base}
	}, func(_ []Answer, err error) {
		pending := pendingSnapshot(statesOf(members), complete)
		if errors.Is(err, checkpoint.ErrDamaged) {
			err = inGeneration(ahead.Base, err)
		}
		if err != nil || pending == nil {
			l.end(&l.commit, err)
			return
		}
		l.committing = pending.ID
		l.prepareCommit(&commitment{info: *pending, holders: those(members, func(s State) bool { return s.holds(pending.ID) })}, ahead.Base)
	})
}

func (l *Leader) prepareCommit(c *commitment, base int) {
	if slices.ContainsFunc(c.holders, func(m *remote) bool { return m.state.Base != base }) {
		l.abortSnapshot(c, errLostTrack.Error())
		return
	}
	l.withGeneration(&l.commit, base, func(base *checkpoint.Generation) {
		c.base = base
		l.withClaim(&l.commit, c.holders[0].state.Released, false, func() {
			l.perform(&l.commit, ListGenerations{}, func(r Result) { l.checkNewest(c, max(append(r.Numbers, 0)[0], base.Number)) })
		})
	})
}

// checkNewest looks for the snapshot in the store, since a commit may have worked although it seemed to fail.
func (l *Leader) checkNewest(c *commitment, newest int) {
	c.number = newest + 1
	if newest == c.base.Number {
		l.uploadSnapshot(c)
		return
	}
	l.try(ReadGeneration{newest}, func(r Result) {
		switch {
		case r.Err == nil && r.Generation.SnapshotID == c.info.ID:
			l.announce(c, r.Generation)
		case r.Err == nil || errors.Is(r.Err, checkpoint.ErrDamaged):
			l.uploadSnapshot(c)
		default:
			l.end(&l.commit, r.Err)
		}
	})
}

func (l *Leader) uploadSnapshot(c *commitment) {
	l.perform(&l.commit, FindLostObjects{c.base}, func(found Result) {
		request := Request{Op: OpUpload, SnapshotID: c.info.ID, Generation: c.number, LostObjects: found.Lost}
		l.tryAsking(c.holders, func(*remote) Request { return request }, func(answers []Answer, err error) {
			if why := refusalIn(answers); why != "" {
				l.abortSnapshot(c, why)
				return
			}
			if err != nil {
				l.end(&l.commit, err)
				return
			}
			g := l.buildGeneration(c, answers)
			if len(g.Entries) > checkpoint.MaxEntries {
				l.abortSnapshot(c, fmt.Sprintf("%s, over all members: %s", protocol.CheckpointsDir, checkpoint.ErrTooMany))
				return
			}
			if err := replaceMissingPieces(g, found.Lost, answers); err != nil {
				l.end(&l.commit, err)
				return
			}
			l.commitGeneration(c, g)
		})
	})
}

func (l *Leader) abortSnapshot(c *commitment, why string) {
	l.skip(why, c.info.Save.Succeeded)
	l.ask(&l.commit, c.holders, Request{Op: OpAbort, SnapshotID: c.info.ID}, func([]Answer) { l.end(&l.commit, nil) })
}

// commitGeneration checks the claim once more, since the upload may have taken long.
func (l *Leader) commitGeneration(c *commitment, g *checkpoint.Generation) {
	l.withClaim(&l.commit, c.holders[0].state.Released, false, func() {
		l.perform(&l.commit, Commit{g}, func(Result) { l.announce(c, g) })
	})
}

func (l *Leader) announce(c *commitment, g *checkpoint.Generation) {
	l.setBase(g)
	l.warnings.saved(g)
	files, bytes := checkpoint.Size(g.Entries)
	l.log(fmt.Sprintf("saved generation %d: %d files, %d bytes, evidence %s", g.Number, files, bytes, cmp.Or(g.Evidence, "unrecorded")))
	l.ask(&l.commit, c.holders, Request{Op: OpCommitted, SnapshotID: c.info.ID, Generation: g.Number}, func([]Answer) {
		l.unpruned = g
		l.end(&l.commit, nil)
	})
}
