package detect

import (
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// write is one time that a member has written an ordinary file.
type write struct {
	name
	// path is where the file was written, or where it was renamed to when it was complete.
	path string
	// key is the name under which the write is in Detector.setUnfinished.
	key      name
	sighting *sighting

	// firstStep and lastStep are the indexes of its events in the trail. firstSeq and lastSeq are those in its member's journal.
	firstStep, lastStep int
	firstSeq, lastSeq   int
	// beganAt is when the file was opened, changedAt when it was last written to, and endedAt when it was closed or renamed.
	beganAt, changedAt, endedAt time.Time
	firstSize, size             int64
	text                        bool
	integrity                   snapshotmsg.Integrity

	open, wasSeenOpen bool
	// stalled says that the file lay open and unchanged for the quiet time before it was closed, as when a hung writer is killed.
	stalled bool
	// secondPass says that it replaced a write of the same file that had only just ended.
	secondPass bool
	// found says that it was written before the session began, or before that had shown where saves begin.
	// partial says that its save is not known to be whole.
	found, partial bool
	// gone says that the file has since been removed, or moved out of the way.
	gone bool
	// settled says that its save is known to have ended.
	settled bool
	// dropped says that it has turned out to be no part of a save.
	dropped bool
}

// lastActiveAt returns when the program last did something to the file.
func (w *write) lastActiveAt() time.Time { return latest(w.changedAt, w.endedAt) }

func totalSize(writes []*write) (bytes int64) {
	for _, w := range writes {
		bytes += w.size
	}
	return bytes
}

func lastActiveAt(writes []*write) (at time.Time) {
	for _, w := range writes {
		at = latest(at, w.lastActiveAt())
	}
	return at
}

func (d *Detector) existing(e event) {
	d.volume.add(e.Path, holding{rank: e.rank, folder: e.Folder, role: e.Role})
	if !e.Folder && e.Role == snapshotmsg.Ordinary {
		d.rhythm.sight(name{e.rank, patternOf(e.Path)}, e.Path)
	}
}

// written handles a change to a file, which may be its last.
func (d *Detector) written(e event) {
	m := d.members[e.rank]
	if e.Role != snapshotmsg.Ordinary || m.stayOpen[e.Path] {
		d.logWritten(e)
		return
	}
	w := m.open[e.Path]
	isNew := false
	if h := d.volume.holdingOf(e.Path, e.rank); w == nil && e.Appended && h.write != nil && !h.write.settled {
		w = h.write
	}
	if w == nil {
		w = d.newWrite(e, e.Path)
		isNew = true
		m.lastOpened = e.Seq
		delete(m.stayedOpen, e.Path)
	}
	if e.Kind == snapshotmsg.Closed && w.open {
		w.stalled = e.Size == w.size && e.Size > 0 && e.at.Sub(w.changedAt) >= d.Quiet
	}
	if e.Kind == snapshotmsg.Written || e.Size != w.size {
		w.changedAt = e.at
	}
	w.size = e.Size
	w.text = e.Text
	w.integrity = e.Integrity
	w.open = e.Kind == snapshotmsg.Written
	if w.open {
		w.wasSeenOpen = true
		m.open[e.Path] = w
	} else {
		delete(m.open, e.Path)
		d.markEnd(w, e)
	}
	if isNew {
		d.volume.add(e.Path, holding{rank: e.rank, write: w})
		w.sighting = d.rhythm.sight(w.name, w.path)
		d.place(w)
	}
	if !w.open && !e.Found && d.isLastFile(w.path) {
		d.cutIfProven(w)
	}
}

func (d *Detector) newWrite(e event, file string) *write {
	w := &write{
		name: name{e.rank, patternOf(file)}, path: file,
		firstStep: d.lastStep(), firstSeq: e.Seq, beganAt: e.at, changedAt: e.at, firstSize: e.Size, size: e.Size, found: e.Found,
	}
	d.writes = append(d.writes, w)
	d.members[e.rank].opened = append(d.members[e.rank].opened, w)
	return w
}

// keyOf returns what a write has in common with its counterpart in other saves, going by the name that it will most likely end with.
func (r *rhythm) keyOf(w *write) name {
	final := temporarySuffix.ReplaceAllString(w.path, "")
	n := w.name
	if final != w.path {
		n.pattern = patternOf(final)
	}
	return name{w.rank, (r.steps[n] | namedSteps(n.pattern)).identity(final)}
}

// markEnd notes the event with which a write has ended, so far.
func (d *Detector) markEnd(w *write, e event) {
	w.lastStep = d.lastStep()
	w.endedAt = e.at
	if e.rank == w.rank {
		w.lastSeq = e.Seq
	}
}

// drop takes a write for no part of any save.
func (d *Detector) drop(w *write) {
	w.dropped = true
	w.open = false
	d.unindex(w)
	if m := d.members[w.rank]; m.open[w.path] == w {
		delete(m.open, w.path)
	}
	for len(d.writes) > 0 && d.writes[len(d.writes)-1].dropped {
		d.writes = d.writes[:len(d.writes)-1]
	}
}

func (d *Detector) unindex(w *write) {
	if d.setUnfinished[w.key] != w {
		return
	}
	delete(d.setUnfinished, w.key)
	// A map keeps the room that it once needed.
	if len(d.setUnfinished) == 0 {
		d.setUnfinished = map[name]*write{}
	}
}

// writesBefore returns the writes that were opened before one.
func (d *Detector) writesBefore(w *write) []*write {
	end, _ := slices.BinarySearchFunc(d.writes, w.firstStep, func(other *write, step int) int { return other.firstStep - step })
	return d.writes[:end:end]
}
