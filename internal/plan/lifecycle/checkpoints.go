package lifecycle

import (
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

// sidecarsFor returns what the member with a rank is told of those that share its checkpoint.
func (p *step) sidecarsFor(circle ranks.Circle, rank int) *protocol.Sidecars {
	if circle.Coordinator == nil {
		return nil
	}
	sidecars := &protocol.Sidecars{Committer: circle.Coordinator.Host() + "." + p.Job.Domain(), CommitterRank: circle.Coordinator.Rank}
	if rank == sidecars.CommitterRank {
		sidecars.Ranks = circle.Ranks
	}
	return sidecars
}

// noteCheckpoints adds notes on what each attempt has resumed from, and on why an attempt waits for its restore.
func (p *step) noteCheckpoints() {
	for _, pod := range p.Pods {
		report := pod.Checkpoint()
		if report.Resumed != "" {
			p.On(pod, note.Note{Reason: note.Resumed, Message: report.Resumed, Usual: true, At: report.Since})
		}
		if warnings := pod.Report(protocol.CheckpointContainer).Warnings; report.Waiting && pod.Active() && len(warnings) > 0 {
			p.On(pod, note.Note{Reason: note.WaitingForCheckpoint, Message: warnings[0].Message, Waiting: true})
		}
	}
}
