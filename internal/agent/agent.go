// Package agent is the program in the containers that jobwire adds, and in front of wrapped commands.
// It links no Kubernetes client: all that it knows comes from its argument and from files.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path"
	"strings"
	"syscall"

	"jobwire.io/jobwire/internal/job/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/release"
)

// tasks are the commands that take a protocol.Task. Their context ends on SIGTERM.
var tasks = map[string]func(context.Context, protocol.Task) ending{
	protocol.Prepare: prepare,
	protocol.Copy:    copyTool,
	protocol.Refresh: refresh,
	protocol.Persist: persist,
	protocol.Await:   await,
}

const (
	exitUsage = 2

	defaultMessageFile = "/dev/termination-log"
)

// ending is how a container ends.
type ending struct {
	Code     int                         `json:"code"`
	Message  string                      `json:"message"`
	Saved    map[string]protocol.Receipt `json:"saved,omitempty"`
	Warnings []protocol.Warning          `json:"warnings,omitempty"`
	// ProgramCode is the exit code of the first wired container that failed.
	ProgramCode int `json:"programCode,omitempty"`
}

func failure(code int, err error) ending { return ending{Code: code, Message: sentence(err.Error())} }

// sentence makes a text fit to be shown to anyone who can see the pod.
func sentence(text string) string { return location.Redact(strings.Join(strings.Fields(text), " ")) }

// report says why the container ends, in its log and in its pod's status, and returns the exit code.
func (e ending) report(messageFile string) int {
	if e.Message != "" {
		fmt.Fprintln(os.Stderr, protocol.MessagePrefix+e.Message)
		// The kubelet has made the file. Elsewhere there is none, and the log is enough.
		if file, err := os.OpenFile(messageFile, os.O_WRONLY|os.O_TRUNC, 0); err == nil {
			_, _ = file.WriteString(protocol.Ending{Sentence: e.Message, Saved: e.Saved, Warnings: e.Warnings, PassedOn: e.ProgramCode != 0}.Message())
			file.Close()
		}
	}
	return cmp.Or(e.Code, e.ProgramCode)
}

// Main runs the agent with a process's arguments, and returns its exit code.
func Main(args []string) int {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	switch {
	case path.Base(args[0]) == path.Base(protocol.RemoteShell):
		return remoteShell(args[1:])
	case len(args) > 1 && args[1] == protocol.Run:
		return run(args[2:])
	case len(args) == 2 && args[1] == protocol.Ready:
		return ready()
	case len(args) == 2 && args[1] == "--version":
		fmt.Println("jobwire-agent version", release.Version)
		return 0
	case len(args) != 3 || tasks[args[1]] == nil:
		return failure(exitUsage, errors.New("the agent is started by the containers that jobwire adds to a pod")).report(defaultMessageFile)
	}
	task, err := protocol.ParseTask(args[2])
	if err != nil {
		return failure(exitUsage, err).report(defaultMessageFile)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	return tasks[args[1]](ctx, task).report(defaultMessageFile)
}
