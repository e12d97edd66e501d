package journal

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// Events returns the events after one that a committer has received. It reports false if the session has had to end.
// A session that is new begins with the directory's state. The caller must not change the events.
func (j *Journal) Events(session string, received int) (events []snapshotmsg.Event, ok bool) {
	if session != j.session {
		if received > 0 {
			return nil, false
		}
		j.beginSession(session)
	}
	start, _ := slices.BinarySearchFunc(j.events, received+1, func(e snapshotmsg.Event, seq int) int { return e.Seq - seq })
	j.events = j.events[start:]
	if len(j.events) == 0 {
		j.events = nil
	}
	return j.events, true
}

// InSession reports whether a committer's reading is the present one.
func (j *Journal) InSession(session string) bool { return session != "" && session == j.session }

// EndSession makes the committer begin anew, because some events have been missed.
func (j *Journal) EndSession() {
	j.session = ""
	j.events = nil
}

func (j *Journal) publish(e snapshotmsg.Event) {
	if len(j.events) > j.maxRecords {
		j.EndSession()
	}
	if j.session != "" {
		e.Seq = j.seq
		j.events = append(j.events, e)
	}
}

// beginSession tells of the member's own files: first those that a snapshot has, and then the others.
func (j *Journal) beginSession(session string) {
	j.EndSession()
	j.session = session
	j.compact()
	recorded := map[string]bool{}
	for _, r := range j.records {
		recorded[r.path] = true
	}

	atCut := j.atCut.Values()
	oldestFirst := func(a, b string) int {
		return cmp.Or(cmp.Compare(atCut[a].Stamp.Modified, atCut[b].Stamp.Modified), strings.Compare(a, b))
	}
	var unsaved []record
	untold := j.untoldRemovals()
	for _, name := range slices.SortedFunc(maps.Keys(atCut), oldestFirst) {
		switch f := atCut[name]; {
		case untold[name] || (f.Content.Owner != j.rank && !f.Stamp.IsFolder()):
		// The cut that had it came to nothing.
		case f.Seq > j.acceptedSeq && !f.Stamp.IsFolder() && !recorded[name]:
			unsaved = append(unsaved, record{path: name, file: f, role: f.Role})
		default:
			j.seq++
			j.publish(snapshotmsg.Event{Kind: snapshotmsg.Existing, Path: name, Folder: f.Stamp.IsFolder(), Size: f.Stamp.Size, Role: f.Role})
		}
	}
	j.records = append(unsaved, j.records...)
	slices.SortStableFunc(j.records, func(a, b record) int { return cmp.Compare(a.changedAt(), b.changedAt()) })
	for i := range j.records {
		j.seq++
		j.records[i].seq = j.seq
		if !untold[j.records[i].path] {
			j.publish(j.records[i].event(atCut))
		}
	}
}

// untoldRemovals returns the member's own files that have gone since the last cut, but for the last few.
// Those tell the committer as much as all would, and any cut that has them has the others.
func (j *Journal) untoldRemovals() map[string]bool {
	const told = 1000
	untold := map[string]bool{}
	removals := 0
	for _, r := range slices.Backward(j.records) {
		if f := j.atCut.Values()[r.path]; r.file == nil && f != nil && f.Content.Owner == j.rank && !f.Stamp.IsFolder() {
			removals++
			if removals > told {
				untold[r.path] = true
			}
		}
	}
	return untold
}

// changedAt is zero for a removal and for a folder, which so come before the files.
func (r record) changedAt() int64 {
	if r.file == nil || r.file.Stamp.IsFolder() {
		return 0
	}
	return r.file.Stamp.Changed
}

func (r record) event(atCut Files) snapshotmsg.Event {
	e := snapshotmsg.Event{At: time.Unix(0, r.changedAt()), Found: true, Path: r.path, Role: r.role}
	switch f := r.file; {
	case f == nil:
		e.Kind = snapshotmsg.Removed
		e.Folder = atCut[r.path] != nil && atCut[r.path].Stamp.IsFolder()
		return e
	case f.Stamp.IsFolder():
		e.Kind = snapshotmsg.FolderMade
		e.Folder = true
		return e
	case f.Open:
		e.Kind = snapshotmsg.Written
	default:
		e.Kind = snapshotmsg.Closed
	}
	e.Size = r.file.Stamp.Size
	e.Text = r.file.Text
	e.Integrity = r.file.Integrity
	return e
}
