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
	"jobwire.io/jobwire/internal/agent/group"
	"jobwire.io/jobwire/internal/protocol"
)

// membership is a container's time in one epoch, under one coordinator.
type membership struct {
	*together
	group  *protocol.Group
	self   group.Identity
	client *group.Client
	// server is set in the coordinator's container.
	server  *group.Server
	current atomic.Pointer[attempt]
	stop    atomic.Pointer[protocol.Stop]
	exits   chan group.Exit
}

func (t *together) join(signal protocol.Signal) container.Exit {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	id, err := container.AwaitIdentity(ctx)
	if err != nil {
		return container.Fail(protocol.ExitNotStarted, err)
	}
	m := &membership{together: t, group: signal.Group, self: t.identity(id, signal), exits: make(chan group.Exit, 1)}
	t.roleSize = cmp.Or(t.roleSize, m.group.RoleSize)
	m.client = group.NewClient(group.NewMember(time.Now(), m.self, t.recall(m.group.Epoch)), m.act)

	host, port := m.group.Coordinator+".", strconv.Itoa(protocol.GroupPort)
	if m.self.Rank == m.group.CoordinatorRank {
		host = "127.0.0.1"
	}
	if m.self.Rank == m.group.CoordinatorRank && t.Together.Container == t.Together.Containers[0] {
		listener, err := net.Listen("tcp", ":"+port)
		if err != nil {
			return container.Fail(protocol.ExitNotStarted, fmt.Errorf("jobwire.io/max-restarts needs port %s: %w", port, err))
		}
		defer listener.Close()
		m.server = group.Serve(ctx, listener, t.key, group.NewCoordinator(time.Now(), m.self.UID, m.group.Epoch, t.Together.Max), m.tellManager)
	}
	m.hear(signal)
	go m.client.Run(ctx, net.JoinHostPort(host, port), t.key)
	go m.watchCoordinator(ctx)
	return m.await(ctx)
}

// await returns when the member exits.
func (m *membership) await(ctx context.Context) container.Exit {
	// The rest of the pod's grace period is for the kill, and for saying so.
	grace := max(m.Together.Grace-2*time.Second, time.Second)
	for timeout, terminated := time.After(m.Together.Timeout), false; ; {
		select {
		case signal := <-m.told:
			m.hear(signal)
		case <-timeout:
			m.giveUpUnlessStarted()
		case received := <-m.signals:
			if attempt := m.current.Load(); received == syscall.SIGTERM {
				terminated = true
				m.leave(group.Exit{Code: protocol.ExitInterrupted, Reason: "the pod was told to stop before the job had ended"}, grace)
			} else if attempt != nil {
				attempt.forward(received.(syscall.Signal))
			}
		case exit := <-m.exits:
			if m.server != nil {
				limited, cancel := context.WithTimeout(ctx, max(grace, group.KillAfter)+time.Second)
				m.server.Linger(limited)
				cancel()
			}
			if exit.Code == regroup && terminated {
				exit.Code = protocol.ExitInterrupted
			}
			return container.Say(exit.Code, exit.Reason)
		}
	}
}

func (m *membership) giveUpUnlessStarted() {
	m.client.Do(func(now time.Time, member *group.Member) {
		if member.Tally().Started == 0 && !member.Finished() {
			member.Leave(now, group.Exit{Code: protocol.ExitNotStarted, Reason: fmt.Sprintf("gave up after %s of waiting for the first attempt; jobwire status says for whom", m.Together.Timeout)}, 0)
		}
	})
}

func (m *membership) leave(exit group.Exit, grace time.Duration) {
	m.client.Do(func(now time.Time, member *group.Member) { member.Leave(now, exit, grace) })
}

// hear takes what the controller says.
func (m *membership) hear(signal protocol.Signal) {
	switch g := signal.Group; {
	case g == nil:
	case g.RoleSize != m.roleSize:
		m.leave(group.Exit{Code: protocol.ExitInterrupted, Reason: "the role's size has changed, and only a new container gets the new variables"}, group.KillAfter)
	case g.Epoch != m.group.Epoch || g.Coordinator != m.group.Coordinator || g.Stage != m.group.Stage || g.Awaited != m.group.Awaited:
		m.leave(group.Exit{Code: regroup}, group.KillAfter)
	default:
		if m.server != nil {
			m.server.Do(func(now time.Time, c *group.Coordinator) {
				if g.Verdict != nil {
					c.Recorded(now, g.Verdict)
				}
				c.Expect(now, g.Ranks)
			})
		}
		if g.Verdict != nil {
			m.client.Do(func(now time.Time, member *group.Member) { member.Learn(now, g.Verdict, g.Saved || !m.self.Saves) })
		}
	}
	if stop := signal.Stop; stop != nil {
		m.stop.Store(stop)
		exit := stoppedBy(stop)
		m.leave(group.Exit{Code: exit.Code, Reason: exit.Sentence}, stopGrace)
	}
}

// stoppedCode is how a program that was told to stop has ended, whatever it says itself.
func (m *membership) stoppedCode() int {
	if stop := m.stop.Load(); stop != nil {
		return int(stop.ExitCode)
	}
	return protocol.ExitInterrupted
}

func (m *membership) act(actions group.Actions) {
	if actions.Remember != nil {
		m.remember(actions.Remember)
	}
	if actions.Run != nil {
		next := &attempt{membership: m, Start: actions.Run}
		next.Context, next.cancel = context.WithCancel(context.Background())
		m.current.Store(next)
		go next.run()
	}
	if actions.Terminate {
		m.sidecar.stopping(actions.Interrupted)
		m.current.Load().terminate()
	}
	if actions.Kill {
		m.current.Load().kill(actions.Abandon)
	}
	if actions.Exit != nil {
		select {
		case m.exits <- *actions.Exit:
		default:
		}
	}
}

func (m *membership) tellManager(ctx context.Context, report protocol.AttemptsReport) (verdict *protocol.Verdict, err error) {
	answer, err := container.Post(ctx, protocol.AttemptsDir, m.Together.Manager, protocol.Encode(report))
	if err == nil {
		err = json.Unmarshal(answer, &verdict)
	}
	return verdict, err
}

// watchCoordinator reports the loss of the one member that cannot be reported by the coordinator. Low ranks go first,
// so that a large job does not swamp the manager.
func (m *membership) watchCoordinator(ctx context.Context) {
	due, lost := group.MustHaveStopped+time.Duration(m.self.Rank)*250*time.Millisecond, []int{m.group.CoordinatorRank}
	for ; ctx.Err() == nil; time.Sleep(max(due-m.client.Silence(), time.Second)) {
		if m.client.Silence() < due {
			continue
		}
		report := protocol.AttemptsReport{Epoch: m.group.Epoch, Missing: lost, Lost: lost}
		m.client.Do(func(_ time.Time, member *group.Member) { report.Tally = member.Tally() })
		if _, err := m.tellManager(ctx, report); err == nil {
			time.Sleep(protocol.LostFor / 4)
		}
	}
}
