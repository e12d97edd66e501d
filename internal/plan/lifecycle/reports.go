package lifecycle

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
)

// noteReports turns the added containers' reports into notes.
func (p *step) noteReports() {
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
		for _, warning := range pod.Warnings() {
			if warning.Kind == protocol.InputPinned {
				p.notePin(pod, warning)
			} else {
				p.On(pod, note.Note{Reason: note.Reason(warning.Kind), Message: warning.Message, At: at})
			}
		}
		if ca := p.Job.CA; p.isUnderWay(pod) && ca != "" && pod.Signal().CA != ca {
			p.tell(pod, "trust the manager's present CA").CA = ca
		}
	}
}

// notePin names the commit at which a pod has read an input from the Hub.
func (p *step) notePin(pod *facts.Pod, news protocol.Warning) {
	at := pod.Created()
	endOf := func(container string) *facts.Ending { return facts.AgentEnd(pod.Container(container)) }
	if end := cmp.Or(endOf(protocol.OwnFetchContainer), endOf(protocol.SetupContainer), endOf(protocol.BarrierContainer)); end != nil {
		at = end.At
	}
	if pod.HasRun(protocol.FetcherContainer) && pod.Active() {
		at = time.Time{}
	}
	p.On(pod, note.Note{Reason: note.Reason(news.Kind), Message: news.Message, Usual: true, At: at})
}

func (p *step) noteOutcome(pod *facts.Pod) {
	if end := pod.Outcome(); end != nil {
		reason := note.OutputNotSaved
		if end.HasSaved() {
			reason = note.OutputSaved
		}
		p.On(pod, note.Note{Reason: reason, Message: end.Sentence, Usual: end.ExitCode == 0, At: end.At})
	}
}

// failStuck fails the pods whose agent has failed for good, if the kubelet would otherwise restart it for ever.
func (p *step) failStuck() {
	for _, pod := range p.Misnumbered {
		p.fail(pod, "its rank is beyond the size")
	}
	for _, pod := range p.Pods {
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			end := facts.AgentEnd(status)
			hasSucceeded := status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
			if end == nil || hasSucceeded || status.Name == protocol.PersistContainer {
				continue
			}
			added := protocol.IsReserved(status.Name)
			if added && end.ExitCode == protocol.ExitNotSaved && status.Name != protocol.WaiterContainer {
				p.On(pod, note.Note{Reason: note.InputNotFetched, Message: end.Sentence, At: end.At})
			}
			// A wrapped command may pass on any exit code, so only a container of ours or the barrier's counts.
			ours := added || (pod.Settings.Wait != nil && status.Name == pod.Settings.Wait.In)
			if ours && failsOn(pod, status.Name, end.ExitCode) {
				p.fail(pod, status.Name+" has failed for good")
			}
		}
	}
}

// fail ends a pod, unless it is ending already.
func (p *step) fail(pod *facts.Pod, why string) {
	if deadline := pod.Spec.ActiveDeadlineSeconds; pod.Active() && (deadline == nil || *deadline != 1) {
		p.update(pod, "fail, since "+why).Fail = true
	}
}

func failsOn(p *facts.Pod, container string, exitCode int32) bool {
	switch p.Spec.RestartPolicy {
	case corev1.RestartPolicyOnFailure:
		// The kubelet's first restart comes at once. A container that is stopped just as it starts ends with 2 and no message, in place of the cause.
		// The waiter ends again at once, and then has a back-off in which nothing starts.
		status := p.Container(container)
		mayBeStarting := status.RestartCount == 0 || (container == protocol.WaiterContainer && status.State.Running != nil)
		return !mayBeStarting && (exitCode == protocol.ExitNotStarted || exitCode == protocol.ExitNotSaved)
	// A failed pod would be replaced at once and fail again, so only a timeout fails it. Other failures get the kubelet's back-off.
	case corev1.RestartPolicyAlways:
		start := p.Signal().Start
		timedOut := exitCode == protocol.ExitNotStarted && start != nil && !start.Impossible
		return timedOut && p.Container(container).State.Running == nil
	// The program would go on working for a result that cannot be saved.
	default:
		return container == protocol.WaiterContainer && exitCode == protocol.ExitNotSaved && p.FinalExitCodes() == nil
	}
}
