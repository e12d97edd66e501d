package tasks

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

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/result"
)

const (
	// outcomeFile holds the outcome.
	outcomeFile = "outcome"
	// attemptsFile has a byte for each time that saving began.
	attemptsFile = "attempts"
	// maxAttempts ends a sidecar that is killed each time, or the waiter would wait for ever.
	maxAttempts = 4
)

// outcome is what the sidecar hands to the waiter.
type outcome struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	protocol.Ending
}

func readOutcome() (container.Exit, bool) {
	var o outcome
	err := json.Unmarshal(readState(outcomeFile), &o)
	o.Sentence = o.Message
	return container.Exit{Ending: o.Ending, Code: o.Code}, err == nil
}

// waiter is the regular container that keeps the pod from succeeding unsaved.
func waiter(ctx context.Context, _ protocol.Task) (exit container.Exit) {
	if container.Await(ctx, protocol.StateDir, container.Idle, func() (known bool) { exit, known = readOutcome(); return known }) {
		return exit
	}
	// It leaves at once, because the sidecar's own time to work begins only when this container has gone.
	return container.Say(protocol.ExitInterrupted, "interrupted; the outputs were saved only if jobwire-output-persist says so")
}

// persist is the sidecar. It stays until it is stopped, since the kubelet would restart it.
// It then repeats the outcome, for which the waiter may not have stayed.
func persist(ctx context.Context, task protocol.Task) container.Exit {
	exit, known := readOutcome()
	if !known {
		exit = saveWhenDue(ctx, task)
		// kubectl shows how the first container by name ended, which is often the waiter.
		for _, name := range task.Output.Containers {
			if code := cmp.Or(container.Signal().Save, &protocol.Save{}).ExitCodes[name]; exit.Code == 0 && code != 0 {
				exit.Code = int(code)
				exit.PassedOn = true
			}
		}
		for writeState(outcomeFile, []byte(protocol.Encode(outcome{exit.Code, exit.Sentence, exit.Ending}))) != nil && ctx.Err() == nil {
			slog.Warn("cannot tell the waiter; is the node's disk full?")
			time.Sleep(time.Second)
		}
		slog.Info(exit.Sentence)
	}
	<-ctx.Done()
	if exit.PassedOn {
		exit.Code = 0
		exit.PassedOn = false
	}
	return exit
}

func saveWhenDue(ctx context.Context, task protocol.Task) container.Exit {
	unix.Umask(0o002) // members with different users share a volume's folders through its group
	id, _, ok := awaitRun(ctx)
	if !ok {
		return container.Fail(protocol.ExitNotSaved, errors.New("interrupted before the pod had a rank"))
	}
	ctx, reporter := startReporter(ctx, task)
	saver := &saver{task: task, id: id, reporter: reporter, started: time.Now(), lastMoment: lastMomentOf(ctx, task.Output.Grace)}
	if err := saver.awaitExit(ctx); err != nil {
		return container.Fail(protocol.ExitNotSaved, fmt.Errorf("outputs cannot be saved to %w", err))
	}
	if task.Output.IsSized {
		if saver.id, ok = saver.signal.Save.Saver(id); !ok {
			return container.Say(0, "nothing was saved, because the pod had no rank when the job ended")
		}
	}
	if outcome := result.OutcomeOf(saver.signal.Save); outcome != result.Succeeded && !task.Output.Always {
		return container.Say(0, fmt.Sprintf(`nothing was saved, because the run ended as %q; jobwire.io/output-when: always would save it`, outcome))
	}

	attempts := append(readState(attemptsFile), '.')
	if len(attempts) > maxAttempts {
		return container.Fail(protocol.ExitNotSaved, errors.New("outputs were not saved: the sidecar was killed each time that it tried; if for memory, raise that in jobwire.io/agent-resources"))
	}
	if err := writeState(attemptsFile, attempts); err != nil {
		slog.Warn("cannot count the attempts", "error", err)
	}
	// SIGTERM does not end this: the rest of the grace period is for saving.
	return saver.save(context.WithoutCancel(ctx))
}

// awaitExit returns once the containers have exited or the pod is being stopped. Meanwhile it checks the store, and fails if that is hopeless.
func (s *saver) awaitExit(ctx context.Context) error {
	exited := func() bool { s.signal = container.Signal(); return s.signal.Save != nil }
	if exited() {
		return nil
	}
	waiting, stopWaiting := context.WithCancelCause(ctx)
	var checking sync.WaitGroup
	defer checking.Wait()
	defer stopWaiting(nil)
	checking.Go(func() {
		if err := s.check(waiting, container.Writer()); err != nil {
			stopWaiting(err)
		}
	})
	if container.Await(waiting, protocol.SignalDir, container.Idle, exited) || ctx.Err() != nil {
		return nil
	}
	return context.Cause(waiting)
}
