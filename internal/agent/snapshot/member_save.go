package snapshot

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"jobwire.io/jobwire/internal/agent/journal"
	"jobwire.io/jobwire/internal/agent/saves"
	"jobwire.io/jobwire/internal/glob"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/snapshotmsg"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// heldSnapshot is a snapshot that has not been committed.
type heldSnapshot struct {
	Info
	*journal.Snapshot
	// uploaded has the entries of its changes, once they are in the store.
	uploaded []checkpoint.Entry
}

const errForgotten = refusal("its sidecar has forgotten the snapshot")

func (m *Member) held(id string) *heldSnapshot {
	if i := slices.IndexFunc(m.snapshots, func(s *heldSnapshot) bool { return s.ID == id }); i >= 0 {
		return m.snapshots[i]
	}
	return nil
}

// keepSnapshots forgets all but some snapshots.
func (m *Member) keepSnapshots(keep func(*heldSnapshot) bool) {
	m.snapshots = slices.DeleteFunc(m.snapshots, func(s *heldSnapshot) bool { return !keep(s) })
	m.releaseBytes()
}

func (m *Member) takeSnapshot(c *call) {
	if c.request.Journal.Cut == nil {
		m.snapshotThePresent(c)
		return
	}
	if !m.journal.InSession(c.request.Journal.Session) {
		m.finishCall(c, errForgotten)
		return
	}
	m.snapshotAt(c, *c.request.Journal.Cut, func(s *journal.Snapshot, changed []string) {
		_, deleted := m.journal.Diff(s)
		c.answer.Journal.Changed = len(changed)+len(deleted) > 0
		c.answer.Journal.Wrote, c.answer.Journal.Paths = m.describeChanges(s, changed)
		m.finishCall(c, nil)
	})
}

// snapshotAt takes the snapshot of a cut, and goes on with the paths that it has changed.
func (m *Member) snapshotAt(c *call, cut snapshotmsg.Cut, then func(s *journal.Snapshot, changed []string)) {
	hold := func() {
		s := m.journal.Snapshot(cut)
		changed, _ := m.journal.Diff(s)
		if lost := s.FirstLost(changed); lost != "" {
			m.finishCall(c, fmt.Errorf("%s %w", saves.Shown(lost), ErrOverwritten))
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
				m.captureWarning = saves.Shown(groups[i][0]) + " stays open and changed while it was being copied, so the last save has an older version of it, or none"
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
	s.Save = c.request.Journal.Save
	m.journal.Accept(s.Snapshot)
	m.keepSnapshots(func(other *heldSnapshot) bool { return other == s || slices.Contains(c.request.Journal.Keep, other.ID) })
	m.finishCall(c, nil)
}

// abort forgets one snapshot, or all if none is named.
func (m *Member) abort(c *call) {
	m.keepSnapshots(func(s *heldSnapshot) bool { return c.request.SnapshotID != "" && s.ID != c.request.SnapshotID })
	m.finishCall(c, nil)
}

func (m *Member) upload(c *call) {
	m.withGeneration(c, m.memory.Base, func(base *checkpoint.Generation) {
		s := m.held(c.request.SnapshotID)
		if s == nil {
			m.finishCall(c, errForgotten)
			return
		}
		c.reads = s.Files
		changed, deleted := m.journal.Diff(s.Snapshot)
		sources := m.sources(s.Files, changed)
		sources = append(sources, m.sourcesOfLostPieces(s.Files, changed, base, c.request.LostObjects)...)
		m.performFor(c, Upload{Number: c.request.Generation, Files: sources, Base: base, Lost: c.request.LostObjects}, func(r Result) {
			s.uploaded = r.Entries[:len(changed)]
			c.answer.Changes = checkpoint.Changes{Rank: m.Rank, Written: s.uploaded, Deleted: deleted}
			c.answer.Reuploaded = piecesOf(r.Entries[len(changed):])
			for _, name := range changed {
				if f := c.reads[name]; f.Role == snapshotmsg.Ordinary && f.Seq > s.SaveBegan && !f.Stamp.IsFolder() {
					c.answer.Journal.Latest = append(c.answer.Journal.Latest, name)
				}
			}
			m.finishCall(c, nil)
		})
	})
}

func (m *Member) repair(c *call) {
	m.withGeneration(c, m.memory.Base, func(base *checkpoint.Generation) {
		sources := m.sourcesOfLostPieces(m.journal.Base(), nil, base, c.request.LostObjects)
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
func (m *Member) sources(files journal.Files, paths []string) []Source {
	onDisk := m.journal.PathOnDisk()
	sources := make([]Source, len(paths))
	for i, name := range paths {
		f := files[name]
		sources[i] = Source{Entry: f.Entry(name), Handle: f.Content.Handle, Path: onDisk(f.Content)}
		if f.Stamp.IsFolder() {
			sources[i].Entry.Rank = m.Rank
		}
		if current := m.journal.OnDisk()[sources[i].Path]; current != nil {
			sources[i].Stamp = current.Stamp
		}
	}
	return sources
}

// sourcesOfLostPieces returns the unchanged files on the disk that have pieces which the store has lost.
func (m *Member) sourcesOfLostPieces(files journal.Files, changed []string, base *checkpoint.Generation, lostObjects map[string]bool) []Source {
	if len(lostObjects) == 0 {
		return nil
	}
	lost := map[string]bool{}
	for _, piece := range piecesOf(base.Entries) {
		lost[piece.SHA256] = lost[piece.SHA256] || lostObjects[piece.Object]
	}
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		_, isChanged := slices.BinarySearch(changed, name)
		return isChanged || !slices.ContainsFunc(files[name].Content.Pieces, func(p checkpoint.Piece) bool { return lost[p.SHA256] })
	})
	return slices.DeleteFunc(m.sources(files, paths), func(s Source) bool { return s.Path == "" })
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
		m.memory.BaseTake = s.ID
		m.compareWithView(g)
		if !g.LogsOnly() {
			m.dropUnverified()
		}
		m.releaseBytes()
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

// view returns what a restore of a generation would give this member.
func (m *Member) view(g *checkpoint.Generation) []checkpoint.Entry {
	return slices.DeleteFunc(g.View(m.Rank, m.Own), func(e checkpoint.Entry) bool {
		return glob.Patterns(m.Ignore).Cover(e.Path, e.Kind == checkpoint.Folder)
	})
}

// compareWithView finds out whether a restore would have to download anything, and whether that would fit.
func (m *Member) compareWithView(g *checkpoint.Generation) {
	view := m.view(g)
	m.hasWholeView = !slices.ContainsFunc(view, func(e checkpoint.Entry) bool {
		f := m.journal.Base()[e.Path]
		return e.Kind != checkpoint.Folder && !saves.IsEventFile(e.Path) && (f == nil || !e.SameContent(f.Entry(e.Path)))
	})
	m.storageWarning = ""
	if _, bytes := checkpoint.Size(view); m.StorageLimit > 0 && !m.hasWholeView && float64(bytes) > storageShare*float64(m.StorageLimit) {
		m.storageWarning = fmt.Sprintf("a restore would give it all members' files, %s, and its limit of ephemeral storage is %s; "+
			"set jobwire.io/checkpoint-restore: own if each member reads only its own files, or raise the limit", protocol.Bytes(bytes), protocol.Bytes(m.StorageLimit))
	}
}
