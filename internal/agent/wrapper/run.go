// Package wrapper is the small program that runs in users' images: in front of a command, at a barrier, or to copy a tool.
// It links no cloud SDK, and sees no store's credentials.
package wrapper

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/release"
)

// Main runs the wrapper with a process's arguments, and returns its exit code. The agent adds its own tasks.
func Main(args []string, more container.Tasks) int {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	switch {
	case path.Base(args[0]) == path.Base(protocol.RemoteShell):
		return remoteShell(args[1:])
	case launchers[path.Base(args[0])] != nil:
		return runLauncher(path.Base(args[0]), args[1:])
	case len(args) == 2 && args[1] == "--version":
		fmt.Println(path.Base(args[0]), "version", release.Version)
		return 0
	case len(args) < 2 || args[1] != protocol.Run:
		tasks := container.Tasks{protocol.Prepare: Wait, protocol.Copy: copyTool}
		maps.Copy(tasks, more)
		return tasks.Run(args).Report("")
	}
	wrapping, command, err := protocol.ParseWrapping(args[2:])
	if err != nil {
		return container.Fail(container.ExitUsage, err).Report("")
	}
	folders, command := withLaunchers(wrapping.Launchers, command)
	wrapping.Path = append(folders, wrapping.Path...)
	return (&wrapper{Wrapping: wrapping, command: slices.Concat(wrapping.Wrap, command)}).run().Report(wrapping.MessageFile)
}

// exitCodeVariable tells post how the program ended.
const exitCodeVariable = "JOBWIRE_EXIT_CODE"

type wrapper struct {
	protocol.Wrapping
	command []string
	sidecar *sidecar
}

func (w *wrapper) run() container.Exit {
	if len(w.Path) > 0 {
		if err := os.Setenv("PATH", strings.Join(append(w.Path, os.Getenv("PATH")), ":")); err != nil {
			return container.Fail(container.ExitUsage, err)
		}
	}
	if w.Wait > 0 {
		if end := waitOnce(w.Wait); end.Code != 0 {
			return end
		}
	}
	if w.sidecar = connectSidecar(w.Keeps); w.Together != nil {
		return w.runTogether()
	}
	// With nothing left to do, the wrapper makes way, and the program is PID 1 as it would have been.
	if len(w.Post) == 0 && len(w.Pre) == 0 && !w.Until && !w.Serve && w.sidecar == nil && len(w.command) > 0 {
		cmd := command(w.command)
		if cmd.Err != nil {
			return unstartable(cmd, cmd.Err)
		}
		return unstartable(cmd, syscall.Exec(cmd.Path, cmd.Args, os.Environ()))
	}

	s := newSupervisor(w.Until)
	if s.stop != nil {
		return stoppedBy(s.stop)
	}
	if w.sidecar != nil {
		return w.runKept(s)
	}
	return w.runSteps(s)
}

// runKept is for a member that has a checkpoint of its own, and restarts with nobody.
func (w *wrapper) runKept(s *supervisor) container.Exit {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if !w.sidecar.restore(ctx, protocol.AttemptID{Epoch: rand.Text()}, func() {}) {
		return container.Exit{Code: protocol.ExitInterrupted}
	}
	s.stopping = w.sidecar.stopping
	end := w.runSteps(s)
	switch {
	case s.stop != nil:
		w.sidecar.stopped(s.exitedZero)
	case s.terminated || end.Code != 0:
		w.sidecar.stopped(s.terminated && s.exitedZero)
	default:
		if err := w.sidecar.succeeded(ctx); err != nil {
			return container.Fail(protocol.ExitNotSaved, err)
		}
	}
	// A program that saves and exits 0 on SIGTERM has more to do, in the pod that replaces this one.
	if end.Code == 0 && s.stop == nil && ctx.Err() != nil {
		end.Code = protocol.ExitInterrupted
	}
	return end
}

func (w *wrapper) runSteps(s *supervisor) container.Exit {
	end := s.step("jobwire.io/pre", w.Pre)
	if end.Code == 0 && s.stop == nil && !s.terminated {
		end = w.runMain(s)
	} else if end.Code == 0 && s.terminated {
		end.Code = protocol.ExitInterrupted
	}
	if s.exitedZero = end.Code == 0; !s.exitedZero {
		s.stopping(false)
	}
	if s.stop != nil {
		end = stoppedBy(s.stop)
	} else if s.terminated && w.sidecar != nil {
		end.Code = protocol.ExitInterrupted
	}
	s.stops = nil
	if err := os.Setenv(exitCodeVariable, strconv.Itoa(end.Code)); err != nil {
		return container.Fail(container.ExitUsage, err)
	}
	if after := s.step("jobwire.io/post", w.Post); end.Code == 0 && after.Code != 0 {
		return after
	}
	return end
}

func (w *wrapper) runMain(s *supervisor) container.Exit {
	if w.Serve {
		if _, err := serve(s.start); err != nil {
			return container.Fail(1, err)
		}
	}
	if len(w.command) == 0 {
		return s.idle()
	}
	return s.supervise(w.command)
}

// waitOnce does not wait again when the container restarts, by when the signal's addresses may be old.
func waitOnce(timeout time.Duration) container.Exit {
	passed := path.Join(protocol.RunDir, "passed")
	if _, err := os.Stat(passed); err == nil {
		return container.Exit{}
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	end := barrier(ctx, timeout)
	if end.Code == 0 {
		_ = os.WriteFile(passed, nil, 0o644) // another container may own it already
	}
	return end
}

func command(words []string) *exec.Cmd {
	cmd := exec.Command(words[0], words[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the container's PATH is the user's choice
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}

// unstartable uses a shell's exit codes.
func unstartable(cmd *exec.Cmd, err error) container.Exit {
	code := protocol.ExitCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		code = protocol.ExitNotFound
	}
	return container.Fail(code, fmt.Errorf("starting %s: %w", cmd.Args[0], err))
}
