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

func newStep(job *facts.Job, attempts []protocol.Attempt) *step {
	history := withFailedStarts(job, attempts)
	return &step{Sheet: note.Sheet{Job: job}, history: history, moves: reviewed(job, history)}
}

// Proposal is a move that is due.
type Proposal struct {
	protocol.Move
	// Leavers need room elsewhere, for themselves or for their replacements.
	Leavers []*facts.Pod
}

// Due returns the moves for which a plan needs an entry in the job's Room, and the nodes that are no place to go.
func Due(job *facts.Job) (due []Proposal, avoided []string) {
	s := newStep(job, job.Attempts.History)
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
	p := s.propose(protocol.Move{Node: row[0].Fault().Node, Failures: len(row), Lasted: row[0].Lasted(s.Job.Now), Suspects: membersIn(row)})
	// A member whose pod has failed may be elsewhere already, or have no pod.
	for _, member := range p.Suspects {
		if slices.Contains(p.Members, member) {
			continue
		}
		p.Members = append(p.Members, member)
		if pod := s.newestPodOf(member); pod != nil && pod.Spec.NodeName == p.Node {
			p.Leavers = append(p.Leavers, pod)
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

// membersIn returns those whose faults some attempts had.
func membersIn(row []protocol.Attempt) (members []string) {
	for _, a := range row {
		if member := a.Fault().Member; !slices.Contains(members, member) {
			members = append(members, member)
		}
	}
	return members
}

func (s *step) newestPodOf(member string) *facts.Pod {
	for _, pod := range slices.Backward(s.Job.Pods) {
		if pod.Told && pod.MemberName() == member {
			return pod
		}
	}
	return nil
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
			return m.Node == a.Fault().Node && m.Obstacle == "" && !a.Recorded.After(m.At)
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
		blamesProgram := m.Followed != nil && !m.Over && slices.Contains(m.Suspects, last.Fault().Member)
		return isDecided || blamesProgram
	})
}

// LeastMoveAfter returns the lowest jobwire.io/move-after of a job's pods, or zero if none has one.
func LeastMoveAfter(job *facts.Job) (least int) {
	for _, pod := range job.Pods {
		after := pod.Settings.MoveAfter
		isLeast := least == 0 || after < least
		if after > 0 && isLeast && (pod.Active() || !slices.ContainsFunc(job.Pods, (*facts.Pod).Active)) {
			least = after
		}
	}
	return least
}
