package commit

import (
	"fmt"
	"path"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/poll"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// This file is what a member does on a shared volume. All but look, prove and divide are for any member, and need no knowledge of the folder.

func (m *Member) findWriting(c *call) {
	m.performFor(c, FindWriting{}, func(r Result) {
		c.answer.Writing = r.Writing
		m.finishCall(c, nil)
	})
}

func (m *Member) look(c *call) {
	m.performFor(c, Sync{Look{Writing: &poll.Writing{Paths: c.request.Writing}}}, func(r Result) {
		m.takeFolder(r.Folder)
		m.finishCall(c, nil)
	})
}

func (m *Member) prove(c *call) {
	m.performFor(c, Prove{c.request.SnapshotID}, func(Result) {
		c.answer.Sights = []Sight{{Path: ProofPath(c.request.SnapshotID)}}
		m.finishCall(c, nil)
	})
}

// ProofPath returns the file by which the members see that they share the volume. Its name is new each time, so that no cache has it.
func ProofPath(id string) string { return checkpoint.StateFolder + "/proofs/" + id }

func (m *Member) see(c *call) {
	m.performFor(c, See{c.request.Sights, c.request.Patience}, func(r Result) {
		if r.Unseen != "" {
			m.finishCall(c, refusal(r.Unseen))
			return
		}
		m.finishCall(c, nil)
	})
}

// divide lists the files of a snapshot that are to be read where they are.
func (m *Member) divide(c *call) {
	m.withChanges(c, func(s *heldSnapshot, changed, _ []string, _ *checkpoint.Generation) {
		if lost := s.FirstLost(changed); lost != "" {
			m.finishCall(c, fmt.Errorf("%s %w", detect.Shown(lost), ErrOverwritten))
			return
		}
		pathOnDisk := m.journal.PathOnDisk()
		alike := latestAlike(m.journal.Base())
		for _, name := range changed {
			f := s.Files[name]
			if f.Content.Handle != track.InPlace || f.Content.Stored || f.Entry(name).Size == 0 {
				continue
			}
			at := pathOnDisk(f.Content)
			part := Part{Name: name, Sight: Sight{Path: at, Size: f.Stamp.Size, Modified: m.journal.OnDisk()[at].Stamp.Modified, Fingerprint: f.Content.Fingerprint}}
			if before := alike[likeness(name)]; before != nil {
				part.Known = before.Content.Pieces
			}
			c.answer.Parts = append(c.answer.Parts, part)
		}
		m.finishCall(c, nil)
	})
}

// likeness is the same for a file and for the one that takes its place in the next save's folder.
func likeness(name string) string { return path.Join(detect.Name(path.Dir(name)), path.Base(name)) }

func latestAlike(files journal.Files) journal.Files {
	alike := journal.Files{}
	for name, f := range files {
		if other := alike[likeness(name)]; other == nil || other.Stamp.Modified < f.Stamp.Modified {
			alike[likeness(name)] = f
		}
	}
	return alike
}

func (m *Member) send(c *call) {
	r := c.request
	m.performFor(c, Send{Target: targetOf(r), Parts: r.Parts}, func(sent Result) {
		c.answer.Pieces = sent.Pieces
		m.finishCall(c, nil)
	})
}

func (m *Member) fetch(c *call) {
	m.performFor(c, Fetch{c.request.Wants}, func(Result) { m.finishCall(c, nil) })
}
