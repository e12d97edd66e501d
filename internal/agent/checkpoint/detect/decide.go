package detect

import (
	"cmp"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Snapshot is the members' word on one.
type Snapshot struct {
	ID       string
	Occasion Occasion
	Accounts []Account
	// Members may be more than the accounts, if they share a volume.
	Members int
	// Slack is how far the times of different members may be out of order.
	Slack time.Duration
	// Ending is for the occasion AtEnd.
	Ending Ending
}

// Ending is how the programs have ended.
type Ending struct {
	Succeeded, ExitedZero, Killed bool
	// Unseen says that some have vanished with their pod, at a time that nobody knows.
	Unseen bool
}

// Decision is a snapshot that is to become a generation. The zero value is none.
type Decision struct {
	ID string
	// Evidence is empty if only streams have changed since the last save.
	Evidence checkpoint.Evidence
	// Save is the number of the save that its writes are, or zero if they are not known to be one. Ended is when the last did.
	Save  int
	Ended time.Time
	// Repeats says that the programs have written the names again of the save that they were started from, or that this had none.
	Repeats  bool
	SetAside SetAside
	// Why says what is wrong with the writes that are left out, if any are.
	Why string
	// Again says that the present writes have yet to be judged, in another snapshot.
	Again bool
}

// SetAside says which writes a snapshot must leave out. A file that is open always is.
type SetAside struct {
	// All returns every file but the streams to the last save. Saves does that for the names of some saves.
	All   bool
	Saves []int
	// Within has files and folders that are left out, unless the last generation has them. CutShort does that for files which show so.
	Within   []string
	CutShort bool
}

// Decide judges a snapshot that was taken for an occasion.
func (j *Judge) Decide(now time.Time, s Snapshot) Decision {
	e := weigh(s, j.resumed)
	j.hasSave = e.newest > 0
	j.hasWrites = e.hasBegun()
	if j.resumed < 0 {
		j.resumed = e.newest
	}
	d := j.confirmCandidate(e)
	if d.ID == "" {
		d = j.decide(now, s, e)
	}
	d.Repeats = d.Evidence != "" && (slices.Contains(e.Touched, j.resumed) || (j.resumed == 0 && d.Save > 0))
	if d.Save > 0 {
		j.behind = nil
	}
	if d.Evidence == checkpoint.ByQuiet {
		j.behind = e.behind
	}
	j.accepted(d)
	return d
}

func (j *Judge) decide(now time.Time, s Snapshot, e *evidence) Decision {
	if s.Occasion != WhenOverdue {
		j.seen = j.activity
		j.stale = false
	}
	switch s.Occasion {
	case AtEnd:
		return j.afterEnd(s, e)
	case WhenOverdue:
		return j.whenOverdue(now, s, e)
	}
	return j.whileRunning(now, s, e)
}

func (j *Judge) accepted(d Decision) {
	if d.ID == "" {
		return
	}
	j.unsavedSince = time.Time{}
	j.seen.StreamChanges = j.activity.StreamChanges
	// The members keep no snapshot that is older than an accepted one.
	j.candidate = nil
	j.stale = d.Again || (d.Save == 0 && j.hasWrites)
	if d.Save > 0 {
		j.restAt = time.Time{}
		j.writtenSince = time.Time{}
		j.hasSave = true
		j.hasWrites = false
		j.doubtedShape = ""
		j.doubting = ""
		j.concern = ""
	}
}

func (e *evidence) asSave(id string, how checkpoint.Evidence) Decision {
	return Decision{ID: id, Evidence: how, Save: e.newest + 1, Ended: e.LastChange}
}

// confirmCandidate takes the candidate if the program has since begun its next save.
func (j *Judge) confirmCandidate(e *evidence) Decision {
	if j.candidate == nil {
		return Decision{}
	}
	before, sequel := j.candidate.evidence, e.Sequel
	switch {
	case len(sequel.Again) == 0 && len(sequel.Adds) > 0 && !sequel.Varies && !e.repeatsASave():
		// These may be saves under ever-new numbers, or the shards of a first save.
		return Decision{ID: j.candidate.id, Evidence: checkpoint.ByCrash, Ended: before.LastChange, Again: true}
	case len(sequel.Again) == 0:
		return Decision{}
	case sequel.NewAtOnce, !sequel.FirstNew.IsZero() && !sequel.FirstNew.After(sequel.FirstAgain):
		// The save went on, under a new name, before anything was written again.
		return Decision{}
	case before.doubt != "" && (overlap(sequel.Adds, before.doubted) || !overlap(sequel.Again, before.doubted)):
		// What it lacked has come, or it is some other file that is written again.
		return Decision{}
	}
	d := before.asSave(j.candidate.id, checkpoint.ByCycle)
	d.Again = true
	return d
}

// proof returns how the writes are proven to be a whole save, or "".
func (j *Judge) proof(s Snapshot, e *evidence) checkpoint.Evidence {
	if j.Marker == "" && e.verdict.Conclusive && e.cut() == "" {
		return checkpoint.ByFormat
	}
	// What follows a marker with no pause, as a copy of the best model does, belongs to its save.
	within := s.Slack
	if s.Occasion == InPause || s.Occasion == AtRest {
		within += Pause
	}
	// The first marker may have waited so long that the program has begun to make room for the next save.
	isOvertaken := s.Occasion == AtEnd && e.newest == 0 && e.Undone && e.LastChange.After(e.Marker.Add(within+Pause))
	if j.Marker != "" && e.isMarked(within) && !isOvertaken {
		return checkpoint.ByMarker
	}
	return ""
}

func (j *Judge) whileRunning(now time.Time, s Snapshot, e *evidence) Decision {
	if how := j.proof(s, e); how != "" {
		return e.asSave(s.ID, how)
	}
	if j.Marker == "" && e.verdict.Complete && e.isVerified() {
		return e.asSave(s.ID, checkpoint.ByFormat)
	}
	if s.Occasion == AfterProof {
		j.stale = true
		return Decision{}
	}
	j.restAt = time.Time{}
	streamsRest := s.Occasion == AtRest && j.activity.StreamsStill >= j.Rest
	if streamsRest {
		j.restedStreams = j.activity.StreamChanges
	}
	if !e.hasBegun() && streamsRest && !j.hasSave {
		return Decision{ID: s.ID, Evidence: checkpoint.LogsAlone, Ended: now, SetAside: SetAside{All: j.Marker != ""}}
	}
	if !e.hasBegun() {
		j.concern = ""
		j.writtenSince = time.Time{}
		return Decision{}
	}
	j.propose(s.ID, e)
	if s.Occasion != AtRest || now.Sub(e.LastChange) < j.Rest {
		j.restAt = e.LastChange.Add(j.Rest)
		return Decision{}
	}
	if why := j.objection(e); why != "" {
		j.worry(now, why)
		return Decision{}
	}
	return e.asSave(s.ID, checkpoint.ByQuiet)
}

// propose makes a snapshot the candidate. Deletions and new folders alone do not, since they may make room for the next save.
func (j *Judge) propose(id string, e *evidence) {
	hasNewWrites := len(e.Sequel.Again)+len(e.Sequel.Adds) > 0 || e.Sequel.Extends
	switch {
	case !j.Cycles || j.Marker != "" || !hasNewWrites:
	case e.cut() != "":
		j.candidate = nil
	default:
		j.candidate = &candidate{id, e}
	}
}

// objection says why writes that have no proof are no save although they are at rest, or returns "".
func (j *Judge) objection(e *evidence) string {
	switch {
	case j.Marker != "":
		return e.unmarked(j.Marker)
	case e.cut() != "":
		return "the last save is unfinished: " + e.cut()
	case e.doubt != "" && (e.Shape != j.doubtedShape || e.Writes == 0):
		return "the last save is in doubt: " + e.doubt
	}
	return ""
}

// whenOverdue keeps what a crash would leave. Where that goes back, it still keeps the streams.
func (j *Judge) whenOverdue(now time.Time, s Snapshot, e *evidence) Decision {
	if e.hasBegun() && !isOverdue(j.writtenSince, now) && !j.keptInStop {
		return Decision{ID: s.ID, SetAside: SetAside{All: true}}
	}
	j.writtenSince = time.Time{}
	j.lastPause = 0
	if j.Marker != "" && e.hasBegun() && e.Unfinished == 0 {
		j.worry(now, e.unmarked(j.Marker))
	}
	// What it keeps now is only for a lost disk, which must not find a save that is in doubt.
	return j.afterFault(s.ID, e, with(e.UnfinishedSaves, e.doubted...))
}

func (j *Judge) afterEnd(s Snapshot, e *evidence) Decision {
	if s.Ending.Succeeded {
		return e.asSave(s.ID, checkpoint.BySuccess)
	}
	if how := j.proof(s, e); how != "" {
		return e.asSave(s.ID, how)
	}
	if j.isSaveOnSIGTERM(s.Ending, e) {
		return e.asSave(s.ID, checkpoint.BySIGTERM)
	}
	hadRested := !s.Ending.Unseen && e.StoppedAt.Sub(e.LastChange) >= j.Rest
	if e.hasBegun() && j.objection(e) == "" && hadRested {
		return e.asSave(s.ID, checkpoint.ByQuiet)
	}
	if j.Marker == "" && e.isVerified() {
		return e.asSave(s.ID, checkpoint.ByFormat)
	}
	if unfinished := s.Accounts[0].AfterMarked; unfinished != "" && len(s.Accounts) == 1 {
		d := e.asSave(s.ID, checkpoint.ByMarker)
		d.Ended = e.Marker
		d.SetAside.Within = []string{unfinished}
		return d
	}
	d := j.afterFault(s.ID, e, e.UnfinishedSaves)
	if !d.SetAside.All {
		return d
	}
	if e.doubt != "" && hadRested {
		j.doubting = e.Shape
	}
	// With no new generation, the streams go back too.
	return Decision{Why: cmp.Or(j.objection(e), "the fault came before the folder was at rest")}
}

func (j *Judge) isSaveOnSIGTERM(ending Ending, e *evidence) bool {
	if !e.beganAfterSIGTERM() || ending.Killed || e.cut() != "" {
		return false
	}
	// Without its marker, it must be like the saves that had one.
	return j.Marker == "" || (ending.ExitedZero && e.repeatsASave() && e.doubt == "")
}

// onlyCatchesUp reports whether the writes are all of members that the last save may have caught one save behind the others.
func (j *Judge) onlyCatchesUp(e *evidence) bool {
	return len(e.writers) > 0 && !slices.ContainsFunc(e.writers, func(rank int) bool { return !slices.Contains(j.behind, rank) })
}

// afterFault judges writes that have no proof, and are not at rest. unfinished has the saves that go back even if not all writes can.
func (j *Judge) afterFault(id string, e *evidence, unfinished []int) Decision {
	switch {
	case j.NeverGoesBack:
		return Decision{ID: id, Evidence: checkpoint.ByCrash, Ended: e.LastChange}
	case !e.hasBegun() && e.emptied && (j.Marker != "" || !e.Undone):
		// The program has made room for a save that has not come. The last may have counted as several.
		return Decision{ID: id, SetAside: SetAside{Saves: e.Saves}}
	case !e.hasBegun():
		return Decision{ID: id}
	case j.Marker != "" || (e.isOneSave() && !j.onlyCatchesUp(e)) || e.isAllUnfinished():
		return Decision{ID: id, SetAside: SetAside{All: true}}
	}
	d := Decision{ID: id, Evidence: checkpoint.ByCrash, Ended: e.LastChange, SetAside: SetAside{Within: e.verdict.Folders, CutShort: true}}
	if e.Dying != "" {
		d.SetAside.Within = append(d.SetAside.Within, e.Dying)
	}
	if overlap(e.NewSteps, e.Steps) || j.onlyCatchesUp(e) {
		return d
	}
	for _, save := range unfinished {
		if save > 0 && !slices.Contains(e.Spent, save) {
			d.SetAside.Saves = append(d.SetAside.Saves, save)
		}
	}
	// A file that stays, and was written only once, may be of the same save as those that would go back.
	if slices.ContainsFunc(e.Once, func(save int) bool { return !slices.Contains(d.SetAside.Saves, save) }) {
		d.SetAside.Saves = nil
	}
	return d
}
