package commit

import (
	"errors"
	"maps"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/poll"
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
	m.perform(List{Look{Rescan: true, Writing: &poll.Writing{Ended: true}}}, func(r Result) {
		m.takeListing(r, nil, 0)
		if isFirst := m.given == nil && !m.memory.Finished && m.memory.Started == (protocol.AttemptID{}); isFirst && !m.Lasts() {
			m.given = maps.Clone(m.journal.OnDisk())
		}
		then()
	})
}

// withGiven adds to some files those that the disk was given, and still has.
func (m *Member) withGiven(files journal.Files) journal.Files {
	maps.DeleteFunc(m.given, func(name string, f *journal.File) bool { return !journal.IsSame(m.journal.OnDisk()[name], f) })
	if len(m.given) == 0 {
		return files
	}
	files = maps.Clone(files)
	for name := range m.given {
		if files[name] == nil {
			m.journal.Keep(files, name)
		}
	}
	return files
}

// partOf returns those of some files that others have too.
func partOf(files, others journal.Files) journal.Files {
	if len(files) == len(others) && !slices.ContainsFunc(slices.Collect(maps.Keys(others)), func(name string) bool { return !journal.IsSame(files[name], others[name]) }) {
		return files
	}
	part := maps.Clone(others)
	for name, f := range others {
		if journal.IsSame(files[name], f) {
			part[name] = files[name]
		}
	}
	return part
}

// filesOf returns the files that a generation gives this member. Where the disk has the same content, that stays.
func (m *Member) filesOf(g *checkpoint.Generation) journal.Files {
	target := journal.Files{}
	for e := range m.view(g, m.Rank, m.hasOnDisk) {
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

func (m *Member) hasOnDisk(name string) bool { return m.journal.OnDisk()[name] != nil }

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
	if m.Lasts() {
		m.downloadToVolume(c)
		return
	}
	m.beforeRestore(c, func() {
		m.withView(c, c.request.Generation, func(g *checkpoint.Generation) {
			m.restoring = g
			m.performFor(c, Stage{m.planRestore(m.withGiven(m.filesOf(g)))}, func(Result) { m.finishCall(c, nil) })
		})
	})
}

func (m *Member) apply(c *call) {
	if m.Lasts() {
		m.applyToVolume(c)
		return
	}
	g := m.restoring
	m.restoring = nil
	if g == nil || g.Number != c.request.Generation {
		m.finishCall(c, errors.New("its sidecar has been restarted during the restore"))
		return
	}
	m.beforeRestore(c, func() {
		view := m.filesOf(g)
		target := m.withGiven(view)
		m.setAside(c, target)
		m.snapshots = nil
		// The manifest may be large, and is not needed from here on.
		number, snapshotID, isSave := g.Number, g.SnapshotID, g.Evidence != checkpoint.ByCrash
		resumable := g.Number > 0 && !g.NothingToResume
		m.replaceFiles(c, target, m.planRestore(target), func(target, onDisk journal.Files) {
			m.journal.Reset(partOf(target, view), target, onDisk, isSave)
			m.goOnFrom(number, snapshotID, isSave)
			m.resumable = resumable
			m.hasWholeView = true
		})
	})
}

// goOnFrom notes the generation that the journal has as its base.
func (m *Member) goOnFrom(number int, snapshotID string, isSave bool) {
	m.memory.Base = number
	m.memory.BaseSnapshotID = snapshotID
	m.memory.BaseIsSave = isSave
	m.volume.knowsBase = true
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
		target = m.withGiven(target)
		c.reads = target
		m.performFor(c, Stage{m.planRestore(target)}, func(Result) {
			m.setAside(c, target)
			m.replaceFiles(c, target, m.planRestore(target), func(target, onDisk journal.Files) {
				m.journal.Reset(m.journal.Base(), target, onDisk, c.request.Save.Evidence != checkpoint.ByCrash)
				m.memory.Rewound = c.request.Attempt
				m.resumable = !c.request.Save.NothingToResume
			})
		})
	})
}

// replaceFiles makes the directory equal to some files that have been staged. It calls replaced with them as the disk now has them.
func (m *Member) replaceFiles(c *call, target journal.Files, restore Restore, replaced func(target, onDisk journal.Files)) {
	// Half of one state and half of another must never be taken for the last attempt's work.
	m.memory.Finished = true
	m.memory.Rewound = protocol.AttemptID{}
	m.storeMemory(m.memory, func() {
		m.performFor(c, Apply{restore}, func(r Result) {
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
			// The other members must see the times that the volume has given the files.
			for i, sight := range c.answer.Sights {
				if f := onDisk[sight.Path]; f != nil && !sight.Absent {
					c.answer.Sights[i].Modified = f.Stamp.Modified
				}
			}
			m.storeMemory(m.memory, func() { m.finishCall(c, nil) })
		})
	})
}
