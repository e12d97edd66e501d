package wrapper

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/process"
	"jobwire.io/jobwire/internal/agent/restart"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/restartmsg"
)

// membership is a container's time in one epoch, under one coordinator.
type membership struct {
	*together
	group  *protocol.Group
	self   restartmsg.Identity
	member *memberDriver
	// coordinator is nil except in the coordinator's container.
	coordinator *coordinatorDriver
	// current has the processes of the last attempt.
	current atomic.Pointer[process.Run]
	// stop is set once jobwire.io/until has come.
	stop  atomic.Pointer[protocol.Stop]
	exits chan restart.Exit
}

// join takes part in the group that a signal describes, until the member exits.
func (t *together) join(signal protocol.Signal) container.Exit {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	id, err := container.AwaitIdentity(ctx)
	if err != nil {
		return container.Fail(protocol.ExitNotStarted, err)
	}
	m := &membership{together: t, group: signal.Group, self: t.identity(id, signal), exits: make(chan restart.Exit, 1)}
	t.roleSize = cmp.Or(t.roleSize, m.group.RoleSize)
	m.member = &memberDriver{member: restart.NewMember(time.Now(), m.self, t.loadMemory(m.group.Epoch)), store: t.storeMemory, act: m.act, knownAddress: container.KnownAddress}

	host := m.group.Coordinator + "."
	port := strconv.Itoa(protocol.GroupPort)
	if m.self.Rank == m.group.CoordinatorRank {
		host = "127.0.0.1"
	}
	if m.self.Rank == m.group.CoordinatorRank && t.Together.Container == t.Together.Containers[0] {
		listener, err := peer.Listen(ctx, ":"+port)
		if err != nil {
			return container.Fail(protocol.ExitNotStarted, fmt.Errorf("jobwire.io/max-restarts needs port %s: %w", port, err))
		}
		defer listener.Close()
		m.coordinator = coordinate(ctx, listener, t.key, restart.NewCoordinator(time.Now(), m.self.UID, m.group.Epoch, t.Together.Max), m.report)
		control, err := peer.ListenInPod(protocol.ControlSocket)
		if err != nil {
			return container.Fail(protocol.ExitNotStarted, err)
		}
		defer control.Close()
		go serveControl(control, commands{protocol.Restart: m.restartOnRequest, protocol.Stacks: m.stacksOnRequest})
	}
	m.applySignal(signal)
	m.member.connect(ctx, net.JoinHostPort(host, port), t.key)
	if m.self.Rank != m.group.CoordinatorRank {
		go m.watchCoordinator(ctx)
	}
	go m.watchWaits(ctx)
	return m.awaitExit()
}

// grace is a program's time for a last save. The rest of the pod's grace period is for the kill, and for reporting it.
func (m *membership) grace() time.Duration { return max(m.Together.Grace-2*time.Second, time.Second) }

func (m *membership) awaitExit() container.Exit {
	grace := m.grace()
	timeout := time.After(time.Until(m.firstAttemptDue))
	terminated := false
	for {
		select {
		case signal := <-m.updates:
			m.applySignal(signal)
		case <-timeout:
			m.giveUpUnlessStarted()
		case received := <-m.signals:
			if received == syscall.SIGTERM {
				terminated = true
				m.life.toldToStop()
				m.leave(protocol.ExitInterrupted, "the pod was told to stop before the job had ended", grace)
			} else if run := m.current.Load(); run != nil {
				m.output.follow(received.(syscall.Signal))
				run.Forward(received.(syscall.Signal))
			}
		case exit := <-m.exits:
			verdict := m.member.state().verdict
			if verdict != nil {
				m.sidecar.jobEnded()
			}
			if m.coordinator != nil {
				m.coordinator.drain(max(grace, restart.KillDelay) + time.Second)
			}
			if verdict != nil && exit.Code == protocol.ExitPeerFailed && !terminated {
				m.awaitCulprit(verdict.Cause)
			}
			if exit.Code == regroup && terminated {
				exit.Code = protocol.ExitInterrupted
			}
			return container.Say(exit.Code, exit.Reason)
		}
	}
}

// awaitCulprit lets the pod that failed first end before this one. A Job that fails on this pod's exit code deletes those that still run, with their logs.
func (m *membership) awaitCulprit(cause *protocol.Cause) {
	if cause == nil || cause.Pod == "" || cause.Pod == m.self.Pod || m.self.Always {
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
	case g == nil:
	case g.RoleSize != m.roleSize:
		m.leave(protocol.ExitInterrupted, "the role's size has changed, and only a new container gets the new variables", restart.KillDelay)
	case g.Epoch != m.group.Epoch || g.Coordinator != m.group.Coordinator || g.Stage != m.group.Stage || g.Awaited != m.group.Awaited:
		m.leave(regroup, "", restart.KillDelay)
	default:
		m.applyGroup(g)
	}
	if stop := signal.Stop; stop != nil {
		m.stop.Store(stop)
		exit := stoppedBy(stop)
		m.leave(exit.Code, exit.Sentence, untilGrace)
	}
}

func (m *membership) applyGroup(g *protocol.Group) {
	if m.coordinator != nil {
		if g.Verdict != nil {
			m.coordinator.step(restart.VerdictRecorded{Verdict: g.Verdict})
		}
		m.coordinator.step(restart.MovesConsidered{After: g.MoveAfter, Attempts: g.Considered})
		m.coordinator.step(restart.RanksExpected{Ranks: g.Ranks, Goals: g.Goals})
	}
	if g.Verdict != nil {
		m.member.step(restart.VerdictLearned{Verdict: g.Verdict, OutputsSaved: g.Saved || !m.self.HasOutputs})
	}
}

// stoppedCode is the exit code that counts for a program that was told to stop, whatever its own is.
func (m *membership) stoppedCode() int {
	if stop := m.stop.Load(); stop != nil {
		return int(stop.ExitCode)
	}
	return protocol.ExitInterrupted
}

// act carries out the member's effects on processes.
func (m *membership) act(effects restart.MemberEffects) {
	if effects.Start != nil {
		next := &attempt{membership: m, start: effects.Start, run: process.NewRun(m.reaper)}
		m.current.Store(next.run)
		go next.execute()
	}
	if effects.Terminate {
		m.sidecar.stopping(effects.Interrupted)
		m.current.Load().Terminate()
	}
	if effects.Kill {
		m.current.Load().Kill(effects.SkipPost)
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

func (m *membership) report(ctx context.Context, report protocol.AttemptsReport) (verdict *protocol.Verdict, err error) {
	answer, err := container.Post(ctx, protocol.AttemptsDir, m.Together.Manager, protocol.Encode(report))
	if err == nil {
		err = json.Unmarshal(answer, &verdict)
	}
	return verdict, err
}

// watchCoordinator reports the loss of the coordinator, which cannot report that itself.
// Low ranks go first, so that a large job does not swamp the manager.
func (m *membership) watchCoordinator(ctx context.Context) {
	due := restart.FencingDelay + time.Duration(m.self.Rank)*250*time.Millisecond
	for ctx.Err() == nil {
		state := m.member.state()
		pause := max(due-state.silence, time.Second)
		if state.silence >= due {
			if _, err := m.report(ctx, m.lossOfCoordinator(state)); err == nil {
				pause = protocol.LostFor / 4
			}
		}
		time.Sleep(pause)
	}
}

func (m *membership) lossOfCoordinator(state memberState) protocol.AttemptsReport {
	lost := []int{m.group.CoordinatorRank}
	report := protocol.AttemptsReport{Epoch: m.group.Epoch, Tally: state.tally, Missing: lost, Lost: lost}
	if state.tally.Started > state.tally.Settled {
		report.History = []protocol.Attempt{{Number: state.tally.Started - 1, Stopped: time.Now().Add(-state.silence).UTC(), Suspected: &protocol.Cause{Kind: protocol.Lost}}}
	}
	return report
}
