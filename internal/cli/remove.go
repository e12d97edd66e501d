package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/cli/runstore"
	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/duration"
	"jobwire.io/jobwire/internal/protocol"
)

// remover is one call of "jobwire rm".
type remover struct {
	cmd       *cobra.Command
	cluster   cluster
	olderThan string
	yes       bool
}

func removeCommand(cluster cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm NAME[/RUN] | --older-than DURATION", Short: "Delete runs from a store", Args: cobra.MaximumNArgs(1),
		Long: `Delete runs, with their checkpoints, outputs and records, and the folders of code that no run needs any more.
It shows what and how much, and asks first. A run with pins, or with no recorded end, goes only if it is named as NAME/RUN.
If it is interrupted, repeat the command.`,
		Example: `  jobwire rm train/20260101-120000-a1b2c3
  jobwire rm train
  jobwire rm --older-than 30d --yes`,
	}
	r := &remover{cmd: cmd, cluster: cluster}
	from := addStoreFlags(cmd)
	cmd.Flags().StringVar(&r.olderThan, "older-than", "", "only runs that ended at least this `long` ago, such as 30d")
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		choice, err := r.choice(args)
		if err != nil {
			return err
		}
		return from.use(cmd.Context(), func(s runstore.Store) error { return r.remove(cmd.Context(), s, choice) })
	}
	return cmd
}

func (r *remover) choice(args []string) (choice runstore.Choice, err error) {
	if r.cmd.Flags().Changed("older-than") {
		age, err := duration.Parse(r.olderThan)
		if err != nil {
			return choice, fmt.Errorf("--older-than %q: %w", r.olderThan, err)
		}
		choice.Before = time.Now().Add(-age)
	} else if len(args) == 0 {
		return choice, errors.New("say what to delete: a NAME, a NAME/RUN as jobwire runs shows it, or --older-than 30d")
	}
	if len(args) > 0 {
		name, id, hasID := strings.Cut(args[0], "/")
		// A script's variable that is empty must not choose everything.
		if strings.TrimSpace(name) == "" || (hasID && !runstore.IsRunID(id)) {
			return choice, fmt.Errorf("%q: write NAME, or NAME/RUN as jobwire runs shows it", args[0])
		}
		args, choice.ID = []string{name}, id
	}
	choice.Scope, err = scopeOf(r.cluster, args)
	return choice, err
}

func (r *remover) remove(ctx context.Context, s runstore.Store, choice runstore.Choice) error {
	terminal := r.cmd.ErrOrStderr()
	stop := showWaiting(terminal, "Reading the store")
	removal, err := s.PlanRemoval(ctx, choice, r.liveJobs(ctx), time.Now())
	stop()
	if err != nil {
		return err
	}
	for _, why := range removal.Spared {
		r.cmd.PrintErrln("Spared:", status.Plain(why))
	}
	if removal.IsUnknownName {
		return fmt.Errorf("the namespace %q has no run %s; jobwire runs lists them", choice.Namespace, path.Join(choice.Name, choice.ID))
	}
	if removal.IsEmpty() {
		_, err := fmt.Fprintln(r.cmd.OutOrStdout(), "There is nothing to delete.")
		return err
	}
	summary := r.show(removal)
	if !r.yes && !r.isConfirmed(ctx, summary) {
		return errors.New("nothing was deleted; answer y, or give --yes")
	}
	err = s.Remove(ctx, removal, func(deleted, total int) {
		showLine(terminal, fmt.Sprintf("%d of %d objects are deleted", deleted, total))
	})
	showLine(terminal, "")
	if err != nil {
		return fmt.Errorf("%w; repeat the command to finish", err)
	}
	_, err = fmt.Fprintf(r.cmd.OutOrStdout(), "Deleted %s.\n", summary)
	return err
}

func (r *remover) liveJobs(ctx context.Context) (found runstore.Cluster) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	api, namespace, err := r.cluster.connect()
	var jobs []status.Job
	if err == nil {
		jobs, err = status.List(ctx, api, namespace, "")
	}
	found = runstore.Cluster{Err: err, Live: map[string]runstore.LiveJob{}}
	for _, j := range jobs {
		if j.Over() && !j.HasLivePods() {
			continue
		}
		live := runstore.LiveJob{Run: j.Outline().Job.Run}
		hasCopied := len(j.Checkpoints) > 0 && !slices.ContainsFunc(j.Checkpoints, func(c status.Checkpoint) bool { return c.Resumed == "" })
		if j.Origin != nil && !hasCopied {
			live.Needs = j.Origin.ResumedFrom
		}
		found.Live[j.Name] = live
	}
	return found
}

// show lists the runs, and returns the sum of it all.
func (r *remover) show(removal *runstore.Removal) string {
	var bytes int64
	for _, run := range removal.Runs {
		bytes += run.Bytes()
	}
	for _, archive := range removal.Code {
		bytes += archive.Size
	}
	if len(removal.Runs) > 0 {
		fmt.Fprint(r.cmd.OutOrStdout(), runsTable(removal.Runs, false))
	}
	return fmt.Sprintf("%s and %s of code, with %s", count(len(removal.Runs), "run"), count(len(removal.Code), "folder"), protocol.Bytes(bytes))
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (r *remover) isConfirmed(ctx context.Context, summary string) bool {
	r.cmd.PrintErrf("Delete %s? [y/N] ", summary)
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(r.cmd.InOrStdin()).ReadString('\n') // no answer is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
