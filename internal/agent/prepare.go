package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"

	"jobwire.io/jobwire/internal/protocol"
)

// prepare does all that comes before the user's containers.
func prepare(ctx context.Context, task protocol.Task) ending {
	if task.Install {
		if err := install(); err != nil {
			return failure(1, fmt.Errorf("copying the agent: %w", err))
		}
	}
	if task.Hold {
		slog.Info("waiting for the pod's rank; its Events say what for")
	}
	id, err := awaitIdentity(ctx)
	if err != nil {
		return failure(protocol.ExitInterrupted, err)
	}
	var warnings []protocol.Warning
	if len(task.Inputs) > 0 {
		fetching, reporter := startReporter(ctx, task)
		doubts, err := fetchInputs(fetching, task, id)
		if ctx.Err() != nil {
			return ending{Code: protocol.ExitInterrupted}
		} else if err != nil {
			return failure(protocol.ExitNotSaved, err)
		}
		warnings = reporter.warn(protocol.DoubtfulInput, doubts...)
		if task.Wait > 0 {
			reporter.change(func(report *protocol.Report) { report.Fetched = true })
		}
	}
	var end ending
	if task.Wait > 0 {
		slog.Info("waiting for other members; jobwire status says which", "timeout", task.Wait)
		end = barrier(ctx, task.Wait)
	}
	if end.Warnings = warnings; len(warnings) > 0 {
		end.Message = cmp.Or(end.Message, "the inputs were fetched, with warnings")
	}
	return end
}

func install() error {
	if err := copyFile("/proc/self/exe", protocol.Agent, 0o755); err != nil {
		return err
	}
	if err := os.Symlink(path.Base(protocol.Agent), protocol.RemoteShell); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func copyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(mode), target.Close())
}
