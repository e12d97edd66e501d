package wrapper

import (
	"context"
	"crypto/rand"
	"sync"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/process"
	"jobwire.io/jobwire/internal/agent/restart"
	"jobwire.io/jobwire/internal/protocol"
)

// alone is a container that restarts with nobody, and so runs its program once.
type alone struct {
	*wrapper
	run *process.Run

	mutex sync.Mutex
	// stop is set once jobwire.io/until has stopped the program.
	stop         *protocol.Stop
	programEnded bool
}

func (w *wrapper) runAlone() container.Exit {
	a := &alone{wrapper: w, run: process.NewRun(w.reaper)}
	if w.Until {
		if stop := container.Signal().Stop; stop != nil {
			return stoppedBy(stop)
		}
		go a.awaitUntil()
	}
	go a.passOnSignals()

	// Each life of the container is an epoch of its own.
	if !w.sidecar.awaitRestore(a.run.Context(), protocol.AttemptID{Epoch: rand.Text()}, func() {}, func(wait restoreWait) { w.waits.set(wait.what) }) {
		return a.interrupted(container.Exit{})
	}
	w.waits.set("")
	w.sidecar.logOrigin()
	plan := w.plan()
	plan.ProgramEnded = a.onProgramEnd
	// A checkpoint's last files are known only when no process is left.
	plan.LeaveOthers = w.sidecar == nil
	outcome := a.run.Execute(plan)
	if w.sidecar == nil {
		return outcome.Exit
	}
	if outcome.Terminated || outcome.Code != 0 {
		w.sidecar.stopped(outcome)
		if !outcome.Terminated {
			w.sidecar.jobEnded()
		}
	} else if err := w.sidecar.awaitLastSave(a.run.Context()); err != nil {
		return container.Fail(protocol.ExitNotSaved, err)
	}
	if outcome.Code == 0 && a.run.Context().Err() != nil {
		return a.interrupted(outcome.Exit)
	}
	return outcome.Exit
}

// interrupted returns the exit of a container that was told to stop. own is how its program exited.
func (a *alone) interrupted(own container.Exit) container.Exit {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	switch {
	case a.stop != nil:
		return stoppedBy(a.stop)
	// A program that saves and exits 0 on SIGTERM has more to do, in the pod that replaces this one.
	case a.sidecar != nil || len(a.command) == 0:
		return container.Exit{Code: protocol.ExitInterrupted}
	}
	return own
}

func (a *alone) onProgramEnd(exit container.Exit, terminated bool) container.Exit {
	if exit.Code != 0 {
		a.sidecar.stopping(false)
	}
	if terminated {
		exit = a.interrupted(exit)
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.programEnded = true
	if !terminated && exit.Code != 0 {
		time.AfterFunc(restart.KillDelay, a.run.KillBeforePost)
	}
	return exit
}

// awaitUntil stops the program when the controller says so. It does not stop post.
func (a *alone) awaitUntil() {
	var stop *protocol.Stop
	container.Await(context.Background(), protocol.SignalDir, container.Idle, func() bool {
		stop = container.Signal().Stop
		return stop != nil
	})
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.programEnded {
		return
	}
	a.stop = stop
	a.sidecar.stopping(true)
	a.run.Terminate()
	time.AfterFunc(untilGrace, a.run.KillBeforePost)
}

func (a *alone) passOnSignals() {
	for received := range a.signals {
		// A worker with no command has no process that could answer a Ctrl-C.
		if received == syscall.SIGTERM || (received == syscall.SIGINT && len(a.command) == 0) {
			a.sidecar.stopping(true)
			a.run.Terminate()
		} else {
			a.run.Forward(received.(syscall.Signal))
		}
	}
}
