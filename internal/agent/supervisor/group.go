package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
)

// regroup takes the place of an exit code. The container stays, and joins the group as it now is.
const regroup = -1

// superviseInGroup runs a container with jobwire.io/max-restarts, in each group that the controller puts it in.
func (w *wrapper) superviseInGroup() container.Exit {
	if wired := w.Together.PeerProtocol(); wired != protocol.PeerProtocol {
		return container.Fail(container.ExitUsage, fmt.Errorf("the pod is wired for protocol %d and this agent speaks %d; use the agent image of the manager's version", wired, protocol.PeerProtocol))
	}
	key, err := container.JobKey(peer.NewKey)
	if err != nil {
		return container.Fail(protocol.ExitNotStarted, err)
	}
	// A barrier that has taken nearly all of the time leaves enough to connect.
	const connecting = 15 * time.Second
	w.firstAttemptDue = time.Now().Add(max(w.Together.Timeout-time.Since(w.startedAt), min(connecting, w.Together.Timeout)))
	if w.Together.Pattern != "" {
		w.pattern, err = regexp.Compile(w.Together.Pattern)
		if err != nil {
			return container.Fail(protocol.ExitNotStarted, err)
		}
	}
	control, err := peer.ListenInPod(containerSocket(w.Together.Container))
	if err != nil {
		return container.Fail(protocol.ExitNotStarted, err)
	}
	defer control.Close()
	go serveControl(control, commands{protocol.Processes: w.processesOnRequest})
	go w.watchSignal()
	signal := container.Signal()
	timeout := time.After(time.Until(w.firstAttemptDue))
	for {
		switch {
		case signal.Stop != nil:
			return stoppedBy(signal.Stop)
		case signal.Group != nil && signal.Joining != nil:
			if exit := w.join(signal, key); exit.Code != regroup {
				return exit
			}
			signal = container.Signal()
			timeout = nil
			continue
		}
		select {
		case signal = <-w.updates:
		case <-timeout:
			return container.Say(protocol.ExitNotStarted, fmt.Sprintf("gave up after %s with no word of its group from jobwire's controller; see jobwire status", w.Together.Timeout))
		case received := <-w.signals:
			if received == syscall.SIGTERM {
				w.life.toldToStop()
				return container.Exit{Code: protocol.ExitInterrupted}
			}
		}
	}
}

// join takes part in the group that a signal describes, until the member exits.
func (w *wrapper) join(signal protocol.Signal, key *peer.Key) container.Exit {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	id, err := container.AwaitIdentity(ctx)
	if err != nil {
		return container.Fail(protocol.ExitNotStarted, err)
	}
	group := signal.Group
	w.roleSize = cmp.Or(w.roleSize, group.RoleSize)
	m := w.newMembership(group, w.identity(id, signal), w.loadMemory(group.Epoch))
	m.member.store = w.storeMemory

	m.ctx = ctx
	m.key = key
	defer func() { m.stopCoordinator() }()
	if !w.isSized() && m.isInCoordinatorsPod() && w.Together.Container == w.Together.Containers[0] {
		if err := m.startCoordinator(restart.NewCoordinator(time.Now(), m.self.UID, group.Epoch, w.Together.Max)); err != nil {
			return container.Fail(protocol.ExitNotStarted, err)
		}
	}
	m.member.connect(ctx, m.coordinatorsAddress, key)
	w.sidecar.watch(func(n protocol.Notice) { m.member.step(restart.SidecarChanged{Saved: n.Saved, Unsettled: n.Unsettled}) })
	m.applySignal(signal)
	go m.watchCoordinator(ctx)
	go m.watchWaits(ctx)
	go m.watchDNS(ctx)
	return m.awaitExit(time.After(time.Until(w.firstAttemptDue)))
}

func (m *membership) isInCoordinatorsPod() bool {
	named := m.named.Load()
	if m.isSized() {
		return named.CoordinatorPod == m.self.UID
	}
	return named.CoordinatorRank == m.self.Rank
}

func (m *membership) coordinatorsAddress() string {
	host := m.named.Load().Coordinator + "."
	if m.isInCoordinatorsPod() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, strconv.Itoa(protocol.GroupPort))
}

// startCoordinator runs one in this container, in place of any earlier one.
func (m *membership) startCoordinator(coordinator *restart.Coordinator) error {
	m.stopCoordinator()
	ctx, cancel := context.WithCancel(m.ctx)
	listener, err := peer.Listen(ctx, fmt.Sprint(":", protocol.GroupPort))
	if err != nil {
		cancel()
		return fmt.Errorf("jobwire.io/max-restarts needs port %d: %w", protocol.GroupPort, err)
	}
	control, err := peer.ListenInPod(protocol.ControlSocket)
	if err != nil {
		cancel()
		return errors.Join(err, listener.Close())
	}
	m.stopCoordinator = sync.OnceFunc(func() {
		cancel()
		listener.Close()
		control.Close()
	})
	driver := coordinate(ctx, listener, m.key, coordinator, m.report)
	m.coordinator.Store(driver)
	go driver.sendQuestions(ctx, m.askAboutLineups)
	// A coordinator of spares begins by asking the manager.
	driver.step(restart.Tick{})
	go serveControl(control, commands{protocol.Restart: m.restartOnRequest, protocol.Stacks: m.stacksOnRequest})
	return nil
}

func (w *wrapper) identity(id protocol.Identity, signal protocol.Signal) restart.Identity {
	rank, _ := strconv.Atoi(id.Rank) // the controller wrote it
	self := restart.Identity{
		Joining: *signal.Joining, Rank: rank, Name: id.Role + "-" + id.Index, Pod: id.Pod,
		Node: os.Getenv(protocol.NodeVariable), IP: os.Getenv(protocol.IPVariable), Container: w.Together.Container, Containers: len(w.Together.Containers),
		Stage: signal.Group.Stage, Until: w.Until, Always: w.Together.Always, StallTimeout: w.Together.Stall, HasOutputs: w.Together.Saves,
		Optional: signal.Group.Optional, EtcHosts: w.Together.EtcHosts, IsSized: w.isSized(), Grace: w.groupGrace(),
	}
	if self.Epoch != signal.Group.Epoch {
		self.Epoch = signal.Group.Epoch
		self.Tally = protocol.Tally{}
		self.Died = nil
	}
	return self
}

func (w *wrapper) memoryFile() string {
	return path.Join(protocol.RunDir, "attempts-"+w.Together.Container)
}

// loadMemory returns what the container's last life knew of an epoch, or nil.
func (w *wrapper) loadMemory(epoch string) *restart.Memory {
	data, _ := os.ReadFile(w.memoryFile()) // there is none in the first life
	var memory restart.Memory
	if json.Unmarshal(data, &memory) != nil || memory.Epoch != epoch {
		return nil
	}
	return &memory
}

// storeMemory writes what the next life needs.
func (w *wrapper) storeMemory(memory *restart.Memory) {
	if err := container.ReplaceFile(w.memoryFile(), []byte(protocol.Encode(memory))); err != nil {
		slog.Warn("cannot note the attempt, so this container's death would use no restart", "error", err)
	}
}
