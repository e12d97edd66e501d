package wrapper

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/group"
	"jobwire.io/jobwire/internal/protocol"
)

// attempt is one run of a container's pre, program and post.
type attempt struct {
	*membership
	*group.Start
	// Its context ends when it is told to stop.
	context.Context
	cancel context.CancelFunc

	mutex sync.Mutex
	tap   *tap
	// pid is that of the step that is running, and of its process group.
	pid int
	// killed makes the sweep use SIGKILL, and abandoned leaves out post.
	killed, abandoned bool
}

func (a *attempt) run() {
	defer a.client.Do(func(now time.Time, m *group.Member) { m.Ended(now) })
	defer a.cancel()
	if !a.resolve() || !a.sidecar.restore(a, protocol.AttemptID{Epoch: a.group.Epoch, Number: a.Attempt}, a.progressed) {
		return
	}
	fmt.Fprintln(os.Stderr, protocol.AttemptLine(a.Attempt))
	if err := errors.Join(os.Setenv("JOBWIRE_ATTEMPT", strconv.Itoa(a.Attempt)), os.Unsetenv(exitCodeVariable), a.openTap()); err != nil {
		a.sidecar.stopped(false)
		a.exited(a.complain(container.Fail(1, err)))
		return
	}
	defer a.closeTap()

	code := a.step(a.Pre)
	if code == 0 {
		code = a.main()
	}
	exitedZero, stopped := code == 0, a.Err() != nil
	if stopped {
		code = a.stoppedCode()
	}
	// The others hear of a failure at once, and stop while post runs.
	if !exitedZero || stopped {
		a.sidecar.stopping(false)
		a.exited(code)
		a.sweep(syscall.SIGTERM)
	}
	_ = os.Setenv(exitCodeVariable, strconv.Itoa(code)) // the name is valid
	after := a.post()
	if exitedZero && after == 0 && a.Err() == nil {
		a.succeed()
		return
	}
	if a.sidecar.stopping(false); code == 0 {
		a.exited(after)
	}
	a.sweep(syscall.SIGKILL)
	a.sidecar.stopped(exitedZero && after == 0)
}

// succeed tells the group only once the program's last files are safe, since the verdict lets every pod go.
func (a *attempt) succeed() {
	for ; !childless(); time.Sleep(time.Millisecond) {
		signalDescendants(syscall.SIGKILL, 0)
	}
	a.locked(func() { a.pid = 0 })
	if err := a.sidecar.succeeded(a); err != nil {
		a.exited(a.complain(container.Fail(protocol.ExitNotSaved, err)))
	} else {
		a.exited(0)
	}
}

// resolve waits until DNS gives the addresses of the pods that are new, and reports false if it is stopped first.
func (a *attempt) resolve() bool {
	if len(a.Addresses) == 0 {
		return true
	}
	server, _ := nameServer() // the barrier has used it
	l := &lookups{server: server, resolved: map[string]string{}}
	return container.Await(a, protocol.SignalDir, container.Eager, func() bool {
		l.unresolved = slices.DeleteFunc(slices.Sorted(maps.Keys(a.Addresses)), func(host string) bool { return resolvesTo(a, server, host, a.Addresses[host]) })
		// A wait for DNS is no stall.
		a.progressed()
		l.log(false)
		return len(l.unresolved) == 0
	}) && a.Err() == nil
}

func (a *attempt) progressed() { a.client.Do(func(_ time.Time, m *group.Member) { m.Progressed() }) }

func (a *attempt) exited(code int) {
	fatal := slices.Contains(a.group.Fatal[a.Together.Container], byte(code))
	a.client.Do(func(now time.Time, m *group.Member) { m.Exited(now, code, fatal) })
}

func (a *attempt) complain(exit container.Exit) int {
	fmt.Fprintln(os.Stderr, protocol.MessagePrefix+exit.Sentence)
	return exit.Code
}

func (a *attempt) openTap() error {
	if a.Together.Stall == 0 {
		return nil
	}
	tap, err := newTap(a.pattern, a.progressed)
	a.locked(func() { a.tap = tap })
	return err
}

func (a *attempt) closeTap() {
	if a.tap != nil {
		a.tap.close()
	}
}

func (a *attempt) locked(do func()) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	do()
}

func (a *attempt) main() int {
	if a.Serve {
		listener, err := serve(a.startUnlessStopped)
		if err != nil {
			return a.complain(container.Fail(1, err))
		}
		defer listener.Close()
	}
	if a.group.Awaited {
		go a.awaitPort()
	}
	if len(a.command) == 0 {
		<-a.Done()
		return 0
	}
	return a.step(a.command)
}

// awaitPort tells when the program is up, which is at once if it has no port.
func (a *attempt) awaitPort() {
	address := net.JoinHostPort(a.self.IP, strconv.Itoa(int(a.Together.Port)))
	for pause := 5 * time.Millisecond; a.Together.Port != 0; pause = min(pause*3/2, container.Eager) {
		connection, err := (&net.Dialer{Timeout: time.Second}).DialContext(a, "tcp", address)
		if err == nil {
			connection.Close()
			break
		} else if a.Err() != nil {
			return
		}
		time.Sleep(pause)
	}
	a.client.Do(func(now time.Time, m *group.Member) {
		if a.Err() == nil {
			m.Listening(now)
		}
	})
}

var errStopped = errors.New("the attempt has been stopped")

// startUnlessStopped lets no process slip in after the signal that should have ended it.
func (a *attempt) startUnlessStopped(cmd *exec.Cmd) (exited <-chan int, err error) {
	a.locked(func() {
		if err = errStopped; a.Err() == nil {
			exited, err = a.start(cmd)
		}
	})
	return exited, err
}

func (a *attempt) step(words []string) int {
	return a.supervise(words, func() bool { return a.Err() == nil })
}

// post runs after a stop too, unless the time for that is up.
func (a *attempt) post() int {
	return a.supervise(a.Post, func() bool { a.killed = false; return !a.abandoned })
}

func (a *attempt) supervise(words []string, allowed func() bool) int {
	if len(words) == 0 {
		return 0
	}
	cmd, err := inOwnGroup(command(words)), errStopped
	var exited <-chan int
	a.locked(func() {
		if a.tap != nil {
			cmd.Stdout, cmd.Stderr = a.tap.out, a.tap.err
		}
		if !allowed() {
			return
		}
		if exited, err = a.start(cmd); err == nil {
			a.pid = cmd.Process.Pid
		}
	})
	if errors.Is(err, errStopped) {
		return protocol.ExitInterrupted
	} else if err != nil {
		return a.complain(unstartable(cmd, err))
	}
	return <-exited
}

// sweep returns once no process is left. After SIGTERM they have until the attempt is killed: a shell dies at once,
// while the program that it started may still be writing its last checkpoint.
func (a *attempt) sweep(first syscall.Signal) {
	spared := 0
	a.locked(func() {
		if a.Err() != nil && first == syscall.SIGTERM {
			spared = a.pid
		}
		a.pid = 0
		a.cancel()
	})
	for pause, signal := time.Millisecond, first; !childless(); pause, signal = min(2*pause, 50*time.Millisecond), 0 {
		a.locked(func() {
			if a.killed || first == syscall.SIGKILL {
				signal, spared = syscall.SIGKILL, 0
			}
		})
		if signal != 0 {
			signalDescendants(signal, spared)
			signalDescendants(syscall.SIGCONT, 0)
		}
		time.Sleep(pause)
	}
}

// terminate signals the step's process group, which may pass that on in its own way. The sweep takes the rest.
// Failures to signal mean that the process has just ended.
func (a *attempt) terminate() {
	a.locked(func() {
		if a.cancel(); a.pid != 0 {
			_ = syscall.Kill(-a.pid, syscall.SIGTERM)
			signalDescendants(syscall.SIGCONT, 0)
		}
	})
}

func (a *attempt) kill(abandon bool) {
	a.locked(func() {
		a.cancel()
		a.killed, a.abandoned = true, a.abandoned || abandon
		signalDescendants(syscall.SIGKILL, 0)
	})
}

func (a *attempt) forward(signal syscall.Signal) {
	a.locked(func() {
		if a.tap != nil && signal == syscall.SIGWINCH {
			a.tap.resize()
		}
		if a.pid != 0 {
			_ = syscall.Kill(a.pid, signal)
		}
	})
}
