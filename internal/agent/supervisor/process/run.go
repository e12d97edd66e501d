// Package process runs a container's pre, program and post: it starts them, signals them and reaps them.
//
// The rules for signals are the same for every wrapped container. SIGTERM goes to the process group of the step that runs,
// except for known helpers. SIGKILL goes to every descendant. Any other signal goes to the step's own process.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
)

// exitCodeVariable tells post how the program ended.
const exitCodeVariable = "JOBWIRE_EXIT_CODE"

// Starter starts a process of the run. Its exit code arrives on the channel.
type Starter = func(*exec.Cmd) (<-chan int, error)

// Plan says what to run. Only ProgramEnded is required.
type Plan struct {
	// Pre, Program and Post are commands. With no Program, the run waits until it is terminated.
	Pre, Program, Post []string
	// Beside is called just before the program starts, and its result is closed when the program has exited.
	Beside func(Starter) (io.Closer, error)
	// ProgramEnded is called once pre has failed or the program has exited, before post.
	// It returns how that counts, which post is told.
	ProgramEnded func(exit container.Exit, terminated bool) container.Exit
	// LeaveOthers leaves background processes running for post, to end with the container.
	// That suits a container in which nothing follows the run.
	LeaveOthers bool
}

// Outcome is how a run has ended.
type Outcome struct {
	// Exit is what ProgramEnded returned, or post's failure after a success.
	container.Exit
	// ExitedZero says that every step exited 0, whatever that counts as.
	ExitedZero bool
	// Terminated says that the run was told to stop. Killed says that SIGKILL ended a process before post.
	Terminated, Killed bool
}

// Run is one execution of a plan.
type Run struct {
	reaper *Reaper
	// ctx ends when the run is told to stop.
	ctx    context.Context
	cancel context.CancelFunc

	mutex sync.Mutex
	// pid is that of the step that is running, and of its process group. It is zero between steps.
	pid int
	// terminatedGroup is the last process group that got SIGTERM.
	terminatedGroup   int
	killing, skipPost bool
	postReached       bool
	// killedAt has the processes that were there at the last SIGKILL.
	killedAt map[int]time.Time
}

// NewRun returns a run that can be stopped before it is executed.
func NewRun(reaper *Reaper) *Run {
	r := &Run{reaper: reaper}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// Context ends when the run is told to stop, or has been closed.
func (r *Run) Context() context.Context { return r.ctx }

// Close ends the run's context.
func (r *Run) Close() { r.cancel() }

// Execute runs the steps. Unless the plan leaves them, no process is left when it returns.
func (r *Run) Execute(plan Plan) Outcome {
	_ = os.Unsetenv(exitCodeVariable) // the name is valid
	exit := named("jobwire.io/pre", r.step(plan.Pre, r.isLive))
	if exit.Code == 0 {
		exit = r.program(plan)
	}
	terminated := !r.isLive()
	outcome := Outcome{Exit: plan.ProgramEnded(exit, terminated), ExitedZero: exit.Code == 0}
	if !plan.LeaveOthers && (exit.Code != 0 || terminated) {
		r.terminateOthers()
	}
	r.locked(func() {
		outcome.Killed = r.killing || exit.Code == signalledBase+int(syscall.SIGKILL)
		r.killing = false
		r.postReached = true
	})

	_ = os.Setenv(exitCodeVariable, strconv.Itoa(outcome.Code)) // the name is valid
	if after := named("jobwire.io/post", r.step(plan.Post, func() bool { return !r.skipPost })); after.Code != 0 {
		outcome.ExitedZero = false
		if outcome.Code == 0 {
			outcome.Exit = after
		}
	}
	outcome.Terminated = !r.isLive()
	if !plan.LeaveOthers {
		r.locked(func() { r.killing = true })
		r.awaitOthers()
	}
	return outcome
}

// named gives a failed step a sentence that says which it was.
func named(step string, exit container.Exit) container.Exit {
	if exit.Code != 0 && exit.Sentence == "" {
		exit.Sentence = fmt.Sprintf("%s failed with exit code %d", step, exit.Code)
	}
	return exit
}

func (r *Run) isLive() bool { return r.ctx.Err() == nil }

func (r *Run) locked(do func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	do()
}

func (r *Run) program(plan Plan) container.Exit {
	if plan.Beside != nil {
		beside, err := plan.Beside(r.startBeside)
		if err != nil {
			return container.Fail(1, err)
		}
		defer beside.Close()
	}
	if len(plan.Program) == 0 {
		<-r.ctx.Done()
		return container.Exit{}
	}
	return r.step(plan.Program, r.isLive)
}

var errStopped = errors.New("the attempt has been stopped")

// startBeside checks and starts under one lock, so that no process slips in after the signal that should have ended it.
func (r *Run) startBeside(cmd *exec.Cmd) (<-chan int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !r.isLive() {
		return nil, errStopped
	}
	return r.reaper.start(cmd)
}

// step runs a command, if there is one and it is allowed, and waits for its own process.
func (r *Run) step(words []string, allowed func() bool) container.Exit {
	if len(words) == 0 {
		return container.Exit{}
	}
	cmd := commandInOwnGroup(words)
	exited, err := r.startStep(cmd, allowed)
	if errors.Is(err, errStopped) {
		return container.Exit{Code: protocol.ExitInterrupted}
	}
	if err != nil {
		return startFailure(cmd, err)
	}
	defer r.locked(func() { r.pid = 0 })
	return container.Exit{Code: <-exited}
}

func (r *Run) startStep(cmd *exec.Cmd, allowed func() bool) (<-chan int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !allowed() {
		return nil, errStopped
	}
	exited, err := r.reaper.start(cmd)
	if err == nil {
		r.pid = cmd.Process.Pid
	}
	return exited, err
}

// terminateOthers sends SIGTERM to the processes that have not had it, and returns once none is left. They have until Kill:
// a shell dies at once, while the program that it started may still be writing its last save.
func (r *Run) terminateOthers() {
	r.locked(func() {
		all := Descendants()
		signalEach(all, syscall.SIGTERM, func(d Descendant) bool { return d.Group != r.terminatedGroup && !d.isSpared() })
		signalEach(all, syscall.SIGCONT, everyProcess)
	})
	r.awaitOthers()
}

func (r *Run) awaitOthers() {
	pauses := retry.NewBackoff(time.Millisecond, 50*time.Millisecond)
	for hasDescendants() {
		r.locked(func() {
			if r.killing {
				r.killAll()
			} else {
				signalEach(Descendants(), syscall.SIGTERM, func(d Descendant) bool { return d.isHelper() && !d.isSpared() })
			}
		})
		pauses.Wait(context.Background())
	}
}

// Terminate tells the run to stop. The step that runs gets SIGTERM, and only post is still started.
// With sparePost, a run that has come to post goes on. Otherwise it calls beforeSignal first.
func (r *Run) Terminate(sparePost bool, beforeSignal func()) {
	r.locked(func() {
		if sparePost && r.postReached {
			return
		}
		beforeSignal()
		r.cancel()
		if r.pid != 0 {
			r.terminatedGroup = r.pid
			terminateGroup(r.pid)
		}
	})
}

// Kill sends SIGKILL to every process. With skipPost, post is not started afterwards.
func (r *Run) Kill(skipPost bool) {
	r.locked(func() {
		r.cancel()
		r.killing = true
		r.skipPost = r.skipPost || skipPost
		r.killAll()
	})
}

// KillBeforePost sends SIGKILL to every process, unless the run has already come to post.
func (r *Run) KillBeforePost() {
	r.locked(func() {
		if !r.postReached {
			r.killing = true
			r.killAll()
		}
	})
}

// Forward passes a signal on to the step that runs.
func (r *Run) Forward(signal syscall.Signal) {
	r.locked(func() {
		if r.pid != 0 {
			_ = syscall.Kill(r.pid, signal)
		}
	})
}
