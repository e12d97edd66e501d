package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/test/expect"
)

func TestWaitExitsWithTheJobsResult(t *testing.T) {
	type answer struct {
		status.Job
		err error
	}
	in := func(state string) answer { return answer{Job: status.Job{Name: "j", State: state, Problem: "why"}} }
	failed := in(status.Failed)
	endless := in(status.Running)
	away := answer{err: errors.New("away")}
	failed.Attempts = []status.Attempt{{State: status.Failed, ExitCode: 3}}
	lagging := answer{Job: status.Job{Name: "j", State: status.Failed, Problem: "early", LogsLag: true}}
	laggingAndDeleted := lagging
	laggingAndDeleted.Problem = "deleted"
	caughtUp := in(status.Failed)
	caughtUp.Problem = "with logs"
	endless.Endless = true
	endless.Workloads = []string{"Deployment d"}
	for want, answers := range map[string][]answer{
		"0 Stuck: why\n<nil>":                        {in(status.Stuck), in(status.Stuck), away, in(status.Suspended), in(status.Succeeded)},
		"3 job j has failed: why":                    {in(status.Running), failed},
		"1 job j has failed: why":                    {in(status.Failed)},
		"1 job j has failed: with logs":              {lagging, lagging, caughtUp},
		"1 job j has failed: early":                  {lagging},
		"1 job j has failed: deleted":                {laggingAndDeleted, {err: status.ErrNoJob}, caughtUp},
		"124 the time is up, and the job is Running": {in(status.Running)},
		"0 away":            {in(status.Running), away},
		"0 there is no job": {{err: status.ErrNoJob}},
		"0 job j was deleted before its end was seen; if by ttlSecondsAfterFinished, make that longer": {in(status.Running), {err: status.ErrNoJob}},
		"0 job j never ends, since it has no Job, but only Deployment d":                               {endless},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			var said strings.Builder
			_, err := await(ctx, &said, func() ([]status.Job, error) {
				next := answers[0]
				answers = answers[min(1, len(answers)-1):]
				return []status.Job{next.Job}, next.err
			})
			exit, _ := errors.AsType[ExitError](err)
			expect.Equal(t, fmt.Sprint(exit.Code, " ", said.String(), err), want)
		})
	}
}
