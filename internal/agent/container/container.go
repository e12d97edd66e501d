// Package container is what each of jobwire's programs in a pod has around it: signals in, and an ending out.
// None of them links a Kubernetes client: all that they know comes from their arguments and from files.
package container

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// ExitUsage is for arguments that no webhook has written.
const ExitUsage = 2

// Exit is how a container ends.
type Exit struct {
	protocol.Ending
	Code int
}

// Say returns an exit with a sentence.
func Say(code int, sentence string) Exit { return Exit{protocol.Ending{Sentence: sentence}, code} }

// Fail returns an exit for an error, whose text is made fit for anyone who can see the pod.
func Fail(code int, err error) Exit { return Say(code, Sentence(err.Error())) }

// Sentence puts a text on one line, and takes the credentials out of its URLs.
func Sentence(text string) string { return location.Redact(strings.Join(strings.Fields(text), " ")) }

// Report says why the container ends, in its log and in its pod's status, and returns the exit code. An empty file is the default one.
func (e Exit) Report(messageFile string) int {
	if e.Sentence != "" {
		fmt.Fprintln(os.Stderr, protocol.MessagePrefix+e.Sentence)
		// The kubelet has made the file. Elsewhere there is none, and the log is enough.
		if file, err := os.OpenFile(cmp.Or(messageFile, "/dev/termination-log"), os.O_WRONLY|os.O_TRUNC, 0); err == nil {
			_, _ = file.WriteString(e.Message())
			file.Close()
		}
	}
	return e.Code
}

// Tasks are the commands that take a protocol.Task, by name. Their context ends on SIGTERM.
type Tasks map[string]func(context.Context, protocol.Task) Exit

// Run runs the task that a process's arguments name.
func (t Tasks) Run(args []string) Exit {
	if len(args) != 3 || t[args[1]] == nil {
		return Say(ExitUsage, "this program is started by the containers that jobwire adds to a pod")
	}
	task, err := protocol.ParseTask(args[2])
	if err != nil {
		return Fail(ExitUsage, err)
	}
	keepWithin(task.Memory)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	return t[args[1]](ctx, task)
}
