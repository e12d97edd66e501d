package wrapper

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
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

// childless reports whether no process is left. Each descendant has a parent that is one too, or else has been inherited.
func childless() bool {
	return errors.Is(unix.Waitid(unix.P_ALL, 0, &unix.Siginfo{}, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD)
}

// signalDescendants reaches the processes that have left their group, too. It passes over those in the group spared.
// Failures mean that a process has just ended.
func signalDescendants(signal syscall.Signal, spared int) {
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	children, groups := map[int][]int{}, map[int]int{}
	for _, file := range files {
		stat, _ := os.ReadFile(file)
		// The program's name is in brackets, and may hold anything. The state, the parent and the group follow.
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 2 {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			parent, _ := strconv.Atoi(fields[1])
			groups[pid], _ = strconv.Atoi(fields[2])
			children[parent] = append(children[parent], pid)
		}
	}
	for queue := children[os.Getpid()]; len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
		if spared == 0 || groups[queue[0]] != spared {
			_ = syscall.Kill(queue[0], signal)
		}
	}
}

// inOwnGroup lets a Ctrl-C reach a command once, and a stop reach its children.
func inOwnGroup(cmd *exec.Cmd) *exec.Cmd {
	_, notTerminal := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: notTerminal == nil}
	return cmd
}

// notifyForwarded returns the signals that a good PID 1 passes on.
func notifyForwarded() chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGWINCH, syscall.SIGCONT, syscall.SIGTSTP, syscall.SIGPWR)
	return signals
}
