package commit

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
	"jobwire.io/jobwire/internal/gitignore"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// heldSnapshot is a snapshot that has not been committed.
type heldSnapshot struct {
	Info
	*journal.Snapshot
	// uploaded has the entries of its changes, once they are in the store.
	uploaded []checkpoint.Entry
}

const (
	errForgotten = refusal("its sidecar has forgotten the snapshot")
	errLostTrack = refusal("a member's sidecar has been restarted, and has lost track of its files; the next attempt mends that")
)

func (m *Member) held(id string) *heldSnapshot {
	if i := slices.IndexFunc(m.snapshots, func(s *heldSnapshot) bool { return s.ID == id }); i >= 0 {
		return m.snapshots[i]
	}
	return nil
}

// keepSnapshots forgets all but some snapshots.
func (m *Member) keepSnapshots(keep func(*heldSnapshot) bool) {
	m.snapshots = slices.DeleteFunc(m.snapshots, func(s *heldSnapshot) bool { return !keep(s) })
	m.freeBytes()
}

func (m *Member) takeSnapshot(c *call) {
	if m.memory.Abandoned {
		m.finishCall(c, refusal("the checkpoint has been rolled back"))
		return
	}
	if !m.journal.InSession(c.request.Session) {
		m.finishCall(c, errForgotten)
		return
	}
	m.snapshotAt(c, *c.request.Cut, func(s *journal.Snapshot, changed []string) {
		// No committer reads on after the last snapshot, and so none would confirm the events.
		if c.request.Final {
			m.journal.EndSession()
		}
		_, deleted := m.journal.Diff(s)
		c.answer.Changed = len(changed)+len(deleted) > 0
		c.answer.Wrote, c.answer.Paths = m.describeChanges(s, changed)
		m.finishCall(c, nil)
	})
}

// snapshotAt takes the snapshot of a cut, and goes on with the paths that it has changed.
func (m *Member) snapshotAt(c *call, cut snapshotmsg.Cut, then func(s *journal.Snapshot, changed []string)) {
	hold := func() {
		s := m.journal.Snapshot(cut)
		changed, _ := m.journal.Diff(s)
		if lost := s.FirstLost(changed); lost != "" {
			m.finishCall(c, fmt.Errorf("%s %w", detect.Shown(lost), ErrOverwritten))
			return
		}
		m.snapshots = slices.DeleteFunc(m.snapshots, func(s *heldSnapshot) bool { return !s.Accepted })
		m.snapshots = append(m.snapshots, &heldSnapshot{Info: Info{ID: c.request.SnapshotID, At: m.now, Final: c.request.Final}, Snapshot: s})
		then(s, changed)
	}
	groups := m.journal.Advance(cut)
	m.captureWarning = ""
	if len(groups) == 0 {
		hold()
		return
	}
	m.performFor(c, Capture{groups}, func(r Result) {
		for i, group := range r.Captured {
			if len(group) > 0 {
				m.journal.Captured(group)
			} else {
				m.captureWarning = detect.Shown(groups[i][0]) + " stays open and changed while it was being copied, so the last save has an older version of it, or none"
			}
		}
		hold()
	})
}

// describeChanges tells the committer whether a snapshot needs this member, and whether all members have written the same paths.
func (m *Member) describeChanges(s *journal.Snapshot, changed []string) (wrote bool, digest string) {
	paths := sha256.New()
	for _, name := range changed {
		if f := s.Files[name]; !f.IsLog() && !f.Stamp.IsFolder() {
			wrote = true
			_, _ = fmt.Fprintf(paths, "%q %t", name, f.Seq > s.SaveBegan) // a hash never fails
		}
	}
	return wrote, string(paths.Sum(nil))
}

func (m *Member) accept(c *call) {
	s := m.held(c.request.SnapshotID)
	if s == nil {
		m.finishCall(c, errForgotten)
		return
	}
	s.Accepted = true
	s.Save = c.request.Save
	m.journal.Accept(s.Snapshot)
	m.keepSnapshots(func(other *heldSnapshot) bool { return other == s || slices.Contains(c.request.Keep, other.ID) })
	m.finishCall(c, nil)
}

// abort forgets one snapshot, or all if none is named.
func (m *Member) abort(c *call) {
	m.keepSnapshots(func(s *heldSnapshot) bool { return c.request.SnapshotID != "" && s.ID != c.request.SnapshotID })
	m.finishCall(c, nil)
}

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
				if f := c.reads[name]; f.Role == snapshotmsg.Ordinary && f.Seq > s.SaveBegan && !f.Stamp.IsFolder() {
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
	sources := Sources{Entries: make([]checkpoint.Entry, len(paths)), handles: make([]journal.Handle, len(paths)), onDisk: map[int]Source{}}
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
		m.snapshots = m.snapshots[i+1:]
		tidyings := m.journal.Commit(s.Snapshot, s.uploaded, g, convert(m.snapshots, func(s *heldSnapshot) *journal.Snapshot { return s.Snapshot }))
		m.memory.Base = g.Number
		m.memory.BaseSnapshotID = s.ID
		m.compareWithView(g)
		if !g.LogsOnly() {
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
		if f := m.journal.Base()[e.Path]; e.Kind != checkpoint.Folder && !detect.IsEventFile(e.Path) && (f == nil || !e.SameContent(f.Entry(e.Path))) {
			m.hasWholeView = false
		}
	}
	m.storageWarning = ""
	if m.StorageLimit > 0 && !m.hasWholeView && float64(bytes) > storageShare*float64(m.StorageLimit) {
		m.storageWarning = fmt.Sprintf("a restore would give it all members' files, %s, and its limit of ephemeral storage is %s; "+
			"set jobwire.io/checkpoint-restore: own if each member reads only its own files, or raise the limit", protocol.Bytes(bytes), protocol.Bytes(m.StorageLimit))
	}
}
