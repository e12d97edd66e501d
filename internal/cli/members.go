package cli

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// membersOf reads jobwire's state on pods.
func membersOf(pods []corev1.Pod) (members []*facts.Pod) {
	for i := range pods {
		if settings, err := protocol.ParsePodSettings(pods[i].Annotations[protocol.SettingsAnnotation]); err == nil {
			members = append(members, facts.NewPod(&pods[i], settings, ""))
		}
	}
	return members
}

// restarting returns the members that restart together. If there are none, its error says what only those do.
func restarting(pods []corev1.Pod, what string) ([]*facts.Pod, error) {
	members := slices.DeleteFunc(membersOf(pods), func(pod *facts.Pod) bool { return pod.Settings.Restarts == nil })
	if len(members) == 0 {
		return nil, fmt.Errorf(`only members with jobwire.io/max-restarts %s; give the job that annotation, even as "0"`, what)
	}
	return members, nil
}

var errNoAttempt = errors.New("no attempt is running; jobwire status says why")

// findCoordinator returns the pod and the container in which a job's coordinator runs. what is as for restarting.
func findCoordinator(pods []corev1.Pod, what string) (*corev1.Pod, string, error) {
	members, err := restarting(pods, what)
	if err != nil {
		return nil, "", err
	}
	i := slices.IndexFunc(members, func(pod *facts.Pod) bool {
		group := pod.Signal().Group
		coordinates := group != nil && group.CoordinatorRank == pod.Rank
		return coordinates && pod.Active() && pod.Container(pod.Settings.Restarts.Containers[0]).State.Running != nil
	})
	if i < 0 {
		return nil, "", errNoAttempt
	}
	return members[i].Pod, members[i].Settings.Restarts.Containers[0], nil
}

// withRank returns the pod that holds a rank and has not ended.
func withRank(members []*facts.Pod, rank int) (*facts.Pod, error) {
	i := slices.IndexFunc(members, func(pod *facts.Pod) bool {
		return pod.Told && pod.Rank == rank && pod.Status.Phase == corev1.PodRunning
	})
	if i < 0 {
		return nil, fmt.Errorf("no running pod has rank %d; jobwire status lists the members", rank)
	}
	return members[i], nil
}
