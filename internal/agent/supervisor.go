package agent

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/protocol"
)

// stopGrace is Kubernetes' own default for a container that is told to stop.
const stopGrace = 30 * time.Second

// supervisor runs one command at a time, as a good PID 1 does.
type supervisor struct {
	*reaper
	signals chan os.Signal
	stops   chan *protocol.Stop
	// stop is set once jobwire.io/until has come, and terminated once SIGTERM has.
	stop       *protocol.Stop
	terminated bool
}

func newSupervisor(watch bool) *supervisor {
	s := &supervisor{reaper: newReaper(), signals: make(chan os.Signal, 16), stops: make(chan *protocol.Stop, 1)}
	signal.Notify(s.signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGWINCH, syscall.SIGCONT, syscall.SIGTSTP, syscall.SIGPWR)
	if !watch {
		return s
	}
	s.stop = readSignal().Stop
	go func(stops chan<- *protocol.Stop) {
		until(context.Background(), protocol.SignalDir, idle, func() bool {
			stop := readSignal().Stop
			if stop != nil {
				stops <- stop
			}
			return stop != nil
		})
	}(s.stops)
	return s
}

func (s *supervisor) stopped() ending {
	return ending{Code: int(s.stop.ExitCode), Message: "stopped, because " + s.stop.Reason}
}

// step runs a command that comes before or after the container's own, if there is one.
func (s *supervisor) step(name string, words []string) ending {
	if len(words) == 0 {
		return ending{}
	}
	end := s.supervise(words)
	if end.Code != 0 && end.Message == "" {
		end.Message = fmt.Sprintf("%s failed with exit code %d", name, end.Code)
	}
	return end
}

// supervise ignores failures to signal, which mean that the process has just ended.
func (s *supervisor) supervise(words []string) ending {
	cmd := command(words)
	// In a group of its own, a Ctrl-C reaches it once, and a stop reaches its children.
	_, notTerminal := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: notTerminal == nil}
	exited, err := s.start(cmd)
	if err != nil {
		return unstartable(cmd, err)
	}
	pid := cmd.Process.Pid
	var overdue <-chan time.Time
	for {
		select {
		case code := <-exited:
			return ending{Code: code}
		case received := <-s.signals:
			s.terminated = s.terminated || received == syscall.SIGTERM
			_ = syscall.Kill(pid, received.(syscall.Signal))
		case s.stop = <-s.stops:
			_ = syscall.Kill(-pid, syscall.SIGTERM)
			overdue = time.After(stopGrace)
		case <-overdue:
			_ = syscall.Kill(-pid, syscall.SIGKILL)
		}
	}
}

// idle is the life of a worker that has no command of its own.
func (s *supervisor) idle() ending {
	for {
		select {
		case s.stop = <-s.stops:
			return ending{}
		case received := <-s.signals:
			if received == syscall.SIGTERM || received == syscall.SIGINT {
				return ending{Code: protocol.ExitInterrupted}
			}
		}
	}
}
