package detect

import (
	"fmt"
	"time"
)

// Settings say how the end of a save is found.
type Settings struct {
	// Rest is how long no file may change. Cycles also takes a shorter pause for the end of a save, once the next one begins.
	Rest   time.Duration
	Cycles bool
	// Marker is a file that the program writes last. If it is set, nothing else counts.
	Marker string
	// NeverGoesBack is for files that are no save, since the program has its saves elsewhere.
	NeverGoesBack bool
}

// Activity is how a member's folder has changed, or those of all members.
type Activity struct {
	// Changes counts those that break a rest, and Still is the time since the last.
	Changes int
	Still   time.Duration
	// Proofs counts the changes with which a save may be shown to have ended: a marker, a format's last file, or a folder's rename.
	Proofs int
	// StreamChanges and StreamsStill are the same for the changes that break no rest.
	StreamChanges int
	StreamsStill  time.Duration
	// Open is a file of a save that is being written, in the folder of the rank OpenRank.
	Open     string
	OpenRank int
	// MayBeOpen says that a file is being written which may be the first of its name in a marked save.
	MayBeOpen bool
}

// Before returns the activity as it was some time ago, for a folder of which nothing is known since.
func (a Activity) Before(unseen time.Duration) Activity {
	a.Still = max(a.Still-unseen, 0)
	a.StreamsStill = max(a.StreamsStill-unseen, 0)
	return a
}

// Join returns the activity of all members.
func Join(all []Activity) Activity {
	joined := all[0]
	for _, a := range all[1:] {
		joined.Changes += a.Changes
		joined.Proofs += a.Proofs
		joined.MayBeOpen = joined.MayBeOpen || a.MayBeOpen
		joined.StreamChanges += a.StreamChanges
		joined.Still = min(joined.Still, a.Still)
		joined.StreamsStill = min(joined.StreamsStill, a.StreamsStill)
		if joined.Open == "" {
			joined.Open, joined.OpenRank = a.Open, a.OpenRank
		}
	}
	return joined
}

// Occasion is why a snapshot is worth taking.
type Occasion int

// The occasions. All but AtEnd and WhenOverdue need a snapshot of a moment at which nothing changed.
const (
	NotYet Occasion = iota
	AfterProof
	InPause
	AtRest
	WhenOverdue
	AtEnd
)

// Judge follows the saves of one job.
type Judge struct {
	Settings
	// activity is the latest that it was told, and seen what it was at the last snapshot that showed one moment.
	activity, seen Activity
	// stale says that a snapshot is needed although nothing has changed.
	stale bool
	// restedStreams is the count of the streams' changes when they were last seen at rest.
	restedStreams int
	// restAt is when the writes of the last snapshot will be at rest. It is zero if there are none, or they have been judged so.
	restAt time.Time
	// unsavedSince is when a change was first seen that is in no generation, and writtenSince the same for a write.
	unsavedSince, writtenSince time.Time
	// hasWrites says that the last snapshot had some that are in no save.
	hasSave, hasWrites bool
	// keptInStop says that the writes have been judged while the programs are stopping.
	keptInStop bool

	// resumed is the number of the last save at the start of the attempt. It is -1 until that is known.
	resumed int

	candidate *candidate
	// lastPause is the length of the pause in which the last candidate was taken, up to the rest. A save at rest clears it.
	lastPause time.Duration
	// behind is as in the evidence for the last save, if that was taken at rest.
	behind []int
	// doubtedShape is that of the last save which a restart went back from for what it lacked. doubting is that of the next.
	doubtedShape, doubting string

	// concern is why the writes are in no generation. Users hear of it from concernAt on.
	concern   string
	concernAt time.Time
}

// candidate is a snapshot that was taken in a pause, and that has a save if the program then begins again.
type candidate struct {
	id       string
	evidence *evidence
}

// Forget drops what it has seen of the members' folders, as when a sidecar has been away.
func (j *Judge) Forget() {
	*j = Judge{Settings: j.Settings, doubtedShape: j.doubtedShape, doubting: j.doubting, resumed: j.resumed, stale: true}
}

// BeginAttempt is Forget for folders that have just been restored.
func (j *Judge) BeginAttempt() {
	*j = Judge{Settings: j.Settings, doubtedShape: j.doubting, doubting: j.doubting, resumed: -1, stale: true}
}

// Candidate returns the snapshot that the members' accounts must refer to, or "".
func (j *Judge) Candidate() string {
	if j.candidate == nil {
		return ""
	}
	return j.candidate.id
}

// Occasion takes the members' activity. stopping says that some program has failed or been told to stop,
// after which stillness shows nothing.
func (j *Judge) Occasion(now time.Time, a Activity, stopping bool) Occasion {
	j.activity = a
	changed := j.stale || a.Changes != j.seen.Changes
	streamsChanged := a.StreamChanges != j.seen.StreamChanges
	if j.unsavedSince.IsZero() && (changed || streamsChanged || j.hasWrites) {
		j.unsavedSince = now
	}
	if j.writtenSince.IsZero() && (changed || j.hasWrites) {
		j.writtenSince = now
	}
	if !changed && j.candidate != nil {
		j.lastPause = min(a.Still, j.Rest)
	}
	if a.Still >= j.Rest && j.candidate == nil {
		j.lastPause = 0
	}
	// Only the first marker waits for a file that may as well be a stream.
	isWriting := a.Open != "" || (a.MayBeOpen && !j.hasSave && a.Proofs-j.seen.Proofs == 1)
	// A pause that is much shorter than the last is within a save.
	isPause := !isWriting && a.Still >= max(Pause, j.lastPause/2)
	switch {
	case !isWriting && a.Proofs != j.seen.Proofs:
		return AfterProof
	case isPause && !stopping && j.isRestDue(now):
		return AtRest
	case isPause && changed:
		return InPause
	case !stopping && (isOverdue(j.unsavedSince, now) || isOverdue(j.writtenSince, now)):
		return WhenOverdue
	case stopping && a.Still >= j.Rest && j.hasWrites && !j.keptInStop:
		// A program that is slow to stop may use up the time in which an evicted member could upload.
		j.keptInStop = true
		return WhenOverdue
	}
	return NotYet
}

func isOverdue(since, now time.Time) bool { return !since.IsZero() && now.Sub(since) >= maxUnsaved }

func (j *Judge) isRestDue(now time.Time) bool {
	if !j.restAt.IsZero() {
		return !now.Before(j.restAt)
	}
	// A program with no other saves may save to its streams.
	a := j.activity
	return !j.hasWrites && a.StreamChanges != j.restedStreams && min(a.Still, a.StreamsStill) >= j.Rest
}

// Concern says why the programs' files are in no generation, or returns "". A file that keeps growing is no concern, however long that takes.
func (j *Judge) Concern(now time.Time) string {
	if a := j.activity; a.Open != "" && a.Still >= j.Rest+concernDelay {
		return fmt.Sprintf("rank %d has left %s open for writing; close it after each save", a.OpenRank, Shown(a.Open))
	}
	if now.Before(j.concernAt) {
		return ""
	}
	return j.concern
}

func (j *Judge) worry(now time.Time, why string) {
	if j.concern == "" {
		j.concernAt = now.Add(concernDelay)
	}
	j.concern = why
}
