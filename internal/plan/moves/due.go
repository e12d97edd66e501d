package moves

import (
	"maps"
	"slices"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
)

type step struct {
	note.Sheet
	history  []protocol.Attempt
	moves    []protocol.Move
	workload workload.Ref
}

// Proposal is a move that is due.
type Proposal struct {
	protocol.Move
	Leavers []*facts.Pod
}

// Due returns the moves for which a plan needs an entry in the job's Obstacles, and the nodes that are no place to go.
func Due(job *facts.Job) (due []Proposal, avoided []string) {
	s := &step{Sheet: note.Sheet{Job: job}, history: job.Attempts.History, moves: reviewed(job)}
	return s.due(), s.avoided()
}

func (s *step) due() (due []Proposal) {
	if !s.Job.MovesMembers || s.Job.Attempts.Verdict != nil {
		return nil
	}
	for _, node := range slices.Sorted(maps.Keys(s.Job.Marks)) {
		if p := s.propose(protocol.Move{Node: node, Mark: s.Job.Marks[node]}); len(p.Leavers) > 0 && s.markIsOpen(node) {
			due = append(due, p)
		}
	}
	row := s.row()
	moveAfter := LeastMoveAfter(s.Job)
	if moveAfter == 0 || len(row) < moveAfter || !s.rowIsOpen(row) {
		return due
	}
	p := s.propose(protocol.Move{Node: row[0].Cause.Node, Failures: len(row), Lasted: row[0].Lasted(s.Job.Now)})
	// A member whose container has died may be elsewhere already.
	for _, a := range row {
		if !slices.Contains(p.Members, a.Cause.Member) {
			p.Members = append(p.Members, a.Cause.Member)
		}
	}
	if row[0].Recorded.After(p.At) {
		p.At = row[0].Recorded
	}
	// A program can forge a report, and must not so blame a node that its job has never used.
	if s.Job.Marks[p.Node] == "" && slices.ContainsFunc(s.Job.Pods, func(pod *facts.Pod) bool { return pod.Spec.NodeName == p.Node }) {
		due = append(due, p)
	}
	return due
}

func (s *step) propose(move protocol.Move) Proposal {
	p := Proposal{Move: move}
	p.At = s.Job.Now.UTC()
	for _, pod := range s.Job.Pods {
		isMovable := pod.Settings.MoveAfter > 0 && pod.Active() && pod.Told
		if pod.Spec.NodeName == move.Node && isMovable {
			p.Leavers = append(p.Leavers, pod)
			p.Members = append(p.Members, pod.MemberName())
			p.Pods = append(p.Pods, facts.Short(pod.UID))
		}
	}
	return p
}

// markIsOpen reports whether a marked node has yet to be left. A replacement that lands on it again stays, or it would go round for ever.
func (s *step) markIsOpen(node string) bool {
	i := slices.IndexFunc(s.moves, func(m protocol.Move) bool { return m.Node == node && m.Mark != "" && !m.Over })
	return i < 0 || (s.moves[i].Obstacle != "" && s.Passed(s.moves[i].At.Add(retryMarked)))
}

// row returns the failures in a row on one node that no move has answered, newest first.
func (s *step) row() []protocol.Attempt {
	row := protocol.FailuresOnOneNode(s.history)
	return slices.DeleteFunc(row, func(a protocol.Attempt) bool {
		return slices.ContainsFunc(s.moves, func(m protocol.Move) bool {
			return m.Node == a.Cause.Node && m.Obstacle == "" && !a.Recorded.After(m.At)
		})
	})
}

// rowIsOpen reports whether the row's last failure has yet to be decided on, and is not known to be the program's own.
func (s *step) rowIsOpen(row []protocol.Attempt) bool {
	last := row[0]
	newest := s.history[len(s.history)-1]
	if newest.Number != last.Number && gotFurther(newest, last.Lasted(s.Job.Now), s.Job.Now) {
		return false
	}
	return !slices.ContainsFunc(s.moves, func(m protocol.Move) bool {
		isDecided := m.Mark == "" && !last.Recorded.After(m.At)
		blamesProgram := m.Followed != nil && !m.Over && slices.Contains(m.Members, last.Cause.Member)
		return isDecided || blamesProgram
	})
}

// LeastMoveAfter returns the lowest jobwire.io/move-after of a job's pods, or zero if none has one.
func LeastMoveAfter(job *facts.Job) (least int) {
	for _, pod := range job.Pods {
		after := pod.Settings.MoveAfter
		isLeast := least == 0 || after < least
		if after > 0 && pod.Active() && isLeast {
			least = after
		}
	}
	return least
}
