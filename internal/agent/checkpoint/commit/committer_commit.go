package commit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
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
	// aftermaths has one for each holder, unless the generation was found to exist.
	aftermaths []Aftermath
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
	case sending:
		c.afterSending(o)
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
		c.chooseNumber(checkpoint.Newest(o.Numbers))
	case findingLost:
		u.lost = o.Lost
		u.uploadBegan = c.now
		c.startUpload()
	case dividing:
		c.send(o)
	case claimingToCommit:
		c.perform(t, writingManifest, Commit{u.generation})
	case writingManifest:
		c.announce(u.generation)
	case announcing:
		if !c.HasStore() {
			c.endCommit()
			return
		}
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
	if !c.HasStore() {
		c.announceSave()
		return
	}
	// A folder that outlives the pods goes on from whichever generation is the newest.
	if !c.Lasts() && (c.base == nil || c.base.Number != u.baseNumber) {
		c.perform(&u.task, readingBase, ReadGeneration{u.baseNumber})
		return
	}
	c.claimToUpload()
}

func (c *Committer) claimToUpload() {
	c.commit.base = c.base
	c.checkClaim(&c.commit.task, claimingToUpload, c.commit.holders[0].state.Started)
}

func (c *Committer) chooseNumber(newest int) {
	u := &c.commit
	if !c.Lasts() {
		newest = max(newest, u.baseNumber)
	}
	u.number = newest + 1
	isOnBase := newest == u.baseNumber && u.base != nil && u.base.Number == newest
	if isOnBase && (!c.Lasts() || u.base.SnapshotID == u.holders[0].state.BaseSnapshotID) {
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
	case read.Err == nil && c.Lasts() && c.isAnothers(read.Generation) && !c.MayInherit:
		c.end(&u.task, c.errAnothers(read.Generation))
	case read.Err == nil || errors.Is(read.Err, checkpoint.ErrDamaged):
		if c.Lasts() {
			u.base = cmp.Or(read.Generation, &checkpoint.Generation{})
			u.baseNumber = u.base.Number
		}
		c.perform(&u.task, findingLost, FindLostObjects{u.base})
	default:
		c.end(&u.task, read.Err)
	}
}

func (c *Committer) startUpload() {
	u := &c.commit
	if c.isShared() {
		c.ask(&u.task, dividing, u.holders, c.uploadRequest(OpDivide))
	} else {
		c.ask(&u.task, uploading, u.holders, c.uploadRequest(OpUpload))
	}
}

func (c *Committer) uploadRequest(op Op) Request {
	u := &c.commit
	return Request{
		Op: op, SnapshotID: u.info.ID, Generation: u.number, PieceSize: protocol.PieceSizeFor(u.info.Save.Bytes),
		Base: u.baseNumber, BaseSnapshotID: u.base.SnapshotID, LostObjects: u.lost,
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
	changes := convert(uploaded.answers, func(a Answer) checkpoint.Changes { return a.Changes })
	if c.loseStrays(changes) {
		c.startUpload()
		return
	}
	u.generation = c.buildGeneration(changes, uploaded.answers)
	_, bytes := checkpoint.Size(u.generation.Entries)
	if err := c.Memory.Check(len(u.generation.Entries), bytes); err != nil {
		c.giveUp(fmt.Sprintf("%s, over all members: %v", c.Folder(), err))
		return
	}
	if err := replaceMissingPieces(u.generation, u.lost, uploaded.answers); err != nil {
		c.end(&u.task, err)
		return
	}
	u.aftermaths = c.aftermaths(u.base, u.generation, changes)
	if u.info.Save.Number > 0 && !c.Lasts() {
		c.warnings.uploaded(c.now.Sub(u.uploadBegan), c.Grace)
	}
	c.checkClaim(&u.task, claimingToCommit, u.holders[0].state.Started)
}

// loseStrays counts as lost the objects that a member remembers, and that pruning may have taken since. It reports whether there are new ones.
func (c *Committer) loseStrays(changes []checkpoint.Changes) bool {
	u := &c.commit
	lost := u.base.Strays(changes)
	maps.Copy(lost, u.lost)
	hasMore := len(lost) > len(u.lost)
	u.lost = lost
	return hasMore
}

func (c *Committer) giveUp(why string) {
	u := &c.commit
	c.skip(why, u.info.Save.Succeeded)
	uploaders := u.holders
	if c.isShared() {
		uploaders, _ = c.members.present()
	}
	c.ask(&u.task, givingUp, uploaders, Request{Op: OpAbort, SnapshotID: u.info.ID})
}

func (c *Committer) announce(g *checkpoint.Generation) {
	u := &c.commit
	u.generation = g
	c.setBase(g)
	c.warnings.saved(g)
	files, bytes := checkpoint.Size(g.Entries)
	c.log(fmt.Sprintf("saved generation %d: %d files, %d bytes, evidence %s", g.Number, files, bytes, g.Evidence))
	requests := slices.Repeat([]Request{{Op: OpCommitted, SnapshotID: u.info.ID, Generation: g.Number}}, len(u.holders))
	for i := range u.aftermaths {
		requests[i].Aftermath = &u.aftermaths[i]
	}
	c.askEach(&u.task, announcing, u.holders, requests)
}

// announceSave is the whole commit where there is no store. Only a new save gets a new number.
func (c *Committer) announceSave() {
	u := &c.commit
	save := u.info.Save
	number := u.baseNumber
	if save.ID == u.info.ID && !save.NothingToResume {
		number++
		c.log(fmt.Sprintf("found save %d: %d bytes in the folder, evidence %s", number, save.Bytes, save.Evidence))
	}
	c.noteSave(number, save)
	c.ask(&u.task, announcing, u.holders, Request{Op: OpCommitted, SnapshotID: u.info.ID, Generation: number, Aftermath: &Aftermath{}})
}
