package history

import (
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/record"
)

// Loss is the time that went to one use, with the setting that would cut it.
type Loss struct {
	Use     Use     `json:"use"`
	Seconds float64 `json:"seconds"`
	Advice  string  `json:"advice"`
}

// largestLoss returns nil if nothing was lost.
func largestLoss(seconds map[Use]float64, j record.Job) (largest *Loss) {
	for _, use := range Uses {
		isLargest := largest == nil || seconds[use] > largest.Seconds
		if use != Useful && seconds[use] > 0 && isLargest {
			largest = &Loss{Use: use, Seconds: seconds[use], Advice: adviceOn(use, j)}
		}
	}
	return largest
}

func adviceOn(use Use, j record.Job) string {
	switch {
	case j.Verdict != nil && j.Verdict.Cause != nil && j.Verdict.Cause.Early:
		return "correct the program, which has failed before any save; jobwire logs --failed shows how"
	case use == Redone && !j.HasCheckpoint:
		return "set jobwire.io/checkpoint, and have the program save to /checkpoints"
	case use == Redone:
		return "have the program save more often, and on SIGTERM too, with a terminationGracePeriodSeconds that allows for it"
	case use == Hung:
		return "lower jobwire.io/stall-timeout; jobwire stacks shows where it hung"
	case use == Stopping:
		return "have the program exit soon after SIGTERM, or lower terminationGracePeriodSeconds"
	case use == Restoring:
		return `give the sidecar more in jobwire.io/agent-resources, or set jobwire.io/checkpoint-restore to "own" if each rank reads only its own files`
	}
	return "give the pods a higher priorityClassName, or keep a spare node that has the image; with the chart value agent.imageVolume, a pod starts sooner"
}

func caveats(j record.Job, seconds map[Use]float64) (texts []string) {
	if len(j.Attempts) > 0 && j.Attempts[0].Number > 0 {
		texts = append(texts, fmt.Sprintf("the attempts before %d are no longer known; jobwire.io/record keeps them all", j.Attempts[0].Number))
	}
	if slices.ContainsFunc(j.Attempts, func(a record.Attempt) bool { return !a.Preparing && a.Launched.IsZero() }) {
		texts = append(texts, "it is not known what some attempts resumed from, as under an earlier release, so less may have been useful")
	}
	if !j.HasCheckpoint && seconds[Redone] > 0 {
		texts = append(texts, "with no jobwire.io/checkpoint, all work of an attempt that did not succeed counts as redone")
	}
	return texts
}
