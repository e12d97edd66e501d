package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"jobwire.io/jobwire/internal/result"
	"jobwire.io/jobwire/internal/wire"
)

const (
	// outcomeFile holds the ending that the sidecar hands to the waiter.
	outcomeFile = "outcome"
	// attemptsFile has a byte for each time that saving began.
	attemptsFile = "attempts"
	// maxAttempts ends a sidecar that is killed each time, or the waiter would wait for ever.
	maxAttempts = 4
)

// await is the regular container that keeps the pod from succeeding unsaved.
func await(ctx context.Context, _ wire.Task) ending {
	var outcome ending
	if until(ctx, wire.StateDir, idle, func() bool { return json.Unmarshal(readState(outcomeFile), &outcome) == nil }) {
		return outcome
	}
	// At once, because the sidecar's own time to work begins only when this container has gone.
	return ending{Code: exitInterrupted, Message: "interrupted before the outputs were saved"}
}

// persist is the sidecar. It stays until it is stopped, since the kubelet would restart it.
func persist(ctx context.Context, task wire.Task) ending {
	if readState(outcomeFile) == nil {
		outcome := saveWhenDue(ctx, task)
		for writeState(outcomeFile, []byte(wire.Encode(outcome))) != nil && ctx.Err() == nil {
			slog.Warn("cannot tell the waiter; is the node's disk full?")
			time.Sleep(time.Second)
		}
		if ctx.Err() != nil {
			return outcome
		}
		slog.Info(outcome.Message)
	}
	<-ctx.Done()
	return ending{}
}

func saveWhenDue(ctx context.Context, task wire.Task) ending {
	id, err := awaitIdentity(ctx)
	if err != nil {
		return failure(wire.ExitNotSaved, err)
	}
	saver := &saver{task: task, id: id}
	waiting, stopWaiting := context.WithCancelCause(ctx)
	defer stopWaiting(nil)
	checkOver := make(chan struct{})
	go func() {
		defer close(checkOver)
		if err := saver.check(waiting); err != nil {
			stopWaiting(err)
		}
	}()
	exited := until(waiting, wire.SignalDir, idle, func() bool { saver.signal = readSignal(); return saver.signal.Save != nil })
	hopeless := context.Cause(waiting)
	stopWaiting(nil)
	<-checkOver

	switch {
	case exited:
		saver.outcome = result.Succeeded
		for _, code := range saver.signal.Save.ExitCodes {
			if code != 0 {
				saver.outcome = result.Failed
			}
		}
	case ctx.Err() == nil:
		return failure(wire.ExitNotSaved, fmt.Errorf("outputs cannot be saved to %w", hopeless))
	default:
		saver.outcome = result.Interrupted
	}
	if saver.outcome != result.Succeeded && !task.Output.Always {
		return ending{Message: fmt.Sprintf(`nothing was saved, because the run ended as %q; jobwire.io/output-when: always would save it`, saver.outcome)}
	}

	attempts := append(readState(attemptsFile), '.')
	if len(attempts) > maxAttempts {
		return failure(wire.ExitNotSaved, errors.New("outputs were not saved: the sidecar was killed each time that it tried; if for memory, raise the chart value agent.resources.memory"))
	}
	if err := writeState(attemptsFile, attempts); err != nil {
		slog.Warn("cannot count the attempts", "error", err)
	}
	// SIGTERM does not end this: the rest of the grace period is for saving.
	return saver.save(context.WithoutCancel(ctx))
}
