package process

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Reaper does all the waiting for children, because as PID 1 the wrapper also inherits every orphan. A process has one.
type Reaper struct {
	mutex   sync.Mutex
	waiting map[int]chan<- int
}

// NewReaper starts to wait for children.
func NewReaper() *Reaper {
	// With shareProcessNamespace the wrapper is not PID 1, and gets orphans only by asking. If that fails, the real PID 1 reaps them.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	r := &Reaper{waiting: map[int]chan<- int{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			r.reap()
		}
	}()
	return r
}

// start starts a process. Its exit code arrives on the channel, as a shell would report it.
func (r *Reaper) start(cmd *exec.Cmd) (<-chan int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan int, 1)
	r.waiting[cmd.Process.Pid] = exited
	return exited, nil
}

func (r *Reaper) reap() {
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
			exited <- exitCode(status)
		}
	}
}

// signalledBase is added to a signal's number to give the exit code of a process that the signal has ended.
const signalledBase = 128

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return signalledBase + int(status.Signal())
	}
	return status.ExitStatus()
}

// hasDescendants reports whether any process is left. Each descendant has a parent that is one too, or else has been inherited.
func hasDescendants() bool {
	err := unix.Waitid(unix.P_ALL, 0, &unix.Siginfo{}, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return !errors.Is(err, unix.ECHILD)
}
