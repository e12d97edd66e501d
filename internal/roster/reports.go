package roster

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
)

// Ending is how the agent ended a container.
type Ending struct {
	protocol.Ending
	// ExitCode is the agent's own, and not one that it has passed on.
	ExitCode int32
	At       time.Time
}

// agentEnd returns a container's last end, if it was the agent that ended it.
func agentEnd(status corev1.ContainerStatus) *Ending {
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
	waiter, sidecar := agentEnd(p.Container(protocol.WaiterContainer)), p.Container(protocol.PersistContainer)
	if waiter != nil && waiter.ExitCode != protocol.ExitInterrupted {
		return waiter
	}
	// On SIGTERM the waiter leaves at once, and the sidecar has the rest of the grace period.
	switch end := agentEnd(sidecar); {
	case sidecar.State.Terminated == nil && !p.Stopped():
		return nil
	case end != nil || waiter == nil:
		return end
	}
	waiter.Sentence = "interrupted before the outputs were saved"
	return waiter
}

// Report returns what an added container last said while it ran.
func (p *Pod) Report(container string) (report protocol.Report) {
	if text := p.Annotations[protocol.ReportAnnotation(container)]; text != "" {
		_ = json.Unmarshal([]byte(text), &report) // the manager has checked it
	}
	return report
}

// noteReports passes on what the added containers have said.
func (p *planner) noteReports() {
	for _, pod := range p.Pods {
		if len(pod.Settings.Saved) > 0 {
			p.noteOutcome(pod)
		}
		if !pod.Settings.Reports {
			continue
		}
		// The Events of a pod that has ended must not be repeated for as long as it exists.
		var at time.Time
		if pod.Stopped() {
			at = pod.FinishedAt()
		}
		for _, warning := range pod.warnings() {
			p.noteOn(pod, Note{Reason: Reason(warning.Kind), Message: warning.Message, At: at})
		}
		if ca := p.Facts.CA(); pod.Active() && p.released(pod) && ca != "" && pod.Signal().CA != ca {
			p.tell(pod, "trust the manager's present CA").CA = ca
		}
	}
}

func (p *Pod) warnings() (all []protocol.Warning) {
	for _, container := range append(slices.Clip(protocol.Reporters), protocol.WaiterContainer) {
		warnings := p.Report(container).Warnings
		if end := agentEnd(p.Container(container)); end != nil {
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

func (p *planner) noteOutcome(pod *Pod) {
	if end := pod.Outcome(); end != nil {
		note := Note{Reason: OutputNotSaved, Message: end.Sentence, Usual: end.ExitCode == 0, At: end.At}
		if end.HasSaved() {
			note.Reason = OutputSaved
		}
		p.noteOn(pod, note)
	}
}

// noteUnreadable holds a pod whose settings are unknown, since it would run without its barrier and unsaved.
func (p *planner) noteUnreadable() {
	for _, pod := range p.Pods {
		switch {
		case pod.Unreadable == nil || !pod.Active():
		case pod.Told:
			p.noteOn(pod, Note{Reason: UnreadableState, Message: fmt.Sprintf("pod %s keeps its rank, and will not be told to start, stop or save: %v; delete the pod", pod.Name, pod.Unreadable)})
		default:
			p.hold(pod, UnreadableState, fmt.Sprintf("pod %s is held: %v; delete the pod", pod.Name, pod.Unreadable))
		}
	}
	if p.State.Damaged && len(p.Pods) > 0 {
		p.noteOn(p.Pods[0], Note{Reason: UnreadableState, Message: fmt.Sprintf("the ConfigMap %s was damaged, and has been made again from what the pods hold", StateName(p.ID))})
	}
}
