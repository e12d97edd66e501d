package lifecycle

import (
	"time"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
)

// noteReports passes on what the added containers have said.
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
			p.On(pod, note.Note{Reason: note.Reason(warning.Kind), Message: warning.Message, At: at})
		}
		if ca := p.Job.CA; pod.Active() && p.released(pod) && ca != "" && pod.Signal().CA != ca {
			p.tell(pod, "trust the manager's present CA").CA = ca
		}
	}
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
