package agent

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// wrapper is the agent in front of a container's own command.
type wrapper struct {
	pre, wrap, post, command []string
	path                     []string
	wait                     time.Duration
	until, serve             bool
}

func run(args []string) int {
	var w wrapper
	flags := flag.NewFlagSet(protocol.Run, flag.ContinueOnError)
	for name, words := range map[string]*[]string{"pre": &w.pre, "wrap": &w.wrap, "post": &w.post, "path": &w.path} {
		flags.Func(name, "one word; repeat it for more", func(word string) error {
			*words = append(*words, word)
			return nil
		})
	}
	flags.DurationVar(&w.wait, "wait", 0, "wait at the barrier first, for this long")
	flags.BoolVar(&w.until, "until", false, "stop when the controller says so")
	flags.BoolVar(&w.serve, "serve", false, "run commands for holders of the job's key")
	messageFile := flags.String("message-file", defaultMessageFile, "the container's terminationMessagePath")
	if flags.Parse(args) != nil {
		return exitUsage
	}
	w.command = slices.Concat(w.wrap, flags.Args())
	return w.run().report(*messageFile)
}

func (w *wrapper) run() ending {
	if len(w.path) > 0 {
		if err := os.Setenv("PATH", strings.Join(append(w.path, os.Getenv("PATH")), ":")); err != nil {
			return failure(exitUsage, err)
		}
	}
	if w.wait > 0 {
		if end := waitOnce(w.wait); end.Code != 0 {
			return end
		}
	}
	// With nothing left to do, the agent makes way, and the program is PID 1 as it would have been.
	if len(w.post) == 0 && len(w.pre) == 0 && !w.until && !w.serve && len(w.command) > 0 {
		cmd := command(w.command)
		if cmd.Err != nil {
			return unstartable(cmd, cmd.Err)
		}
		return unstartable(cmd, syscall.Exec(cmd.Path, cmd.Args, os.Environ()))
	}

	s := newSupervisor(w.until)
	if s.stop != nil {
		return s.stopped()
	}
	end := s.step("jobwire.io/pre", w.pre)
	if end.Code == 0 && s.stop == nil && !s.terminated {
		end = w.runMain(s)
	} else if end.Code == 0 && s.terminated {
		end.Code = protocol.ExitInterrupted
	}
	if s.stop != nil {
		end = s.stopped()
	}
	s.stops = nil
	if err := os.Setenv("JOBWIRE_EXIT_CODE", strconv.Itoa(end.Code)); err != nil {
		return failure(exitUsage, err)
	}
	if after := s.step("jobwire.io/post", w.post); end.Code == 0 && after.Code != 0 {
		return after
	}
	return end
}

func (w *wrapper) runMain(s *supervisor) ending {
	if w.serve {
		if err := serve(s.reaper); err != nil {
			return failure(1, fmt.Errorf("listening for the launcher: %w", err))
		}
	}
	if len(w.command) == 0 {
		return s.idle()
	}
	return s.supervise(w.command)
}

// waitOnce does not wait again when the container restarts, by when the signal's addresses may be old.
func waitOnce(timeout time.Duration) ending {
	passed := path.Join(protocol.RunDir, "passed")
	if _, err := os.Stat(passed); err == nil {
		return ending{}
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
func unstartable(cmd *exec.Cmd, err error) ending {
	code := 126
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		code = 127
	}
	return failure(code, fmt.Errorf("starting %s: %w", cmd.Args[0], err))
}
