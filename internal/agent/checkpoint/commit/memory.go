package commit

import (
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Memory is what a member keeps across the restarts of its sidecar. On a volume that outlives the pod it is kept for its successors too.
type Memory struct {
	// Tenure is the zero value without jobwire.io/size, and before the pod's first attempt.
	Tenure protocol.Tenure `json:"tenure,omitzero"`
	// Base is the generation that the directory goes on from, and BaseSnapshotID the ID of that generation's snapshot.
	Base           int    `json:"base,omitempty"`
	BaseSnapshotID string `json:"baseSnapshot,omitempty"`
	// BaseIsSave says that it is one to go back to, and not just what a fault has left.
	BaseIsSave bool `json:"baseIsSave,omitempty"`
	// Held has the files of that generation, or on such a volume those of the last accepted snapshot.
	Held []HeldFile `json:"-"`
	// Started is the attempt whose programs may run. Finished says that no more snapshots are taken in it.
	Started  protocol.AttemptID `json:"started"`
	Finished bool               `json:"finished,omitempty"`
	// Size is how many members that attempt has.
	Size int `json:"size,omitempty"`
	// Resumed says that the attempt began with files to resume from.
	Resumed bool `json:"resumed,omitempty"`
	// Unsaved is why its last files are lost, if they are.
	Unsaved string `json:"unsaved,omitempty"`
	// Rewound is the attempt for which the directory was returned to a snapshot that was not yet committed.
	Rewound protocol.AttemptID `json:"rewound,omitzero"`
	// Abandoned says that the checkpoint was rolled back during the attempt. Newest is the highest number that the store had at the last restore.
	Abandoned bool         `json:"abandoned,omitempty"`
	Newest    int          `json:"newest,omitempty"`
	Volume    VolumeMemory `json:"volume,omitzero"`
}

// VolumeMemory is what only the memory on such a volume has.
type VolumeMemory struct {
	// Holder is the pod that has stored it, as in a claim. URL is that of the store which has the files' pieces.
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Run       string `json:"run"`
	Holder    string `json:"holder"`
	URL       string `json:"url,omitempty"`
	// SnapshotID and Save describe the last accepted snapshot. Pending is set while that is in no generation.
	SnapshotID string `json:"snapshot,omitempty"`
	Save       Save   `json:"save"`
	Pending    *Info  `json:"pending,omitempty"`
	// IsJudged says that the attempt's end has been, so that the files which are left over are known to be unfinished.
	IsJudged bool `json:"judged,omitempty"`
	// IsPartial says that the restore of a generation has begun, and not ended.
	IsPartial bool `json:"partial,omitempty"`
}

// HeldFile is a file, with its stamp on the disk.
type HeldFile struct {
	Entry       checkpoint.Entry  `json:"entry"`
	Stamp       track.Stamp       `json:"stamp"`
	IsText      bool              `json:"text,omitempty"`
	Fingerprint track.Fingerprint `json:"fingerprint,omitempty"`
	// IsAbsent says that the disk does not have it. IsLeftOver says that only the disk does.
	IsAbsent   bool `json:"absent,omitempty"`
	IsLeftOver bool `json:"leftOver,omitempty"`
	// IsUnsaved says that a program has written it as those of a save are, and that no save has it.
	IsUnsaved bool `json:"unsaved,omitempty"`
}

func (h HeldFile) file() *journal.File {
	f := journal.StoredFile(h.Entry)
	f.Stamp = h.Stamp
	f.Content.IsText = h.IsText
	f.Content.Fingerprint = h.Fingerprint
	if h.IsUnsaved {
		f.MarkUnsaved()
	}
	return f
}

// Adopted returns the files for a tracker.
func (m *Memory) Adopted() map[string]track.Adopted {
	files := make(map[string]track.Adopted, len(m.Held))
	for _, held := range m.Held {
		if !held.IsLeftOver {
			files[held.Entry.Path] = track.Adopted{Stamp: held.Stamp, Saved: held.Entry.Save > 0, Fingerprint: held.Fingerprint}
		}
	}
	return files
}

func (m *Memory) baseFiles() journal.Files {
	files := journal.Files{}
	for _, held := range m.Held {
		files[held.Entry.Path] = held.file()
	}
	return files
}

func (m *Memory) hasFiles() bool {
	return slices.ContainsFunc(m.Held, func(held HeldFile) bool { return held.Entry.Kind == checkpoint.File })
}

// storeMemory stores a state with the files that belong to it, and then goes on.
func (m *Member) storeMemory(state Memory, then func()) {
	work := StoreMemory{state: state}
	if m.volume.isOpen {
		work.Claim = new(m.volume.claim)
		m.describeVolume(&work)
	} else {
		work.files = m.remembered(m.journal.Base())
		work.files = slices.DeleteFunc(work.files, func(f rememberedFile) bool { return !f.file.Content.Stored && f.stamp.Kind() == checkpoint.File })
	}
	m.perform(work, func(Result) { then() })
}

func (m *Member) describeVolume(work *StoreMemory) {
	v := &work.state.Volume
	v.Namespace, v.Job, v.Run = m.Namespace, m.Job, m.Run
	v.Holder = m.Claim.Holder
	v.URL = m.storeURL()
	v.Pending = nil
	if s := m.held(v.SnapshotID); s != nil {
		v.Pending = new(s.Info)
	}
	accepted := m.journal.Accepted()
	work.files = m.remembered(accepted)
	v.IsJudged = work.state.Finished && m.volume.judged != nil
	if !v.IsJudged {
		return
	}
	for i, f := range work.files {
		work.files[i].isAbsent = !journal.IsSame(m.volume.judged[f.name], f.file)
	}
	for name, f := range m.volume.judged {
		if !journal.IsSame(accepted[name], f) {
			work.files = append(work.files, rememberedFile{name: name, file: f, stamp: &f.Stamp, isLeftOver: true})
		}
	}
}

func (m *Member) remembered(files journal.Files) []rememberedFile {
	all := make([]rememberedFile, 0, len(files))
	for name, f := range files {
		stamp := &f.Stamp
		// A rename or a restore changes a stamp, and not the content.
		onDisk := m.journal.OnDisk()[name]
		if onDisk != nil && onDisk.Content == f.Content && onDisk.Stamp.Modified == stamp.Modified && onDisk.Stamp.Mode == stamp.Mode {
			stamp = &onDisk.Stamp
		}
		all = append(all, rememberedFile{
			name: name, file: f, stamp: stamp, owner: int32(f.Content.Owner), save: int32(f.Save()), pieces: f.Content.Pieces, isUnsaved: f.IsUnsaved(),
		})
	}
	return all
}

// rememberedFile is a HeldFile in less room. It has its own copy of what may change in the file's content.
type rememberedFile struct {
	name                 string
	file                 *journal.File
	stamp                *track.Stamp
	pieces               []checkpoint.Piece
	owner, save          int32
	isAbsent, isLeftOver bool
	isUnsaved            bool
}

func (f rememberedFile) held() HeldFile {
	return HeldFile{
		Entry: f.file.EntryWith(f.name, int(f.owner), f.pieces, int(f.save)), Stamp: *f.stamp,
		IsText: f.file.Content.IsText, Fingerprint: f.file.Content.Fingerprint,
		IsAbsent: f.isAbsent, IsLeftOver: f.isLeftOver, IsUnsaved: f.isUnsaved,
	}
}

// Memory returns what is to be stored.
func (s StoreMemory) Memory() *Memory {
	s.state.Held = convert(s.files, rememberedFile.held)
	return &s.state
}
