package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/result"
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
func await(ctx context.Context, _ protocol.Task) ending {
	var outcome ending
	if until(ctx, protocol.StateDir, idle, func() bool { return json.Unmarshal(readState(outcomeFile), &outcome) == nil }) {
		return outcome
	}
	// At once, because the sidecar's own time to work begins only when this container has gone.
	return ending{Code: protocol.ExitInterrupted, Message: "interrupted; the outputs were saved only if jobwire-output-persist says so"}
}

// persist is the sidecar. It stays until it is stopped, since the kubelet would restart it.
// It then repeats the outcome, for which the waiter may not have stayed.
func persist(ctx context.Context, task protocol.Task) (outcome ending) {
	if json.Unmarshal(readState(outcomeFile), &outcome) != nil {
		outcome = saveWhenDue(ctx, task)
		// kubectl shows how the first container by name ended, which is often the waiter.
		if save := readSignal().Save; save != nil && outcome.Code == 0 {
			for _, container := range task.Output.Containers {
				outcome.ProgramCode = cmp.Or(outcome.ProgramCode, int(save.ExitCodes[container]))
			}
		}
		for writeState(outcomeFile, []byte(protocol.Encode(outcome))) != nil && ctx.Err() == nil {
			slog.Warn("cannot tell the waiter; is the node's disk full?")
			time.Sleep(time.Second)
		}
		slog.Info(outcome.Message)
	}
	<-ctx.Done()
	outcome.ProgramCode = 0
	return outcome
}

func saveWhenDue(ctx context.Context, task protocol.Task) ending {
	unix.Umask(0o002) // members with different users share a volume's folders through its group
	id, err := awaitIdentity(ctx)
	// The controller of release 28bd219 names no run, and may still be the leader during an upgrade.
	if err == nil && task.Output.To.Has("run") && !until(ctx, protocol.SignalDir, idle, func() bool { id.Run = readWriter().RunID; return id.Run != "" }) {
		err = errors.New("interrupted before the pod's run had a name")
	}
	if err != nil {
		return failure(protocol.ExitNotSaved, err)
	}
	ctx, reporter := startReporter(ctx, task)
	saver := &saver{task: task, id: id, reporter: reporter, started: time.Now()}
	if err := saver.awaitExit(ctx); err != nil {
		return failure(protocol.ExitNotSaved, fmt.Errorf("outputs cannot be saved to %w", err))
	}
	if outcome := result.OutcomeOf(saver.signal.Save); outcome != result.Succeeded && !task.Output.Always {
		return ending{Message: fmt.Sprintf(`nothing was saved, because the run ended as %q; jobwire.io/output-when: always would save it`, outcome)}
	}

	attempts := append(readState(attemptsFile), '.')
	if len(attempts) > maxAttempts {
		return failure(protocol.ExitNotSaved, errors.New("outputs were not saved: the sidecar was killed each time that it tried; if for memory, raise the chart value agent.resources.memory"))
	}
	if err := writeState(attemptsFile, attempts); err != nil {
		slog.Warn("cannot count the attempts", "error", err)
	}
	// SIGTERM does not end this: the rest of the grace period is for saving.
	return saver.save(context.WithoutCancel(ctx))
}

// awaitExit returns once the containers have exited or the pod is being stopped. Meanwhile it checks the store, and fails if that is hopeless.
func (s *saver) awaitExit(ctx context.Context) error {
	exited := func() bool { s.signal = readSignal(); return s.signal.Save != nil }
	if exited() {
		return nil
	}
	waiting, stopWaiting := context.WithCancelCause(ctx)
	var checking sync.WaitGroup
	defer checking.Wait()
	defer stopWaiting(nil)
	checking.Go(func() {
		if err := s.check(waiting, readWriter()); err != nil {
			stopWaiting(err)
		}
	})
	if until(waiting, protocol.SignalDir, idle, exited) || ctx.Err() != nil {
		return nil
	}
	return context.Cause(waiting)
}
