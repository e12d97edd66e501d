package detect

import (
	"cmp"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// event is one member's event, in the order of all members'.
type event struct {
	snapshotmsg.Event
	rank int
	// at is its place in that order, which may be a little after its own time.
	at time.Time
}

// inbox merges the members' events.
type inbox struct {
	waiting []event
	// latest has, by rank, the place of the last event that has been taken.
	latest map[int]time.Time
}

func (in *inbox) add(e event) { in.waiting = append(in.waiting, e) }

// take removes the events up to a time and returns them in order. Each member's keep their own order.
//
// A program concludes a save only after a barrier, but by the members' clocks that may seem to come just before another
// member's last write. So an event that may conclude a save is placed later by the slack.
func (in *inbox) take(through time.Time, slack time.Duration, mayConclude func(event) bool) []event {
	if in.latest == nil {
		in.latest = map[int]time.Time{}
	}
	var due, later []event
	heldBack := map[int]bool{}
	for _, e := range in.waiting {
		e.at = e.At
		if mayConclude(e) {
			e.at = e.at.Add(slack)
		}
		e.at = latest(e.at, in.latest[e.rank])
		if heldBack[e.rank] || e.at.After(through) {
			heldBack[e.rank] = true
			later = append(later, e)
			continue
		}
		in.latest[e.rank] = e.at
		due = append(due, e)
	}
	in.waiting = later
	slices.SortStableFunc(due, func(a, b event) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.rank, b.rank)) })
	return due
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (d *Detector) mayConclude(e event) bool {
	switch e.Kind {
	case snapshotmsg.Renamed:
		return e.Folder || d.isLastFile(e.To)
	case snapshotmsg.Closed:
		return d.isLastFile(e.Path)
	}
	return false
}

// isLastFile reports whether a save may end with a file.
func (d *Detector) isLastFile(file string) bool {
	if d.Marker != "" {
		return format.IsMarker(file, d.Marker)
	}
	return format.MayEndSave(file)
}
