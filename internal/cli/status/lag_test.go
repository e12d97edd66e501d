package status

import (
	"slices"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan"
	"jobwire.io/jobwire/internal/plan/facts"
)

func TestLogsLagUntilTheKubeletReportsEachProgram(t *testing.T) {
	const (
		restarts   = `@max-restarts: "0"`
		unreported = `status: {phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: PodInitializing}}}]}`
		recently   = 5 * time.Second
	)
	for name, c := range map[string]struct {
		annotations, pod string
		decidedAgo       time.Duration
		lag              bool
	}{
		"the kubelet is behind":              {restarts, unreported, recently, true},
		"the kubelet has had its time":       {restarts, unreported, time.Minute, false},
		"the program runs":                   {restarts, `status: {containerStatuses: [{name: main, RUNNING}]}`, recently, false},
		"the program has ended":              {restarts, `status: {containerStatuses: [` + mainDone + `]}`, recently, false},
		"the pod has ended without starting": {restarts, `status: {phase: Failed}`, recently, false},
		"the pod has no node":                {restarts, `spec: {nodeName: ""}, ` + unreported, recently, false},
		"the pod came after the verdict":     {restarts, `metadata: {creationTimestamp: NEW}, ` + unreported, recently, false},
		"the pod is not of the group":        {"", unreported, recently, false},
	} {
		pods := []*facts.Pod{wired(t, restarts, "", `status: {containerStatuses: [`+mainDone+`]}`), wired(t, c.annotations, "", c.pod)}
		if got := logsLag(pods, now.Add(-c.decidedAgo), now); got != c.lag {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestOnlyAFailedJobsLogsLag(t *testing.T) {
	lagging := 0
	for seed := range uint64(500) {
		s := newScene(t, seed)
		j := describe(&observe.Observation{Job: s.job, Plan: plan.For(s.job)}, []*owner{{Workload: s.owner}}, s.evidence)
		verdict := s.job.Attempts.Verdict
		failed := verdict != nil && verdict.Cause != nil
		if j.LogsLag {
			lagging++
		}
		if (j.LogsLag && !failed) || (!j.LogsLag && failed && slices.Contains(s.story, "starting")) {
			t.Fatalf("seed %d, %q: the logs lag: %t", seed, s.story, j.LogsLag)
		}
	}
	if lagging == 0 {
		t.Error("the logs lagged in no scene")
	}
}
