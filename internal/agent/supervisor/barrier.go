package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/protocol"
)

// controllerFirst lets the controller, which knows who is missing, be the one to call time.
const controllerFirst = 15 * time.Second

// Wait is the barrier of an init container, if its task has one.
func Wait(ctx context.Context, task protocol.Task) container.Exit {
	if task.Wait == 0 {
		return container.Exit{}
	}
	slog.Info("waiting for other members; jobwire status says which", "timeout", task.Wait)
	return barrier(ctx, task.Wait)
}

// barrier waits until the controller lets the pod start and DNS agrees with it.
func barrier(ctx context.Context, timeout time.Duration) container.Exit {
	server, err := nameServer()
	if err != nil {
		return container.Fail(protocol.ExitNotStarted, err)
	}
	l := newLookups(server)

	limit := timeout + controllerFirst
	if joining := container.Signal().Joining; joining != nil && joining.Tally.Started > 0 {
		limit = math.MaxInt64
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var end container.Exit
	switch {
	case container.Await(limited, protocol.SignalDir, container.Eager, func() (over bool) { end, over = l.look(limited, container.Signal()); l.log(over); return over }):
		return end
	case ctx.Err() != nil:
		return container.Exit{Code: protocol.ExitInterrupted}
	case len(l.unresolved) > 0:
		return container.Fail(protocol.ExitNotStarted, fmt.Errorf("gave up after %s: DNS does not give the present address of %s", timeout, strings.Join(l.unresolved, ", ")))
	}
	return container.Fail(protocol.ExitNotStarted, fmt.Errorf("gave up after %s with no word from jobwire's controller; see whether it runs", timeout))
}

func (l *lookups) look(ctx context.Context, s protocol.Signal) (end container.Exit, over bool) {
	switch {
	// The group or the roles of jobwire.io/until have ended, so the barrier opens and the wrapper exits with their result.
	case s.Stop != nil || (s.Group != nil && s.Group.Verdict != nil):
		return container.Exit{}, true
	case s.Start == nil:
		return container.Exit{}, false
	case s.Start.Refusal != "":
		return container.Say(protocol.ExitNotStarted, s.Start.Refusal), true
	}
	return container.Exit{}, l.confirm(ctx, s.Start.Peers, s.Start.Domain)
}
