package wrapper

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/process"
	"jobwire.io/jobwire/internal/agent/restart"
	"jobwire.io/jobwire/internal/agent/tap"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/restartmsg"
	"jobwire.io/jobwire/internal/storage/retry"
)

// attempt is one run of a container's pre, program and post, as its coordinator has ordered it.
type attempt struct {
	*membership
	start *restartmsg.Start
	run   *process.Run
	clues clues
}

func (a *attempt) execute() {
	defer a.member.step(restart.ProcessesEnded{})
	defer a.run.Close()
	id := protocol.AttemptID{Epoch: a.group.Epoch, Number: a.start.Attempt}
	a.clues.oomKills = oomKills()
	// Without the tap no progress would be seen. The record alone is no reason to fail.
	if err := a.output.begin(id.Number, a.progressWatchers()); err != nil && a.Together.Stall > 0 {
		a.reportExit(container.Fail(1, err))
		return
	}
	if !a.prepareNames() || !a.awaitRestore(id) {
		return
	}
	a.waitFor("")
	a.waits.reopen()
	fmt.Fprintln(os.Stderr, protocol.AttemptLine(id.Number))
	a.sidecar.logOrigin()
	a.member.step(restart.Launched{ResumedFrom: a.sidecar.resumedFrom()})
	_ = os.Setenv("JOBWIRE_ATTEMPT", strconv.Itoa(id.Number)) // the name is valid
	a.shareVariables()

	plan := a.plan()
	plan.Beside = a.besideProgram
	plan.ProgramEnded = a.onProgramEnd
	outcome := a.run.Execute(plan)
	if outcome.ExitedZero && !outcome.Terminated {
		a.succeed()
		return
	}
	if outcome.Code != 0 {
		a.reportExit(outcome.Exit)
	}
	a.sidecar.stopped(outcome)
}

// progressWatchers returns nil if there is no stall-timeout.
func (a *attempt) progressWatchers() func() tap.Watcher {
	if a.Together.Stall == 0 {
		return nil
	}
	return func() tap.Watcher { return tap.Progress(a.pattern, a.progressed) }
}

// onProgramEnd reports a failure at once, so that the others stop while post runs.
func (a *attempt) onProgramEnd(exit container.Exit, terminated bool) container.Exit {
	if terminated {
		return container.Exit{Code: a.stoppedCode()}
	}
	if exit.Code != 0 {
		a.sidecar.stopping(false)
		a.reportExit(exit)
	}
	return container.Exit{Code: exit.Code}
}

// succeed tells the group only once the program's last files are safe, since the verdict lets every pod go.
func (a *attempt) succeed() {
	switch err := a.sidecar.awaitLastSave(a.run.Context()); {
	case errors.Is(err, errAbandoned):
		a.abandoned()
	case err != nil:
		a.reportExit(container.Fail(protocol.ExitNotSaved, err))
	default:
		a.reportExit(container.Exit{})
	}
}

func (a *attempt) abandoned() { a.member.step(restart.Abandoned{Attempt: a.start.Attempt}) }

// reportExit tells the member how the steps have ended. The member counts only the first report of an attempt.
func (a *attempt) reportExit(exit container.Exit) {
	if exit.Sentence != "" {
		fmt.Fprintln(os.Stderr, protocol.MessagePrefix+exit.Sentence)
	}
	fatal := slices.Contains(a.group.Fatal[a.Together.Container], byte(exit.Code))
	a.member.step(restart.Exited{Code: exit.Code, Fatal: fatal, Detail: a.clues.explain()})
}

func (a *attempt) progressed() { a.member.step(restart.Progressed{}) }

func (a *attempt) waitFor(kind protocol.WaitKind) { a.member.step(restart.Waiting{For: kind}) }

// awaitRestore returns once /checkpoints is ready, and reports false if the attempt is stopped first.
func (a *attempt) awaitRestore(id protocol.AttemptID) bool {
	a.waitFor(protocol.WaitsForRestore)
	ready, refusal := a.sidecar.awaitRestore(a.run.Context(), id, attemptWatcher{a.progressed, a.abandoned}, func(wait restoreWait) {
		a.waits.set(wait.what)
		if id.Number == 0 && wait.limited && time.Now().After(a.firstAttemptDue) {
			a.leave(protocol.ExitNotStarted, fmt.Sprintf("gave up after %s of waiting for %s", a.Together.Timeout, wait.what), 0)
		}
	})
	// No restart would cure that.
	if refusal != nil {
		fmt.Fprintln(os.Stderr, protocol.MessagePrefix+refusal.Error())
		a.member.step(restart.Exited{Code: protocol.ExitNotSaved, Fatal: true, Detail: refusal.Error()})
	}
	return ready
}

// prepareNames makes the members' names resolve to their present addresses, and reports whether they do.
func (a *attempt) prepareNames() bool {
	if a.Together.EtcHosts {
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
	l := &lookups{server: server, resolved: map[string]string{}}
	hosts := slices.Sorted(maps.Keys(a.start.Addresses))
	container.Await(ctx, protocol.SignalDir, container.Eager, func() bool {
		l.unresolved = slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return resolvesTo(ctx, server, host, a.start.Addresses[host]) })
		// A wait for DNS is no stall.
		a.progressed()
		l.log(false)
		return len(l.unresolved) == 0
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
