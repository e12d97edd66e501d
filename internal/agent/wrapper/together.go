package wrapper

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/restart"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/restartmsg"
)

// regroup takes the place of an exit code. The container stays, and joins the group as it now is.
const regroup = -1

// together is a container that restarts its program with those of others.
type together struct {
	*wrapper
	key     *peer.Key
	pattern *regexp.Regexp
	// updates has the pod's signal whenever that may have changed.
	updates chan protocol.Signal
	// roleSize is the one that the container's variables were made for.
	roleSize int
	// firstAttemptDue is when wait-timeout ends.
	firstAttemptDue time.Time
}

func (w *wrapper) runTogether() container.Exit {
	if wired := w.Together.PeerProtocol(); wired != protocol.PeerProtocol {
		return container.Fail(container.ExitUsage, fmt.Errorf("the pod is wired for protocol %d and this agent speaks %d; use the agent image of the manager's version", wired, protocol.PeerProtocol))
	}
	key, err := container.JobKey(peer.NewKey)
	if err != nil {
		return container.Fail(protocol.ExitNotStarted, err)
	}
	t := &together{wrapper: w, key: key, updates: make(chan protocol.Signal)}
	// A barrier that has taken nearly all of the time leaves enough to connect.
	const connecting = 15 * time.Second
	t.firstAttemptDue = time.Now().Add(max(w.Together.Timeout-time.Since(w.startedAt), min(connecting, w.Together.Timeout)))
	if w.Together.Pattern != "" {
		t.pattern, err = regexp.Compile(w.Together.Pattern)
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
	go container.Await(context.Background(), protocol.SignalDir, container.Idle, func() bool {
		t.updates <- container.Signal()
		return false
	})

	signal := container.Signal()
	timeout := time.After(time.Until(t.firstAttemptDue))
	for {
		switch {
		case signal.Stop != nil:
			return stoppedBy(signal.Stop)
		case signal.Group != nil && signal.Joining != nil:
			if exit := t.join(signal); exit.Code != regroup {
				return exit
			}
			signal = container.Signal()
			timeout = nil
			continue
		}
		select {
		case signal = <-t.updates:
		case <-timeout:
			return container.Say(protocol.ExitNotStarted, fmt.Sprintf("gave up after %s with no word of its group from jobwire's controller; see jobwire status", w.Together.Timeout))
		case received := <-t.signals:
			if received == syscall.SIGTERM {
				w.life.toldToStop()
				return container.Exit{Code: protocol.ExitInterrupted}
			}
		}
	}
}

func (t *together) identity(id protocol.Identity, signal protocol.Signal) restartmsg.Identity {
	rank, _ := strconv.Atoi(id.Rank) // the controller wrote it
	self := restartmsg.Identity{
		Joining: *signal.Joining, Rank: rank, Name: id.Role + "-" + id.Index, Pod: id.Pod,
		Node: os.Getenv(protocol.NodeVariable), IP: os.Getenv(protocol.IPVariable), Container: t.Together.Container, Containers: len(t.Together.Containers),
		Stage: signal.Group.Stage, Until: t.Until, Always: t.Together.Always, StallTimeout: t.Together.Stall, HasOutputs: t.Together.Saves,
		Optional: signal.Group.Optional, EtcHosts: t.Together.EtcHosts,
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
func (w *wrapper) loadMemory(epoch string) (memory *restart.Memory) {
	if data, err := os.ReadFile(w.memoryFile()); err != nil || json.Unmarshal(data, &memory) != nil || memory == nil || memory.Epoch != epoch {
		return nil
	}
	return memory
}

// storeMemory writes what the next life needs.
func (t *together) storeMemory(memory *restart.Memory) {
	if err := container.ReplaceFile(t.memoryFile(), []byte(protocol.Encode(memory))); err != nil {
		slog.Warn("cannot note the attempt, so this container's death would use no restart", "error", err)
	}
}
