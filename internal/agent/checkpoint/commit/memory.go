package commit

import (
	"iter"

	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Memory is what a member keeps across the restarts of its sidecar.
type Memory struct {
	// Base is the generation that the directory goes on from, and BaseSnapshotID the ID of that generation's snapshot.
	Base           int
	BaseSnapshotID string
	// BaseIsSave says that it is one to go back to, and not just what a fault has left.
	BaseIsSave bool
	// Held has each path as that generation has it, with its stamp on this disk.
	Held map[string]HeldFile
	// Started is the attempt whose programs may run. Finished says that no more snapshots are taken in it.
	Started  protocol.AttemptID
	Finished bool
	// Resumed says that the attempt began with files to resume from.
	Resumed bool
	// Unsaved is why its last files are lost, if they are.
	Unsaved string
	// Rewound is the attempt for which the directory was returned to a snapshot that was not yet committed.
	Rewound protocol.AttemptID
	// Abandoned says that the checkpoint was rolled back during the attempt. Newest is the highest number that the store had at the last restore.
	Abandoned bool
	Newest    int
}

// HeldFile is a file of the base generation.
type HeldFile struct {
	Stamp track.Stamp
	Entry checkpoint.Entry
}

// Adopted returns the files for a tracker.
func (m *Memory) Adopted() map[string]track.Adopted {
	files := make(map[string]track.Adopted, len(m.Held))
	for name, held := range m.Held {
		files[name] = track.Adopted{Stamp: held.Stamp, Saved: held.Entry.Save > 0}
	}
	return files
}

func (m *Memory) baseFiles() journal.Files {
	files := journal.Files{}
	for name, held := range m.Held {
		f := journal.StoredFile(held.Entry)
		f.Stamp = held.Stamp
		files[name] = f
	}
	return files
}

// storeMemory stores a state with the present base generation's files, and then goes on.
func (m *Member) storeMemory(state Memory, then func()) {
	work := StoreMemory{state: state, files: make([]rememberedFile, 0, len(m.journal.Base()))}
	for name, f := range m.journal.Base() {
		stamp := &f.Stamp
		// A rename or a restore changes a stamp, and not the content.
		if onDisk := m.journal.OnDisk()[name]; onDisk != nil && onDisk.Content == f.Content && onDisk.Stamp.Modified == stamp.Modified && onDisk.Stamp.Mode == stamp.Mode {
			stamp = &onDisk.Stamp
		}
		if f.Content.Stored || f.Stamp.Kind() != checkpoint.File {
			work.files = append(work.files, rememberedFile{name, f, stamp, f.Content.Owner, f.Save(), f.Content.Pieces})
		}
	}
	m.perform(work, func(Result) { then() })
}

// rememberedFile is a HeldFile in less room. It has its own copy of what may change in the file's content.
type rememberedFile struct {
	name        string
	file        *journal.File
	stamp       *track.Stamp
	owner, save int
	pieces      []checkpoint.Piece
}

// InParts yields the memory once or more, each time with some of its files.
func (s StoreMemory) InParts(filesAtOnce int) iter.Seq[*Memory] {
	return func(yield func(*Memory) bool) {
		for rest := s.files; ; {
			count := min(len(rest), filesAtOnce)
			part := s.state
			part.Held = make(map[string]HeldFile, count)
			for _, f := range rest[:count] {
				part.Held[f.name] = HeldFile{*f.stamp, f.file.EntryWith(f.name, f.owner, f.pieces, f.save)}
			}
			rest = rest[count:]
			if !yield(&part) || len(rest) == 0 {
				return
			}
		}
	}
}
