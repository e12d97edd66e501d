package commit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Config is what a member and a committer know of their pod.
type Config struct {
	protocol.Checkpoint
	Rank           int
	Namespace, Job string
	// Run is the ID of the job's run.
	Run string
	// Memory is the sidecar's limit.
	Memory protocol.MemoryLimit
	// URL is the checkpoint's, for messages. MayInherit says that jobwire.io/checkpoint-from names it too.
	URL        string
	MayInherit bool
	// IsWorkdir says that the folder is the programs' working folder, which has folders from the start.
	IsWorkdir bool
	// Claim is the pod's. It has all but the Run and Turn of a group, which come with each attempt.
	Claim checkpoint.Claim
}

func (c Config) claimFor(attempt protocol.AttemptID, now time.Time) checkpoint.Claim {
	claim := c.Claim
	claim.Renewed = now.UTC()
	if claim.Run == "" {
		claim.Run = attempt.Epoch
		claim.Turn = int64(attempt.Number)
	}
	return claim
}

// Tracking returns the settings of the member's tracker.
func (c Config) Tracking() track.Settings {
	return track.Settings{Rest: cmp.Or(c.Quiet, protocol.DefaultQuiet), Marker: c.Marker, Memory: c.Memory}
}

// MemberEvent is something that has happened to a member.
type MemberEvent interface{ memberEvent() }

// The events of a member.
type (
	// RequestReceived is a message from the committer.
	RequestReceived struct {
		Link    Link
		Request Request
	}
	// CommitterLost says that a connection to the committer has ended.
	CommitterLost struct{ Link Link }
	// ProgramChanged is a message from a wrapper.
	ProgramChanged struct{ Program protocol.Program }
	// Progressed says that an operation has got further. With no ID, it is a scan, for which any may be waiting.
	Progressed struct{ ID OperationID }
)

func (Tick) memberEvent()            {}
func (Completed) memberEvent()       {}
func (Stopping) memberEvent()        {}
func (RequestReceived) memberEvent() {}
func (CommitterLost) memberEvent()   {}
func (ProgramChanged) memberEvent()  {}
func (Progressed) memberEvent()      {}
func (Demoted) memberEvent()         {}

// Demoted says that the programs have their saves in another folder. The files of this one are then kept as they are, and each member gets only its own back.
type Demoted struct{}

// MemberEffects are what a member's driver must do.
type MemberEffects struct {
	Start []Operation
	// Cancel has operations whose results nobody waits for. They must still complete.
	Cancel []OperationID
	// Free has the bytes that need no longer be held. Secure has those that a writer must wait for, since they are a save.
	Free, Secure []track.Handle
	Answers      []AnswerEnvelope
	// Notice is for the wrappers, if it has changed.
	Notice *protocol.Notice
	// Saved says that some member's programs have finished a save.
	Saved bool
	// TenureBegins and Placed are for jobwire.io/size. Displaced says that the sidecar must start again, since its committer cannot take another rank.
	TenureBegins *TenureBeginning
	Placed       *protocol.Place
	Displaced    bool
}

// AnswerEnvelope is an answer for one connection.
type AnswerEnvelope struct {
	To     Link
	Answer Answer
}

// Member keeps one pod's directory.
type Member struct {
	Config
	// now and effects belong to the step that is being taken.
	now     time.Time
	effects MemberEffects

	journal *journal.Journal
	// memory is the member's state, except that the journal has its files.
	memory Memory
	// restoring is the generation that has been staged.
	restoring *checkpoint.Generation
	// given has the files that a pod's own disk had before the first restore, such as an init container's.
	given  journal.Files
	volume volumeState
	// saveID is that of the last save that it has heard of.
	saveID       string
	saveEnded    time.Time
	hasWholeView bool
	snapshots    []*heldSnapshot
	unverified   unverifiedFiles

	placement placement
	programs  programs
	sync      syncState
	// unsaved and unsavedWrite say how the last listing differs from the base generation.
	unsaved, unsavedWrite bool
	// starved says that a save has been overwritten before it was secured. From then on, writers wait for every snapshot.
	starved bool
	calls   callQueues

	operations    map[OperationID]*pendingOperation
	lastOperation OperationID

	// origin is what the wrappers are told of the started attempt. resumable is whether the last restore gave anything to resume from.
	origin string
	// resumedFrom is when the save ended that the attempt starts from.
	resumedFrom time.Time
	resumable   bool
	notice      protocol.Notice
	progress    int
	// refused is the last attempt that can never be restored, and refusal says why.
	refused protocol.AttemptID
	refusal string
	// storageWarning and restless are empty while all is well. The latter is as in a listing.
	storageWarning, restless string

	// committerSeenAt is when the last request came. linked says that its connection still stands.
	committerSeenAt time.Time
	linked          bool
	// isPolled says that the committer has all members, and so goes on polling during transfers.
	isPolled         bool
	nothingToWaitFor bool
	stoppingSince    time.Time
}

type pendingOperation struct {
	then       func(Result)
	progressAt time.Time
}

// NewMember returns a member. memory is that of the sidecar's last life, or nil.
func NewMember(now time.Time, config Config, memory *Memory) *Member {
	m := &Member{Config: config, operations: map[OperationID]*pendingOperation{}, programs: newPrograms(), committerSeenAt: now}
	if memory != nil {
		m.memory = *memory
	}
	if config.IsSized {
		m.Rank = m.memory.Tenure.Rank
	}
	m.journal = journal.New(m.Rank, m.memory.baseFiles(), m.memory.BaseIsSave)
	m.memory.Held = nil
	m.resumable = m.memory.Base > 0
	m.hasWholeView = m.memory.Base == 0
	return m
}

// Step takes an event, and returns what must be done about it.
func (m *Member) Step(now time.Time, event MemberEvent) MemberEffects {
	m.now = now
	m.effects = MemberEffects{}
	switch e := event.(type) {
	case Tick:
		m.tick()
	case RequestReceived:
		m.receive(e.Link, e.Request)
	case CommitterLost:
		m.loseCommitter(e.Link)
	case ProgramChanged:
		m.programChanged(e.Program)
	case Progressed:
		for id, operation := range m.operations {
			if id == e.ID || e.ID == 0 {
				operation.progressAt = now
			}
		}
	case Completed:
		if operation := m.operations[e.ID]; operation != nil {
			delete(m.operations, e.ID)
			operation.then(e.Result)
		}
	case Demoted:
		m.Own = true
	case Stopping:
		m.stoppingSince = now
	}
	m.runCalls()
	m.beginTenureIfDue()
	m.uploadUnverifiedIfDue()
	m.renewClaim()
	m.updateNotice()
	return m.effects
}

func (m *Member) perform(work Work, then func(Result)) OperationID {
	m.lastOperation++
	m.operations[m.lastOperation] = &pendingOperation{then: then, progressAt: m.now}
	m.effects.Start = append(m.effects.Start, Operation{m.lastOperation, work})
	return m.lastOperation
}

func (m *Member) tick() {
	// Changes count as progress even while no committer asks for them.
	if m.now.Sub(m.sync.at) >= MemberTickInterval {
		m.startSync()
	}
	// A program that has succeeded, and waits for its last files to be uploaded, has not stalled.
	if last := len(m.snapshots) - 1; last >= 0 && m.snapshots[last].Final && !m.memory.Finished {
		m.progress++
	}
	m.answerOverdueStatus()
	if err := m.hang(); err != nil {
		m.failCalls(err)
	}
}

// earliest returns the earlier of two times, of which the first may be unset.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

var errHung = fmt.Errorf("its disk has not answered for %s", answerTimeout)

// hang returns errHung if an operation has stopped moving. The store's requests have limits of their own, so the disk is at fault.
func (m *Member) hang() error {
	isStuck := func(o *pendingOperation) bool { return m.now.Sub(o.progressAt) >= answerTimeout }
	if slices.ContainsFunc(slices.Collect(maps.Values(m.operations)), isStuck) {
		return errHung
	}
	return nil
}

func (m *Member) freeBytes() {
	inUse := m.unverified.files()
	for _, s := range m.snapshots {
		inUse = append(inUse, s.Files)
	}
	for _, c := range m.calls.all() {
		inUse = append(inUse, c.reads)
	}
	if m.volume.planned != nil {
		inUse = append(inUse, m.volume.planned.target)
	}
	m.effects.Free = append(m.effects.Free, m.journal.Free(inUse)...)
	m.unsaved, m.unsavedWrite = m.journal.Unsaved()
}

// MayLeave reports whether a sidecar that has been told to stop has done its part.
func (m *Member) MayLeave() bool {
	return m.committerNeedsNothing() && (m.unverified.done || m.Lasts()) && !m.volume.hasClaim
}

// committerlessTimeout is how long a sidecar that is being stopped waits for a committer to be back.
const committerlessTimeout = 2 * time.Second

func (m *Member) committerNeedsNothing() bool {
	if m.stoppingSince.IsZero() {
		return false
	}
	return m.hasDoneItsPart() || (m.isCommitterless() && m.now.Sub(m.stoppingSince) >= committerlessTimeout)
}

func (m *Member) isCommitterless() bool {
	return !m.linked && m.now.Sub(m.committerSeenAt) >= committerlessTimeout
}

func (m *Member) hasDoneItsPart() bool {
	isFinished := m.memory.Finished && !slices.ContainsFunc(m.snapshots, func(s *heldSnapshot) bool { return s.Accepted && m.memory.Unsaved == "" })
	return m.nothingToWaitFor || isFinished || m.memory.Started == (protocol.AttemptID{})
}

// CommitterAbsence says how long the member has needed a committer and had none, and whether an attempt waits for one.
func (m *Member) CommitterAbsence() (absence time.Duration, attemptWaits bool) {
	state := m.state()
	if (m.linked && !m.isPolled) || m.programs.neededSince.IsZero() || !needsCommitter(state) {
		return 0, false
	}
	silence := m.now.Sub(m.committerSeenAt)
	if m.linked {
		// Its poll may be waiting for another member's answer.
		silence = max(silence-answerTimeout/2, 0)
	}
	return min(silence, m.now.Sub(m.programs.neededSince)), state.Wanted != protocol.AttemptID{}
}
