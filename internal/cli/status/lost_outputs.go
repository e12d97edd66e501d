package status

import (
	"slices"
	"time"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// lostOutputs says why a job whose programs succeeded at some time can no longer succeed itself, or returns "".
// Its Job goes on replacing the pod that could not save, for ten minutes by default, and each replacement only exits 74.
func lostOutputs(pods []*facts.Pod, succeeded time.Time) string {
	isReplacement := func(pod *facts.Pod) bool { return pod.Created().After(succeeded) }
	// Whoever hears of the failure may delete the Job, so the other members first finish saving.
	if slices.ContainsFunc(pods, func(pod *facts.Pod) bool { return !isReplacement(pod) && !pod.Stopped() }) {
		return ""
	}
	for _, pod := range pods {
		if isReplacement(pod) && foundOutputsLost(pod) && !savedSince(pods, place{pod.Role, pod.Index}, succeeded) {
			return "the programs have succeeded, and the outputs of " + pod.MemberName() + " were lost before they were saved; run the job again"
		}
	}
	return ""
}

// foundOutputsLost passes over a member that the job's success does not need.
func foundOutputsLost(pod *facts.Pod) bool {
	if group := pod.Signal().Group; pod.Settings.Restarts == nil || (group != nil && group.Optional) {
		return false
	}
	return slices.ContainsFunc(pod.Settings.Restarts.Containers, func(name string) bool {
		end := pod.Container(name).State.Terminated
		return end != nil && end.ExitCode == protocol.ExitNotSaved
	})
}

// savedSince finds a save that a replacement was too early to hear of. The next one does, and succeeds.
func savedSince(pods []*facts.Pod, at place, since time.Time) bool {
	return slices.ContainsFunc(pods, func(pod *facts.Pod) bool {
		end := pod.Outcome()
		return place{pod.Role, pod.Index} == at && end.SavedSince(since)
	})
}
