package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/duration"
)

// exitTimeout is that of the program timeout.
const exitTimeout = 124

// ExitError is an error for which the command exits with a code of its own.
type ExitError struct {
	error
	Code int
}

func waitCommand(cluster cluster) *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "wait JOB", Short: "Wait for a job to end, and exit with its result", Args: cobra.ExactArgs(1), ValidArgsFunction: completeJobs(cluster),
		Long: `Wait for a job to end. Exit with 0 if it has succeeded and its outputs are saved, and with 124 after --timeout.
If it has failed, exit with the code of the program that failed first, or else with 1.`,
		Example: "  jobwire wait train --timeout 2h && jobwire output get train",
		RunE: func(cmd *cobra.Command, args []string) error {
			api, namespace, err := cluster.connect()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(timeout, math.MaxInt64))
			defer cancel()
			j, err := await(ctx, cmd.ErrOrStderr(), func() ([]status.Job, error) { return status.List(ctx, api, namespace, args[0]) })
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "Job %s: %s\n", j.Name, j.State)
			}
			return err
		},
	}
	cmd.Flags().Func("timeout", "give up after this `duration` (default never)", func(text string) (err error) {
		if timeout, err = time.ParseDuration(text); err != nil {
			timeout, err = duration.Parse(text)
		}
		return err
	})
	return cmd
}

// await returns no error only for a job that has succeeded. It says what keeps a job from ending, and outlasts an API server's restart.
func await(ctx context.Context, say io.Writer, look func() ([]status.Job, error)) (j status.Job, _ error) {
	const every, unreachable = time.Second, 5 * time.Minute
	// What passes by itself within moments is not worth a word.
	const lasting = 5 * time.Second
	var stuckSince time.Time
	for seen, said := (time.Time{}), ""; ; {
		started := time.Now()
		jobs, err := look()
		if err == nil {
			j = jobs[0]
			seen = time.Now()
		}
		if j.State != status.Stuck {
			stuckSince = started
		}
		// Whoever hears of a failure reads the logs next.
		awaitsLogs := j.LogsLag && err == nil && ctx.Err() == nil
		switch {
		case errors.Is(err, errDeleted):
			return j, err
		case j.State == status.Succeeded:
			return j, nil
		case j.State == status.Failed && !awaitsLogs:
			code := cmp.Or(cmp.Or(j.FirstFailure(nil), &status.Failure{}).ExitCode&0xff, 1)
			return j, ExitError{fmt.Errorf("job %s has failed: %s", j.Name, status.Plain(j.Problem)), code}
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			return j, ExitError{fmt.Errorf("the time is up, and the job is %s", cmp.Or(j.State, "unknown")), exitTimeout}
		case errors.Is(err, status.ErrNoJob) && j.Name != "":
			return j, fmt.Errorf("job %s was deleted before its end was seen; if by ttlSecondsAfterFinished, make that longer", j.Name)
		case ctx.Err() != nil || (err != nil && time.Since(seen) > unreachable):
			return j, cmp.Or(ctx.Err(), err)
		case j.Endless:
			return j, fmt.Errorf("job %s never ends, since it has no Job, but only %s", j.Name, strings.Join(j.Workloads, ", "))
		case j.State == status.Stuck && j.Problem != said && started.Sub(stuckSince) >= lasting:
			said = j.Problem
			fmt.Fprintln(say, "Stuck:", status.Plain(said))
		}
		// A large job is slow to read, and is read less often.
		select {
		case <-ctx.Done():
		case <-time.After(every + 4*time.Since(started)):
		}
	}
}
