package facts

import (
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/location"
	"jobwire.io/jobwire/internal/protocol"
)

// Destinations returns where each container of a released pod saves its outputs.
// It reads the sidecar's argument, which nobody can change, and so needs a pod that is not trimmed.
func Destinations(pod *corev1.Pod) map[string]location.Location {
	if task, id := savingTask(pod); task.Output != nil && id.Rank != "" && (id.Run != "" || !task.Output.To.Has("run")) {
		return task.Destinations(id)
	}
	return nil
}

// MemberName returns the value of {member} for a pod that saves its outputs.
func MemberName(pod *corev1.Pod) string {
	task, id := savingTask(pod)
	return task.Placeholders(id, "").Member
}

func savingTask(pod *corev1.Pod) (protocol.Task, protocol.Identity) {
	id := protocol.Identity{
		Job: pod.Labels[job.IDLabel], Role: pod.Labels[protocol.CanonicalRoleLabel], Pod: pod.Name,
		Index: pod.Annotations[protocol.IndexAnnotation], Rank: pod.Annotations[protocol.RankAnnotation],
	}
	if writer := NewPod(pod, nil, "").Signal().Writer; writer != nil {
		id.Run = writer.RunID
	}
	for _, c := range pod.Spec.InitContainers {
		if c.Name != protocol.PersistContainer || len(c.Args) != 1 {
			continue
		}
		if task, err := protocol.ParseTask(c.Args[0]); err == nil {
			return task, id
		}
	}
	return protocol.Task{}, id
}
