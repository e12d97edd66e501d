package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

func execCommand(cluster cluster) *cobra.Command {
	var rank int
	var name string
	cmd := &cobra.Command{
		Use: "exec JOB [-- COMMAND...]", Short: "Open a shell in a member, with its program's variables", Args: cobra.MinimumNArgs(1), ValidArgsFunction: completeJobs(cluster),
		Long: "Open a shell in a member, or run a command there, with the variables that its program has. You need the right to pods/exec.",
		Example: `  jobwire exec train --rank 1
  jobwire exec train -- nvidia-smi`,
	}
	cmd.Flags().IntVar(&rank, "rank", 0, "the member")
	cmd.Flags().StringVarP(&name, "container", "c", "", "the container (default the first that is wired)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		pods, err := cluster.podsOf(ctx, args[0], "; jobwire status lists the jobs")
		if err != nil {
			return err
		}
		pod, err := withRank(membersOf(pods), rank)
		if err != nil {
			return err
		}
		container, err := containerOf(pod, name)
		if err != nil {
			return err
		}
		err = cluster.interact(cmd, pod.Pod, container.Name, besideProgram(container, args[1:]))
		if exit, ran := errors.AsType[exec.CodeExitError](err); ran {
			return ExitError{fmt.Errorf("the command exited with %d", exit.Code), exit.Code}
		}
		return err
	}
	return cmd
}

func containerOf(pod *facts.Pod, name string) (corev1.Container, error) {
	var names []string
	for _, c := range pod.Spec.Containers {
		if c.Name == name || (name == "" && pod.Wires(c)) {
			return c, nil
		}
		names = append(names, c.Name)
	}
	return corev1.Container{}, fmt.Errorf("pod %s has no container %q; %s", pod.Name, name, job.Suggest(name, names))
}

// besideProgram returns the command that gives another the program's variables. Without a wrapper, the container has them all itself.
func besideProgram(container corev1.Container, command []string) []string {
	if own, wrapped := protocol.Unwrap(container.Command); wrapped {
		flags := container.Command[2 : len(container.Command)-len(own)]
		return slices.Concat([]string{protocol.Wrapper, protocol.Exec}, flags, command)
	}
	if len(command) == 0 {
		return []string{"sh"}
	}
	return command
}

// interact connects a command to this one's streams, with a terminal if these are one.
func (c cluster) interact(cmd *cobra.Command, pod *corev1.Pod, container string, command []string) error {
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	streams := remotecommand.StreamOptions{Stdin: cmd.InOrStdin(), Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()}
	if keyboard := int(os.Stdin.Fd()); term.IsTerminal(keyboard) && isTerminal(streams.Stdout) {
		before, err := term.MakeRaw(keyboard)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(keyboard, before) }() // the terminal may have gone
		streams.Tty = true
		streams.Stderr = nil
		streams.TerminalSizeQueue = &terminalSizes{done: ctx.Done()}
	}
	return c.stream(ctx, pod, container, command, streams)
}

// terminalSizes polls, since Windows has no signal for a change of size.
type terminalSizes struct {
	done <-chan struct{}
	last remotecommand.TerminalSize
}

func (t *terminalSizes) Next() *remotecommand.TerminalSize {
	for {
		width, height, err := term.GetSize(int(os.Stdout.Fd()))
		if size := (remotecommand.TerminalSize{Width: uint16(width), Height: uint16(height)}); err == nil && size != t.last {
			t.last = size
			return &size
		}
		select {
		case <-t.done:
			return nil
		case <-time.After(250 * time.Millisecond):
		}
	}
}
