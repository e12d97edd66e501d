// Package tasks is the part of the agent that reaches stores. It runs in added containers, which alone have the credentials.
package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/supervisor"
	"jobwire.io/jobwire/internal/protocol"
)

// Tasks are all that the agent does beyond the wrapper's work.
var Tasks = container.Tasks{
	protocol.Prepare: prepare, protocol.Await: waiter,
	protocol.Refresh: recording(refresh), protocol.Persist: recording(persist), protocol.Keep: recording(keepCheckpoint), protocol.Upload: recording(idle),
}

// prepare does all that comes before the user's containers.
func prepare(ctx context.Context, task protocol.Task) container.Exit {
	if task.Install {
		if err := install(task.Small); err != nil {
			return container.Fail(1, fmt.Errorf("copying the wrapper: %w", err))
		}
	}
	if task.EtcHosts {
		if err := supervisor.CopyEtcHosts(); err != nil {
			return container.Fail(1, fmt.Errorf("copying %s: %w", protocol.EtcHosts, err))
		}
	}
	if task.Hold {
		slog.Info("waiting for the pod's rank; its Events say what for")
	}
	id, err := container.AwaitIdentity(ctx)
	if err != nil {
		return container.Fail(protocol.ExitInterrupted, err)
	}
	if task.Hosts {
		if err := writeHosts(protocol.RangesDir, protocol.HostsDir); err != nil {
			return container.Fail(1, fmt.Errorf("writing the hosts files: %w", err))
		}
	}
	var warnings []protocol.Warning
	if len(task.Inputs) > 0 && !container.Signal().IsSpareAtTheEnd() {
		fetching, reporter := startReporter(ctx, task)
		news, err := fetchInputs(fetching, task, id)
		if ctx.Err() != nil {
			return container.Exit{Code: protocol.ExitInterrupted}
		} else if err != nil {
			return container.Fail(protocol.ExitNotSaved, err)
		}
		warnings = reporter.pass(news)
		if task.Wait > 0 {
			reporter.change(func(report *protocol.Report) { report.Fetched = true })
		}
	}
	end := supervisor.Wait(ctx, task)
	end.Warnings = warnings
	if len(warnings) > 0 {
		end.Sentence = cmp.Or(end.Sentence, "the inputs were fetched; the pod's Events say more")
	}
	return end
}

func install(small bool) error {
	program := protocol.ImageAgent
	if small {
		program = protocol.ImageWrapper
	}
	if err := supervisor.CopyFile(program, protocol.Wrapper, 0o755); err != nil {
		return err
	}
	for _, link := range protocol.WrapperLinks {
		if err := cmp.Or(os.MkdirAll(path.Dir(link), 0o755), os.Symlink(protocol.Wrapper, link)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
