package commit

import (
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/gitignore"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

const errLostTrack = refusal("a member's sidecar has been restarted, and has lost track of its files; the next attempt mends that")

func (m *Member) upload(c *call) {
	m.withGeneration(c, max(m.memory.Base, c.request.Base), func(base *checkpoint.Generation) {
		s := m.held(c.request.SnapshotID)
		if s == nil {
			m.finishCall(c, errForgotten)
			return
		}
		c.reads = s.Files
		changed, deleted := m.journal.Diff(s.Snapshot)
		if base.Number != m.memory.Base {
			missed, err := m.deletedSinceMissed(base, s.Files, changed)
			if err != nil {
				m.finishCall(c, err)
				return
			}
			deleted = append(deleted, missed...)
		}
		sources := m.sources(s.Files, slices.Concat(changed, m.pathsOfLostPieces(s.Files, changed, base, c.request.LostObjects)))
		m.performFor(c, Upload{Number: c.request.Generation, Files: sources, Base: base, Lost: c.request.LostObjects}, func(r Result) {
			s.uploaded = r.Entries[:len(changed)]
			c.answer.Changes = checkpoint.Changes{Rank: m.Rank, Written: s.uploaded, Deleted: deleted}
			c.answer.Reuploaded = piecesOf(r.Entries[len(changed):])
			for _, name := range changed {
				if s.isInLastSave(c.reads[name]) {
					c.answer.Latest = append(c.answer.Latest, name)
				}
			}
			m.finishCall(c, nil)
		})
	})
}

// deletedSinceMissed is for a sidecar that was restarted just as a generation was committed, and knows only the one before.
// It returns the paths that the member gave that generation, and no longer has.
func (m *Member) deletedSinceMissed(missed *checkpoint.Generation, files journal.Files, changed []string) (deleted []string, err error) {
	type version struct {
		name           string
		size, modified int64
	}
	written := map[version]bool{}
	for _, name := range changed {
		written[version{path.Base(name), files[name].Stamp.Size, files[name].Stamp.Modified}] = true
	}
	// A folder goes only if no other member has anything in it.
	used := map[string]bool{}
	for _, e := range slices.Backward(missed.Entries) {
		if e.Rank != m.Rank || files[e.Path] != nil || used[e.Path] {
			used[e.Path] = true
			used[path.Dir(e.Path)] = true
			continue
		}
		// Another member may have renamed its folder, which this disk has yet to follow.
		if e.Kind == checkpoint.File && written[version{path.Base(e.Path), e.Size, e.Time.UnixNano()}] {
			return nil, errLostTrack
		}
		deleted = append(deleted, e.Path)
	}
	// Deleting a path takes it from every member.
	return slices.DeleteFunc(deleted, func(name string) bool { return used[name] }), nil
}

func (m *Member) repair(c *call) {
	m.withGeneration(c, m.memory.Base, func(base *checkpoint.Generation) {
		sources := m.sources(m.journal.Base(), m.pathsOfLostPieces(m.journal.Base(), nil, base, c.request.LostObjects))
		m.performFor(c, Upload{Number: c.request.Generation, Files: sources, Base: base, Lost: c.request.LostObjects}, func(r Result) {
			c.answer.Reuploaded = piecesOf(r.Entries)
			m.finishCall(c, nil)
		})
	})
}

func piecesOf(entries []checkpoint.Entry) (pieces []checkpoint.Piece) {
	for _, e := range entries {
		pieces = append(pieces, e.Pieces...)
	}
	return pieces
}

// sources says where the bytes of some files are.
func (m *Member) sources(files journal.Files, paths []string) Sources {
	pathOnDisk := m.journal.PathOnDisk()
	sources := Sources{Entries: make([]checkpoint.Entry, len(paths)), handles: make([]track.Handle, len(paths)), onDisk: map[int]Source{}}
	for i, name := range paths {
		f := files[name]
		sources.Entries[i] = f.Entry(name)
		sources.handles[i] = f.Content.Handle
		if f.Stamp.IsFolder() {
			sources.Entries[i].Rank = m.Rank
		}
		if f.Content.Handle != 0 || sources.Entries[i].Size == 0 {
			continue
		}
		if at := pathOnDisk(f.Content); at != "" {
			sources.onDisk[i] = Source{Path: at, Stamp: m.journal.OnDisk()[at].Stamp}
		}
	}
	return sources
}

// pathsOfLostPieces returns the unchanged files on the disk that have pieces which the store has lost.
func (m *Member) pathsOfLostPieces(files journal.Files, changed []string, base *checkpoint.Generation, lostObjects map[string]bool) []string {
	if len(lostObjects) == 0 {
		return nil
	}
	lost := map[string]bool{}
	for _, e := range base.Entries {
		for _, piece := range e.Pieces {
			if lostObjects[piece.Object] {
				lost[piece.SHA256] = true
			}
		}
	}
	pathOnDisk := m.journal.PathOnDisk()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		content := files[name].Content
		_, isChanged := slices.BinarySearch(changed, name)
		return isChanged || !slices.ContainsFunc(content.Pieces, func(p checkpoint.Piece) bool { return lost[p.SHA256] }) || pathOnDisk(content) == ""
	})
}

// committed goes on from a generation that now exists. Only now does the disk lose what other members have deleted.
func (m *Member) committed(c *call) {
	m.withGeneration(c, c.request.Generation, func(g *checkpoint.Generation) {
		i := slices.IndexFunc(m.snapshots, func(s *heldSnapshot) bool { return s.ID == c.request.SnapshotID })
		if i < 0 {
			m.finishCall(c, errForgotten)
			return
		}
		s := m.snapshots[i]
		m.snapshots = slices.Delete(m.snapshots, 0, i+1)
		tidyings := m.journal.Commit(s.Snapshot, s.uploaded, g, convert(m.snapshots, func(s *heldSnapshot) *journal.Snapshot { return s.Snapshot }))
		m.memory.Base = g.Number
		m.memory.BaseSnapshotID = s.ID
		m.memory.BaseIsSave = g.Evidence != checkpoint.ByCrash
		m.compareWithView(g)
		if !g.IsInterim() {
			m.dropUnverified()
		}
		m.freeBytes()
		m.tidy(tidyings, func() {
			m.storeMemory(m.memory, func() { m.finishCall(c, nil) })
		})
	})
}

// tidy ignores failures: a file that stays is left out of later generations all the same.
func (m *Member) tidy(tidyings []journal.Tidying, then func()) {
	if len(tidyings) == 0 {
		then()
		return
	}
	m.perform(Tidy{tidyings}, func(r Result) {
		for _, t := range tidyings {
			if stamp, done := r.Stamps[t.Path]; done {
				m.journal.Tidied(t, stamp)
			}
		}
		then()
	})
}

// view yields what a restore of a generation would give this member.
func (m *Member) view(g *checkpoint.Generation) iter.Seq[checkpoint.Entry] {
	return func(yield func(checkpoint.Entry) bool) {
		for e := range g.InView(m.Rank, m.Own) {
			if !gitignore.Patterns(m.Ignore).Cover(e.Path, e.Kind == checkpoint.Folder) && !yield(e) {
				return
			}
		}
	}
}

// compareWithView finds out whether a restore would have to download anything, and whether that would fit.
func (m *Member) compareWithView(g *checkpoint.Generation) {
	m.hasWholeView = true
	bytes := int64(0)
	for e := range m.view(g) {
		bytes += e.Size
		if f := m.journal.Base()[e.Path]; e.Kind != checkpoint.Folder && !format.IsEventFile(e.Path) && (f == nil || !e.SameContent(f.Entry(e.Path))) {
			m.hasWholeView = false
		}
	}
	m.storageWarning = ""
	if m.StorageLimit > 0 && !m.hasWholeView && float64(bytes) > storageShare*float64(m.StorageLimit) {
		m.storageWarning = fmt.Sprintf("a restore would give it all members' files, %s, and its limit of ephemeral storage is %s; "+
			"set jobwire.io/checkpoint-restore: own if each member reads only its own files, or raise the limit", protocol.Bytes(bytes), protocol.Bytes(m.StorageLimit))
	}
}
