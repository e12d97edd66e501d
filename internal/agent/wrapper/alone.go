package wrapper

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/process"
	"jobwire.io/jobwire/internal/agent/restart"
	"jobwire.io/jobwire/internal/protocol"
)

// alone is a container that restarts with nobody. It runs its program once, and again after each rollback.
type alone struct {
	*wrapper

	mutex sync.Mutex
	run   *process.Run
	// stop is set once jobwire.io/until has stopped the program. leaving says that this or a signal has.
	stop         *protocol.Stop
	leaving      bool
	programEnded bool
	// abandoned is the last run during which the checkpoint was rolled back.
	abandoned *process.Run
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
	for {
		if exit := a.runOnce(a.run); !a.beginAgain() {
			return exit
		}
	}
}

// beginAgain makes a new run, if the last one was abandoned.
func (a *alone) beginAgain() bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.abandoned != a.run || a.leaving {
		return false
	}
	a.run = process.NewRun(a.reaper)
	a.programEnded = false
	a.life.rolledBack()
	return true
}

func (a *alone) runOnce(run *process.Run) container.Exit {
	a.life.restoring()
	// Each run is an epoch of its own.
	watcher := attemptWatcher{progressed: func() {}, abandoned: func() { a.abandon(run) }}
	ready, refusal := a.sidecar.awaitRestore(run.Context(), protocol.AttemptID{Epoch: rand.Text()}, watcher, func(wait restoreWait) { a.waits.set(wait.what) })
	if refusal != nil {
		return container.Fail(protocol.ExitNotSaved, refusal)
	}
	if !ready {
		return a.interrupted(container.Exit{})
	}
	a.waits.set("")
	a.sidecar.logOrigin()
	a.life.launched(a.sidecar.resumedFrom())
	a.shareVariables()
	plan := a.plan()
	plan.ProgramEnded = a.onProgramEnd
	// A checkpoint's last files are known only when no process is left.
	plan.LeaveOthers = a.sidecar == nil
	outcome := run.Execute(plan)
	if a.sidecar == nil {
		return outcome.Exit
	}
	if outcome.Terminated || outcome.Code != 0 {
		a.sidecar.stopped(outcome)
		if !outcome.Terminated {
			a.sidecar.jobEnded()
		}
	} else if err := a.sidecar.awaitLastSave(run.Context()); errors.Is(err, errAbandoned) {
		a.abandon(run)
	} else if err != nil {
		return container.Fail(protocol.ExitNotSaved, err)
	}
	if outcome.Code == 0 && run.Context().Err() != nil {
		return a.interrupted(outcome.Exit)
	}
	return outcome.Exit
}

// abandon stops a run whose checkpoint has been rolled back.
func (a *alone) abandon(run *process.Run) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.run == run && a.abandoned != run {
		a.abandoned = run
		run.Terminate()
		a.killLater(restart.KillDelay)
	}
}

// killLater kills the present run after a delay, unless a later one has begun by then. The caller holds the mutex.
func (a *alone) killLater(delay time.Duration) {
	run := a.run
	time.AfterFunc(delay, func() {
		a.mutex.Lock()
		defer a.mutex.Unlock()
		if a.run == run {
			run.KillBeforePost()
		}
	})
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
		a.killLater(restart.KillDelay)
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
	a.leaving = true
	if a.programEnded {
		return
	}
	a.stop = stop
	a.sidecar.stopping(true)
	a.run.Terminate()
	a.killLater(untilGrace)
}

func (a *alone) passOnSignals() {
	for received := range a.signals {
		a.passOn(received.(syscall.Signal))
	}
}

func (a *alone) passOn(received syscall.Signal) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	// A worker with no command has no process that could answer a Ctrl-C.
	if received == syscall.SIGTERM || (received == syscall.SIGINT && len(a.command) == 0) {
		a.leaving = true
		a.life.toldToStop()
		a.sidecar.stopping(true)
		a.run.Terminate()
	} else {
		a.output.follow(received)
		a.run.Forward(received)
	}
}
