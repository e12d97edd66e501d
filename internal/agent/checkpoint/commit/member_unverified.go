package commit

import (
	"fmt"
	"maps"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// unverifiedFiles are those that no generation holds, and that would otherwise be lost to a restore or with the pod.
type unverifiedFiles struct {
	// setAside has what restores have removed since the last generation, by attempt.
	setAside []fileSet
	// uploading is the set that is on its way to the store.
	uploading *fileSet

	// committed says that a save of the present attempt is in a generation.
	committed bool
	// listing says that the directory is being listed for the last time, leaving that the last uploads have begun, and done that they have ended.
	listing, leaving, done bool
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

func (u *unverifiedFiles) beginAttempt() { u.committed = false }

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
// It returns none if all are streams, of which a restore only cuts off the end.
func (m *Member) unsavedFiles(target journal.Files) fileSet {
	set := fileSet{attempt: m.memory.Started, files: journal.Files{}}
	worthKeeping := false
	for name, f := range m.journal.OnDisk() {
		isHeld := f.Stamp.Kind() == checkpoint.File && (f.Content.Handle != 0 || f.Stamp.Size == 0)
		if kept := target[name]; isHeld && !f.Content.Stored && !format.IsEventFile(name) && (kept == nil || kept.Content != f.Content) {
			set.files[name] = f
			worthKeeping = worthKeeping || !f.IsStream() || kept == nil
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
	m.unverified.committed = true
	m.unverified.setAside = nil
}

func (m *Member) uploadUnverifiedIfDue() {
	u := &m.unverified
	switch last := len(u.setAside) - 1; {
	case u.uploading != nil || u.done || m.Lasts():
	case !u.listing && m.committerNeedsNothing():
		u.listing = true
		m.perform(List{}, m.setLastFilesAside)
	case u.leaving && last < 0:
		u.done = true
	case u.leaving:
		set := u.setAside[last]
		u.setAside = u.setAside[:last]
		m.uploadUnverified(set)
	}
}

func (m *Member) setLastFilesAside(listed Result) {
	u := &m.unverified
	u.leaving = true
	m.takeListing(listed, nil, 0)
	// An interruption often leaves half a save. That is not worth delaying the pod's replacement if saves do reach the store.
	jobEnded := slices.ContainsFunc(m.Containers, func(name string) bool { return m.programs.latest[name].JobEnded })
	if set := m.unsavedFiles(m.journal.Base()); len(set.files) > 0 && !m.memory.Abandoned && (jobEnded || !u.committed) {
		u.setAside = append(u.setAside, set)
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
		// With the store away, each further try would only hold up the pod's end.
		if r.Err != nil {
			u.setAside = nil
		}
	})
}
