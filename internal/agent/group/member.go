package group

import (
	"cmp"
	"fmt"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// Memory is what a member keeps across the restarts of its container.
type Memory struct {
	Epoch string         `json:"epoch"`
	Tally protocol.Tally `json:"tally"`
	// Ran and Succeeded are one more than the number of the last attempt that it ran, and that it succeeded in.
	Ran       int `json:"ran,omitempty"`
	Succeeded int `json:"succeeded,omitempty"`
}

// Actions are what a member's surroundings must do, in this order.
type Actions struct {
	Remember *Memory
	Send     []Status
	Close    bool
	Run      *Start
	// Terminate and Kill are for the attempt's processes. Abandon also forbids what would run after them.
	Terminate, Kill, Abandon bool
	// Interrupted says that they are terminated for no failure.
	Interrupted bool
	Exit        *Exit
}

// Exit ends the container.
type Exit struct {
	Code   int
	Reason string
}

// Member is one container's side. Each method is something that has happened, after which Take says what to do.
type Member struct {
	self    Identity
	born    time.Time
	memory  Memory
	actions Actions

	phase    Phase
	failed   *protocol.Cause
	told     *protocol.Cause
	progress bool
	killAt   time.Time
	// leaving is the pod's grace period, once it has been told to stop.
	leaving *time.Duration
	verdict *protocol.Verdict
	// exit is how the container ends, as soon as no process is left.
	exit *Exit

	link          *link
	orphansOf     Name
	orphanedUntil time.Time
}

// link is a member's connection, from the coordinator's first message on.
type link struct {
	to                     Name
	echo                   time.Duration
	heard                  int
	lastOrder, lease, ping time.Time
}

// NewMember takes the memory of the container's last life, if it has had one in this epoch.
func NewMember(now time.Time, self Identity, memory *Memory) *Member {
	m := &Member{self: self, born: now, memory: Memory{Epoch: self.Epoch, Tally: self.Tally}}
	if memory != nil {
		m.memory, m.self.Died = *memory, nil
		if memory.Ran > memory.Tally.Settled {
			m.self.Died = self.cause(protocol.Died)
		}
	}
	return m
}

// Take returns what has become necessary since it was last called.
func (m *Member) Take() (actions Actions) {
	if m.exit != nil && !m.busy() {
		m.actions.Exit = m.exit
	}
	actions, m.actions = m.actions, Actions{}
	return actions
}

// Tally returns what the member knows of the attempts.
func (m *Member) Tally() protocol.Tally { return m.memory.Tally }

// Finished reports whether the member has no more use for a coordinator.
func (m *Member) Finished() bool { return m.verdict != nil || (m.exit != nil && m.link == nil) }

func (m *Member) busy() bool { return m.phase != Idle && m.phase != Done }

func (m *Member) remember() { m.actions.Remember = new(m.memory) }

func (m *Member) send(now time.Time, hello *Hello) {
	if m.link == nil {
		return
	}
	status := Status{Hello: hello, Ping: now.Sub(m.born), Echo: m.link.echo, Phase: m.phase, Heard: m.link.heard, Failed: m.failed, Progress: m.progress}
	if m.leaving != nil {
		status.Leaving, status.Grace = true, *m.leaving
	}
	m.actions.Send, m.progress, m.link.ping = append(m.actions.Send, status), false, now.Add(pingEvery)
}

// Hear takes a message from the coordinator.
func (m *Member) Hear(now time.Time, order Order) {
	if order.From != nil {
		m.link = &link{to: *order.From, echo: order.Stamp, lastOrder: now, lease: now.Add(Touch)}
		m.told, m.failed = cmp.Or(m.told, m.failed), nil
		m.send(now, m.hello(now))
		// Told twice, one death could use two restarts.
		m.self.Died = nil
		return
	}
	if m.Tick(now); m.link == nil {
		return
	}
	// The lease counts from the member's own ping, so that an answer which was long on its way proves no more than it should.
	m.link.echo, m.link.lastOrder, m.link.lease = order.Stamp, now, m.born.Add(order.Pong+Touch)
	if order.Tally != nil && *order.Tally != m.memory.Tally {
		m.memory.Tally, m.told = *order.Tally, nil
		m.remember()
	}
	switch {
	case order.Start != nil:
		m.start(now, order.Start)
	case order.Stop != nil:
		m.link.heard, m.told, m.failed = m.link.heard+1, order.Stop.Cause, nil
		m.stop(now, order.Stop.Grace)
		m.send(now, nil)
	case order.Verdict != nil && order.Again:
		m.link, m.actions.Close = nil, true
		m.end(now, m.blame(order.Verdict), KillAfter)
	case order.Verdict != nil:
		m.Learn(now, order.Verdict, !m.self.Saves)
	case order.Goodbye:
		m.link, m.actions.Close = nil, true
	case order.Dismissed:
		m.link, m.actions.Close = nil, true
		m.end(now, Exit{protocol.ExitInterrupted, "a later pod has taken this one's rank"}, KillAfter)
	}
}

func (m *Member) hello(now time.Time) *Hello {
	h := &Hello{Version: version, Identity: m.self, Fresh: m.memory.Ran == 0, Told: m.told}
	if h.Tally = m.memory.Tally; now.Before(m.orphanedUntil) {
		h.Orphans = &Orphans{Of: m.orphansOf, For: m.orphanedUntil.Sub(now)}
	}
	return h
}

func (m *Member) start(now time.Time, start *Start) {
	// What it knew of earlier attempts has been heard, or this one would not start.
	m.link.heard, m.orphanedUntil, m.self.Stopped, m.failed = m.link.heard+1, time.Time{}, "", nil
	if m.exit == nil {
		// The stall-timeout counts from here, however long the order was on its way.
		m.phase, m.memory.Ran, m.actions.Run, m.progress = Running, start.Attempt+1, start, true
		m.remember()
	}
	m.send(now, nil)
}

// stop ends the attempt's processes, with SIGKILL after a grace period at the latest.
func (m *Member) stop(now time.Time, grace time.Duration) {
	if !m.busy() {
		m.phase = Idle
		return
	}
	if m.phase != Stopping {
		m.phase, m.actions.Terminate, m.actions.Interrupted = Stopping, true, m.leaving != nil || (m.told != nil && !m.told.Failure())
	}
	if m.killAt.IsZero() || now.Add(grace).Before(m.killAt) {
		m.killAt = now.Add(grace)
	}
}

func (m *Member) end(now time.Time, exit Exit, grace time.Duration) {
	m.exit = cmp.Or(m.exit, &exit)
	m.stop(now, grace)
}

// Disconnected says that the connection has broken. No attempt outlives that.
func (m *Member) Disconnected(now time.Time) {
	if m.link == nil {
		return
	}
	if now.Before(m.orphanedUntil) && m.orphansOf != m.link.to {
		m.link.to = Name{}
	}
	m.orphansOf, m.orphanedUntil, m.link, m.actions.Close = m.link.to, m.link.lastOrder.Add(orphanedFor), nil, true
	m.stop(now, KillAfter)
}

// Tick tells the time.
func (m *Member) Tick(now time.Time) {
	if m.link != nil && !now.Before(m.link.lease) {
		m.Disconnected(now)
	} else if m.link != nil && !now.Before(m.link.ping) {
		m.send(now, nil)
	}
	// It is repeated for post, which runs after a program that had to be killed.
	if m.busy() && !m.killAt.IsZero() && !now.Before(m.killAt) {
		m.actions.Kill, m.actions.Abandon, m.killAt = true, m.link == nil || m.leaving != nil, now.Add(KillAfter)
	}
}

// Progressed says that the program has shown progress.
func (m *Member) Progressed() { m.progress = true }

// Listening says that the program is up.
func (m *Member) Listening(now time.Time) {
	if m.phase == Running {
		m.phase = Up
		m.send(now, nil)
	}
}

// Exited says that pre, the program or post has failed, or that all three have succeeded. Others may still be running.
func (m *Member) Exited(now time.Time, code int, fatal bool) {
	switch {
	// An exit after SIGTERM is neither a success nor a failure.
	case m.phase != Running && m.phase != Up:
	// It has outlived the group, as a member that others do not wait for.
	case m.verdict != nil:
		m.exit = &Exit{Code: code}
	case code == 0 && !m.self.Always:
		m.memory.Succeeded = m.memory.Ran
		m.remember()
	default:
		m.phase, m.failed = Stopping, m.self.cause(protocol.Exited)
		m.failed.ExitCode, m.failed.Fatal = code, fatal
		m.send(now, nil)
	}
}

// Ended says that no process of the attempt is left.
func (m *Member) Ended(now time.Time) {
	if m.killAt = (time.Time{}); m.phase != Stopping && m.memory.Succeeded == m.memory.Ran {
		m.phase = Done
	} else {
		m.phase = Idle
	}
	m.send(now, nil)
}

// Leave ends the container, once its program has had a grace period. The other programs are stopped with it.
func (m *Member) Leave(now time.Time, exit Exit, grace time.Duration) {
	if m.leaving == nil {
		m.leaving = &grace
		m.end(now, exit, grace)
		m.send(now, nil)
	}
}

// Learn takes the verdict that has been recorded. saved says that the pod has no outputs which only its own success could supply.
func (m *Member) Learn(now time.Time, verdict *protocol.Verdict, saved bool) {
	if m.verdict != nil {
		return
	}
	tookPart := m.memory.Ran == verdict.Attempt+1
	m.verdict, m.link, m.actions.Close = verdict, nil, true
	defer m.forgetIfAlways()
	switch running := tookPart && (m.phase == Running || m.phase == Up); {
	// A container that would only be started again waits for the group's next epoch.
	case m.self.Always && !tookPart:
		m.stop(now, KillAfter)
	case verdict.Cause != nil:
		m.end(now, m.blame(verdict), KillAfter)
	case tookPart && m.memory.Succeeded == m.memory.Ran:
		m.exit = cmp.Or(m.exit, &Exit{})
	case running && (m.self.Until || m.self.Always):
	case saved || (tookPart && m.self.Until):
		m.end(now, Exit{0, "the job has succeeded, and there is nothing left to run"}, KillAfter)
	default:
		m.end(now, Exit{protocol.ExitNotSaved, "the job has succeeded, and this member's outputs were lost before they were saved; run it again"}, KillAfter)
	}
}

// blame returns a member's exit from a job that has failed for good.
func (m *Member) blame(verdict *protocol.Verdict) Exit {
	exit := Exit{protocol.ExitPeerFailed, fmt.Sprintf("the job has failed for good in attempt %d: %s", verdict.Attempt, verdict.Cause)}
	if c := verdict.Cause; c.Kind == protocol.Exited && c.Pod == m.self.Pod && c.Container == m.self.Container && m.memory.Ran == verdict.Attempt+1 {
		exit.Code = c.ExitCode
	}
	return exit
}

// forgetIfAlways keeps a container that is started again from taking the same verdict for its own once more.
func (m *Member) forgetIfAlways() {
	if m.self.Always {
		m.memory.Ran = 0
		m.remember()
	}
}
