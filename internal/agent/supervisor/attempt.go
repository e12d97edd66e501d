package supervisor

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/supervisor/process"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/agent/supervisor/tap"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
)

// attempt is one run of a container's pre, program and post, as its coordinator has ordered it.
type attempt struct {
	*membership
	start *restart.Start
	run   *process.Run
	clues clues
	// explained is the sentence of the last failure.
	explained string
}

func (a *attempt) execute() {
	exit := a.runSteps()
	a.run.Close()
	a.member.step(restart.ProcessesEnded{Exit: restart.Exit{Code: exit.Code, Reason: exit.Sentence}})
}

// runSteps returns how the attempt has ended, once it has no process left.
func (a *attempt) runSteps() container.Exit {
	a.clues.oomKills = oomKills()
	if err := a.begin(); err != nil {
		return a.reportExit(container.Fail(1, err))
	}
	if a.isSized() {
		if err := a.followLineup(a.start); err != nil {
			return a.reportExit(container.Fail(protocol.ExitNotStarted, fmt.Errorf("writing the attempt's hosts: %w", err)))
		}
	}
	if !a.prepareNames() {
		return a.stoppedExit(container.Exit{})
	}
	if ready, refusal := a.awaitRestore(); refusal != nil {
		return a.refuse(refusal)
	} else if !ready {
		return a.stoppedExit(container.Exit{})
	}
	a.announce()

	plan := process.Plan{Pre: a.Pre, Program: a.programCommand(), Post: a.Post, Beside: a.besideProgram, ProgramEnded: a.onProgramEnd, LeaveOthers: a.runsOnce()}
	outcome := a.run.Execute(plan)
	if outcome.ExitedZero && !outcome.Terminated {
		return a.succeed()
	}
	if outcome.Code != 0 {
		a.reportExit(outcome.Exit)
	}
	a.sidecar.stopped(outcome)
	if outcome.Code == 0 {
		return a.stoppedExit(outcome.Exit)
	}
	return outcome.Exit
}

// begin opens the attempt's part of the record. A group's coordinator keeps its times, and a lone member must keep its own.
func (a *attempt) begin() error {
	if a.self.Lone {
		if a.start.Attempt > 0 {
			a.life.rolledBack()
		}
		a.life.restoring()
		return nil
	}
	watchProgress := func() tap.Watcher { return tap.Progress(a.pattern, a.progressed) }
	// Without the tap no progress would be seen, and a stall would stop a healthy program. Nothing else is a reason to fail.
	if err := a.output.begin(a.start.Attempt, watchProgress); err != nil && a.self.StallTimeout > 0 {
		return err
	}
	return nil
}

// announce tells the log, the member and the programs' environment that the steps start. Users see no attempts of a lone member.
func (a *attempt) announce() {
	a.waitFor("")
	if a.self.Lone {
		a.waits.set("")
		a.life.launched(a.sidecar.resumedFrom())
	} else {
		a.waits.reopen()
		markAttempt(a.start.Attempt)
		a.setOrderedVariables(a.start)
	}
	if a.isSized() {
		logRank(a.start)
	}
	a.sidecar.logOrigin()
	a.member.step(restart.Launched{ResumedFrom: a.sidecar.resumedFrom()})
	a.shareVariables()
}

// markAttempt marks both streams, since a container runtime keeps the order of lines only within each.
func markAttempt(number int) {
	for _, stream := range [protocol.MarksPerAttempt]*os.File{os.Stderr, os.Stdout} {
		fmt.Fprintln(stream, protocol.AttemptLine(number))
	}
}

// onProgramEnd reports a failure at once, so that the others stop while post runs.
func (a *attempt) onProgramEnd(exit container.Exit, terminated bool) container.Exit {
	if terminated {
		return a.stoppedExit(exit)
	}
	if exit.Code != 0 {
		a.sidecar.stopping(false)
		a.reportExit(exit)
	}
	return exit
}

// succeed tells the group only once the program's last files are safe, since the verdict lets every pod go.
func (a *attempt) succeed() container.Exit {
	err := a.sidecar.awaitLastSave(a.run.Context())
	switch {
	case errors.Is(err, errAbandoned):
		a.abandoned()
		return a.stoppedExit(container.Exit{})
	case err != nil:
		return a.reportExit(container.Fail(protocol.ExitNotSaved, err))
	case a.run.Context().Err() != nil:
		return a.stoppedExit(container.Exit{})
	}
	return a.reportExit(container.Exit{})
}

func (a *attempt) abandoned() { a.member.step(restart.Abandoned{Attempt: a.start.Attempt}) }

// reportExit tells the member how the steps have ended. The member counts only the first report of an attempt.
func (a *attempt) reportExit(exit container.Exit) container.Exit {
	a.explain(exit.Sentence)
	fatal := slices.Contains(a.group.Fatal[a.self.Container], byte(exit.Code))
	a.member.step(restart.Exited{Code: exit.Code, Fatal: fatal, Early: a.isEarly(), Detail: a.clues.explain()})
	return exit
}

// isEarly reports whether a failure counts for jobwire.io/fail-fast.
func (a *attempt) isEarly() bool {
	if a.Together == nil || !a.Together.FailFast {
		return false
	}
	return !a.sidecar.lastSave().After(protocol.RunStart(container.Writer().RunID))
}

// refuse ends the job over a restore that no restart would cure.
func (a *attempt) refuse(refusal error) container.Exit {
	a.explain(refusal.Error())
	a.member.step(restart.Exited{Code: protocol.ExitNotSaved, Fatal: true, Detail: refusal.Error()})
	return container.Fail(protocol.ExitNotSaved, refusal)
}

// explain logs why the attempt has failed. A container that ends with that sentence logs it then.
func (a *attempt) explain(sentence string) {
	if sentence == "" || sentence == a.explained {
		return
	}
	a.explained = sentence
	endsContainer := a.self.Lone || a.stop.Load() != nil
	if !endsContainer {
		fmt.Fprintln(os.Stderr, protocol.MessagePrefix+sentence)
	}
}

func (a *attempt) progressed() { a.member.step(restart.Progressed{}) }

func (a *attempt) waitFor(kind protocol.WaitKind) { a.member.step(restart.Waiting{For: kind}) }

// awaitRestore returns once /checkpoints is ready. It reports false if the attempt is stopped first, or with an error if it never will be.
func (a *attempt) awaitRestore() (ready bool, refusal error) {
	a.waitFor(protocol.WaitsForRestore)
	id := protocol.AttemptID{Epoch: a.group.Epoch, Number: a.start.Attempt}
	hasDeadline := id.Number == 0 && !a.firstAttemptDue.IsZero()
	return a.sidecar.awaitRestore(a.run.Context(), id, placeOf(a.start), attemptWatcher{a.progressed, a.abandoned}, func(wait restoreWait) {
		a.waits.set(wait.what)
		if hasDeadline && wait.limited && time.Now().After(a.firstAttemptDue) {
			a.leave(protocol.ExitNotStarted, fmt.Sprintf("gave up after %s of waiting for %s", a.Together.Timeout, wait.what), 0)
		}
	})
}

// prepareNames makes the members' names resolve to their present addresses, and reports whether they do.
func (a *attempt) prepareNames() bool {
	if a.self.EtcHosts {
		if err := writeNames(a.start.Names); err != nil {
			a.reportExit(container.Fail(protocol.ExitNotStarted, fmt.Errorf("writing the members' addresses: %w", err)))
			return false
		}
	}
	return a.awaitAddresses()
}

// awaitAddresses waits until DNS gives the addresses of the pods that are new. It reports false if the attempt is stopped first.
func (a *attempt) awaitAddresses() bool {
	if len(a.start.Addresses) == 0 {
		return true
	}
	a.waitFor(protocol.WaitsForDNS)
	ctx := a.run.Context()
	server, _ := nameServer() // the barrier has used it
	l := newLookups(server)
	container.Await(ctx, protocol.SignalDir, container.Eager, func() bool {
		allResolve := l.confirm(ctx, a.start.Addresses, "")
		// A wait for DNS is no stall.
		a.progressed()
		l.log(false)
		return allResolve
	})
	return ctx.Err() == nil
}

func (a *attempt) besideProgram(start process.Starter) (io.Closer, error) {
	// This comes after pre, which may have made room.
	if a.start.Attempt > 0 {
		a.clues.leftovers = sharedMemoryLeftovers()
	}
	server, err := a.serveLauncher(start)
	if err == nil && a.group.Awaited {
		go a.awaitPort()
	}
	return server, err
}

// awaitPort tells the member when the program is up, which is at once if it has no port.
func (a *attempt) awaitPort() {
	ctx := a.run.Context()
	address := net.JoinHostPort(a.self.IP, strconv.Itoa(int(a.Together.Port)))
	pauses := retry.NewBackoff(5*time.Millisecond, container.Eager)
	for a.Together.Port != 0 {
		if connection, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", address); err == nil {
			connection.Close()
			break
		}
		if !pauses.Wait(ctx) {
			return
		}
	}
	// The check and the step are one, or the news could be taken for the next attempt's.
	a.member.stepIf(func(*restart.Member) bool { return ctx.Err() == nil }, restart.Listening{})
}
