package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/protocol"
)

func command(words []string) *exec.Cmd {
	cmd := exec.Command(words[0], words[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the container's PATH is the user's choice
	}
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	return cmd
}

// commandInOwnGroup returns a command that a Ctrl-C reaches once, and whose children a stop reaches too.
func commandInOwnGroup(words []string) *exec.Cmd {
	cmd := command(words)
	_, notTerminal := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: notTerminal == nil}
	return cmd
}

// Exec replaces this process with a command. It returns only if the command cannot be started.
func Exec(words []string) container.Exit {
	cmd := command(words)
	if cmd.Err != nil {
		return startFailure(cmd, cmd.Err)
	}
	return startFailure(cmd, syscall.Exec(cmd.Path, cmd.Args, os.Environ()))
}

// startFailure returns the exit code that a shell gives a command which cannot be started.
func startFailure(cmd *exec.Cmd, err error) container.Exit {
	code := protocol.ExitCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		code = protocol.ExitNotFound
	}
	return container.Fail(code, fmt.Errorf("starting %s: %w", cmd.Args[0], err))
}
