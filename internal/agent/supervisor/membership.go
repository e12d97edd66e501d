package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/supervisor/process"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
)

// kubeletKills is the grace period of a program whose end is left to the kubelet.
const kubeletKills = 100 * 365 * 24 * time.Hour

// membership is a container's time in one epoch, under one coordinator. It supervises every program that has a wrapper beside it.
type membership struct {
	*wrapper
	group  *protocol.Group
	self   restart.Identity
	member *memberDriver
	// named is the group as it was when its coordinator was last named.
	named atomic.Pointer[protocol.Group]
	// coordinator is nil unless this container has run one. That lasts until ctx ends, or stopCoordinator is called.
	coordinator     atomic.Pointer[coordinatorDriver]
	ctx             context.Context
	key             *peer.Key
	stopCoordinator func()
	// current has the processes of the last attempt.
	current atomic.Pointer[process.Run]
	// stop is set once jobwire.io/until has come.
	stop  atomic.Pointer[protocol.Stop]
	exits chan restart.Exit
	// term is the last in which a coordinator was named.
	term int
	// dnsIsDown is set only while a connection cannot be made.
	dnsIsDown atomic.Bool
}

// newMembership returns one that is not connected yet. memory is that of the container's last life, or nil.
func (w *wrapper) newMembership(group *protocol.Group, self restart.Identity, memory *restart.Memory) *membership {
	m := &membership{wrapper: w, group: group, self: self, exits: make(chan restart.Exit, 1), stopCoordinator: func() {}}
	m.named.Store(group)
	m.member = &memberDriver{member: restart.NewMember(time.Now(), self, memory), store: func(*restart.Memory) {}, act: m.act, knownAddress: container.KnownAddress}
	return m
}

// grace is a program's time for a last save. The rest of the pod's grace period is for the kill, and for reporting it to the others.
func (m *membership) grace() time.Duration {
	if m.self.Lone {
		return kubeletKills
	}
	return m.groupGrace()
}

func (w *wrapper) groupGrace() time.Duration { return max(w.Together.Grace-2*time.Second, time.Second) }

// awaitExit passes on what the kubelet and the controller say, until the member exits. timeout is for the first attempt's start.
func (m *membership) awaitExit(timeout <-chan time.Time) container.Exit {
	grace := m.grace()
	terminated := false
	for {
		select {
		case signal := <-m.updates:
			m.applySignal(signal)
		case <-timeout:
			m.giveUpUnlessStarted()
		case received := <-m.signals:
			if m.stopsThePod(received) {
				terminated = true
				m.life.toldToStop()
				m.leave(protocol.ExitInterrupted, "the pod was told to stop before the job had ended", grace)
			} else if run := m.current.Load(); run != nil {
				m.output.follow(received.(syscall.Signal))
				run.Forward(received.(syscall.Signal))
			}
		case exit := <-m.exits:
			return m.finish(exit, terminated)
		}
	}
}

// stopsThePod includes a Ctrl-C for a worker with no command, which has no process that could answer one.
func (m *membership) stopsThePod(received os.Signal) bool {
	return received == syscall.SIGTERM || (received == syscall.SIGINT && len(m.command) == 0)
}

// finish does what must come between the member's exit and the container's. terminated says that the pod has been told to stop.
func (m *membership) finish(exit restart.Exit, terminated bool) container.Exit {
	verdict := m.member.state().verdict
	if verdict != nil {
		m.sidecar.jobEnded()
	}
	if coordinator := m.coordinator.Load(); coordinator != nil && !m.self.Lone {
		coordinator.drain(max(m.grace(), restart.KillDelay) + time.Second)
	}
	if verdict != nil && exit.Code == protocol.ExitPeerFailed && !terminated {
		m.awaitCulprit(verdict.Cause)
	}
	if exit.Code == regroup && terminated {
		exit.Code = protocol.ExitInterrupted
	}
	return container.Say(exit.Code, exit.Reason)
}

// awaitCulprit lets the pod that failed first end before this one. A Job that fails on this pod's exit code deletes those that still run, with their logs.
func (m *membership) awaitCulprit(cause *protocol.Cause) {
	isAnotherPod := cause != nil && cause.Pod != "" && cause.Pod != m.self.Pod
	if !isAnotherPod || m.self.Always {
		return
	}
	timeout := time.After(protocol.CulpritTimeout)
	for signal := container.Signal(); signal.Group == nil || (signal.Group.Verdict == nil && signal.Group.Epoch == m.group.Epoch); {
		select {
		case signal = <-m.updates:
		case <-timeout:
			return
		case received := <-m.signals:
			if received == syscall.SIGTERM {
				return
			}
		}
	}
}

func (m *membership) giveUpUnlessStarted() {
	reason := fmt.Sprintf("gave up after %s of waiting for %s", m.Together.Timeout, cmp.Or(m.awaited(), "the first attempt; jobwire status says for whom"))
	neverStarted := func(member *restart.Member) bool { return member.Tally().Started == 0 && !member.Finished() }
	m.member.stepIf(neverStarted, restart.Leave{Exit: restart.Exit{Code: protocol.ExitNotStarted, Reason: reason}})
}

func (m *membership) leave(code int, reason string, grace time.Duration) {
	m.member.step(restart.Leave{Exit: restart.Exit{Code: code, Reason: reason}, Grace: grace})
}

// applySignal acts on what the controller says.
func (m *membership) applySignal(signal protocol.Signal) {
	switch g := signal.Group; {
	case g == nil || m.self.Lone:
	case g.RoleSize != m.roleSize:
		m.leave(protocol.ExitInterrupted, "the role's size has changed, and only a new container gets the new variables", restart.KillDelay)
	case m.placeIn(g) != m.placeIn(m.group):
		m.leave(regroup, "", restart.KillDelay)
	default:
		m.applyGroup(g)
	}
	if stop := signal.Stop; stop != nil && m.stop.Swap(stop) == nil {
		exit := stoppedBy(stop)
		m.member.step(restart.Leave{Exit: restart.Exit{Code: exit.Code, Reason: exit.Sentence}, Grace: untilGrace, Until: true})
	}
}

// place is what a membership was made for. Another needs a new one.
type place struct {
	epoch, coordinator string
	stage              int
	awaited            bool
}

func (w *wrapper) placeIn(g *protocol.Group) place {
	if w.isSized() {
		return place{epoch: g.Epoch}
	}
	return place{g.Epoch, g.Coordinator, g.Stage, g.Awaited}
}

func (m *membership) applyGroup(g *protocol.Group) {
	if m.isSized() {
		if err := m.followNaming(g); err != nil {
			m.leave(protocol.ExitNotStarted, err.Error(), restart.KillDelay)
		}
	}
	if coordinator := m.coordinator.Load(); coordinator != nil {
		if g.Verdict != nil {
			coordinator.step(restart.VerdictRecorded{Verdict: g.Verdict})
		}
		coordinator.step(restart.MovesConsidered{After: g.MoveAfter, Attempts: g.Considered})
		coordinator.step(restart.RanksExpected{Ranks: g.Ranks, Goals: g.Goals})
	}
	if g.Verdict != nil {
		m.member.step(restart.VerdictLearned{Verdict: g.Verdict, OutputsSaved: g.Saved || !m.self.HasOutputs})
	}
}

// stoppedExit is how a program counts that was told to stop, and has exited with own.
func (m *membership) stoppedExit(own container.Exit) container.Exit {
	if stop := m.stop.Load(); stop != nil {
		return stoppedBy(stop)
	}
	if m.runsOnce() && len(m.command) > 0 {
		return own
	}
	// A program that saves and exits 0 on SIGTERM has more to do, in the next attempt.
	return container.Exit{Code: protocol.ExitInterrupted}
}

// runsOnce reports whether nothing can follow the program's run, neither in this pod nor from a checkpoint in another.
func (m *membership) runsOnce() bool { return m.self.Lone && m.sidecar == nil }

// act carries out the member's effects on processes.
func (m *membership) act(effects restart.MemberEffects) {
	if effects.Start != nil {
		next := &attempt{membership: m, start: effects.Start, run: process.NewRun(m.reaper)}
		m.current.Store(next.run)
		go next.execute()
	}
	if effects.SitOut != nil {
		logSpare(effects.SitOut)
	}
	run := m.current.Load()
	if effects.Terminate {
		run.Terminate(effects.SparePost, func() { m.sidecar.stopping(effects.Interrupted) })
	}
	if effects.Kill && effects.SparePost {
		run.KillBeforePost()
	} else if effects.Kill {
		run.Kill(effects.SkipPost)
	}
	if effects.Survey != 0 {
		go m.answerSurvey(effects.Survey)
	}
	if effects.Exit != nil {
		select {
		case m.exits <- *effects.Exit:
		default:
		}
	}
}
