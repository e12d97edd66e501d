package restart

import (
	"cmp"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// Member is one container's side of the protocol.
type Member struct {
	self      Identity
	createdAt time.Time
	memory    Memory

	// now and effects belong to the step that is being taken.
	now     time.Time
	effects MemberEffects

	phase Phase
	// failure is the program's own, until the coordinator has answered it.
	failure *protocol.Cause
	// stopCause is why the last attempt ended, as far as the member knows.
	stopCause *protocol.Cause
	// progressedAt is zero unless the program has shown progress since the last status.
	progressedAt time.Time
	killAt       time.Time
	// unsentLaunch has happened at launchedAt.
	unsentLaunch *Launch
	launchedAt   time.Time
	// waits, unkillable and abandoned are as in a Status.
	waits      protocol.WaitKind
	unkillable string
	abandoned  bool

	// sidecar is its last word, and saves counts the saves that it has told of.
	sidecar SidecarChanged
	saves   int

	// leaving is set once the pod has been told to stop. grace is the time that it has for that, which ends at leaveBy.
	leaving bool
	grace   time.Duration
	leaveBy time.Time
	verdict *protocol.Verdict
	// exit is how the container ends, as soon as no process is left.
	exit *Exit
	// ownExit takes its place in a lone member, once an attempt has ended that no other follows.
	ownExit *Exit

	// session is nil while there is no connection.
	session *session
	// Programs of the coordinator orphansOf may run until orphansUntil.
	orphansOf    CoordinatorID
	orphansUntil time.Time
}

// session is a member's connection, from the coordinator's first message on.
type session struct {
	coordinator   CoordinatorID
	ack           time.Duration
	commands      int
	lastOrderAt   time.Time
	leaseExpires  time.Time
	nextHeartbeat time.Time
	// onePod says that all members are in the coordinator's pod, so that none can lose touch.
	onePod bool
	// names are those of the last order to start.
	names map[string]string
}

// NewMember returns a member. memory is that of the container's last life in this epoch, or nil.
func NewMember(now time.Time, self Identity, memory *Memory) *Member {
	m := &Member{self: self, createdAt: now, memory: Memory{Epoch: self.Epoch, Tally: self.Tally}}
	if memory == nil {
		return m
	}
	m.memory = *memory
	m.self.Died = nil
	// A new coordinator may take this pod's word for a whole lineup.
	if self.IsSized {
		m.orphansUntil = now.Add(OrphanLifetime)
	}
	if diedInAttempt := memory.Ran > memory.Tally.Settled; diedInAttempt {
		m.self.Died = self.Cause(protocol.Died)
	}
	return m
}

// Step takes an event, and returns what must be done about it.
func (m *Member) Step(now time.Time, event MemberEvent) MemberEffects {
	m.now = now
	m.effects = MemberEffects{}
	switch e := event.(type) {
	case Tick:
		m.tick()
	case OrderReceived:
		m.receive(e.Order)
	case Disconnected:
		m.disconnect()
	case Progressed:
		m.progressedAt = m.now
	case Waiting:
		m.waits = e.For
	case KillFailed:
		m.unkillable = e.Process
		m.sendStatus()
	case Abandoned:
		m.abandon(e.Attempt)
	case Surveyed:
		m.sendStacks(e)
	case Launched:
		m.launch(e)
	case SidecarChanged:
		m.takeSidecarsWord(e)
	case Listening:
		m.listening()
	case Exited:
		m.exited(e)
	case ProcessesEnded:
		m.processesEnded(e)
	case Leave:
		m.leave(e)
	case VerdictLearned:
		m.applyVerdict(e.Verdict, e.OutputsSaved)
	}
	// A spare would take its rank while its last save is on its way.
	staysForItsSave := m.sidecar.Unsettled && m.now.Before(m.leaveBy)
	if !m.HasProcesses() && m.exit != nil && !staysForItsSave {
		m.effects.Exit = cmp.Or(m.ownExit, m.exit)
	}
	return m.effects
}

// Tally returns what the member knows of the attempts.
func (m *Member) Tally() protocol.Tally { return m.memory.Tally }

// Finished reports whether the member has no more use for a coordinator.
func (m *Member) Finished() bool { return m.verdict != nil || (m.exit != nil && m.session == nil) }

// HasProcesses reports whether an attempt has been started, and something of it is left.
func (m *Member) HasProcesses() bool { return m.phase != Idle && m.phase != Done }

// Connected reports whether the member is in touch with a coordinator.
func (m *Member) Connected() bool { return m.session != nil }

// Unkillable names the process that has outlived SIGKILL, or returns "".
func (m *Member) Unkillable() string { return m.unkillable }

func (m *Member) isRunning() bool { return m.phase == Running || m.phase == Up }

func (m *Member) storeMemory() { m.effects.Store = new(m.memory) }

func (m *Member) sendStatus() { m.send(nil) }

func (m *Member) send(hello *Hello) {
	if m.session == nil {
		return
	}
	status := Status{
		Hello: hello, Clock: m.now.Sub(m.createdAt), Ack: m.session.ack,
		Phase: m.phase, Commands: m.session.commands, Failure: m.failure,
		Leaving: m.leaving, Grace: m.grace, Waits: m.waits, Unkillable: m.unkillable, Abandoned: m.abandoned, Launch: m.takeLaunch(),
	}
	status.Saves = m.saves
	if m.sidecar.Unsettled {
		status.Saving = m.memory.Ran
	}
	if !m.progressedAt.IsZero() {
		status.Progress = true
		status.ProgressAge = m.now.Sub(m.progressedAt)
		m.progressedAt = time.Time{}
	}
	m.effects.Send = append(m.effects.Send, status)
	m.session.nextHeartbeat = m.now.Add(heartbeatInterval)
}

func (m *Member) takeSidecarsWord(word SidecarChanged) {
	if !m.self.IsSized || word == m.sidecar {
		return
	}
	if word.Saved.After(m.sidecar.Saved) {
		m.saves++
	}
	m.sidecar = word
	m.sendStatus()
}

func (m *Member) closeSession() {
	m.session = nil
	m.effects.Close = true
}

func (m *Member) receive(order Order) {
	if order.From != nil {
		m.openSession(order)
		return
	}
	// An order that comes after the lease has expired must not revive it.
	m.tick()
	if m.session == nil {
		return
	}
	m.session.ack = order.Clock
	m.session.lastOrderAt = m.now
	// The lease counts from the member's own heartbeat, so an answer that was long on its way proves no more than it should.
	m.session.leaseExpires = m.createdAt.Add(order.Ack + LeaseDuration)
	if order.Tally != nil && *order.Tally != m.memory.Tally {
		m.memory.Tally = *order.Tally
		m.stopCause = nil
		m.storeMemory()
	}
	switch {
	case order.Start != nil:
		m.start(order.Start)
	case order.Stop != nil:
		m.session.commands++
		m.stopCause = order.Stop.Cause
		m.abandoned = false
		m.failure = nil
		m.stopProcesses(order.Stop.Grace)
		m.sendStatus()
	case order.Verdict != nil && order.Again:
		m.closeSession()
		m.exitAfterStop(m.exitForFailure(order.Verdict), KillDelay)
	case order.Verdict != nil:
		m.applyVerdict(order.Verdict, !m.self.HasOutputs || order.IsSpare)
	case order.SitOut != nil:
		m.effects.SitOut = order.SitOut
	case order.Poll:
		m.sendStatus()
	case order.Survey != 0:
		m.answerSurvey(order.Survey)
	case order.Goodbye:
		m.closeSession()
	case order.Dismissed:
		m.closeSession()
		m.exitAfterStop(Exit{protocol.ExitInterrupted, "a later pod has taken this one's rank"}, KillDelay)
	}
}

func (m *Member) openSession(greeting Order) {
	m.session = &session{coordinator: *greeting.From, ack: greeting.Clock, lastOrderAt: m.now, leaseExpires: m.now.Add(LeaseDuration), onePod: m.self.Lone}
	if m.self.IsSized {
		m.storeMemory()
	}
	m.stopCause = cmp.Or(m.stopCause, m.failure)
	m.failure = nil

	hello := &Hello{Identity: m.self, Fresh: m.memory.Ran == 0, StopCause: m.stopCause}
	hello.Tally = m.memory.Tally
	if m.now.Before(m.orphansUntil) {
		hello.Orphans = &Orphans{Of: m.orphansOf, For: m.orphansUntil.Sub(m.now)}
	}
	m.send(hello)
	// A death that is reported twice could use two restarts.
	m.self.Died = nil
}

func (m *Member) start(start *Start) {
	m.session.commands++
	// The coordinator has heard all that the member knew of earlier attempts, or this one would not start.
	m.orphansUntil = time.Time{}
	m.self.Stopped = ""
	m.abandoned = false
	m.failure = nil
	m.session.onePod = start.Size == 1 && !m.self.IsSized
	if !start.SameNames {
		m.session.names = start.Names
	}
	if m.exit == nil {
		m.phase = Running
		m.memory.Ran = start.Attempt + 1
		// The stall-timeout counts from here, however long the order was on its way.
		m.progressedAt = m.now
		m.effects.Start = new(*start)
		m.effects.Start.Names = m.session.names
		m.storeMemory()
	}
	m.sendStatus()
}

// stopProcesses sends SIGTERM now, and SIGKILL after a grace period at the latest.
func (m *Member) stopProcesses(grace time.Duration) {
	if !m.HasProcesses() {
		m.phase = Idle
		return
	}
	if m.phase != Stopping {
		m.phase = Stopping
		m.effects.Terminate = true
		m.effects.Interrupted = m.leaving || (m.stopCause != nil && !m.stopCause.Failure())
	}
	if deadline := m.now.Add(grace); m.killAt.IsZero() || deadline.Before(m.killAt) {
		m.killAt = deadline
	}
}

func (m *Member) exitAfterStop(exit Exit, grace time.Duration) {
	m.exit = cmp.Or(m.exit, &exit)
	m.stopProcesses(grace)
}

// disconnect stops the program, because no attempt outlives its connection.
func (m *Member) disconnect() {
	if m.session == nil {
		return
	}
	if m.now.Before(m.orphansUntil) && m.orphansOf != m.session.coordinator {
		m.orphansOf = CoordinatorID{}
	} else {
		m.orphansOf = m.session.coordinator
	}
	m.orphansUntil = m.session.lastOrderAt.Add(OrphanLifetime)
	m.closeSession()
	m.stopProcesses(KillDelay)
}

func (m *Member) tick() {
	switch {
	case m.session == nil:
	case !m.now.Before(m.session.leaseExpires) && !m.session.onePod:
		m.disconnect()
	case !m.now.Before(m.session.nextHeartbeat):
		m.sendStatus()
	}
	if m.HasProcesses() && !m.killAt.IsZero() && !m.now.Before(m.killAt) {
		m.effects.Kill = true
		m.effects.SkipPost = m.session == nil || m.leaving
		// Nobody waits for a lone member, so its post may take any time.
		m.effects.SparePost = m.self.Lone
		// The kill is repeated for post, which runs after a program that had to be killed.
		m.killAt = m.now.Add(KillDelay)
	}
}

func (m *Member) listening() {
	if m.phase == Running {
		m.phase = Up
		m.sendStatus()
	}
}

func (m *Member) abandon(attempt int) {
	takesPart := m.memory.Ran == attempt+1 && (m.isRunning() || m.phase == Done)
	if takesPart && !m.abandoned {
		m.abandoned = true
		m.sendStatus()
	}
}

func (m *Member) exited(e Exited) {
	switch {
	case !m.isRunning():
		// An exit after SIGTERM is neither a success nor a failure.
	case m.verdict != nil:
		// The program has outlived the group, as one that the others do not wait for.
		m.exit = &Exit{Code: e.Code}
	case e.Code == 0 && !m.self.Always:
		m.memory.Succeeded = m.memory.Ran
		m.storeMemory()
	default:
		m.phase = Stopping
		m.failure = m.self.Cause(protocol.Exited)
		m.failure.ExitCode = e.Code
		m.failure.Fatal = e.Fatal
		m.failure.Early = e.Early
		m.failure.Detail = e.Detail
		m.sendStatus()
	}
}

// isRolledBack reports whether the attempt ends so that the next can start from an earlier save.
func (m *Member) isRolledBack() bool {
	return m.abandoned || (m.stopCause != nil && m.stopCause.Kind == protocol.RolledBack)
}

func (m *Member) processesEnded(e ProcessesEnded) {
	if m.self.Lone && (m.leaving || !m.isRolledBack()) {
		m.ownExit = &e.Exit
	}
	m.killAt = time.Time{}
	m.waits = ""
	m.unkillable = ""
	if m.phase != Stopping && m.memory.Succeeded == m.memory.Ran {
		m.phase = Done
	} else {
		m.phase = Idle
	}
	m.sendStatus()
}

func (m *Member) leave(e Leave) {
	// A lone member passes on every request, as PID 1 would have got it: a second one too, and one that finds post running.
	if m.self.Lone && m.HasProcesses() {
		m.effects.Terminate = true
		m.effects.Interrupted = true
		m.effects.SparePost = e.Until
	}
	if m.leaving {
		return
	}
	m.leaving = true
	m.grace = e.Grace
	m.leaveBy = m.now.Add(e.Grace)
	m.exitAfterStop(e.Exit, e.Grace)
	m.sendStatus()
}
