package facts

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// Ending is how the agent ended a container.
type Ending struct {
	protocol.Ending
	// ExitCode is the agent's own exit code, and never that of a program which it wraps.
	ExitCode int32
	At       time.Time
}

// AgentEnd returns a container's last end, if it was the agent that ended it.
func AgentEnd(status corev1.ContainerStatus) *Ending {
	for _, end := range [2]*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
		if end == nil {
			continue
		}
		if ending, ours := protocol.ParseEnding(end.Message); ours && ending.PassedOn {
			return &Ending{ending, 0, end.FinishedAt.Time}
		} else if ours {
			return &Ending{ending, end.ExitCode, end.FinishedAt.Time}
		}
	}
	return nil
}

// Outcome returns how saving ended, or nil if it has not.
func (p *Pod) Outcome() *Ending {
	waiter := AgentEnd(p.Container(protocol.WaiterContainer))
	sidecar := p.Container(protocol.PersistContainer)
	if waiter != nil && waiter.ExitCode != protocol.ExitInterrupted {
		return waiter
	}
	// On SIGTERM the waiter leaves at once, and the sidecar has the rest of the grace period.
	switch end := AgentEnd(sidecar); {
	case sidecar.State.Terminated == nil && !p.Stopped():
		return nil
	case end != nil || waiter == nil:
		return end
	}
	waiter.Sentence = "interrupted before the outputs were saved"
	return waiter
}

// Report returns the last report that an added container posted.
func (p *Pod) Report(container string) (report protocol.Report) {
	if text := p.Annotations[protocol.ReportAnnotation(container)]; text != "" {
		_ = json.Unmarshal([]byte(text), &report) // the manager has checked it
	}
	return report
}

// Warnings returns the warnings of all added containers, whether running or ended.
func (p *Pod) Warnings() (all []protocol.Warning) {
	for _, container := range append(slices.Clip(protocol.Reporters), protocol.WaiterContainer) {
		warnings := p.Report(container).Warnings
		if end := AgentEnd(p.Container(container)); end != nil {
			warnings = append(warnings, end.Warnings...)
		}
		for _, warning := range warnings {
			if slices.Contains(protocol.WarningKinds, warning.Kind) && !slices.Contains(all, warning) {
				all = append(all, warning)
			}
		}
	}
	return all
}

// FinalExitCodes returns nil until no saved container will run again.
func (p *Pod) FinalExitCodes() map[string]int32 {
	codes := map[string]int32{}
	for _, name := range p.Settings.Saved {
		end := p.Container(name).State.Terminated
		if end == nil || (end.ExitCode != 0 && p.Spec.RestartPolicy != corev1.RestartPolicyNever) {
			return nil
		}
		codes[name] = end.ExitCode
	}
	return codes
}

// FinishedAt returns when the last of its containers exited.
func (p *Pod) FinishedAt() time.Time {
	last := p.Created()
	for _, s := range p.Status.ContainerStatuses {
		if end := s.State.Terminated; end != nil && end.FinishedAt.After(last) {
			last = end.FinishedAt.Time
		}
	}
	return last
}

// ExitCode returns why a failed pod failed, preferring the user's containers to jobwire's.
func (p *Pod) ExitCode() int32 {
	for _, s := range slices.Concat(p.Status.ContainerStatuses, p.Status.InitContainerStatuses) {
		if end := s.State.Terminated; end != nil && end.ExitCode != 0 && s.Name != protocol.WaiterContainer {
			return end.ExitCode
		}
	}
	return 1
}

// Destinations returns where each container of a ungated pod saves its outputs.
// It reads the sidecar's argument, which nobody can change, and so needs a pod that is not trimmed.
func Destinations(pod *corev1.Pod) map[string]location.Location {
	task, id, saves := saverOf(pod)
	if !saves || id.Rank == "" {
		return nil
	}
	if id.Run != "" || !task.Output.To.Has("run") {
		return task.Destinations(id)
	}
	return nil
}

// MemberName returns the value of {member} for a pod that saves its outputs.
func MemberName(pod *corev1.Pod) string {
	task, id, _ := saverOf(pod)
	return task.Placeholders(id, "").Member
}

// saverOf returns under whose name a pod saves its outputs, and reports whether it saves any.
func saverOf(pod *corev1.Pod) (task protocol.Task, id protocol.Identity, saves bool) {
	task, id = taskOf(pod, protocol.PersistContainer)
	if task.Output == nil || !task.Output.IsSized {
		return task, id, task.Output != nil
	}
	id, saves = NewPod(pod, nil, "").Signal().Save.Saver(id)
	return task, id, saves
}

func taskOf(pod *corev1.Pod, sidecar string) (protocol.Task, protocol.Identity) {
	id := protocol.Identity{
		Job: pod.Labels[job.IDLabel], Role: pod.Labels[protocol.CanonicalRoleLabel], Pod: pod.Name,
		Index: pod.Annotations[protocol.IndexAnnotation], Rank: pod.Annotations[protocol.RankAnnotation],
	}
	if writer := NewPod(pod, nil, "").Signal().Writer; writer != nil {
		id.Run = writer.RunID
	}
	for _, c := range pod.Spec.InitContainers {
		if c.Name != sidecar || len(c.Args) != 1 {
			continue
		}
		if task, err := protocol.ParseTask(c.Args[0]); err == nil {
			return task, id
		}
	}
	return protocol.Task{}, id
}

// SavedSince reports whether there is an ending, in which outputs were saved at or after a moment.
func (e *Ending) SavedSince(moment time.Time) bool {
	// The kubelet's times are whole seconds.
	return e != nil && e.HasSaved() && !e.At.Before(moment.Truncate(time.Second))
}
