// Package journal remembers how one member's directory has changed, so that a snapshot can be taken of a moment that has passed.
//
// It is pure. A driver observes the files and holds their bytes, and the journal says which of those are still needed.
// It keeps three states of the directory: as it is on the disk, as it was at the last cut, and as the base generation has it.
package journal

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// recordsPerFile bounds the changes that are remembered while there is no cut, for each file that there may be.
const recordsPerFile = 3

// Journal is one member's.
type Journal struct {
	rank       int
	maxRecords int

	onDisk *pathtree.Tree[*File]
	// atCut also reflects what other members have renamed and deleted.
	atCut *pathtree.Tree[*File]
	base  Files

	// records lead from atCut to onDisk.
	records []record
	seq     int
	// snapshots counts those that have been taken.
	snapshots int
	// cutSeq is the position of the last cut, and acceptedSeq that of the last whose snapshot was accepted.
	cutSeq, acceptedSeq int

	// session is the committer's reading, and events has what that committer has not confirmed.
	session string
	events  []snapshotmsg.Event

	// held has the contents that have a handle.
	held     []*Content
	activity Activity
}

// record is a change to one path. It has no file if the path was removed.
type record struct {
	seq  int
	path string
	file *File
	role snapshotmsg.Role
}

// Activity sums up the changes.
type Activity struct {
	// Changes counts them all.
	Changes int
	// UnsavedSave says that a file which may be part of a save differs from the base generation.
	UnsavedSave bool
	// Unsaved says that anything at all may differ from it.
	Unsaved bool
}

// New returns the journal of a directory that has the files of its base generation.
func New(rank int, base Files, maxFiles int) *Journal {
	j := &Journal{rank: rank, maxRecords: recordsPerFile * maxFiles}
	j.Reset(base, base, base)
	return j
}

// Reset begins afresh after a restore. atCut is the state that was restored, and onDisk the part of it that the disk now has.
func (j *Journal) Reset(base, atCut, onDisk Files) {
	j.base = base
	j.atCut = pathtree.From(atCut)
	j.onDisk = pathtree.From(onDisk)
	for _, f := range onDisk {
		f.Content.replacedAt = 0
	}
	j.records = nil
	j.cutSeq = j.seq
	j.acceptedSeq = j.seq
	j.EndSession()
	j.recheckUnsaved()
}

// Activity returns the sum of the changes.
func (j *Journal) Activity() Activity { return j.activity }

// OnDisk returns the directory as it is. The caller must not change the map, or keep it.
func (j *Journal) OnDisk() Files { return j.onDisk.Values() }

// Replaced counts the base generation's files that the disk no longer has under their paths.
func (j *Journal) Replaced() (count int) {
	for name, f := range j.base {
		if onDisk := j.OnDisk()[name]; onDisk == nil || onDisk.Content != f.Content {
			count++
		}
	}
	return count
}

// Base returns the directory as the base generation has it. The map never changes.
func (j *Journal) Base() Files { return j.base }

// Observe takes a change to the directory.
func (j *Journal) Observe(o Observation) {
	before, _ := j.onDisk.Get(o.Path)
	if o.Kind == snapshotmsg.Touched && before != nil && before.Stamp.IsFolder() {
		// A folder's times move with all that happens in it, and are no event of their own.
		j.onDisk.Set(o.Path, before.with(o.Stamp))
		return
	}
	j.seq++
	switch o.Kind {
	case snapshotmsg.Written, snapshotmsg.Closed, snapshotmsg.FolderMade:
		j.put(o.Path, j.newFile(o), o.At)
	case snapshotmsg.Touched:
		if before != nil {
			j.put(o.Path, before.with(o.Stamp), o.At)
		}
	case snapshotmsg.Renamed:
		j.rename(o)
	case snapshotmsg.Removed:
		for _, name := range slices.Backward(j.onDisk.Within(o.Path)) {
			j.remove(name, o.At)
		}
	}
	j.publish(o.Event)
	j.count(o)
	if len(j.records) > j.maxRecords {
		j.compact()
		j.EndSession()
	}
}

// Note adds an event of a program's, so that the committer can tell what came before it.
func (j *Journal) Note(kind snapshotmsg.EventKind, at time.Time) {
	j.seq++
	j.publish(snapshotmsg.Event{Kind: kind, At: at})
}

func (f *File) with(stamp Stamp) *File {
	changed := *f
	changed.Stamp = stamp
	return &changed
}

func (j *Journal) newFile(o Observation) *File {
	f := &File{
		Stamp: o.Stamp, Target: o.Target, Content: &Content{Handle: o.Handle, Owner: j.rank},
		Role: o.Role, Open: o.Kind == snapshotmsg.Written, Text: o.Text, Integrity: o.Integrity, Seq: j.seq,
	}
	if o.Kind == snapshotmsg.FolderMade && o.Stamp == (Stamp{}) {
		f.Stamp.Mode = TypeFolder | 0o755
		f.Content.unseen = true
	}
	if o.Handle != 0 {
		j.held = append(j.held, f.Content)
	}
	return f
}

func (j *Journal) put(name string, f *File, at time.Time) {
	if before, _ := j.onDisk.Get(name); before != nil && before.Content != f.Content {
		before.Content.replacedAt = at.UnixNano()
	}
	f.Content.replacedAt = 0
	j.onDisk.Set(name, f)
	// A cut has no use for a file that is half written, so one record of it is enough.
	if last := len(j.records) - 1; last >= 0 && j.records[last].path == name && j.records[last].file != nil && j.records[last].file.isHalfWritten() {
		j.records = j.records[:last]
	}
	j.records = append(j.records, record{j.seq, name, f, f.Role})
}

func (f *File) isHalfWritten() bool { return f.Open && !f.IsLog() }

func (j *Journal) remove(name string, at time.Time) {
	f, _ := j.onDisk.Get(name)
	f.Content.replacedAt = at.UnixNano()
	j.onDisk.Delete(name)
	j.records = append(j.records, record{j.seq, name, nil, f.Role})
}

func (j *Journal) rename(o Observation) {
	for _, name := range j.onDisk.Within(o.Path) {
		f, _ := j.onDisk.Get(name)
		j.remove(name, o.At)
		if name == o.Path && o.Stamp != (Stamp{}) {
			f = f.with(o.Stamp)
			f.Integrity = cmp.Or(o.Integrity, f.Integrity)
			f.Seq = j.seq
		}
		j.put(pathtree.Moved(name, o.Path, o.To), f, o.At)
	}
}

func (j *Journal) count(o Observation) {
	a := &j.activity
	a.Changes++
	a.Unsaved = true
	writesFile := o.Kind != snapshotmsg.Removed && o.Kind != snapshotmsg.FolderMade
	if writesFile && countsAsSave(o.Role, o.Kind == snapshotmsg.Written) {
		a.UnsavedSave = true
	}
}

// countsAsSave includes the logs and databases that have been closed, since a program may save by appending.
func countsAsSave(role snapshotmsg.Role, open bool) bool {
	return role == snapshotmsg.Ordinary || (!open && role != snapshotmsg.EventFile)
}

// recheckUnsaved compares the disk with the base generation.
func (j *Journal) recheckUnsaved() {
	j.activity.Unsaved = false
	j.activity.UnsavedSave = false
	for name, f := range j.OnDisk() {
		if f.Content.displacedIn == 0 && f.differsFrom(j.base[name]) {
			j.activity.Unsaved = true
			if countsAsSave(f.Role, f.Open) && !f.Stamp.IsFolder() {
				j.activity.UnsavedSave = true
			}
		}
	}
	for name, f := range j.base {
		if _, there := j.onDisk.Get(name); !there && f.Content.displacedIn == 0 {
			j.activity.Unsaved = true
		}
	}
}

// compact keeps only the last record of each path.
func (j *Journal) compact() {
	last := map[string]int{}
	for i, r := range j.records {
		last[r.path] = i
	}
	kept := make([]record, 0, len(last))
	for _, i := range slices.Sorted(maps.Values(last)) {
		kept = append(kept, j.records[i])
	}
	j.records = kept
}
