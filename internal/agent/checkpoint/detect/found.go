package detect

import (
	"fmt"
	"path"
	"slices"
)

// This file is for a session that begins in the middle of an attempt, as after a sidecar's restart. The members then tell of
// the unsaved files that they have found, in order of their times. Whatever those files have replaced is gone, so no cut may
// fall among them, and they do not show where in its cycle the program is.

// afterFoundFiles runs once the last of them has been handled.
func (d *Detector) afterFoundFiles() {
	if !d.amongFoundFiles {
		return
	}
	d.amongFoundFiles = false
	found := pending(d.writes)
	if len(found) == 0 || d.unpublishedFoundFile(found) != nil {
		return
	}
	newest := lastActiveAt(found)
	if i := slices.IndexFunc(found, func(w *write) bool { return d.isLastFile(w.path) && !w.open && newest.Sub(w.endedAt) <= d.slack }); i >= 0 {
		d.cutIfProven(found[i])
	}
}

func writtenUnseen(w *write) string {
	return fmt.Sprintf("rank %d wrote %s while a sidecar was away, so it is not known which save that belongs to", w.rank, Shown(w.path))
}

// unpublishedFoundFile returns one in a folder with a temporary name. Another member may have renamed that unseen.
func (d *Detector) unpublishedFoundFile(writes []*write) *write {
	for _, w := range writes {
		if w.found && len(d.Ranks) > 1 && hasTemporaryPart(path.Dir(w.path)) {
			return w
		}
	}
	return nil
}

// findRhythm runs when a found file is written again. The next save has begun after the longest pause since that file.
// What came before may be a part of a save, so it teaches no shape and ends no cut.
func (d *Detector) findRhythm(earlier, repeat *write) {
	before := pending(d.writesBefore(repeat))
	since := append(before[max(slices.Index(before, earlier), 0):], repeat)
	index, _ := longestGap(since)
	first := since[max(index, 1)]
	// Of a found file only the end is known, so what looks like a pause before it may have been its writing. The next cycle will tell.
	isUnclear := first.found
	if isUnclear {
		first = repeat
	}
	for _, w := range pending(d.writesBefore(first)) {
		if !w.open {
			w.settled = true
			w.partial = true
			d.unindex(w)
		}
	}
	for _, w := range d.writes {
		w.found = w.found && w.firstStep < first.firstStep
	}
	repeat.found = isUnclear
}

// unreplacedPart returns a file of a save that may not be whole, unless a later save follows it among some writes.
func (d *Detector) unreplacedPart(included []*write) *write {
	for _, w := range slices.Backward(included) {
		if w.partial {
			return w
		}
		if !w.dropped {
			return nil
		}
	}
	return nil
}
