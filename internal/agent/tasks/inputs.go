package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/workdir"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/inputs"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/result"
)

const (
	// fetchedFile exists once every input has been fetched.
	fetchedFile = "fetched"
	// maxReplacements is how often an input is begun again because a new result came while it was being read.
	maxReplacements = 3
	// inputsAtOnce bounds memory, since each input also fetches several files at once.
	inputsAtOnce = 4
	// agreementTimeout outlasts a restart of the manager.
	agreementTimeout = 2 * time.Minute
)

// fetchInputs fetches all inputs. It returns their warnings, and then the Hub commits that they were read at.
func fetchInputs(ctx context.Context, task protocol.Task, id protocol.Identity) ([]protocol.Warning, error) {
	if err := loadCredentials(); err != nil {
		return nil, err
	}
	unix.Umask(0o022)
	group := &errgroup.Group{}
	// At the start, one failure fails the pod. In a refresh, it must not hold back the other inputs.
	if task.Refresh == 0 {
		group, ctx = errgroup.WithContext(ctx)
	}
	group.SetLimit(inputsAtOnce)
	doubts := make([][]protocol.Warning, len(task.Inputs))
	pins := make([][]protocol.Warning, len(task.Inputs))
	defer meter.Begin(ctx, 0)()
	for i, in := range task.Inputs {
		in.Store = in.Store.Expand(task.Placeholders(id, ""))
		group.Go(func() error {
			got, err := fetchForRun(ctx, task, in)
			if err != nil {
				return fmt.Errorf("input %q: %w", in.Name, err)
			}
			if len(got.Warnings) > 0 {
				doubts[i] = warnings(protocol.DoubtfulInput, fmt.Sprintf("input %q: %s", in.Name, strings.Join(got.Warnings, "; ")))
			}
			if got.Commit != "" {
				pins[i] = []protocol.Warning{{Kind: protocol.InputPinned, Input: in.Name, Commit: got.Commit, Message: fmt.Sprintf("input %q is %s at the commit %s", in.Name, in.Hub, got.Commit)}}
			}
			return nil
		})
	}
	err := group.Wait()
	if err == nil {
		err = writeState(fetchedFile, []byte("yes"))
	}
	return slices.Concat(append(doubts, pins...)...), err
}

// fetchForRun fetches an input as the run's other pods have it.
func fetchForRun(ctx context.Context, task protocol.Task, in location.Input) (got inputs.Fetched, err error) {
	if task.OneCommit && in.Hub.Repository != "" {
		in.Hub.Revision, err = agreeOnCommit(ctx, task, in.Hub)
		if err != nil {
			return got, err
		}
	}
	got, err = fetchInput(ctx, in)
	for tries := 1; errors.Is(err, result.ErrReplaced) && tries < maxReplacements; tries++ {
		got, err = fetchInput(ctx, in)
	}
	return got, err
}

// agreeOnCommit returns the commit that the run's first pod has found for a revision.
func agreeOnCommit(ctx context.Context, task protocol.Task, at location.Hub) (string, error) {
	found, err := inputs.CommitOf(ctx, at)
	if err != nil || found == at.Revision {
		return found, err
	}
	at.Path = ""
	question := protocol.Encode(protocol.HubCommit{Revision: at.String(), Commit: found})
	var agreed string
	err = retry.Do(ctx, agreementTimeout, func(attempt retry.Attempt) error {
		answer, err := container.Post(attempt, protocol.TokenDir, task.Route(protocol.CommitsPath), question)
		if err != nil {
			return err
		}
		return json.Unmarshal(answer, &agreed)
	})
	if err != nil {
		return "", fmt.Errorf("asking jobwire's manager which commit the run uses: %w; let the pod reach it, or write @%s in the URL", err, found)
	}
	return agreed, nil
}

// fetchInput fills a hidden folder and exchanges it for the visible one. The old content
// stays until the next change, for a program that is still reading it.
func fetchInput(ctx context.Context, in location.Input) (got inputs.Fetched, err error) {
	visible := path.Join(protocol.InputsDir, in.Name)
	versionFile := "input-" + in.Name
	next := path.Join(protocol.InputsDir, protocol.ReservedPrefix+"next-"+in.Name)
	previous := path.Join(protocol.InputsDir, protocol.ReservedPrefix+"previous-"+in.Name)
	if err := errors.Join(os.RemoveAll(next), os.Mkdir(next, 0o755)); err != nil {
		return got, err
	}
	defer os.RemoveAll(next)
	root, err := os.OpenRoot(next)
	if err != nil {
		return got, err
	}
	defer root.Close()

	known := string(readState(versionFile))
	start := time.Now()
	got, err = inputs.Input(ctx, in, known, root)
	if err != nil || inputs.Unchanged(known, got.Version) {
		return got, err
	}
	if err := swapIn(next, visible, previous); err != nil {
		return got, err
	}
	if in.Workdir {
		if err := workdir.Prepare(visible, cmp.Or(protocol.RunStart(container.Writer().RunID), start)); err != nil {
			return got, err
		}
	}
	slog.Info("fetched", "input", in.Name, "took", time.Since(start).Round(time.Millisecond))
	return got, writeState(versionFile, []byte(got.Version))
}

// swapIn makes the next version of an input visible in one step. The version that it replaces becomes the previous one.
func swapIn(next, visible, previous string) error {
	if _, err := os.Lstat(visible); errors.Is(err, fs.ErrNotExist) {
		return os.Rename(next, visible)
	}
	if err := unix.Renameat2(unix.AT_FDCWD, next, unix.AT_FDCWD, visible, unix.RENAME_EXCHANGE); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(previous), os.Rename(next, previous))
}

// refresh keeps the inputs new. A failure leaves the last good ones in place.
func refresh(ctx context.Context, task protocol.Task) container.Exit {
	id, err := container.AwaitIdentity(ctx)
	if err != nil {
		return container.Fail(protocol.ExitInterrupted, err)
	}
	ctx, reporter := startReporter(ctx, task)
	for known := []protocol.Warning(nil); ; {
		select {
		case <-ctx.Done():
			return container.Exit{}
		case <-time.After(task.Refresh):
		}
		news, err := fetchInputs(ctx, task, id)
		if err != nil && ctx.Err() == nil {
			news = append(warnings(protocol.DoubtfulInput, "keeping the last good inputs: "+err.Error()), news...)
		}
		if !slices.Equal(news, known) {
			reporter.pass(news)
		}
		known = news
	}
}

// Ready reports whether every input has been fetched.
func Ready() bool { return readState(fetchedFile) != nil }
