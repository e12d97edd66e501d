package detect

import (
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// logActivity is what has happened since the last cut to the files that are no part of a save: logs and databases.
type logActivity struct {
	// firstAt and lastAt are zero if nothing has.
	firstAt, lastAt time.Time
	// database says that a database has changed.
	database bool
	// closedLog says that the last change to a log other than TensorBoard's was to close it, at closedLogAt.
	closedLog   bool
	closedLogAt time.Time
}

func (d *Detector) logWritten(e event) {
	m := d.members[e.rank]
	// A file is known to be a log only once it has been appended to.
	if w := d.volume.holdingOf(e.Path, e.rank).write; w != nil && !w.dropped {
		d.drop(w)
		d.rhythm.leaveOut(w.name)
	}
	role := e.Role
	if role == snapshotmsg.Ordinary {
		role = snapshotmsg.Log
	}
	if e.Kind == snapshotmsg.Closed && m.stayOpen[e.Path] {
		delete(m.stayOpen, e.Path)
		m.stayedOpen[e.Path] = true
	}
	d.volume.add(e.Path, holding{rank: e.rank, role: role})
	d.noteLogChange(e.at)
	d.logs.database = d.logs.database || role == snapshotmsg.Database
	if role == snapshotmsg.Log {
		d.logs.closedLog = e.Kind == snapshotmsg.Closed && !d.stopped()
		d.logs.closedLogAt = e.at
	}
}

func (d *Detector) noteLogChange(at time.Time) {
	if d.logs.firstAt.IsZero() {
		d.logs.firstAt = at
	}
	d.logs.lastAt = at
}

// leaveOut takes a name out of its series.
func (r *rhythm) leaveOut(n name) {
	s := r.seriesOf[n]
	if s == nil {
		return
	}
	delete(s.shape, n)
	delete(r.seriesOf, n)
	if len(s.shape) == 0 {
		r.forget(s)
	}
}

// openWrites returns the files that are being written and could be no part of a save. Those that were saved with others, or more than once, always are.
func (d *Detector) openWrites() (open []*write) {
	for _, rank := range d.Ranks {
		byPath := d.members[rank].open
		for _, file := range slices.Sorted(maps.Keys(byPath)) {
			if s := d.rhythm.seriesOf[byPath[file].name]; s == nil || (s.timesSaved < 2 && len(s.shape) == 1) {
				open = append(open, byPath[file])
			}
		}
	}
	return open
}

// releaseOpenFiles finds the files that have stayed open through a whole save, and so are no part of it.
// lead is how long before the save such a file must have been opened, unless it is text.
func (d *Detector) releaseOpenFiles(save []*write, now time.Time, lead time.Duration) {
	_, save = splitPrologue(save)
	began := save[0].beganAt
	ended := lastActiveAt(save)
	for _, w := range d.openWrites() {
		if w.firstStep > save[0].firstStep {
			continue
		}
		isLog := w.text && (began.Sub(w.beganAt) >= min(lead, burstGap) || w.changedAt.Sub(ended) >= shortQuiet)
		// A large file that is being written fast may well outlast a small save.
		age := max(now.Sub(w.beganAt), time.Millisecond)
		growth := float64(w.size-w.firstSize) * float64(now.Sub(began)) / float64(age)
		if isLog || (began.Sub(w.beganAt) >= lead && vouchesFor(totalSize(save), int64(growth))) {
			d.releaseOpenFile(w)
		}
	}
}

// releaseOpenTables takes a table that has been open for the quiet time for a log.
func (d *Detector) releaseOpenTables() {
	for _, w := range d.openWrites() {
		if tableName.MatchString(w.path) && d.now.Sub(w.beganAt) >= d.Quiet {
			d.releaseOpenFile(w)
		}
	}
}

func (d *Detector) releaseOpenFile(w *write) {
	d.drop(w)
	d.rhythm.leaveOut(w.name)
	d.members[w.rank].stayOpen[w.path] = true
	d.volume.add(w.path, holding{rank: w.rank, role: snapshotmsg.Log})
	d.noteLogChange(d.now)
}

// onlyLogsChanged reports whether logs or databases have changed since the last cut, and no save has begun.
func (d *Detector) onlyLogsChanged() bool {
	return !d.logs.firstAt.IsZero() && len(d.proposals) == 0 && !d.uncut && !slices.ContainsFunc(d.writes, func(w *write) bool { return !w.dropped })
}

// logsWereQuiet reports whether a log has been closed and left alone, as the file of a program that saves by appending is.
func (d *Detector) logsWereQuiet() bool {
	return d.logs.closedLog && d.now.Sub(d.logs.closedLogAt) >= d.Quiet
}

func (d *Detector) cutLogsIfDue() {
	interval := logInterval
	// Each commit to a database is a save.
	if d.logs.database {
		interval = d.Quiet
	}
	if (d.logsWereQuiet() || d.now.Sub(d.logs.firstAt) >= interval) && d.onlyLogsChanged() {
		d.cutLogs(d.logsWereQuiet())
	}
}

// cutLogs cuts the logs and databases as they are now, and all else as it was in the last cut.
func (d *Detector) cutLogs(resumable bool) {
	cut := &Cut{At: d.now, Resumable: resumable || d.logs.database, Members: map[int]*snapshotmsg.Cut{}, Shapes: d.cutShapes}
	for _, rank := range d.Ranks {
		m := d.members[rank]
		cut.Members[rank] = &snapshotmsg.Cut{Position: m.cut, LogsThrough: m.handled, SaveBegan: m.saveBegan, StayOpen: m.filesThatStayOpen()}
	}
	d.logs = logActivity{}
	d.offer(cut)
}

func (m *member) filesThatStayOpen() []string {
	files := slices.AppendSeq(slices.Collect(maps.Keys(m.stayOpen)), maps.Keys(m.stayedOpen))
	slices.Sort(files)
	return slices.Compact(files)
}
