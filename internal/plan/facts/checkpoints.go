package facts

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// Checkpoint returns the latest report of a pod's checkpoint sidecar. It is empty unless that sidecar is the committer.
func (p *Pod) Checkpoint() protocol.CheckpointReport {
	if p.Settings.Checkpoint == "" {
		return protocol.CheckpointReport{}
	}
	sidecar := p.Container(protocol.CheckpointContainer)
	if end := AgentEnd(sidecar); end != nil && end.Checkpoint != nil && sidecar.State.Running == nil {
		return *end.Checkpoint
	}
	return *cmp.Or(p.Report(protocol.CheckpointContainer).Checkpoint, &protocol.CheckpointReport{})
}

// UnsavedSince returns when the work began that a loss would now cost: at the newest generation, or at the start of the
// attempt if that is later. With several checkpoints, it is the earliest. It is zero if no live pod has one.
func (j *Job) UnsavedSince() (since time.Time) {
	for _, pod := range j.Pods {
		report := pod.Checkpoint()
		at := report.Taken
		if report.Since.After(at) {
			at = report.Since
		}
		isEarliest := since.IsZero() || at.Before(since)
		if pod.Active() && !at.IsZero() && isEarliest {
			since = at
		}
	}
	return since
}

// CheckpointOf returns where a ungated pod keeps its checkpoint. It needs a pod that is not trimmed.
func CheckpointOf(pod *corev1.Pod) (_ location.Location, known bool) {
	if task, id := taskOf(pod, protocol.CheckpointContainer); task.Checkpoint != nil && id.Run != "" {
		return task.Checkpoint.To.Expand(task.Placeholders(id, "")), true
	}
	return location.Location{}, false
}
