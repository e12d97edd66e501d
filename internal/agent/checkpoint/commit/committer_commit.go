package commit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

func inGeneration(number int, err error) error { return fmt.Errorf("generation %d: %w", number, err) }

func overAllMembers(err error) error {
	return fmt.Errorf("%s, over all members: %w", protocol.CheckpointsDir, err)
}

// newestBase returns the state of a member that goes on from the newest generation.
func newestBase(states []State) State {
	return slices.MaxFunc(states, func(a, b State) int { return a.Base - b.Base })
}

// laggards returns the members that have missed the news of a generation.
func (c *Committer) laggards(members []*remote) []*remote {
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
func (c *Committer) startCommit(members []*remote) {
	c.commit.running = true
	ahead := newestBase(statesOf(members))
	c.tryAsking(c.laggards(members), func(*remote) Request {
		return Request{Op: OpCommitted, SnapshotID: ahead.BaseSnapshotID, Generation: ahead.Base}
	}, func(_ []Answer, err error) {
		pending := pendingSnapshot(statesOf(members))
		if errors.Is(err, checkpoint.ErrDamaged) {
			err = inGeneration(ahead.Base, err)
		}
		if err != nil || pending == nil {
			c.end(&c.commit, err)
			return
		}
		c.committing = pending.ID
		c.prepareCommit(&commitment{info: *pending, holders: those(members, func(s State) bool { return s.holds(pending.ID) })}, ahead.Base)
	})
}

func (c *Committer) prepareCommit(underway *commitment, base int) {
	c.withGeneration(&c.commit, base, func(base *checkpoint.Generation) {
		underway.base = base
		c.withClaim(&c.commit, underway.holders[0].state.Started, false, func() {
			c.perform(&c.commit, ListGenerations{}, func(r Result) { c.checkNewest(underway, max(checkpoint.Newest(r.Numbers), base.Number)) })
		})
	})
}

// checkNewest looks for the snapshot in the store, since a commit may have worked although it seemed to fail.
func (c *Committer) checkNewest(underway *commitment, newest int) {
	underway.number = newest + 1
	if newest == underway.base.Number {
		c.uploadSnapshot(underway)
		return
	}
	c.try(ReadGeneration{newest}, func(r Result) {
		switch {
		case r.Err == nil && r.Generation.SnapshotID == underway.info.ID:
			c.announce(underway, r.Generation)
		case r.Err == nil && isNewRollback(r.Generation, underway.holders):
			c.abandonAttempt(&c.commit, func() { c.end(&c.commit, nil) })
		case r.Err == nil || errors.Is(r.Err, checkpoint.ErrDamaged):
			c.uploadSnapshot(underway)
		default:
			c.end(&c.commit, r.Err)
		}
	})
}

func (c *Committer) uploadSnapshot(underway *commitment) {
	c.perform(&c.commit, FindLostObjects{underway.base}, func(found Result) {
		request := Request{Op: OpUpload, SnapshotID: underway.info.ID, Generation: underway.number, Base: underway.base.Number, LostObjects: found.Lost}
		c.tryAsking(underway.holders, func(*remote) Request { return request }, func(answers []Answer, err error) {
			if why := refusalIn(answers); why != "" {
				c.abortSnapshot(underway, why)
				return
			}
			if err != nil {
				c.end(&c.commit, err)
				return
			}
			g := c.buildGeneration(underway, answers)
			_, bytes := checkpoint.Size(g.Entries)
			if err := c.Memory.Check(len(g.Entries), bytes); err != nil {
				c.abortSnapshot(underway, overAllMembers(err).Error())
				return
			}
			if err := replaceMissingPieces(g, found.Lost, answers); err != nil {
				c.end(&c.commit, err)
				return
			}
			c.commitGeneration(underway, g)
		})
	})
}

func (c *Committer) abortSnapshot(underway *commitment, why string) {
	c.skip(why, underway.info.Save.Succeeded)
	c.ask(&c.commit, underway.holders, Request{Op: OpAbort, SnapshotID: underway.info.ID}, func([]Answer) { c.end(&c.commit, nil) })
}

// commitGeneration checks the claim once more, since the upload may have taken long.
func (c *Committer) commitGeneration(underway *commitment, g *checkpoint.Generation) {
	c.withClaim(&c.commit, underway.holders[0].state.Started, false, func() {
		c.perform(&c.commit, Commit{g}, func(Result) { c.announce(underway, g) })
	})
}

func (c *Committer) announce(underway *commitment, g *checkpoint.Generation) {
	c.setBase(g)
	c.warnings.saved(g)
	files, bytes := checkpoint.Size(g.Entries)
	c.log(fmt.Sprintf("saved generation %d: %d files, %d bytes, evidence %s", g.Number, files, bytes, g.Evidence))
	c.ask(&c.commit, underway.holders, Request{Op: OpCommitted, SnapshotID: underway.info.ID, Generation: g.Number}, func([]Answer) {
		c.unpruned = g
		c.inherited = cmp.Or(g.InheritedFrom, c.inherited)
		c.end(&c.commit, nil)
	})
}
