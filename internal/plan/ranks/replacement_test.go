package ranks_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/world"
)

func TestAJobFailsOnceALaterAttemptHasLackedMembersForTheTimeout(t *testing.T) {
	const failed = "no pod came in time for w-%d: jobwire.io/replace-timeout is 30m0s"
	for name, c := range map[string]struct {
		lost               int
		started, suspended bool
		want               string
	}{
		"a member":          {1, true, false, fmt.Sprintf(failed, 1)},
		"the coordinator":   {0, true, false, fmt.Sprintf(failed, 0)},
		"the first attempt": {1, false, false, ""},
		"a suspension":      {1, true, true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New()
			owner := w.Workload("w", 2, true)
			settings := protocol.PodSettings{Restarts: &protocol.Restarts{Containers: []string{"main"}}, ReplaceTimeout: 30 * time.Minute}
			pods := []*corev1.Pod{w.Pod(owner, 0, settings), w.Pod(owner, 1, settings)}
			w.Pass(true)
			pods[1-c.lost].Status.Phase = corev1.PodRunning
			w.Remove(pods[c.lost])
			owner.Suspended = c.suspended
			report := protocol.AttemptsReport{Missing: []int{1}[:c.lost]}
			if c.started {
				report.Tally = protocol.Tally{Started: 1, Settled: 1}
			}
			w.Report(report)
			w.Pass(true)

			w.After(29 * time.Minute)
			expect.Equal(t, w.Attempts.Verdict, nil)
			w.After(time.Minute)
			got := ""
			if verdict := w.Attempts.Verdict; verdict != nil {
				got = verdict.Cause.String()
			}
			expect.Equal(t, got, c.want)
		})
	}
}
