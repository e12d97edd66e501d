package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
)

// Loss is the time that went to one use, with the setting that would cut it.
type Loss struct {
	Use     Use     `json:"use"`
	Seconds float64 `json:"seconds"`
	Advice  string  `json:"advice"`
}

// largestLoss returns nil if nothing was lost.
func largestLoss(h History, j record.Job) (largest *Loss) {
	seconds := h.Seconds
	for _, use := range Uses {
		isLargest := largest == nil || seconds[use] > largest.Seconds
		if use != Useful && seconds[use] > 0 && isLargest {
			largest = &Loss{Use: use, Seconds: seconds[use], Advice: adviceOn(use, h, j)}
		}
	}
	return largest
}

func adviceOn(use Use, h History, j record.Job) string {
	switch {
	case j.Verdict != nil && j.Verdict.Cause != nil && j.Verdict.Cause.Early:
		return "correct the program, which has failed before any save; jobwire logs --failed shows how"
	case use == Redone && !j.HasCheckpoint:
		return "set jobwire.io/checkpoint, and have the program save to /checkpoints"
	case use == Redone:
		return "have the program save more often, and on SIGTERM too, with a terminationGracePeriodSeconds that allows for it"
	case use == Hung:
		return "set or lower jobwire.io/stall-timeout; jobwire stacks shows where it hung"
	case use == Stopping:
		return "have the program exit soon after SIGTERM, or lower terminationGracePeriodSeconds"
	case use == Restoring:
		return `give the sidecar more in jobwire.io/agent-resources, or set jobwire.io/checkpoint-restore to "own" if each rank reads only its own files`
	}
	return adviceOnWaitAfter(beforeLongestWait(h, j), h.SpareSeconds > 0)
}

// beforeLongestWait returns the attempt of a group after which it waited longest. It is empty if that was for the first.
func beforeLongestWait(h History, j record.Job) (before protocol.Attempt) {
	if !j.Together {
		return before
	}
	var longest time.Duration
	for i, a := range h.Tracks[0].Attempts {
		for _, span := range a.Spans {
			if length := span.End.Sub(span.Start); span.Use == Waiting && length > longest {
				longest = length
				before = protocol.Attempt{}
				if i > 0 {
					before = j.Attempts[i-1].Attempt
				}
			}
		}
	}
	return before
}

func adviceOnWaitAfter(a protocol.Attempt, hasSpares bool) string {
	const soonerStart = "keep one more pod as a spare, with jobwire.io/size; with the chart value agent.imageVolume, a pod starts sooner"
	kind := cmp.Or(a.Reason(), &protocol.Cause{}).Kind
	wasLost := kind == protocol.Lost || kind == protocol.Silent
	switch {
	case kind == protocol.Suspended:
		return "the job was suspended; see the queue, or whoever else has suspended it"
	case a.PodDeleted:
		return "a Job waits 10 s and more before it replaces a pod that is deleted by hand; use jobwire restart, or evict the pod, as kubectl drain does"
	case kind == protocol.Died:
		return "a Job waits 10 s and more before it replaces a pod whose container was killed; jobwire status says why it was"
	case kind == protocol.Exited:
		return "correct the program, since attempts that fail at once are followed by a pause; jobwire logs --failed shows how"
	case wasLost && hasSpares:
		return "choose nodes that are lost less often, since even a spare waits until a lost member must have stopped"
	case wasLost || kind == protocol.Unreplaced:
		return soonerStart
	}
	return "give the pods a higher priorityClassName, or " + soonerStart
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
