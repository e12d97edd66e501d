package status

import (
	"slices"
	"time"

	"jobwire.io/jobwire/internal/plan/facts"
)

// logsLag reports whether a pod may have run a program before the verdict, and its kubelet has yet to say so.
// Members report to the manager directly, so the verdict on a short program overtakes the kubelet. Until then, there is no log to read.
func logsLag(pods []*facts.Pod, decided, now time.Time) bool {
	if now.Sub(decided) > usualWait {
		return false
	}
	return slices.ContainsFunc(pods, func(pod *facts.Pod) bool {
		mayHaveRun := pod.Settings.Restarts != nil && pod.Spec.NodeName != "" && !pod.Created().After(decided)
		if !mayHaveRun || pod.Stopped() {
			return false
		}
		return slices.ContainsFunc(pod.Settings.Restarts.Containers, func(name string) bool { return !pod.HasRun(name) })
	})
}
