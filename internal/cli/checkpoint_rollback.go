package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

func (d *downloader) rollbackCommand() *cobra.Command {
	var target protocol.RollbackTarget
	var rank int
	cmd := &cobra.Command{
		Use: "rollback JOB|URL", Short: "Make an earlier generation the newest", Args: cobra.ExactArgs(1),
		Long: `Make a copy of an earlier generation the newest, and pin the present one as before-rollback.
A running job starts again from it, with no last save and no restart used. That takes the right to pods/exec.
Otherwise it takes your own credentials, and no job may be live at the URL. If it is interrupted, repeat the command.`,
		Example: `  jobwire checkpoint rollback train --generation 7
  jobwire checkpoint rollback s3://models/checkpoints/default/train --pin best`,
		RunE: func(cmd *cobra.Command, args []string) error {
			what, err := takeChoice(args[0], &target.Choice)
			if err != nil {
				return err
			}
			if target.Choice == (location.Choice{}) && len(target.Unverified) == 0 {
				return fmt.Errorf("say where to go back to, with --generation or --pin; see: jobwire checkpoint list %s", location.Redact(what))
			}
			if isURL(what) {
				return d.eachCheckpoint(cmd, what, d.rollBackInStore(target))
			}
			d.out = cmd.OutOrStdout()
			d.progress = cmd.ErrOrStderr()
			return d.rollBackJob(cmd.Context(), what, rank, target)
		},
	}
	addChoiceFlags(cmd, &target.Choice, "to go back to")
	cmd.Flags().StringSliceVar(&target.Unverified, "unverified", nil, "add to the newest generation the unverified files with these names, which may be half of a save")
	cmd.Flags().IntVar(&rank, "rank", checkpoint.Nobody, "if each member has a checkpoint of its own, roll back only this one's")
	cmd.MarkFlagsMutuallyExclusive("generation", "pin", "unverified")
	return cmd
}

func (d *downloader) rollBackJob(ctx context.Context, name string, rank int, target protocol.RollbackTarget) error {
	sources, err := d.checkpointsOfJob(ctx, name)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if rank != checkpoint.Nobody {
		sources = slices.DeleteFunc(sources, func(s source) bool { return s.folder != strconv.Itoa(rank) })
		if len(sources) == 0 {
			return fmt.Errorf("%s: no member with the rank %d has a checkpoint apart from the others'; see: jobwire checkpoint list %[1]s", name, rank)
		}
	}
	var failures []error
	for _, s := range sources {
		if command := sidecarCommand(s.committer); command != "" && d.workdir {
			return errors.New("a running job is rolled back in the folder that has its saves; leave out --workdir")
		} else if command != "" {
			failures = append(failures, d.rollBackInPod(ctx, s, command, target))
			continue
		}
		s.from, err = trusted(s.from)
		if err == nil {
			err = d.withCheckpoint(ctx, s, d.rollBackInStore(target))
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// sidecarCommand returns the agent's path in a pod's checkpoint sidecar, or "" if that is not running.
func sidecarCommand(pod *corev1.Pod) string {
	if pod == nil || !slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == protocol.CheckpointContainer && s.State.Running != nil
	}) {
		return ""
	}
	i := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == protocol.CheckpointContainer })
	if command := pod.Spec.InitContainers[i].Command; len(command) > 0 {
		return command[0]
	}
	return ""
}

// rollBackInPod has the job's committer do it, with the job's credentials.
func (d *downloader) rollBackInPod(ctx context.Context, s source, command string, target protocol.RollbackTarget) error {
	lines, output := io.Pipe()
	defer lines.Close()
	go func() {
		output.CloseWithError(d.cluster.exec(ctx, s.committer, protocol.CheckpointContainer, []string{command, protocol.Rollback, protocol.Encode(target)}, output, io.Discard))
	}()
	news, err := d.followRollback(json.NewDecoder(lines))
	s.from.Query = ""
	switch {
	case err != nil:
		return fmt.Errorf("%s: the rollback in pod %s was not seen to end, so repeat the command: %w", s.from, s.committer.Name, err)
	case news.Failure != "":
		return fmt.Errorf("%s: %s", s.from, status.Plain(location.Redact(news.Failure)))
	}
	_, err = fmt.Fprintf(d.out, "%s: %s; the programs start again from it\n", s.from, status.Plain(news.Done))
	return err
}

// followRollback shows progress until the last line.
func (d *downloader) followRollback(lines *json.Decoder) (news protocol.RollbackNews, err error) {
	defer showLine(d.progress, "")
	for news.Done+news.Failure == "" && err == nil {
		err = lines.Decode(&news)
		if news.Progress != nil {
			showLine(d.progress, news.Progress.String())
		}
	}
	return news, err
}

func (d *downloader) rollBackInStore(target protocol.RollbackTarget) useCheckpoint {
	return func(ctx context.Context, s source, place checkpoint.Place) error {
		// A mistyped URL must not get a claim.
		if found, err := place.Below(ctx); err != nil || !slices.Contains(found, place.Path) {
			return cmp.Or(err, checkpoint.ErrNone)
		}
		claim, err := place.Borrow(ctx, rand.Text(), time.Now().UTC())
		if err != nil {
			return err
		}
		renew := func(ctx context.Context, at time.Time) error {
			renewed := claim
			renewed.Renewed = at
			_, err := place.Renew(ctx, renewed)
			return err
		}
		defer renew(context.WithoutCancel(ctx), time.Time{}) //nolint:errcheck // if this fails, the claim lapses

		copying, stop := showProgress(ctx, d.progress)
		copying, copied := context.WithCancel(copying)
		var renewing sync.WaitGroup
		renewing.Go(func() {
			// The check below notices a claim that has been lost.
			_ = wait.PollUntilContextCancel(copying, checkpoint.RenewEvery, false, func(context.Context) (bool, error) { return false, renew(ctx, time.Now().UTC()) })
		})
		rollback, err := place.PrepareRollback(copying, target)
		copied()
		renewing.Wait()
		stop()
		if err == nil {
			err = renew(ctx, time.Now().UTC())
		}
		if err == nil {
			err = rollback.Commit(ctx, place)
		}
		if err == nil {
			_, err = fmt.Fprintf(d.out, "%s: %s\n", s.from, rollback)
		}
		return err
	}
}
