// Package supervisor is the small program that runs in users' images: in front of a command, at a barrier, or to copy a tool.
// It drives a restart.Member and a process.Run. It links no cloud SDK, and sees no store's credentials.
package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/stacks/inspect"
	"jobwire.io/jobwire/internal/agent/supervisor/flux"
	"jobwire.io/jobwire/internal/agent/supervisor/process"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/agent/workdir"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/version"
)

// Main runs the wrapper with a process's arguments, and returns its exit code. The agent adds its own tasks.
func Main(args []string, more container.Tasks) int {
	// Among a program's own lines, each of the wrapper's says whose it is.
	log.SetPrefix(protocol.MessagePrefix)
	log.SetFlags(0)
	switch {
	case path.Base(args[0]) == path.Base(protocol.RemoteShell):
		return remoteShell(args[1:])
	case launchers[path.Base(args[0])] != nil:
		return runLauncher(path.Base(args[0]), args[1:])
	case len(args) > 2 && args[1] == fluxCommand:
		return flux.Start(args[2:]).Report("")
	case len(args) == 2 && args[1] == "--version":
		fmt.Println(path.Base(args[0]), "version", version.Number)
		return 0
	case len(args) == 2 && (args[1] == protocol.Restart || args[1] == protocol.Stacks):
		return request(protocol.ControlSocket, args[1])
	case len(args) == 3 && args[1] == protocol.Processes:
		return request(containerSocket(args[2]), args[1])
	case len(args) < 2 || (args[1] != protocol.Run && args[1] != protocol.Exec):
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
		log.SetPrefix("")
		tasks := container.Tasks{protocol.Prepare: Wait, protocol.Copy: copyTool}
		maps.Copy(tasks, more)
		return tasks.Run(args).Report("")
	}
	wrapping, command, err := protocol.ParseWrapping(args[2:])
	if err != nil {
		return container.Fail(container.ExitUsage, err).Report("")
	}
	wrapping.Path = append(launcherFolders(wrapping.Launchers), wrapping.Path...)
	w := &wrapper{Wrapping: wrapping, startedAt: time.Now(), ownCommand: command}
	w.command = w.programCommand()
	if args[1] == protocol.Exec {
		return w.execBeside(command).Report(os.DevNull)
	}
	w.output.showsBars = w.Workdir != ""
	w.beginRecord()
	exit := w.run()
	w.warnOfUnkeptFiles()
	code := exit.Report(wrapping.MessageFile)
	w.output.close()
	w.life.ended(exit)
	return code
}

type wrapper struct {
	protocol.Wrapping
	// ownCommand is the container's, and command the first that was made of it.
	ownCommand, command []string
	// sidecar is nil in a pod with no checkpoint.
	sidecar *sidecar
	reaper  *process.Reaper
	signals <-chan os.Signal
	// startedAt is when the container did.
	startedAt time.Time
	waits     waitLog
	output    output
	life      *life
	inspector inspect.Inspector

	// updates has the pod's signal whenever that may have changed.
	updates chan protocol.Signal
	pattern *regexp.Regexp
	// roleSize is the one that the container's variables were made for.
	roleSize int
	// firstAttemptDue is when wait-timeout ends, or zero for a lone member.
	firstAttemptDue time.Time
	// lastStart is the order that the variables were last set from, or nil.
	lastStart *restart.Start
}

// programCommand gives a launcher the flags that the present variables call for.
func (w *wrapper) programCommand() []string {
	command := withLauncherFlags(w.Launchers, w.ownCommand)
	if w.Flux {
		command = slices.Concat([]string{protocol.Wrapper, fluxCommand}, command)
	}
	return slices.Concat(w.Wrap, command)
}

// fluxCommand has the wrapper start a broker. It is a process of its own, so that each attempt has a new one.
const fluxCommand = "flux"

func (w *wrapper) run() container.Exit {
	if err := w.setVariables(); err != nil {
		return container.Fail(container.ExitUsage, err)
	}
	if w.Wait > 0 {
		if end := waitOnce(w.Wait); end.Code != 0 {
			return end
		}
	}
	// With nothing left to do, the wrapper makes way, and the program is PID 1 as it would have been.
	if !w.needsSupervisor() {
		return process.Exec(w.command)
	}
	w.sidecar = connectSidecar(w.Keeps)
	w.reaper = process.NewReaper()
	w.signals = process.Signals()
	w.updates = make(chan protocol.Signal)
	if w.Together == nil {
		return w.superviseLone()
	}
	return w.superviseInGroup()
}

// warnOfUnkeptFiles names what the program has written, if that is about to go with the pod.
func (w *wrapper) warnOfUnkeptFiles() {
	if !w.Unkept {
		return
	}
	if files := workdir.DescribeNew(w.Workdir); files != "" {
		fmt.Fprintf(os.Stderr, "%sthe job has no store, so what the program has written goes with the pod: %s\n", protocol.MessagePrefix, files)
	}
}

// needsSupervisor reports whether the wrapper has work beside the program, or after it.
func (w *wrapper) needsSupervisor() bool {
	hasOtherSteps := len(w.Pre)+len(w.Post) > 0 || w.Unkept
	mayBeStopped := w.Together != nil || w.Until
	hasSidecar := w.Keeps != "" || w.Spool != nil
	isWorker := w.Serve || len(w.command) == 0
	return hasOtherSteps || mayBeStopped || hasSidecar || isWorker
}

// watchSignal fills updates for as long as the process lives.
func (w *wrapper) watchSignal() {
	container.Await(context.Background(), protocol.SignalDir, container.Idle, func() bool {
		w.updates <- container.Signal()
		return false
	})
}

// setVariables sets those that hold for the container's whole life.
func (w *wrapper) setVariables() error {
	w.extendLaunchersLimit()
	if _, set := os.LookupEnv(protocol.AccelerateCPUVariable); !set && w.Torch && thisMachine().needsCPUVariable() {
		_ = os.Setenv(protocol.AccelerateCPUVariable, "true") // the name is valid
	}
	if len(w.Path) == 0 {
		return nil
	}
	return os.Setenv("PATH", strings.Join(append(w.Path, os.Getenv("PATH")), ":"))
}

// extendLaunchersLimit keeps torchrun from killing a save on SIGTERM after its own 30 s, unless the user has set that limit.
func (w *wrapper) extendLaunchersLimit() {
	const variable = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"
	grace := cmp.Or(w.Grace, cmp.Or(w.Together, &protocol.Together{}).Grace)
	if _, set := os.LookupEnv(variable); !set && grace > 0 {
		_ = os.Setenv(variable, strconv.Itoa(int(grace.Seconds()))) // the name is valid
	}
}

// serveLauncher runs the commands of an MPI launcher, if the container is one of its workers.
func (w *wrapper) serveLauncher(start process.Starter) (io.Closer, error) {
	if !w.Serve {
		return io.NopCloser(nil), nil
	}
	return serve(start)
}

// waitOnce waits at the barrier, but not again when the container restarts, by when the signal's addresses may be old.
func waitOnce(timeout time.Duration) container.Exit {
	passed := path.Join(protocol.RunDir, "passed")
	if _, err := os.Stat(passed); err == nil {
		return container.Exit{}
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	end := barrier(ctx, timeout)
	if end.Code == 0 {
		_ = os.WriteFile(passed, nil, 0o644) // another container may own it already
	}
	return end
}

// untilGrace is the time from SIGTERM to SIGKILL under jobwire.io/until. It is Kubernetes' default grace period.
const untilGrace = 30 * time.Second

// stoppedBy returns the exit of a container that jobwire.io/until has stopped.
func stoppedBy(stop *protocol.Stop) container.Exit {
	return container.Say(int(stop.ExitCode), "stopped, because "+stop.Reason)
}
