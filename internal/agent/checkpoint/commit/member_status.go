package commit

import (
	"cmp"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// syncState is what waits for the journal to catch up with the directory.
type syncState struct {
	running bool
	// through is the time up to which the journal is known to be complete. err is why the directory cannot be read.
	through time.Time
	err     error

	programs []protocol.Program
	statuses []*call
}

// status answers once the journal has caught up, or after syncTimeout.
func (m *Member) status(c *call) {
	m.nothingToWaitFor = c.request.NothingToWaitFor
	m.isPolled = c.request.Session != ""
	m.unverified.requested = c.request.UploadUnverified
	m.sync.statuses = append(m.sync.statuses, c)
	m.startSync()
}

func (m *Member) startSync() {
	if m.sync.running {
		return
	}
	m.sync.running = true
	programs := len(m.sync.programs)
	m.perform(Sync{Rescan: slices.ContainsFunc(m.sync.programs, hasEnded)}, func(r Result) {
		m.sync.running = false
		m.sync.err = r.Err
		for _, p := range m.sync.programs[:programs] {
			m.applyProgram(p)
		}
		m.sync.programs = m.sync.programs[programs:]
		// The committer must not take the time until a program's failure for quiet.
		if len(m.sync.programs) > 0 {
			m.startSync()
			return
		}
		m.sync.through = r.Through
		m.answerStatuses()
	})
}

func (m *Member) answerOverdueStatus() {
	if len(m.sync.statuses) > 0 && m.now.Sub(m.sync.statuses[0].receivedAt) >= syncTimeout {
		m.answerStatuses()
	}
}

func (m *Member) answerStatuses() {
	for _, c := range m.sync.statuses {
		if session := c.request.Session; session != "" {
			c.answer = m.eventsSince(session, c.request.Received)
		}
		m.reply(c, nil)
	}
	m.sync.statuses = nil
}

func (m *Member) eventsSince(session string, received int) Answer {
	if received == 0 && !m.journal.InSession(session) {
		m.journal.Events(session, 0)
		for _, p := range m.currentPrograms() {
			m.noteProgram(p)
		}
	}
	events, ok := m.journal.Events(session, received)
	if !ok {
		return Answer{}
	}
	answer := Answer{Session: session, Events: slices.Clone(events[:min(len(events), maxEvents)]), Through: m.sync.through}
	if len(events) > maxEvents {
		answer.More = true
		// Files that were there before have no time, and the events after them may be long past.
		answer.Through = earliest(answer.Through, events[maxEvents].At)
	}
	return answer
}

func (m *Member) state() State {
	s := State{
		Rank: m.Rank, Now: m.now, Base: m.memory.Base, BaseSnapshotID: m.memory.BaseSnapshotID,
		Started: m.memory.Started, Wanted: m.wanted(), Programs: m.currentPrograms(), Until: m.Until, Finished: m.memory.Finished,
		HasUnsaved: m.journal.Activity().UnsavedSave, HasWholeView: m.hasWholeView, Polling: m.polling,
		Rewound: m.memory.Rewound, Abandoned: m.memory.Abandoned, Newest: m.memory.Newest, Warning: m.warning(),
	}
	if err := cmp.Or(m.hang(), m.sync.err, m.checkMemory()); err != nil {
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
		if p := m.programs.latest[name]; p.State == protocol.ProgramRunning && p.Attempt != m.memory.Started {
			return "its sidecar has been restarted and has lost track of its files, so nothing is saved until the next attempt"
		}
	}
	if m.polling && m.Auto {
		return "its node has run out of inotify instances or watches, so a save counts only after the quiet time; raise fs.inotify.max_user_instances and max_user_watches there"
	}
	if m.shortOfRoom {
		return "some files could not be kept for their upload, since a copy of them would fill the node's disk " +
			"or the pod's limit of ephemeral storage past 80%; make more room, or save less often"
	}
	return cmp.Or(m.storageWarning, m.captureWarning)
}
