package facts

import (
	"cmp"
	"regexp"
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

// CheckpointName returns what users know an ungated pod's checkpoint by, or "". It needs a pod that is not trimmed.
func CheckpointName(pod *corev1.Pod) (name string, hasStore bool) {
	if task, id := taskOf(pod, protocol.CheckpointContainer); task.Checkpoint != nil && id.Run != "" {
		return task.Checkpoint.NameFor(task.Placeholders(id, "")), task.Checkpoint.HasStore()
	}
	return "", false
}

// FilledItsDisk reports whether its kubelet has evicted a pod with a checkpoint for the room that it took. Its replacement would do the same.
func (p *Pod) FilledItsDisk() bool {
	return p.Settings.Checkpoint != "" && p.Status.Reason == "Evicted" && diskEviction.MatchString(p.Status.Message)
}

var diskEviction = regexp.MustCompile(`ephemeral[- ](local )?storage|EmptyDir volume`)

// CheckpointOf returns where an ungated pod keeps its generations. It needs a pod that is not trimmed.
func CheckpointOf(pod *corev1.Pod) (_ location.Location, known bool) {
	if task, id := taskOf(pod, protocol.CheckpointContainer); task.Checkpoint != nil && task.Checkpoint.HasStore() && id.Run != "" {
		return task.Checkpoint.To.Expand(task.Placeholders(id, "")), true
	}
	return location.Location{}, false
}
