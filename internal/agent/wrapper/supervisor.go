package wrapper

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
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
	// stopping hears of either, and of a failure. exitedZero is the program's own word, whatever the container exits with.
	stopping   func(interrupted bool)
	exitedZero bool
}

func newSupervisor(watch bool) *supervisor {
	s := &supervisor{reaper: newReaper(), signals: notifyForwarded(), stops: make(chan *protocol.Stop, 1), stopping: func(bool) {}}
	if !watch {
		return s
	}
	s.stop = container.Signal().Stop
	go func(stops chan<- *protocol.Stop) {
		container.Await(context.Background(), protocol.SignalDir, container.Idle, func() bool {
			stop := container.Signal().Stop
			if stop != nil {
				stops <- stop
			}
			return stop != nil
		})
	}(s.stops)
	return s
}

func stoppedBy(stop *protocol.Stop) container.Exit {
	return container.Say(int(stop.ExitCode), "stopped, because "+stop.Reason)
}

// step runs a command that comes before or after the container's own, if there is one.
func (s *supervisor) step(name string, words []string) container.Exit {
	if len(words) == 0 {
		return container.Exit{}
	}
	end := s.supervise(words)
	if end.Code != 0 && end.Sentence == "" {
		end.Sentence = fmt.Sprintf("%s failed with exit code %d", name, end.Code)
	}
	return end
}

// supervise ignores failures to signal, which mean that the process has just ended.
func (s *supervisor) supervise(words []string) container.Exit {
	cmd := inOwnGroup(command(words))
	exited, err := s.start(cmd)
	if err != nil {
		return unstartable(cmd, err)
	}
	pid := cmd.Process.Pid
	var overdue <-chan time.Time
	for {
		select {
		case code := <-exited:
			return container.Exit{Code: code}
		case received := <-s.signals:
			if received == syscall.SIGTERM {
				s.terminated = true
				s.stopping(true)
			}
			_ = syscall.Kill(pid, received.(syscall.Signal))
		case s.stop = <-s.stops:
			s.stopping(true)
			_ = syscall.Kill(-pid, syscall.SIGTERM)
			overdue = time.After(stopGrace)
		case <-overdue:
			_ = syscall.Kill(-pid, syscall.SIGKILL)
		}
	}
}

// idle is the life of a worker that has no command of its own.
func (s *supervisor) idle() container.Exit {
	for {
		select {
		case s.stop = <-s.stops:
			return container.Exit{}
		case received := <-s.signals:
			if received == syscall.SIGTERM || received == syscall.SIGINT {
				return container.Exit{Code: protocol.ExitInterrupted}
			}
		}
	}
}
