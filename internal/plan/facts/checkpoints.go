package facts

import (
	"cmp"
	"regexp"
	"slices"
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

// KeptReport is the last that the committer of a shared checkpoint has said of a generation.
type KeptReport struct {
	Run string `json:"run"`
	// Checkpoint is as in the pods' settings.
	Checkpoint string                    `json:"checkpoint"`
	Report     protocol.CheckpointReport `json:"report"`
}

// SharedCheckpoints returns the newest report on each of the job's.
func (j *Job) SharedCheckpoints() []KeptReport {
	kept := slices.Clone(j.State.Checkpoints)
	for _, pod := range j.Pods {
		if !pod.Settings.Shared {
			continue
		}
		next := KeptReport{Run: pod.Run(), Checkpoint: pod.Settings.Checkpoint, Report: pod.Checkpoint()}
		switch i := slices.IndexFunc(kept, func(k KeptReport) bool { return k.Checkpoint == next.Checkpoint }); {
		case next.Report.Generation == 0:
		case i < 0:
			kept = append(kept, next)
		case !next.Report.Taken.Before(kept[i].Report.Taken):
			kept[i] = next
		}
	}
	return slices.DeleteFunc(kept, func(k KeptReport) bool { return k.Run != j.State.Run.ID })
}

// CheckpointFor returns what is known of a pod's checkpoint, also when the committer's pod has gone.
func (j *Job) CheckpointFor(pod *Pod) protocol.CheckpointReport {
	report := pod.Checkpoint()
	for _, kept := range j.State.Checkpoints {
		isItsOwn := kept.Run == pod.Run() && kept.Checkpoint == pod.Settings.Checkpoint
		if isItsOwn && report.Generation == 0 {
			return kept.Report
		}
	}
	return report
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
