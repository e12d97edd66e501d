package moves

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// withFailedStarts adds an attempt for each time that a pod has failed before its program started. Their numbers are negative.
func withFailedStarts(job *facts.Job, history []protocol.Attempt) []protocol.Attempt {
	var starts []protocol.Attempt
	for _, pod := range job.Pods {
		count, end := failedStarts(pod)
		for range min(count, protocol.MaxHistory) {
			cause := &protocol.Cause{Kind: protocol.Died, Member: pod.MemberName(), Pod: pod.Name, Node: pod.Spec.NodeName}
			starts = append(starts, protocol.Attempt{Number: -1 - len(starts), Recorded: end.FinishedAt.Time, Cause: cause})
		}
	}
	all := slices.Clone(history)
	for _, start := range starts {
		place := len(all)
		for place > 0 && cmp.Or(all[place-1].Recorded, all[place-1].Started).After(start.Recorded) {
			place--
		}
		all = slices.Insert(all, place, start)
	}
	return all
}

// failedStarts counts the failures of a pod that its node may have caused before any program ran, and returns the last.
// What jobwire's own containers fail at, such as a download or a wait, is no node's doing.
func failedStarts(pod *facts.Pod) (count int, last *corev1.ContainerStateTerminated) {
	if pod.Settings.Restarts == nil || !pod.Told || pod.Spec.NodeName == "" || pod.Interrupted {
		return 0, nil
	}
	// The kubelet gives this reason when it cannot hand a device over.
	if pod.Status.Reason == "UnexpectedAdmissionError" {
		return 1, &corev1.ContainerStateTerminated{FinishedAt: pod.Condition(corev1.PodScheduled).LastTransitionTime}
	}
	hasStarted := slices.ContainsFunc(pod.Settings.Restarts.Containers, pod.HasRun)
	for i, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		end := cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated)
		if end == nil || end.ExitCode == 0 || protocol.IsReserved(s.Name) {
			continue
		}
		isFailedInit := i < len(pod.Status.InitContainerStatuses) && !hasStarted
		// The runtime gives this reason when it cannot set a container up, as with a broken driver. Its other cause is a wrong command.
		isUnstartable := end.Reason == "StartError" && !strings.Contains(end.Message, "exec: ")
		if !isFailedInit && !isUnstartable {
			continue
		}
		if s.State.Running != nil {
			return int(s.RestartCount), end
		}
		return int(s.RestartCount) + 1, end
	}
	return 0, nil
}
