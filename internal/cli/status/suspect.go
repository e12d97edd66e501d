package status

import (
	"cmp"
	"fmt"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

const (
	// quickFailures is how many attempts in a row must fail for a checkpoint to be suspected.
	quickFailures = 2
	// quickFailure allows for a large program to start and to load its checkpoint.
	quickFailure = 5 * time.Minute
)

// suspectCheckpoint returns a warning if the attempts that start from a checkpoint keep failing at once, or "".
func suspectCheckpoint(j *Job, history []protocol.Attempt, now time.Time) string {
	if len(j.Checkpoints) != 1 || j.Checkpoints[0].Generation == 0 || j.Checkpoints[0].Resumed == "" || j.Checkpoints[0].OnlyOnVolume {
		return ""
	}
	c := j.Checkpoints[0]
	failures := 0
	for _, a := range history {
		cause := a.Reason()
		switch {
		case cause == nil && a.Ended.IsZero() && now.Sub(a.Started) < quickFailure:
		case isCrash(cause) && a.Started.After(c.Taken) && cmp.Or(a.Stopped, a.Ended).Sub(a.Started) < quickFailure:
			failures++
		default:
			failures = 0
		}
	}
	if failures < quickFailures {
		return ""
	}
	command := fmt.Sprintf("jobwire -n %s checkpoint rollback %s --generation %d", j.Namespace, j.Name, c.Previous)
	if c.Previous == 0 {
		command = fmt.Sprintf("jobwire -n %s checkpoint list %s, and then: jobwire -n %[1]s checkpoint rollback %[2]s --generation N", j.Namespace, j.Name)
	}
	return fmt.Sprintf("the last %d attempts each failed soon after they had resumed from generation %d, so that may be at fault; to go back, run: %s", failures, c.Generation, command)
}

func isCrash(cause *protocol.Cause) bool {
	return cause != nil && (cause.Kind == protocol.Exited || cause.Kind == protocol.Died)
}
