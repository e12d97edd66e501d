package wrapper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/group"
	"jobwire.io/jobwire/internal/protocol"
)

// regroup is no exit code: the container stays, and joins the group as it now is.
const regroup = -1

// together is a container that restarts its program with those of others.
type together struct {
	*wrapper
	*reaper
	key     group.Key
	pattern *regexp.Regexp
	signals <-chan os.Signal
	// told has the pod's signal whenever that may have changed.
	told chan protocol.Signal
	// roleSize is the one that the container's variables were made for.
	roleSize int
}

func (w *wrapper) runTogether() container.Exit {
	t := &together{wrapper: w, reaper: newReaper(), signals: notifyForwarded(), told: make(chan protocol.Signal)}
	var err, badPattern error
	if w.Together.Pattern != "" {
		t.pattern, badPattern = regexp.Compile(w.Together.Pattern)
	}
	if t.key, err = container.JobKey(group.NewKey); err != nil || badPattern != nil {
		return container.Fail(protocol.ExitNotStarted, errors.Join(err, badPattern))
	}
	go container.Await(context.Background(), protocol.SignalDir, container.Idle, func() bool { t.told <- container.Signal(); return false })

	for signal, timeout := container.Signal(), time.After(w.Together.Timeout); ; {
		switch {
		case signal.Stop != nil:
			return stoppedBy(signal.Stop)
		case signal.Group != nil && signal.Joining != nil:
			if exit := t.join(signal); exit.Code != regroup {
				return exit
			}
			signal, timeout = container.Signal(), nil
			continue
		}
		select {
		case signal = <-t.told:
		case <-timeout:
			return container.Say(protocol.ExitNotStarted, fmt.Sprintf("gave up after %s with no word of its group from jobwire's controller; see jobwire status", w.Together.Timeout))
		case received := <-t.signals:
			if received == syscall.SIGTERM {
				return container.Exit{Code: protocol.ExitInterrupted}
			}
		}
	}
}

func (t *together) identity(id protocol.Identity, signal protocol.Signal) group.Identity {
	rank, _ := strconv.Atoi(id.Rank) // the controller wrote it
	self := group.Identity{
		Joining: *signal.Joining, Rank: rank, Name: id.Role + "-" + id.Index, Pod: id.Pod,
		Node: os.Getenv(protocol.NodeVariable), IP: os.Getenv("JOBWIRE_POD_IP"), Container: t.Together.Container, Containers: len(t.Together.Containers),
		Stage: signal.Group.Stage, Until: t.Until, Always: t.Together.Always, Stall: t.Together.Stall, Saves: t.Together.Saves,
	}
	if self.Epoch != signal.Group.Epoch {
		self.Epoch, self.Tally, self.Died = signal.Group.Epoch, protocol.Tally{}, nil
	}
	return self
}

func (t *together) memoryFile() string {
	return path.Join(protocol.RunDir, "attempts-"+t.Together.Container)
}

// recall returns what the container's last life knew of an epoch, or nil.
func (t *together) recall(epoch string) (memory *group.Memory) {
	if data, err := os.ReadFile(t.memoryFile()); err != nil || json.Unmarshal(data, &memory) != nil || memory == nil || memory.Epoch != epoch {
		return nil
	}
	return memory
}

// remember needs no sync, since the file does not outlive the node.
func (t *together) remember(memory *group.Memory) {
	next := t.memoryFile() + ".next"
	err := os.WriteFile(next, []byte(protocol.Encode(memory)), 0o644)
	if err == nil {
		err = os.Rename(next, t.memoryFile())
	}
	if err != nil {
		slog.Warn("cannot note the attempt, so this container's death would use no restart", "error", err)
	}
}
