package commit

import (
	"cmp"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/protocol"
)

// programs is what the wrappers have said, by container. It is state and not a log, so no message is lost by coming early or late.
type programs struct {
	latest map[string]protocol.Program
	// started has the last word on the started attempt, which a wrapper may have gone past.
	started map[string]protocol.Program
	// stop is when the first of those failed or was told to stop.
	stop detect.Stop
	// neededSince is when the wrappers began to wait for the present attempt.
	neededSince time.Time
}

func newPrograms() programs {
	return programs{latest: map[string]protocol.Program{}, started: map[string]protocol.Program{}}
}

// programChanged takes a wrapper's word, once the changes that came before it are known.
func (m *Member) programChanged(p protocol.Program) {
	p.At = cmp.Or(p.At, m.now)
	if !m.takePlace(p) {
		return
	}
	// One that has never run has no changes, and a shared volume may not be answering.
	hasNotRun := p.State == protocol.ProgramWaiting || (m.isShared() && m.wanted() == p.Attempt)
	if len(m.sync.programs) == 0 && (hasNotRun || p.State == protocol.ProgramRunning) {
		m.applyProgram(p)
		m.cancelGivenUp()
		return
	}
	m.sync.programs = append(m.sync.programs, p)
	m.startSync()
}

func (m *Member) applyProgram(p protocol.Program) {
	if m.programs.latest[p.Container].Attempt != p.Attempt {
		m.programs.neededSince = m.now
	}
	m.programs.latest[p.Container] = p
	if p.Attempt != m.memory.Started {
		return
	}
	m.programs.started[p.Container] = p
	if p.State == protocol.ProgramStopping || p.State == protocol.ProgramQuit || p.State == protocol.ProgramFailed {
		m.programs.stop.At = earliest(m.programs.stop.At, p.At)
		m.programs.stop.Interrupted = m.programs.stop.Interrupted || p.Interrupted
	}
	m.programs.stop.ExitedZero = allAre(m.currentPrograms(), protocol.ProgramQuit, protocol.ProgramSucceeded)
}

// currentPrograms returns those of the started attempt. One that has not been started has no state.
func (m *Member) currentPrograms() (current []protocol.Program) {
	if m.haveVanished() {
		return []protocol.Program{vanished}
	}
	for _, name := range m.Containers {
		current = append(current, m.programs.started[name])
	}
	return current
}

// haveVanished reports whether the started attempt's programs were those of an earlier pod, or some were of ranks that the job has no more.
func (m *Member) haveVanished() bool {
	wereAnothers := m.volume.isNew && len(m.programs.started) == 0 && m.wanted() != protocol.AttemptID{}
	next := m.placement.told
	hasShrunk := next != nil && next.Attempt > m.memory.Started.Number && len(next.Since) < m.memory.Size
	return wereAnothers || hasShrunk
}

// followStartedPrograms takes what the wrappers have said of an attempt before it became the started one.
func (m *Member) followStartedPrograms() {
	m.programs.stop = detect.Stop{}
	clear(m.programs.started)
	for _, name := range m.Containers {
		if p := m.programs.latest[name]; p.Attempt == m.memory.Started {
			m.applyProgram(p)
		}
	}
}

// wanted returns the attempt that a program waits for, if that has not been started.
func (m *Member) wanted() (attempt protocol.AttemptID) {
	for _, name := range m.Containers {
		if p := m.programs.latest[name]; p.State == protocol.ProgramWaiting && follows(p.Attempt, m.memory.Started) && follows(p.Attempt, attempt) {
			attempt = p.Attempt
		}
	}
	return attempt
}

// follows reports whether an attempt is later than another. Any attempt of another epoch is.
func follows(attempt, other protocol.AttemptID) bool {
	return attempt.Epoch != other.Epoch || attempt.Number > other.Number
}

// start lets the programs of an attempt start. A wrapper may have given that attempt up, and then still wants its next.
func (m *Member) start(c *call) {
	next := m.memory
	next.Started = c.request.Attempt
	next.Size = c.request.Size
	next.Resumed = m.resumable
	if m.isShared() {
		next.Resumed = !c.request.Save.NothingToResume
	}
	next.Finished = false
	next.Unsaved = ""
	next.Abandoned = false
	next.Newest = cmp.Or(c.request.Newest, next.Newest)
	// A sidecar that forgot a start which its programs knew of would save nothing.
	m.storeMemory(next, func() {
		m.memory = next
		m.origin = c.request.Origin
		m.resumedFrom = c.request.ResumedFrom
		m.unverified.beginAttempt()
		m.volume.isNew = false
		m.memory.Volume.Run = m.Run
		m.followStartedPrograms()
		m.finishCall(c, nil)
	})
}

func (m *Member) finish(c *call) {
	m.memory.Finished = true
	m.memory.Unsaved = c.request.Unsaved
	if c.request.Abandon {
		m.memory.Abandoned = true
		m.keepSnapshots(func(*heldSnapshot) bool { return false })
	}
	m.storeMemory(m.memory, func() { m.finishCall(c, nil) })
}

func (m *Member) refuse(c *call) {
	m.refused = c.request.Attempt
	m.refusal = c.request.Unsaved
	m.finishCall(c, nil)
}

func (m *Member) updateNotice() {
	succeeded := !slices.ContainsFunc(m.currentPrograms(), func(p protocol.Program) bool { return p.State != protocol.ProgramSucceeded })
	hasNothingToSave := !m.unsaved && m.sync.folder.IsListed && m.sync.folder.Err == nil
	notice := protocol.Notice{
		Attempt: m.memory.Started, Resumed: m.memory.Resumed, Origin: m.origin, ResumedFrom: m.resumedFrom, Saved: m.saveEnded, Progress: m.progress,
		Finished: m.memory.Finished || (succeeded && hasNothingToSave), Unsaved: m.memory.Unsaved,
		Abandoned: m.memory.Abandoned, Refused: m.refused, Refusal: m.refusal,
	}
	notice.Unsettled = m.IsSized && !m.isSettled()
	if notice != m.notice {
		m.notice = notice
		m.effects.Notice = &notice
	}
}

func hasEnded(p protocol.Program) bool { return p.State.HasEnded() }

func isInterrupted(p protocol.Program) bool { return p.Interrupted }

func isAlive(p protocol.Program) bool {
	return p.State == protocol.ProgramRunning || p.State == protocol.ProgramStopping
}

// needsCommitter reports whether a member's programs wait for a restore, are running, or wait for their last files to be saved.
func needsCommitter(s State) bool {
	awaitsSave := s.HasUnsaved && slices.ContainsFunc(s.Programs, func(p protocol.Program) bool { return p.State == protocol.ProgramSucceeded })
	return s.Wanted != (protocol.AttemptID{}) || (!s.Finished && (awaitsSave || slices.ContainsFunc(s.Programs, isAlive)))
}
