package wrapper

import (
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// reaper does all the waiting for children, because as PID 1 it also inherits every orphan.
type reaper struct {
	mutex   sync.Mutex
	waiting map[int]chan<- int
}

func newReaper() *reaper {
	// With shareProcessNamespace this is not PID 1, and must ask for the orphans. Without them it still works.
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
