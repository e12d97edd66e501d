package commit

import (
	"maps"
	"path"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

const errLostTrack = refusal("a member's sidecar has been restarted, and has lost track of its files; the next attempt mends that")

// withChanges goes on with how a request's snapshot differs from its base generation. It reads that manifest only if it must.
func (m *Member) withChanges(c *call, then func(s *heldSnapshot, changed, deleted []string, base *checkpoint.Generation)) {
	r := c.request
	number := max(m.memory.Base, r.Base)
	isOnBase := number == m.memory.Base
	if m.Lasts() {
		number = r.Base
		isOnBase = m.volume.knowsBase && r.Base == m.memory.Base && r.BaseSnapshotID == m.memory.BaseSnapshotID
	}
	if isOnBase && len(r.LostObjects) == 0 {
		number = 0
	}
	m.withGeneration(c, number, func(base *checkpoint.Generation) {
		s := m.held(r.SnapshotID)
		if s == nil {
			m.finishCall(c, errForgotten)
			return
		}
		if m.Lasts() && !isOnBase {
			m.journal.Rebase(slices.Collect(m.view(base, m.Rank, m.hasOnDisk)), m.heldSnapshots())
			m.goOnFrom(base.Number, base.SnapshotID, true)
		}
		// On one of several volumes, a file may be absent only because another member's rename has yet to reach it.
		if m.isShared() || (m.Lasts() && s.Save.Members == 1) {
			m.journal.DropObsolete(s.Snapshot)
		}
		changed, deleted := m.journal.Diff(s.Snapshot)
		if !m.Lasts() && !isOnBase {
			missed, err := m.deletedSinceMissed(base, s.Files, changed)
			if err != nil {
				m.finishCall(c, err)
				return
			}
			deleted = append(deleted, missed...)
		}
		then(s, changed, deleted, base)
	})
}

func (m *Member) heldSnapshots() []*journal.Snapshot {
	return convert(m.snapshots, func(s *heldSnapshot) *journal.Snapshot { return s.Snapshot })
}

func (m *Member) upload(c *call) {
	m.withChanges(c, func(s *heldSnapshot, changed, deleted []string, base *checkpoint.Generation) {
		c.reads = s.Files
		var sent []checkpoint.Entry
		unsent := make([]string, 0, len(changed))
		for _, name := range changed {
			if s.isInLastSave(s.Files[name]) && !m.isShared() {
				c.answer.Latest = append(c.answer.Latest, name)
			}
			if pieces, isSent := c.request.Sent[name]; isSent {
				sent = append(sent, s.Files[name].EntryWith(name, m.Rank, pieces, s.Files[name].Save()))
			} else {
				unsent = append(unsent, name)
			}
		}
		sources := m.sources(s.Files, append(unsent, m.pathsOfLostPieces(s.Files, changed, base, c.request.LostObjects)...))
		m.performFor(c, m.uploadOf(c.request, sources, base), func(r Result) {
			c.answer.Reuploaded = piecesOf(r.Entries[len(unsent):])
			s.uploaded = append(r.Entries[:len(unsent)], sent...)
			c.answer.Changes = checkpoint.Changes{Rank: m.Rank, Written: s.uploaded, Deleted: deleted}
			m.finishCall(c, nil)
		})
	})
}

// uploadOf offers the pieces of the base generation's manifest if that has been read, and else those of the member's own files in it.
func (m *Member) uploadOf(r Request, sources Sources, base *checkpoint.Generation) Upload {
	work := Upload{Target: targetOf(r), Files: sources}
	for _, e := range base.Entries {
		work.Stored = append(work.Stored, e.Pieces)
	}
	if base.Number == 0 {
		for _, f := range m.journal.Base() {
			work.Stored = append(work.Stored, f.Content.Pieces)
		}
	}
	return work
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
		m.performFor(c, m.uploadOf(c.request, sources, base), func(r Result) {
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
		if f.Content.IsHeld() {
			sources.handles[i] = f.Content.Handle
		}
		if f.Stamp.IsFolder() {
			sources.Entries[i].Rank = m.Rank
		}
		if f.Content.IsHeld() || sources.Entries[i].Size == 0 {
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
	if a := c.request.Aftermath; a != nil {
		gone := pathSet{}
		for _, name := range a.Gone {
			gone[name] = true
		}
		m.commit(c, *a, func(name string) bool { return !gone.covers(name) })
		return
	}
	m.withGeneration(c, c.request.Generation, func(g *checkpoint.Generation) {
		m.commit(c, Aftermath{IsSave: g.Evidence != checkpoint.ByCrash, IsInterim: g.IsInterim(), OthersWrote: g.Members > 1 && !m.Own}, g.Has)
	})
}

// commit takes a function that tells which of the snapshot's paths the generation has.
func (m *Member) commit(c *call, a Aftermath, has func(name string) bool) {
	i := slices.IndexFunc(m.snapshots, func(s *heldSnapshot) bool { return s.ID == c.request.SnapshotID })
	if i < 0 {
		m.finishCall(c, errForgotten)
		return
	}
	s := m.snapshots[i]
	m.snapshots = slices.Delete(m.snapshots, 0, i+1)
	tidyings := m.journal.Commit(s.Snapshot, s.uploaded, has, m.heldSnapshots())
	m.goOnFrom(c.request.Generation, s.ID, a.IsSave)
	// A predecessor may have uploaded the snapshot, and only the manifest then has its pieces.
	m.volume.knowsBase = s.uploaded != nil
	m.hasWholeView = m.hasWholeView && !a.OthersWrote
	m.checkRoom(a.OthersBytes)
	if !a.IsInterim {
		m.dropUnverified()
	}
	m.freeBytes()
	m.tidy(tidyings, func() {
		m.storeMemory(m.memory, func() { m.finishCall(c, nil) })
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

// checkRoom finds out whether a restore would fit, given how much of the others' files it has.
func (m *Member) checkRoom(othersBytes int64) {
	bytes := othersBytes
	for _, f := range m.journal.Base() {
		if f.Content.Owner == m.Rank {
			bytes += f.Stamp.Size
		}
	}
	const advice = "use a shared volume, or set jobwire.io/checkpoint-restore: own if each member reads only its own files"
	opening := "a restore would give it " + protocol.Bytes(bytes) + " with the other members' files, and "
	switch room := m.sync.folder.Room; {
	case m.hasWholeView:
		m.storageWarning = ""
	case m.StorageLimit > 0 && !m.Lasts() && float64(bytes) > storageShare*float64(m.StorageLimit):
		m.storageWarning = opening + "its limit of ephemeral storage is " + protocol.Bytes(m.StorageLimit) + "; raise that, " + advice
	case room > 0 && bytes > room:
		m.storageWarning = opening + "its disk has room for " + protocol.Bytes(room) + "; give it a larger one, " + advice
	default:
		m.storageWarning = ""
	}
}
