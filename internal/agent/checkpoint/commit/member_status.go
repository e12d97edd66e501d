package commit

import (
	"cmp"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
)

// syncState is how the directory stands, and what waits to hear that.
type syncState struct {
	running bool
	// folder is as it was at some time.
	folder Folder
	at     time.Time
	// moves are those that the other members may not have had. moveCount counts all so far.
	moves     []track.Move
	moveCount int

	programs []protocol.Program
	statuses []*call
}

// status answers once the directory has been looked at, or after syncTimeout.
func (m *Member) status(c *call) {
	m.nothingToWaitFor = c.request.NothingToWaitFor
	m.isPolled = c.request.IsComplete && !m.memory.Finished
	m.effects.Saved = c.request.SaveID != m.saveID
	m.saveID = c.request.SaveID
	m.saveEnded = c.request.SaveEnded
	untaken := m.sync.moveCount - c.request.MovesTaken
	m.sync.moves = m.sync.moves[max(len(m.sync.moves)-untaken, 0):]
	m.sync.statuses = append(m.sync.statuses, c)
	m.startSync()
}

func (m *Member) startSync() {
	if m.sync.running {
		return
	}
	m.sync.running = true
	programs := len(m.sync.programs)
	// A scan of a shared volume dates what it finds, and so tells a save on SIGTERM from an earlier one.
	rescan := slices.ContainsFunc(m.sync.programs, hasEnded) || (m.isShared() && programs > 0)
	m.perform(Sync{Look{Rescan: rescan}}, func(r Result) {
		m.sync.running = false
		m.takeFolder(r.Folder)
		for _, p := range m.sync.programs[:programs] {
			m.applyProgram(p)
		}
		m.sync.programs = m.sync.programs[programs:]
		// The committer must not take the time until a program's failure for a rest.
		if len(m.sync.programs) > 0 {
			m.startSync()
			return
		}
		m.answerStatuses()
	})
}

func (m *Member) takeFolder(f Folder) {
	if before := m.sync.folder.Activity; f.Activity.Changes != before.Changes || f.Activity.StreamChanges != before.StreamChanges {
		m.progress++
	}
	m.sync.folder = f
	m.sync.at = m.now
	m.sync.moves = append(m.sync.moves, f.Moves...)
	m.sync.moveCount += len(f.Moves)
	m.journal.NoteOwn(f.Moves)
	m.journal.Forget(f.Lost)
}

func (m *Member) answerOverdueStatus() {
	if len(m.sync.statuses) > 0 && m.now.Sub(m.sync.statuses[0].receivedAt) >= syncTimeout {
		m.answerStatuses()
	}
}

func (m *Member) answerStatuses() {
	for _, c := range m.sync.statuses {
		m.reply(c, nil)
	}
	m.sync.statuses = nil
}

func (m *Member) state() State {
	s := State{
		Rank: m.Rank, Now: m.now, Base: m.memory.Base, BaseSnapshotID: m.memory.BaseSnapshotID,
		Started: m.memory.Started, Wanted: m.wanted(), Programs: m.currentPrograms(), Until: m.Until, Finished: m.memory.Finished,
		HasUnsaved: m.unsavedWrite || m.sync.folder.IsWritten, HasWholeView: m.hasWholeView,
		Activity: m.sync.folder.Activity, HeldBack: m.sync.folder.HeldBack, Reading: m.sync.folder.Reading, Moves: slices.Clip(m.sync.moves), MoveCount: m.sync.moveCount,
		Rewound: m.memory.Rewound, Abandoned: m.memory.Abandoned, Newest: m.memory.Newest, Warning: m.warning(),
		Stop: m.programs.stop, Vanished: m.haveVanished(), AwaitsOpening: m.awaitsOpening(), IsOpen: m.volume.isOpen, IsNew: m.volume.isNew, Run: m.memory.Volume.Run,
		AwaitsWriters: m.sync.folder.AwaitsWriters, AsideBytes: m.sync.folder.AsideBytes,
	}
	if err := cmp.Or(m.hang(), m.volume.lostClaim, m.sync.folder.Err, m.checkMemory()); err != nil {
		s.Unreadable = err.Error()
	}
	for _, held := range m.snapshots {
		s.Snapshots = append(s.Snapshots, held.Info)
	}
	return s
}

// checkMemory also counts the versions that a save has replaced, which are remembered until it is committed.
func (m *Member) checkMemory() error {
	entries := len(m.journal.OnDisk())
	if entries+len(m.journal.Base()) <= m.Memory.Entries() {
		return nil
	}
	return m.Memory.CheckReplacing(entries, m.journal.Replaced())
}

func (m *Member) warning() string {
	for _, name := range m.Containers {
		if p := m.programs.latest[name]; p.State == protocol.ProgramRunning && p.Attempt != m.memory.Started && (m.volume.isOpen || !m.Lasts()) {
			return "its sidecar has been restarted and has lost track of its files, so nothing is saved until the next attempt"
		}
	}
	if m.sync.folder.Polling {
		return "inotify does not work on its node, so changes are found late, and a folder's rename does not reach the other members; " +
			"if the node has run out of it, raise fs.inotify.max_user_instances and max_user_watches there"
	}
	if m.sync.folder.ShortOfRoom {
		return "some files could not be kept for their upload, since a copy of them would fill the node's disk " +
			"or the pod's limit of ephemeral storage past 80%; make more room, or save less often"
	}
	if m.restless != "" && m.storageWarning == "" {
		return detect.Shown(m.restless) + " stays open and changed while it was being copied, so the last generation has an older version of it, or none"
	}
	return m.storageWarning
}
