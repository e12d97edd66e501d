package moves

import (
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
)

// suspectAfter is how many failures in a row make a node worth a warning.
const suspectAfter = 2

func (s *step) noteMoves() {
	for _, m := range s.moves {
		if m.Obstacle != "" {
			s.Notes = append(s.Notes, note.Note{Workload: s.workload, Reason: note.NotMoved, Message: m.String()})
			if m.Mark != "" {
				s.Passed(m.At.Add(retryMarked))
			}
			continue
		}
		s.Notes = append(s.Notes, note.Note{Workload: s.workload, Node: m.Node, Reason: note.Moved, Message: m.String(), At: m.At, Move: &m})
		if m.Followed != nil && !m.Over {
			s.Notes = append(s.Notes, note.Note{Workload: s.workload, Node: m.Node, Reason: note.ProgramAtFault, Message: fmt.Sprintf(
				"the failure has followed %s from node %s to node %s, so the program is at fault, and node %[2]s is cleared; "+
					"it is not moved again until the job has got further; see: jobwire -n %[4]s logs %[5]s --failed",
				m.Followed.Member, m.Node, m.Followed.Node, s.Job.Namespace, s.Job.ID)})
		}
	}
}

// noteSuspect says that failures keep starting on one node, if no move says so.
func (s *step) noteSuspect(verdict *protocol.Verdict) {
	row := s.row()
	hasSucceeded := verdict != nil && verdict.Cause == nil
	if len(row) < suspectAfter || hasSucceeded || row[0].Cause.Repeated || !s.rowIsOpen(row) {
		return
	}
	message := fmt.Sprintf("%s (in %s)", protocol.Move{Node: row[0].Fault().Node, Failures: len(row)}.Why(), note.Some(membersIn(row)))
	if !slices.ContainsFunc(s.Job.Pods, func(pod *facts.Pod) bool { return pod.Settings.MoveAfter > 0 }) {
		message += `; if the node may be at fault, set jobwire.io/move-after: "2", and members leave such a node`
	}
	s.Notes = append(s.Notes, note.Note{Workload: s.workload, Reason: note.SuspectNode, Message: message})
}
