package commit

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// The phases that the task restore has on a volume which outlives the pods. Where it needs a generation, it has those of any other disk too.
const (
	proving     phase = "writing a file that all members must see"
	seeingProof phase = "having the members look for that file"
	surveying   phase = "finding what the folders have"
	goingBack   phase = "staging what the last save lacks"
	fetching    phase = "sharing a download out"
	returning   phase = "setting files aside"
	seeing      phase = "waiting until all members see the changes"
)

const (
	// proofPatience allows for a folder's listing that is cached for a moment.
	proofPatience = 10 * time.Second
	// cachePatience is above the minute for which NFS may show a stale folder.
	cachePatience = 70 * time.Second
)

// startOnVolume begins a restore. from is the snapshot that several members can each return to on their own volumes, or nil.
func (c *Committer) startOnVolume(from *Info) {
	r := &c.restore
	if from != nil {
		r.from = *from
	}
	r.isRewind = from != nil || c.isOneFolder()
	if len(r.unproven(c)) > 0 {
		c.ask(&r.task, proving, r.keepers, Request{Op: OpProve, SnapshotID: c.newID()})
		return
	}
	c.survey()
}

func (r *restoration) unproven(c *Committer) []*remote {
	return slices.DeleteFunc(slices.Clone(r.members), func(m *remote) bool { return !c.isShared() || m.sharesVolume || m == r.keepers[0] })
}

// advanceOnVolume reports false for a phase that is not one of these.
func (c *Committer) advanceOnVolume(o outcome) bool {
	r := &c.restore
	cannotGoBack := r.isRewind && (errors.Is(o.Err, checkpoint.ErrDamaged) || refusalIn(o.answers) != "")
	if !slices.Contains([]phase{proving, seeingProof, surveying, goingBack, fetching, returning, seeing}, r.phase) {
		return false
	}
	switch phase := r.phase; {
	case (phase == goingBack || phase == fetching) && cannotGoBack:
		c.stay(o)
	case phase == fetching && o.Err != nil && !r.isRewind:
		c.passOver(inGeneration(r.number, o.Err))
	case o.Err != nil:
		c.endRestore(o.Err)
	case phase == proving:
		c.ask(&r.task, seeingProof, r.unproven(c), Request{Op: OpSee, Sights: o.answers[0].Sights, Patience: proofPatience})
	case phase == seeingProof:
		c.afterProof(o.answers)
	case phase == surveying:
		c.afterSurvey(o.answers)
	case phase == goingBack:
		c.fetch(o.answers)
	case phase == fetching:
		c.applyFetched()
	case phase == returning:
		c.startReturned(o.answers)
	default:
		// A member that still sees stale files is no worse off than on a plain volume.
		c.letStart()
	}
	return true
}

func (c *Committer) afterProof(answers []Answer) {
	r := &c.restore
	if i := slices.IndexFunc(answers, func(a Answer) bool { return a.Refusal != "" }); i >= 0 {
		c.refuse(fmt.Errorf("the members do not share %s: rank %d does not see a file that rank %d has written there; "+
			"use a volume that all nodes mount, such as a ReadWriteMany claim, or set jobwire.io/checkpoint-volume: per-pod", c.Folder(), answers[i].State.Rank, c.Rank))
		return
	}
	for _, m := range r.members {
		m.sharesVolume = true
	}
	c.survey()
}

func (c *Committer) survey() {
	r := &c.restore
	late := c.keepers(r.late)
	if len(late) == 0 {
		// The folder is ready, and only members that follow none have yet to hear of it.
		c.letStart()
		return
	}
	c.ask(&r.task, surveying, late, Request{Op: OpSurvey, SnapshotID: c.newID(), IsOneFolder: c.isOneFolder()})
}

func (c *Committer) afterSurvey(answers []Answer) {
	r := &c.restore
	keeper := answers[0].State
	r.hasSave = c.isOneFolder() && !answers[0].LastSave.NothingToResume
	// Only another pod, or a user, can have put something into the store that is newer than the folder.
	mayBeOutdated := c.isOneFolder() && c.HasStore() && (keeper.IsNew || keeper.Abandoned)
	if r.isRewind && !mayBeOutdated {
		c.goBack()
		return
	}
	r.isRewind = false
	if c.commit.isRunning() {
		c.endRestore(nil)
		return
	}
	c.writeClaim(&r.task, claimingToRestore, r.attempt, FromAnybody)
}

// folderWins reports whether a folder that has all members' files is newer than a generation.
func (r *restoration) folderWins(g *checkpoint.Generation, run string) bool {
	keeper := r.keepers[0].state
	// A rollback to the newest generation adds none.
	isNewRollback := keeper.Abandoned || (g.RolledBack && g.Number > keeper.Newest)
	// A job that has run on another volume meanwhile has left this one behind.
	hasMovedOn := g.Run == run && keeper.Run == run && keeper.Started.Epoch == r.attempt.Epoch && g.Attempt > keeper.Started.Number && g.Number > keeper.Base
	return r.hasSave && !isNewRollback && !hasMovedOn
}

// resumeBeside starts from the folder although the store has a generation, which is kept if the folder does not descend from it.
func (c *Committer) resumeBeside(g *checkpoint.Generation) {
	keeper := c.restore.keepers[0].state
	c.setBase(g)
	isUnrelated := g.SnapshotID != keeper.BaseSnapshotID && !keeper.holds(g.SnapshotID) && (keeper.Base == 0 || g.Run != keeper.Run)
	if isUnrelated && !g.NothingToResume {
		c.prune.keep(Pin{checkpoint.NotResumed(g.Number), g.Number})
		c.restore.aside = fmt.Sprintf("; the store's generation %d is not theirs, and is pinned as %s", g.Number, checkpoint.NotResumed(g.Number))
	}
	c.goBack()
}

// mayDoWithoutStore reports whether the attempt can start from its folder although the store has failed.
func (r *restoration) mayDoWithoutStore(err error) bool {
	return r.hasSave && !r.keepers[0].state.Abandoned && !checkpoint.IsTaken(err)
}

func (c *Committer) goBack() {
	r := &c.restore
	r.isRewind = true
	r.cause = nil
	c.ask(&r.task, goingBack, r.keepers, Request{Op: OpDownload, GoesBack: true, SnapshotID: r.from.ID})
}

// stay leaves a folder as a plain volume would. Several members go back to a generation instead.
func (c *Committer) stay(o outcome) {
	r := &c.restore
	if !c.isOneFolder() {
		c.unrewindable = r.attempt
		c.endRestore(nil)
		return
	}
	why := refusalIn(o.answers)
	if why == "" {
		why = o.Err.Error()
	}
	r.aside += "; the last save may be unfinished, and there is no way back: " + why
	c.ask(&r.task, returning, r.keepers, Request{Op: OpApply, Stays: true, SnapshotID: c.newID(), Attempt: r.attempt})
}

// fetch has each member of a shared volume download its share of what the keeper lacks.
func (c *Committer) fetch(staged []Answer) {
	r := &c.restore
	if !c.isShared() || len(staged[0].Wants.ByObject) == 0 {
		c.applyFetched()
		return
	}
	requests := convert(shareWants(staged[0].Wants, len(r.members)), func(share checkpoint.Wants) Request { return Request{Op: OpFetch, Wants: share} })
	c.askEach(&r.task, fetching, r.members, requests)
}

func (c *Committer) applyFetched() {
	r := &c.restore
	if r.isRewind {
		c.ask(&r.task, returning, r.keepers, Request{Op: OpApply, Attempt: r.attempt})
	} else {
		c.ask(&r.task, applying, c.keepers(r.late), Request{Op: OpApply, Generation: r.number})
	}
}

func (c *Committer) startReturned(answers []Answer) {
	r := &c.restore
	if why := refusalIn(answers); why != "" {
		c.endRestore(errors.New(why))
		return
	}
	save := *answers[0].LastSave
	c.resumeFrom(save.ID, save)
	if c.base != nil && c.base.SnapshotID == save.ID {
		c.resumption.generation = c.base.Number
	}
	origin := ""
	if !save.NothingToResume {
		origin = fmt.Sprintf("attempt %d resumes from the files in %s, which were saved at %s", r.attempt.Number, c.Folder(), save.Ended.UTC().Format(time.RFC3339))
	}
	if !c.HasStore() {
		c.noteSave(r.keepers[0].state.Base, save)
	}
	c.startPrograms(origin+r.aside, answers)
}

// noteSave tells users of the newest save, where no store has generations.
func (c *Committer) noteSave(number int, save Save) {
	if save.NothingToResume {
		return
	}
	c.report.Generation = max(number, 1)
	c.report.Taken = save.Ended.UTC()
	c.report.Saved = save.Ended.UTC()
	c.report.BeganAfresh = save.BeganAfresh.UTC()
}

// noteAside tells users how much the folders have set aside.
func (c *Committer) noteAside(states []State) {
	c.report.Aside, c.report.AsideBytes = "", 0
	for _, s := range states {
		c.report.AsideBytes += s.AsideBytes
	}
	if c.report.AsideBytes > 0 {
		c.report.Aside = path.Join(c.Folder(), AsideFolder)
	}
}

// vanished stands for the programs of a pod that has been replaced.
var vanished = protocol.Program{State: protocol.ProgramFailed, Killed: true}
