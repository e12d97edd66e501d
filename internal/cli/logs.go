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
	"jobwire.io/jobwire/internal/location"
)

func logsCommand(cluster cluster) *cobra.Command {
	var v logs.Viewer
	var follow, failed bool
	var attempt, tail int
	cmd := &cobra.Command{
		Use: "logs JOB|URL", Short: "Show the output of all members as one", Args: cobra.ExactArgs(1), ValidArgsFunction: completeJobs(cluster),
		Example: `  jobwire logs train -f
  jobwire logs train --rank 0,3 --tail 20
  jobwire logs train --failed
  jobwire logs s3://models/records/ml/train --attempt 2`,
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
	reader := addRecordReader(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if attempt >= 0 {
			v.Attempt = &attempt
		}
		if tail >= 0 {
			v.Tail = &tail
		}
		if follow && isURL(args[0]) {
			return errors.New("only a job can be followed; a record is written every 10 s, and shows that much without -f")
		}
		printTo(&v, cmd)
		describe, err := openLogs(cmd, &v, cluster, reader, args[0])
		if err == nil && failed {
			err = chooseFailure(cmd, &v, describe)
		}
		switch {
		case err != nil:
			return withRecordAdvice(err)
		case follow:
			return v.Follow(cmd.Context(), time.Second)
		}
		return v.Show(cmd.Context())
	}
	return cmd
}

func printTo(v *logs.Viewer, cmd *cobra.Command) {
	v.Out = cmd.OutOrStdout()
	v.Colour = usesColour(cmd.OutOrStdout())
	v.Warn = func(warning string) { cmd.PrintErrln("Warning:", status.Plain(location.Redact(warning))) }
}

// openLogs gives a viewer its sources, and returns the means to get the job's status.
func openLogs(cmd *cobra.Command, v *logs.Viewer, cluster cluster, reader *recordReader, what string) (describe func() (status.Job, error), _ error) {
	ctx := cmd.Context()
	if isURL(what) {
		runs, err := reader.runsAt(ctx, what)
		if err != nil {
			return nil, err
		}
		v.Pods = func(context.Context) ([]corev1.Pod, error) { return nil, nil }
		v.Record = &runs[0]
		return func() (status.Job, error) { return reader.statusOf(ctx, runs[0]) }, nil
	}
	api, namespace, err := cluster.connect()
	if err != nil {
		return nil, err
	}
	jobs, err := status.List(ctx, api, namespace, what)
	if err != nil {
		return nil, err
	}
	v.Cluster = logsOf(api, namespace, what)
	v.Record = reader.ofJob(cmd, jobs[0], "the lines of deleted pods are missing")
	return func() (status.Job, error) { return jobs[0], nil }, nil
}

// chooseFailure narrows a viewer to the member that failed first.
func chooseFailure(cmd *cobra.Command, v *logs.Viewer, describe func() (status.Job, error)) error {
	j, err := describe()
	if err != nil {
		return err
	}
	first := j.FirstFailure(v.Attempt)
	if first == nil {
		return errors.New("no program has failed; jobwire status says what else has happened")
	}
	cmd.PrintErrln(status.Plain(first.Why))
	if first.Pod != "" && v.Record == nil && !slices.ContainsFunc(j.Members, func(m status.Member) bool { return m.Pod == first.Pod }) {
		return fmt.Errorf("pod %s has gone, and its log with it; jobwire.io/record would keep that", first.Pod)
	}
	v.Pod = first.Pod
	v.Member = first.Member
	v.Container = first.Container
	v.Attempt = first.Attempt
	v.Failure = v.Tail == nil
	return nil
}

func logsOf(api status.Cluster, namespace, name string) logs.Cluster {
	return logs.Cluster{
		Open: api.OpenLog,
		Pods: func(ctx context.Context) ([]corev1.Pod, error) { return podsIn(ctx, api, namespace, name) },
		Over: func(ctx context.Context) bool {
			jobs, err := status.List(ctx, api, namespace, name)
			if err != nil {
				return errors.Is(err, status.ErrNoJob)
			}
			return jobs[0].Over() && !jobs[0].LogsLag
		},
	}
}
