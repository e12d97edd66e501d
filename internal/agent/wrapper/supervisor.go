package wrapper

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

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
}

func newSupervisor(watch bool) *supervisor {
	s := &supervisor{reaper: newReaper(), signals: make(chan os.Signal, 16), stops: make(chan *protocol.Stop, 1)}
	signal.Notify(s.signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGWINCH, syscall.SIGCONT, syscall.SIGTSTP, syscall.SIGPWR)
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

func (s *supervisor) stopped() container.Exit {
	return container.Say(int(s.stop.ExitCode), "stopped, because "+s.stop.Reason)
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
			return container.Exit{Code: code}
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

// reaper does all the waiting for children, because as PID 1 it also inherits every orphan.
type reaper struct {
	mutex   sync.Mutex
	waiting map[int]chan<- int
}

func newReaper() *reaper {
	// With shareProcessNamespace this is not PID 1, and gets orphans only by asking. If that fails, the real PID 1 reaps them.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	r := &reaper{waiting: map[int]chan<- int{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			r.reap()
		}
	}()
	return r
}

// start starts a process and returns where its exit code will arrive, as a shell would report it.
func (r *reaper) start(cmd *exec.Cmd) (<-chan int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan int, 1)
	r.waiting[cmd.Process.Pid] = exited
	return exited, nil
}

func (r *reaper) reap() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil) // the only error is that there are no children
		if pid <= 0 {
			return
		}
		if exited := r.waiting[pid]; exited != nil {
			delete(r.waiting, pid)
			if status.Signaled() {
				exited <- 128 + int(status.Signal())
			} else {
				exited <- status.ExitStatus()
			}
		}
	}
}
