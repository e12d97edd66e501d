package commit

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// The phases of the task commit, in order.
const (
	catchingUp       phase = "telling laggards of the base generation"
	readingBase      phase = "reading the base generation"
	claimingToUpload phase = "checking the claim"
	listingNumbers   phase = "listing the generations"
	// A commit may have worked although it seemed to fail.
	readingNewest phase = "looking for the snapshot in the newest generation"
	findingLost   phase = "finding lost objects"
	uploading     phase = "uploading"
	// The upload may have taken long.
	claimingToCommit phase = "checking the claim again"
	writingManifest  phase = "writing the manifest"
	announcing       phase = "telling the members"
	// givingUp follows any of those.
	givingUp phase = "having the members forget the snapshot"
)

// commitment is the task commit, which makes a generation of the pending snapshot.
type commitment struct {
	task
	members []*remote
	info    Info
	// holders are the members that have the snapshot.
	holders []*remote
	// baseNumber is that of the generation which the members go on from, and number that of the one to be.
	baseNumber, number int
	base, generation   *checkpoint.Generation
	lost               map[string]bool
	uploadBegan        time.Time
	// overtaken says that the members have dropped the snapshot for a later one.
	overtaken bool
}

func inGeneration(number int, err error) error { return fmt.Errorf("generation %d: %w", number, err) }

// newestBase returns the state of a member that goes on from the newest generation.
func newestBase(states []State) State {
	return slices.MaxFunc(states, func(a, b State) int { return a.Base - b.Base })
}

// laggards returns the members that have missed the news of a generation.
func laggards(members []*remote) []*remote {
	ahead := newestBase(statesOf(members))
	return those(members, func(s State) bool { return s.holds(ahead.BaseSnapshotID) })
}

func (c *Committer) startCommit(members []*remote) {
	ahead := newestBase(statesOf(members))
	c.commit = commitment{task: c.commit.task, members: members, baseNumber: ahead.Base}
	c.ask(&c.commit.task, catchingUp, laggards(members), Request{Op: OpCommitted, SnapshotID: ahead.BaseSnapshotID, Generation: ahead.Base})
}

func (c *Committer) advanceCommit(o outcome) {
	u := &c.commit
	t := &u.task
	switch t.phase {
	case readingNewest:
		c.checkNewest(o.Result)
		return
	case uploading:
		c.assemble(o)
		return
	case catchingUp, readingBase:
		if errors.Is(o.Err, checkpoint.ErrDamaged) || (o.Err != nil && t.phase == readingBase) {
			o.Err = inGeneration(u.baseNumber, o.Err)
		}
	}
	if o.Err != nil {
		c.end(t, o.Err)
		return
	}
	switch t.phase {
	case catchingUp:
		c.chooseSnapshot()
	case readingBase:
		c.setBase(o.Generation)
		c.claimToUpload()
	case claimingToUpload:
		c.perform(t, listingNumbers, ListGenerations{})
	case listingNumbers:
		c.chooseNumber(max(checkpoint.Newest(o.Numbers), u.baseNumber))
	case findingLost:
		u.lost = o.Lost
		u.uploadBegan = c.now
		c.ask(t, uploading, u.holders, Request{Op: OpUpload, SnapshotID: u.info.ID, Generation: u.number, Base: u.baseNumber, LostObjects: u.lost})
	case claimingToCommit:
		c.perform(t, writingManifest, Commit{u.generation})
	case writingManifest:
		c.announce(u.generation)
	case announcing:
		c.prune.newest = u.generation
		c.prune.keep(Pin{checkpoint.BeforeResume, u.generation.InheritedFrom})
		c.endCommit()
	case givingUp:
		c.endCommit()
	}
}

// endCommit lets go of the manifests, which may be large.
func (c *Committer) endCommit() {
	c.commit = commitment{task: c.commit.task}
	c.end(&c.commit.task, nil)
}

func (c *Committer) chooseSnapshot() {
	u := &c.commit
	pending := pendingSnapshot(statesOf(u.members))
	if pending == nil {
		c.endCommit()
		return
	}
	u.info = *pending
	u.holders = those(u.members, func(s State) bool { return s.holds(pending.ID) })
	if c.base == nil || c.base.Number != u.baseNumber {
		c.perform(&u.task, readingBase, ReadGeneration{u.baseNumber})
		return
	}
	c.claimToUpload()
}

func (c *Committer) claimToUpload() {
	c.commit.base = c.base
	c.checkClaim(&c.commit.task, claimingToUpload, c.commit.holders[0].state.Started, false)
}

func (c *Committer) chooseNumber(newest int) {
	u := &c.commit
	u.number = newest + 1
	if newest == u.baseNumber {
		c.perform(&u.task, findingLost, FindLostObjects{u.base})
	} else {
		c.perform(&u.task, readingNewest, ReadGeneration{newest})
	}
}

func (c *Committer) checkNewest(read Result) {
	u := &c.commit
	switch {
	case read.Err == nil && read.Generation.SnapshotID == u.info.ID:
		c.announce(read.Generation)
	case read.Err == nil && isNewRollback(read.Generation, u.holders):
		c.ask(&u.task, givingUp, c.members.inOrder(), abandonment)
	case read.Err == nil || errors.Is(read.Err, checkpoint.ErrDamaged):
		c.perform(&u.task, findingLost, FindLostObjects{u.base})
	default:
		c.end(&u.task, read.Err)
	}
}

// assemble makes the manifest from the members' uploads.
func (c *Committer) assemble(uploaded outcome) {
	u := &c.commit
	switch why := refusalIn(uploaded.answers); {
	case u.overtaken:
		c.endCommit()
		return
	case why != "":
		c.giveUp(why)
		return
	case uploaded.Err != nil:
		c.end(&u.task, uploaded.Err)
		return
	}
	u.generation = c.buildGeneration(uploaded.answers)
	_, bytes := checkpoint.Size(u.generation.Entries)
	if err := c.Memory.Check(len(u.generation.Entries), bytes); err != nil {
		c.giveUp(fmt.Sprintf("%s, over all members: %v", protocol.CheckpointsDir, err))
		return
	}
	if err := replaceMissingPieces(u.generation, u.lost, uploaded.answers); err != nil {
		c.end(&u.task, err)
		return
	}
	if u.info.Save.Number > 0 {
		c.warnings.uploaded(c.now.Sub(u.uploadBegan), c.Grace)
	}
	c.checkClaim(&u.task, claimingToCommit, u.holders[0].state.Started, false)
}

func (c *Committer) giveUp(why string) {
	u := &c.commit
	c.skip(why, u.info.Save.Succeeded)
	c.ask(&u.task, givingUp, u.holders, Request{Op: OpAbort, SnapshotID: u.info.ID})
}

func (c *Committer) announce(g *checkpoint.Generation) {
	u := &c.commit
	u.generation = g
	c.setBase(g)
	c.warnings.saved(g)
	files, bytes := checkpoint.Size(g.Entries)
	c.log(fmt.Sprintf("saved generation %d: %d files, %d bytes, evidence %s", g.Number, files, bytes, g.Evidence))
	c.ask(&u.task, announcing, u.holders, Request{Op: OpCommitted, SnapshotID: u.info.ID, Generation: g.Number})
}
