package commit

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// unverifiedFiles are those that no generation holds, and that would otherwise be lost to a restore or with the pod.
type unverifiedFiles struct {
	// setAside has what restores have removed since the last generation, by attempt.
	setAside []fileSet
	// uploading is the set that is on its way to the store. uploaded has the names of those that got there.
	uploading *fileSet
	uploaded  []string

	// requested says that the committer cannot find the end of a save. nextAt paces the uploads that follow from that.
	requested bool
	nextAt    time.Time
	// committed says that a save of the present attempt is in a generation.
	committed bool
	// leaving says that the last uploads have begun, and done that they have ended.
	leaving, done bool
}

// fileSet is the unsaved files of one attempt.
type fileSet struct {
	attempt protocol.AttemptID
	files   journal.Files
}

func (s fileSet) bytes() (total int64) {
	for _, f := range s.files {
		total += f.Stamp.Size
	}
	return total
}

func (u *unverifiedFiles) beginAttempt() {
	u.committed = false
	u.requested = false
}

func (u *unverifiedFiles) files() (all []journal.Files) {
	for _, set := range u.setAside {
		all = append(all, set.files)
	}
	if u.uploading != nil {
		all = append(all, u.uploading.files)
	}
	return all
}

// unsavedFiles returns the files on the disk that no generation holds and that a target lacks.
// It returns none if all are logs, of which a restore only cuts off the end.
func (m *Member) unsavedFiles(target journal.Files) fileSet {
	set := fileSet{attempt: m.memory.Started, files: journal.Files{}}
	worthKeeping := false
	for name, f := range m.journal.OnDisk() {
		isHeld := f.Stamp.Kind() == checkpoint.File && (f.Content.Handle != 0 || f.Stamp.Size == 0)
		if kept := target[name]; isHeld && !f.Content.Stored && f.Role != snapshotmsg.EventFile && (kept == nil || kept.Content != f.Content) {
			set.files[name] = f
			worthKeeping = worthKeeping || !f.IsLog() || kept == nil
		}
	}
	if !worthKeeping {
		clear(set.files)
	}
	return set
}

// setAside keeps what a restore is about to remove, and tells the committer.
func (m *Member) setAside(c *call, target journal.Files) {
	u := &m.unverified
	if set := m.unsavedFiles(target); len(set.files) > 0 && !slices.ContainsFunc(u.setAside, func(s fileSet) bool { return s.attempt == set.attempt }) {
		if len(u.setAside) == maxSetAside {
			smallest := slices.MinFunc(u.setAside, func(a, b fileSet) int { return int(min(max(a.bytes()-b.bytes(), -1), 1)) })
			u.setAside = slices.DeleteFunc(u.setAside, func(s fileSet) bool { return s.attempt == smallest.attempt })
		}
		u.setAside = append(u.setAside, set)
	}
	// A restore may have to be repeated, and then finds nothing more.
	if last := len(u.setAside) - 1; last >= 0 && u.setAside[last].attempt == m.memory.Started {
		c.answer.SetAside = len(u.setAside[last].files)
		c.answer.Example = slices.Min(slices.Collect(maps.Keys(u.setAside[last].files)))
	}
}

// dropUnverified runs when a generation has a newer save than any file that was set aside.
func (m *Member) dropUnverified() {
	u := &m.unverified
	u.committed = true
	u.setAside = nil
	for _, name := range u.uploaded {
		m.perform(DeleteUnverified{name}, func(Result) {})
	}
	u.uploaded = nil
}

func (m *Member) uploadUnverifiedIfDue() {
	u := &m.unverified
	if u.uploading != nil || u.done {
		return
	}
	if !u.leaving && m.committerNeedsNothing() {
		u.leaving = true
		// An interruption often leaves half a save. That is not worth delaying the pod's replacement if saves do reach the store.
		jobEnded := slices.ContainsFunc(m.Containers, func(name string) bool { return m.programs.latest[name].JobEnded })
		if set := m.unsavedFiles(m.journal.Base()); len(set.files) > 0 && !m.memory.Abandoned && (jobEnded || !u.committed) {
			u.setAside = append(u.setAside, set)
		}
	}
	switch last := len(u.setAside) - 1; {
	case u.leaving && last < 0:
		u.done = true
	case u.leaving:
		set := u.setAside[last]
		u.setAside = u.setAside[:last]
		m.uploadUnverified(set)
	case u.requested && !m.now.Before(u.nextAt):
		u.nextAt = m.now.Add(unverifiedInterval)
		if set := m.unsavedFiles(m.journal.Base()); len(set.files) > 0 {
			m.uploadUnverified(set)
		}
	}
}

func (m *Member) uploadUnverified(set fileSet) {
	u := &m.unverified
	u.uploading = &set
	const epochDigits = 8
	name := fmt.Sprintf("%s-attempt-%d-rank-%d", protocol.Shorten(set.attempt.Epoch, epochDigits), set.attempt.Number, m.Rank)
	header := checkpoint.Generation{Taken: m.now.UTC(), Namespace: m.Namespace, Job: m.Job, Run: m.Run, Attempt: set.attempt.Number, Members: 1, Evidence: checkpoint.Unverified}
	m.perform(UploadUnverified{Name: name, Header: header, Files: m.sources(set.files, slices.Sorted(maps.Keys(set.files)))}, func(r Result) {
		u.uploading = nil
		if r.Err == nil && !slices.Contains(u.uploaded, name) {
			u.uploaded = append(u.uploaded, name)
		}
		// With the store away, each further try would only hold up the pod's end.
		if r.Err != nil && u.leaving {
			u.setAside = nil
		}
	})
}
