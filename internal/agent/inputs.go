package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/fetch"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/wire"
)

// fetchedFile exists once every input has been fetched.
const fetchedFile = "fetched"

// inputsAtOnce bounds memory, since each input also fetches several files at once.
const inputsAtOnce = 4

func fetchInputs(ctx context.Context, task wire.Task, id wire.Identity) error {
	if err := loadCredentials(); err != nil {
		return err
	}
	unix.Umask(0o022)
	group := &errgroup.Group{}
	// At the start, one failure fails the pod. In a refresh, it must not hold back the other inputs.
	if task.Refresh == 0 {
		group, ctx = errgroup.WithContext(ctx)
	}
	group.SetLimit(inputsAtOnce)
	for _, in := range task.Inputs {
		in.Store = in.Store.Expand(task.Placeholders(id, ""))
		group.Go(func() error {
			if err := fetchInput(ctx, in); err != nil {
				return fmt.Errorf("input %q: %w", in.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return writeState(fetchedFile, []byte("yes"))
}

// fetchInput fills a hidden folder and exchanges it for the visible one. The old content
// stays until the next change, for a program that is still reading it.
func fetchInput(ctx context.Context, in location.Input) error {
	visible, versionFile := path.Join(wire.InputsDir, in.Name), "input-"+in.Name
	next, previous := path.Join(wire.InputsDir, wire.ReservedPrefix+"next-"+in.Name), path.Join(wire.InputsDir, wire.ReservedPrefix+"previous-"+in.Name)
	if err := errors.Join(os.RemoveAll(next), os.Mkdir(next, 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(next)
	root, err := os.OpenRoot(next)
	if err != nil {
		return err
	}
	defer root.Close()

	known, start := string(readState(versionFile)), time.Now()
	version, err := fetch.Input(ctx, in, known, root)
	if err != nil || fetch.Unchanged(known, version) {
		return err
	}
	if _, err = os.Lstat(visible); errors.Is(err, fs.ErrNotExist) {
		err = os.Rename(next, visible)
	} else if err = unix.Renameat2(unix.AT_FDCWD, next, unix.AT_FDCWD, visible, unix.RENAME_EXCHANGE); err == nil {
		err = errors.Join(os.RemoveAll(previous), os.Rename(next, previous))
	}
	if err != nil {
		return err
	}
	slog.Info("fetched", "input", in.Name, "took", time.Since(start).Round(time.Millisecond))
	return writeState(versionFile, []byte(version))
}

// refresh keeps the inputs new. A failure leaves the last good ones in place.
func refresh(ctx context.Context, task wire.Task) ending {
	id, err := awaitIdentity(ctx)
	if err != nil {
		return failure(exitInterrupted, err)
	}
	for {
		select {
		case <-ctx.Done():
			return ending{}
		case <-time.After(task.Refresh):
		}
		if err := fetchInputs(ctx, task, id); err != nil && ctx.Err() == nil {
			slog.Warn("keeping the last good inputs", "error", location.Redact(err.Error()))
		}
	}
}

func ready() int {
	if readState(fetchedFile) == nil {
		return 1
	}
	return 0
}
