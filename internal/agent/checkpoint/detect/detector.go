// Package detect finds where a program's saves end, from the file events of all members. docs/design/checkpoints.md has the design.
//
// A Detector is pure: events and times go in, and cuts come out. So the events of real programs can be replayed against it.
package detect

import (
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

const (
	// burstGap is the longest pause between two steps that a program takes one straight after the other.
	burstGap = 250 * time.Millisecond
	// deathNotice is how long after a process has died, which closes its files, the wrapper may take to report that.
	deathNotice = 200 * time.Millisecond
	// shortQuiet is enough for a save that has the shape and size of earlier ones.
	shortQuiet = time.Second
	// logInterval is how often logs are cut while nothing else changes. It leaves time to upload them within a minute.
	logInterval = 45 * time.Second
	// trailPerFile bounds the events that are remembered while no save ends, for each file that there may be.
	trailPerFile = 3
)

// Evidence is how the end of a save is known.
type Evidence string

// The kinds of evidence.
const (
	ByMarker  Evidence = "marker"
	ByFormat  Evidence = "format"
	BySuccess Evidence = "success"
	ByQuiet   Evidence = "quiet"
	ByCycle   Evidence = "cycle"
	// BySIGTERM is for a save that the programs finished after they were told to stop.
	BySIGTERM Evidence = "sigterm"
)

// Settings say how the end of a save is found.
type Settings struct {
	// Quiet is how long no file may change. Cycles also accepts a save as ended once the next one begins.
	Quiet  time.Duration
	Cycles bool
	// Marker is a file that the program writes last. If it is set, nothing else counts.
	Marker string
	// Ranks are the members, in order.
	Ranks []int
	// Since is when the session began. Nothing is known of the programs before that, so it is no time of quiet.
	Since time.Time
	// MaxFiles is how many the members may have in all.
	MaxFiles int
	// HasSave says that there is a save to go back to. Shapes are those of earlier attempts.
	HasSave bool
	Shapes  []snapshotmsg.Shape
}

// Cut is a moment at which no save was under way.
type Cut struct {
	At time.Time
	// Evidence is empty if only logs and databases have changed since the cut before.
	Evidence Evidence
	// Resumable says that the cut has something that a program could resume from.
	Resumable bool
	// Members has each rank's part.
	Members map[int]*snapshotmsg.Cut
	Shapes  []snapshotmsg.Shape
}

// Detector follows the events of one attempt.
type Detector struct {
	Settings
	inbox inbox
	// now is the time up to which events have been handled.
	now time.Time
	// slack is how far the members' clocks may disagree.
	slack   time.Duration
	members map[int]*member

	volume volume
	// trail has the events that no proposal covers yet. trailStart is how many came before them.
	trail      []step
	trailStart int
	// writes has the ordinary files that no proposal covers yet, in the order in which they were opened.
	writes []*write
	// setUnfinished has those of them whose save is not known to have ended, by identity.
	setUnfinished map[name]*write
	rhythm        rhythm
	logs          logActivity
	verdict       cachedVerdict
	// nextQuietCheck paces the look for quiet.
	nextQuietCheck time.Time

	// proposals are cuts that wait to be confirmed, oldest first. foreign has the changes that belong to the next cut.
	proposals []*proposal
	foreign   []foreignChange
	// ready is the newest cut that has been confirmed and not yet taken.
	ready *Cut
	// cutShapes are the shapes as they were at the last cut.
	cutShapes []snapshotmsg.Shape
	// uncut says that a proposal was dropped, and its files are in no cut.
	uncut bool

	amongFoundFiles bool

	// stoppedAt is when the first program failed or was told to stop. interrupted says that any was told to.
	stoppedAt   time.Time
	interrupted bool
	// aliveUntil is the last time at which no writer can have died.
	aliveUntil time.Time
}

// member is what the detector knows of one rank.
type member struct {
	// handled is the Seq of its last event that has been handled. proposed and cut are its positions in the last proposal and cut.
	handled, proposed, cut int
	// saveBegan is its position in the cut of the save before the last.
	saveBegan int
	// open has the files that it is writing, by path.
	open map[string]*write
	// stayOpen has the ordinary files that have turned out to be no part of any save.
	stayOpen map[string]bool
	// stayedOpen has those of them that have since been closed, and not written again.
	stayedOpen map[string]bool
	// lastOpened is the Seq at which it began its last write.
	lastOpened int
	// opened has its writes that no proposal covers yet.
	opened []*write
	// ownFolders has the patterns of folders that it renames or removes itself.
	ownFolders map[string]bool
	endedAt    time.Time
}

// step is an event that has been handled.
type step struct {
	rank, seq int
	at        time.Time
	// disturbs has the writes whose files the event has removed or moved out of the way.
	disturbs []*write
	// prunes says that the event removes a folder, or a file that has a newer counterpart.
	prunes  bool
	removes bool
	foreign []foreignChange
}

// New returns a detector that has seen no events.
func New(settings Settings) *Detector {
	d := &Detector{Settings: settings, members: map[int]*member{}, volume: newVolume(), setUnfinished: map[name]*write{}, rhythm: newRhythm(settings.Shapes)}
	d.cutShapes = settings.Shapes
	for _, rank := range settings.Ranks {
		d.members[rank] = &member{open: map[string]*write{}, stayOpen: map[string]bool{}, stayedOpen: map[string]bool{}, ownFolders: map[string]bool{}}
	}
	return d
}

// Add takes events of one member, in order. Their times must be by the same clock for all members.
func (d *Detector) Add(rank int, events []snapshotmsg.Event) {
	for _, e := range events {
		d.inbox.add(event{Event: e, rank: rank})
	}
}

// Advance handles the events up to a time, which all members have reported. slack is how far their clocks may disagree.
func (d *Detector) Advance(through time.Time, slack time.Duration) {
	d.slack = slack
	if len(d.Ranks) == 1 {
		d.slack = 0
	}
	for _, e := range d.inbox.take(through, d.slack, d.mayConclude) {
		if !e.Found && e.Kind != snapshotmsg.Existing {
			d.afterFoundFiles()
		}
		d.amongFoundFiles = d.amongFoundFiles || e.Found
		d.passTime(e.at)
		d.handle(e)
	}
	if !through.Before(d.Since) {
		d.afterFoundFiles()
	}
	d.passTime(through)
}

// TakeCut returns the newest cut that has not been taken, or nil. It includes all that the earlier ones did.
func (d *Detector) TakeCut() *Cut {
	cut := d.ready
	d.ready = nil
	return cut
}

// Overflowed reports whether so much has happened with no cut that a new detector should take over.
func (d *Detector) Overflowed() bool { return len(d.trail) > trailPerFile*d.MaxFiles }

// Files returns how many paths the members have in all.
func (d *Detector) Files() int { return len(d.volume.files.Values()) }

func (d *Detector) stopped() bool { return !d.stoppedAt.IsZero() }

// passTime draws the conclusions that follow from nothing having happened until now.
func (d *Detector) passTime(now time.Time) {
	if !now.After(d.now) {
		return
	}
	d.now = now
	if now.Sub(d.rhythm.lastRemovalAt) > burstGap {
		d.learnFromRemovals()
	}
	if !d.stopped() && !d.amongFoundFiles && now.After(d.Since) {
		d.cutIfQuiet()
		d.confirmProposals()
		d.cutLogsIfDue()
	}
}

func (d *Detector) handle(e event) {
	if e.Kind != snapshotmsg.Removed && e.Role == snapshotmsg.Ordinary {
		d.learnFromRemovals()
	}
	m := d.members[e.rank]
	m.handled = e.Seq
	d.trail = append(d.trail, step{rank: e.rank, seq: e.Seq, at: e.at})
	switch e.Kind {
	case snapshotmsg.Existing:
		d.existing(e)
	case snapshotmsg.FolderMade:
		d.volume.add(e.Path, holding{rank: e.rank, folder: true})
	case snapshotmsg.Written, snapshotmsg.Closed:
		d.written(e)
	case snapshotmsg.Renamed:
		d.renamed(e)
	case snapshotmsg.Removed:
		d.removed(e)
	case snapshotmsg.Failing, snapshotmsg.Interrupted:
		d.stop(e)
	case snapshotmsg.Ended:
		m.endedAt = e.at
	}
	d.confirmProposals()
	d.forgetLogSteps(e)
}

// lastStep returns the index of the event that is being handled.
func (d *Detector) lastStep() int { return d.trailStart + len(d.trail) - 1 }

// forgetLogSteps keeps the trail from growing with a log while no save is under way. A later cut includes those events anyway.
func (d *Detector) forgetLogSteps(e event) {
	if len(d.trail) == 1 && len(d.writes) == 0 && (e.Role != snapshotmsg.Ordinary || e.Kind == snapshotmsg.Existing) && len(d.trail[0].foreign) == 0 {
		d.members[e.rank].proposed = e.Seq
		d.trail = d.trail[:0]
		d.trailStart++
	}
}

func (d *Detector) stop(e event) {
	d.interrupted = d.interrupted || e.Kind == snapshotmsg.Interrupted
	if !d.stopped() {
		// A file's times are those of the kernel's last tick, so a write that follows the stop may seem to come before it.
		const fileClockTick = 10 * time.Millisecond
		d.stoppedAt = e.At.Add(-fileClockTick)
		d.aliveUntil = d.stoppedAt.Add(-d.slack)
		if e.Kind == snapshotmsg.Failing {
			d.aliveUntil = d.aliveUntil.Add(-deathNotice)
		}
	}
}

// pending returns the writes among some whose save is not known to have ended.
func pending(writes []*write) []*write {
	return slices.DeleteFunc(slices.Clone(writes), func(w *write) bool { return w.settled || w.dropped })
}
