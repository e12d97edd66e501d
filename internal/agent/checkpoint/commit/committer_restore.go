package commit

import (
	"errors"
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// The phases of the task restore. It goes from the first five, or from rewinding, to starting.
const (
	claimingToRestore phase = "taking the claim"
	// The generations are listed for each try, since pruning may have gone on meanwhile.
	choosing    phase = "listing the generations"
	reading     phase = "reading a generation"
	downloading phase = "downloading"
	applying    phase = "putting the files in place"
	rewinding   phase = "returning to files that the members have"
	starting    phase = "letting the programs start"

	forking  phase = "copying the first generation from another checkpoint"
	refusing phase = "telling the members that the attempt can never start"

	// These make a whole generation of one that has lost objects, if members still have the files.
	findingDamage    phase = "finding lost objects"
	repairing        phase = "uploading lost objects again"
	claimingToRepair phase = "checking the claim"
	committingRepair phase = "writing the manifest"
)

// restoration is the task restore, which gives every member the same files and then lets an attempt start.
type restoration struct {
	task
	attempt protocol.AttemptID
	// late are those of the members that have not been started for the attempt.
	members, keepers, late []*remote
	// hasSave says that one folder has all members' files, and a save among them. aside is what else users are told of that folder.
	hasSave bool
	aside   string

	// hasNothingToFork says that the checkpoint to start from has its files in the job's other folder.
	hasNothingToFork bool

	// isRewind says that it needs no generation, and so may run beside a commit. from is then what the members return to.
	isRewind bool
	from     Info

	// number is that of the generation that is tried. isForced says that no other will do, since some members have started from it.
	number     int
	generation *checkpoint.Generation
	isForced   bool
	// newest is the highest number in the store, if that has been listed.
	newest int
	// tried has the generations that turned out to be damaged, and passedOver says how.
	tried      []int
	passedOver []string
	// repaired says that a repair has been tried, of the objects in lost. cause is why the generation or the attempt is given up.
	repaired bool
	lost     map[string]bool
	cause    error
}

// startRestore does nothing if the attempt needs a generation, and the last save is not yet one. pending is as from pendingSnapshot.
func (c *Committer) startRestore(pending *Info, attempt protocol.AttemptID, allSaved bool) {
	members := c.poll.members
	c.restore = restoration{task: c.restore.task, attempt: attempt, members: members, keepers: c.poll.keepers, late: those(members, func(s State) bool { return s.Started != attempt })}
	r := &c.restore
	switch from := c.rewindTarget(pending, allSaved); {
	case c.Lasts() && !r.hasRewound() && (from != nil || allSaved || c.isOneFolder()):
		c.startOnVolume(from)
	case from != nil:
		r.isRewind = true
		r.from = *from
		c.ask(&r.task, rewinding, members, Request{Op: OpRewind, SnapshotID: from.ID, Attempt: attempt, Save: from.Save})
	case r.hasRewound():
		r.isRewind = true
		c.startPrograms("", nil)
	case allSaved:
		c.writeClaim(&r.task, claimingToRestore, attempt, FromAnybody)
	}
}

// rewindTarget returns the snapshot that every member can restore from its own disk, or nil.
func (c *Committer) rewindTarget(pending *Info, allSaved bool) *Info {
	r := &c.restore
	if len(r.late) < len(r.members) || c.unrewindable == r.attempt || c.isOneFolder() {
		return nil
	}
	if pending != nil {
		allHoldIt := len(those(r.members, func(s State) bool { return s.holds(pending.ID) })) == pending.Save.Members
		if pending.Save.SelfContained && pending.Save.Members == len(r.members) && allHoldIt {
			return pending
		}
		return nil
	}
	if !allSaved || c.base == nil || !c.hasClaim() {
		return nil
	}
	hasBase := func(s State) bool {
		return s.Base == c.base.Number && s.BaseSnapshotID == c.base.SnapshotID && s.HasWholeView && s.Started.Epoch != "" && !s.Abandoned
	}
	if len(those(r.members, hasBase)) < len(r.members) {
		return nil
	}
	save := saveOf(c.base)
	save.NothingToResume = save.NothingToResume || c.base.Number == 0
	return &Info{ID: c.base.SnapshotID, Save: *save}
}

// hasRewound reports whether all members have rewound for the attempt, and some have been started for it.
func (r *restoration) hasRewound() bool {
	return len(r.late) < len(r.members) && !slices.ContainsFunc(r.members, func(m *remote) bool { return m.state.Rewound != r.attempt })
}

func (c *Committer) advanceRestore(o outcome) {
	r := &c.restore
	if c.advanceOnVolume(o) {
		return
	}
	if o.Err != nil && slices.Contains([]phase{claimingToRestore, choosing}, r.phase) && r.mayDoWithoutStore(o.Err) {
		c.goBack()
		return
	}
	switch r.phase {
	case rewinding:
		c.startRewound(o)
		return
	case forking:
		c.afterFork(o.Err)
		return
	case reading, downloading:
		if o.Err != nil {
			c.passOver(inGeneration(r.number, o.Err))
			return
		}
	}
	if o.Err != nil {
		c.endRestore(o.Err)
		return
	}
	switch r.phase {
	case claimingToRestore:
		c.chooseForLatecomers()
	case choosing:
		c.choose(o.Numbers)
	case reading:
		c.download(o.Generation)
	case downloading:
		if why := refusalIn(o.answers); why != "" {
			c.endRestore(errors.New(why))
			return
		}
		c.fetch(o.answers)
	case applying:
		c.startRestored(o.answers)
	case starting, refusing:
		c.endRestore(r.cause)
	case findingDamage:
		r.lost = o.Lost
		c.ask(&r.task, repairing, r.holders(), Request{Op: OpRepair, Generation: r.number + 1, Base: r.number, BaseSnapshotID: r.generation.SnapshotID, LostObjects: r.lost})
	case repairing:
		c.commitRepair(o.answers)
	case claimingToRepair:
		c.perform(&r.task, committingRepair, Commit{r.generation})
	case committingRepair:
		c.perform(&r.task, choosing, ListGenerations{})
	}
}

// endRestore lets go of the manifest, which may be large.
func (c *Committer) endRestore(err error) {
	c.restore = restoration{task: c.restore.task}
	c.end(&c.restore.task, err)
}

// chooseForLatecomers gives the rest of the members what those have that have been started already, if any have.
func (c *Committer) chooseForLatecomers() {
	r := &c.restore
	early := those(r.keepers, func(s State) bool { return s.Started == r.attempt })
	if len(early) == 0 {
		c.perform(&r.task, choosing, ListGenerations{})
		return
	}
	r.isForced = true
	r.number = early[0].state.Base
	c.perform(&r.task, reading, ReadGeneration{r.number})
}

func (c *Committer) choose(numbers []int) {
	r := &c.restore
	r.newest = checkpoint.Newest(numbers)
	r.generation = nil
	r.cause = nil
	i := slices.IndexFunc(numbers, func(number int) bool { return !slices.Contains(r.tried, number) })
	mayFork := c.From != nil && !r.hasNothingToFork
	switch had := newestBase(statesOf(r.members)).Base; {
	case i < 0 && r.hasSave, len(numbers) == 0 && !mayFork && c.isOneFolder():
		c.goBack()
	case len(numbers) == 0 && had > 0 && !c.isOneFolder():
		// The members' directories must not be emptied because somebody has emptied the store.
		c.endRestore(fmt.Errorf("generation %d has gone from the store, and the pods may have the only copy of its files; to begin again, make the job again", had))
	case len(numbers) == 0 && mayFork:
		c.perform(&r.task, forking, Fork{*c.From, checkpoint.Generation{Namespace: c.Namespace, Job: c.Job, Run: c.Run}})
	case len(numbers) == 0:
		r.number = 0
		c.download(&checkpoint.Generation{})
	case i < 0:
		c.endRestore(checkpoint.AllDamaged(r.passedOver[0]))
	default:
		if i == 0 {
			r.passedOver = nil
		}
		r.number = numbers[i]
		c.perform(&r.task, reading, ReadGeneration{r.number})
	}
}

func (c *Committer) afterFork(err error) {
	switch {
	case err == nil:
		c.perform(&c.restore.task, choosing, ListGenerations{})
	case errors.Is(err, checkpoint.ErrNothingToFork):
		c.restore.hasNothingToFork = true
		c.choose(nil)
	case checkpoint.IsMissing(err):
		c.refuse(err)
	default:
		c.endRestore(err)
	}
}

func (c *Committer) refuse(err error) {
	r := &c.restore
	r.cause = err
	c.ask(&r.task, refusing, r.late, Request{Op: OpRefuse, Attempt: r.attempt, Unsaved: err.Error()})
}

func (c *Committer) download(g *checkpoint.Generation) {
	r := &c.restore
	if c.isAnothers(g) && !c.MayInherit {
		c.refuse(c.errAnothers(g))
		return
	}
	if r.folderWins(g, c.Run) {
		c.resumeBeside(g)
		return
	}
	r.generation = g
	c.ask(&r.task, downloading, c.keepers(r.late), Request{Op: OpDownload, Generation: r.number})
}

// passOver goes on after a generation could not be downloaded. Only a damaged one gives way to the one before.
func (c *Committer) passOver(err error) {
	r := &c.restore
	r.cause = err
	mayBeRepaired := r.number == r.newest && !r.repaired && r.generation != nil
	switch {
	case r.phase == reading && !errors.Is(err, checkpoint.ErrDamaged) && r.mayDoWithoutStore(err):
		c.goBack()
	case r.isForced || !errors.Is(err, checkpoint.ErrDamaged):
		c.endRestore(err)
	case mayBeRepaired && len(r.holders()) > 0:
		r.repaired = true
		c.perform(&r.task, findingDamage, FindLostObjects{r.generation})
	default:
		c.tryEarlier()
	}
}

func (c *Committer) tryEarlier() {
	r := &c.restore
	r.tried = append(r.tried, r.number)
	r.passedOver = append(r.passedOver, r.cause.Error())
	c.perform(&r.task, choosing, ListGenerations{})
}

// holders returns the members whose directories go on from the generation that is tried.
func (r *restoration) holders() []*remote {
	return those(r.keepers, func(s State) bool { return s.Base == r.number })
}

func (c *Committer) commitRepair(answers []Answer) {
	r := &c.restore
	g := *r.generation
	g.Number++
	g.IsFormat1 = false
	g.Entries = slices.Clone(g.Entries)
	if len(r.lost) == 0 || refusalIn(answers) != "" || replaceMissingPieces(&g, r.lost, answers) != nil {
		c.tryEarlier()
		return
	}
	r.generation = &g
	c.checkClaim(&r.task, claimingToRepair, r.attempt)
}
