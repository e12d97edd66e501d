package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/cli/logs"
	"jobwire.io/jobwire/internal/cli/status"
)

func logsCommand(cluster cluster) *cobra.Command {
	var v logs.Viewer
	var follow, failed bool
	var attempt, tail int
	cmd := &cobra.Command{
		Use: "logs JOB", Short: "Show the output of all members as one", Args: cobra.ExactArgs(1), ValidArgsFunction: completeJobs(cluster),
		Example: `  jobwire logs train -f
  jobwire logs train --rank 0,3 --tail 20
  jobwire logs train --failed`,
	}
	f := cmd.Flags()
	f.BoolVarP(&follow, "follow", "f", false, "go on, through restarts and replacements, until the job has ended")
	f.BoolVar(&failed, "failed", false, "show how the member that failed first did so, in the last attempt that failed")
	f.IntSliceVar(&v.Ranks, "rank", nil, "only these ranks")
	f.StringSliceVar(&v.Roles, "role", nil, "only these roles")
	f.StringVarP(&v.Container, "container", "c", "", "this container, in place of the wired ones")
	f.IntVar(&attempt, "attempt", -1, "only this attempt")
	f.IntVar(&tail, "tail", -1, "only this many lines from the end of each container's output")
	f.BoolVar(&v.Timestamps, "timestamps", false, "start each line with its time")
	for _, other := range []string{"follow", "rank", "role", "container"} {
		cmd.MarkFlagsMutuallyExclusive("failed", other)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		name := args[0]
		api, namespace, err := cluster.connect()
		if err != nil {
			return err
		}
		if attempt >= 0 {
			v.Attempt = &attempt
		}
		if tail >= 0 {
			v.Tail = &tail
		}
		v.Out = cmd.OutOrStdout()
		v.Colour = usesColour(cmd.OutOrStdout())
		v.Cluster = logsOf(api, namespace, name)
		v.Warn = func(warning string) { cmd.PrintErrln("Warning:", status.Plain(warning)) }
		jobs, err := status.List(ctx, api, namespace, name)
		switch {
		case err != nil:
			return err
		case follow:
			return v.Follow(ctx, time.Second)
		case failed:
			first := jobs[0].FirstFailure(v.Attempt)
			if first == nil {
				return errors.New("no program has failed; jobwire status says what else has happened")
			}
			cmd.PrintErrln(status.Plain(first.Why))
			if first.Pod != "" && !slices.ContainsFunc(jobs[0].Members, func(m status.Member) bool { return m.Pod == first.Pod }) {
				return fmt.Errorf("pod %s has gone, and its log with it", first.Pod)
			}
			v.Pod = first.Pod
			v.Container = first.Container
			v.Attempt = first.Attempt
			v.Failure = v.Tail == nil
		}
		return v.Show(ctx)
	}
	return cmd
}

func logsOf(api status.Cluster, namespace, name string) logs.Cluster {
	return logs.Cluster{
		Open: api.OpenLog,
		Pods: func(ctx context.Context) ([]corev1.Pod, error) { return podsIn(ctx, api, namespace, name) },
		Over: func(ctx context.Context) bool {
			jobs, err := status.List(ctx, api, namespace, name)
			return errors.Is(err, status.ErrNoJob) || (err == nil && jobs[0].Over())
		},
	}
}
