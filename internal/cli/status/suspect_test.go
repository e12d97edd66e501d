package status

import (
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func TestACheckpointIsSuspectedOnlyIfTheAttemptsFromItKeepFailingAtOnce(t *testing.T) {
	taken := time.Unix(1e9, 0)
	const hint = "the last 2 attempts each failed soon after they had resumed from generation 7, so that may be at fault; " +
		"to go back, run: jobwire -n ml checkpoint rollback train --generation 6"
	// attempt begins some minutes after the generation was taken. With no cause it still runs.
	attempt := func(begins, lasts int, kind protocol.CauseKind) protocol.Attempt {
		a := protocol.Attempt{Started: taken.Add(time.Duration(begins) * time.Minute)}
		if kind != "" {
			a.Ended = a.Started.Add(time.Duration(lasts) * time.Minute)
			a.Cause = &protocol.Cause{Kind: kind}
		}
		return a
	}
	for name, c := range map[string]struct {
		history []protocol.Attempt
		want    string
	}{
		"two quick failures":       {[]protocol.Attempt{attempt(1, 1, protocol.Exited), attempt(3, 1, protocol.Died)}, hint},
		"and a third has begun":    {[]protocol.Attempt{attempt(1, 1, protocol.Exited), attempt(3, 1, protocol.Exited), attempt(29, 0, "")}, hint},
		"and a third has held":     {[]protocol.Attempt{attempt(1, 1, protocol.Exited), attempt(3, 1, protocol.Exited), attempt(5, 0, "")}, ""},
		"the first one saved it":   {[]protocol.Attempt{attempt(-1, 2, protocol.Exited), attempt(3, 1, protocol.Exited)}, ""},
		"the second ran for long":  {[]protocol.Attempt{attempt(1, 1, protocol.Exited), attempt(3, 20, protocol.Exited)}, ""},
		"the second was preempted": {[]protocol.Attempt{attempt(1, 1, protocol.Exited), attempt(3, 1, protocol.Stopped)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			j := &Job{Namespace: "ml", Name: "train", Checkpoints: []Checkpoint{{Generation: 7, Previous: 6, Taken: taken, Resumed: "attempt 1 resumes"}}}
			expect.Equal(t, suspectCheckpoint(j, c.history, taken.Add(30*time.Minute)), c.want)
		})
	}
}
