package commit

import (
	"errors"
	"maps"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

var errStillRunning = errors.New("its program is still running")

// beforeRestore goes on once the journal has all that the last attempt did. A directory that cannot be read is restored all the same.
func (m *Member) beforeRestore(c *call, then func()) {
	if slices.ContainsFunc(m.currentPrograms(), isAlive) {
		m.finishCall(c, errStillRunning)
		return
	}
	m.perform(List{Rescan: true}, func(r Result) {
		m.takeListing(r, nil, 0)
		then()
	})
}

// targetOf returns the files that a generation gives this member. Where the disk has the same content, that stays.
func (m *Member) targetOf(g *checkpoint.Generation) journal.Files {
	target := journal.Files{}
	for e := range m.view(g) {
		f := journal.StoredFile(e)
		if onDisk := m.journal.OnDisk()[e.Path]; onDisk != nil && onDisk.Content.Stored && e.SameContent(onDisk.Entry(e.Path)) {
			f.Content = onDisk.Content
			f.Content.Pieces = e.Pieces
			f.Content.Owner = e.Rank
		}
		target[e.Path] = f
	}
	return target
}

// planRestore says what it takes to give the directory some files.
func (m *Member) planRestore(target journal.Files) Restore {
	restore := Restore{Entries: make([]checkpoint.Entry, 0, len(target)), Present: map[string]bool{}, Held: map[string]track.Handle{}}
	for _, name := range slices.Sorted(maps.Keys(target)) {
		f := target[name]
		onDisk := m.journal.OnDisk()[name]
		isThere := m.sync.folder.Err == nil && onDisk != nil && (onDisk.Content == f.Content || (onDisk.Stamp.IsFolder() && f.Stamp.IsFolder()))
		if onDisk != nil && !isThere && format.IsEventFile(name) && !onDisk.Stamp.IsFolder() {
			continue
		}
		restore.Entries = append(restore.Entries, f.Entry(name))
		if isThere {
			restore.Present[name] = true
		} else if !f.Content.Stored && f.Stamp.Kind() == checkpoint.File {
			restore.Held[name] = f.Content.Handle
		}
	}
	return restore
}

// download changes none of the program's files while there is room, since the generation may yet turn out to be damaged for another member.
func (m *Member) download(c *call) {
	// Another job may have used the number since.
	m.base = nil
	m.beforeRestore(c, func() {
		m.withGeneration(c, c.request.Generation, func(g *checkpoint.Generation) {
			m.performFor(c, Stage{m.planRestore(m.targetOf(g))}, func(Result) { m.finishCall(c, nil) })
		})
	})
}

func (m *Member) apply(c *call) {
	m.beforeRestore(c, func() {
		m.withGeneration(c, c.request.Generation, func(g *checkpoint.Generation) {
			target := m.targetOf(g)
			m.setAside(c, target)
			m.snapshots = nil
			m.replaceFiles(c, target, func(target, onDisk journal.Files) {
				m.memory.BaseIsSave = g.Evidence != checkpoint.ByCrash
				m.journal.Reset(target, target, onDisk, m.memory.BaseIsSave)
				m.memory.Base = g.Number
				m.memory.BaseSnapshotID = g.SnapshotID
				m.resumable = g.Number > 0 && !g.NothingToResume
				m.compareWithView(g)
			})
		})
	})
}

// rewind restores a snapshot that this member holds, or its base generation, so that the next attempt need not wait for the store.
func (m *Member) rewind(c *call) {
	m.beforeRestore(c, func() {
		target := m.journal.Base()
		if s := m.held(c.request.SnapshotID); s != nil {
			target = s.Files
		} else if c.request.SnapshotID != m.memory.BaseSnapshotID {
			m.finishCall(c, errForgotten)
			return
		}
		c.reads = target
		m.performFor(c, Stage{m.planRestore(target)}, func(Result) {
			m.setAside(c, target)
			m.replaceFiles(c, target, func(target, onDisk journal.Files) {
				m.journal.Reset(m.journal.Base(), target, onDisk, c.request.Save.Evidence != checkpoint.ByCrash)
				m.memory.Rewound = c.request.Attempt
				m.resumable = !c.request.Save.NothingToResume
			})
		})
	})
}

// replaceFiles makes the directory equal to some files that have been staged. It calls replaced with them as the disk now has them.
func (m *Member) replaceFiles(c *call, target journal.Files, replaced func(target, onDisk journal.Files)) {
	// Half of one state and half of another must never be taken for the last attempt's work.
	m.memory.Finished = true
	m.memory.Rewound = protocol.AttemptID{}
	m.storeMemory(m.memory, func() {
		m.performFor(c, Apply{m.planRestore(target)}, func(r Result) {
			target = maps.Clone(target)
			onDisk := journal.Files{}
			for name, stamp := range r.Stamps {
				restored := target[name].With(stamp)
				// A link's own time cannot be restored.
				if restored.Stamp.Kind() == checkpoint.Link {
					restored.Stamp.Modified = target[name].Stamp.Modified
				}
				target[name] = restored
				onDisk[name] = restored
			}
			m.takeFolder(r.Folder)
			m.sync.moves = nil
			replaced(target, onDisk)
			m.freeBytes()
			m.storeMemory(m.memory, func() { m.finishCall(c, nil) })
		})
	})
}
