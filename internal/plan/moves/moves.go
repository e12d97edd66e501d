// Package moves is the step of a plan that decides which nodes a job's members leave, and which their replacements avoid.
package moves

import (
	"slices"
	"time"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	// avoidFor is how long replacements avoid a node on which failures began.
	avoidFor = time.Hour
	// retryMarked is how often a place is looked for again, for members whose node is about to go.
	retryMarked = 15 * time.Second
	maxMoves    = protocol.MaxHistory
)

// Decision is what a job does about its nodes.
type Decision struct {
	// Moves must be stored before any pod leaves.
	Moves []protocol.Move
	// Leaving are the pods that have been moved, and have not stopped yet.
	Leaving []*facts.Pod
	// Stranded are those that must make way for pods which avoid no node.
	Stranded []*facts.Pod
	Avoided  Avoided
}

// Decide makes the moves that are due, unless the facts have an obstacle for them.
func Decide(job *facts.Job, roster *ranks.Roster) (Decision, note.Sheet) {
	s := newStep(job, roster.Group.Attempts.History)
	for _, due := range s.due() {
		room, answered := job.Room[due.Node]
		if !answered {
			continue
		}
		// Only the last refusal for a node is of interest.
		s.moves = slices.DeleteFunc(s.moves, func(m protocol.Move) bool { return m.Node == due.Node && m.Obstacle != "" })
		move := due.Move
		move.NeedsNewNode = room.Obstacle != "" && room.MayGrow && move.Mark == ""
		if room.Obstacle != "" && !move.NeedsNewNode {
			move.Obstacle = room.Obstacle
			move.Pods = nil
		}
		s.moves = append(s.moves, move)
	}
	s.moves = s.moves[max(len(s.moves)-maxMoves, 0):]
	if len(roster.Group.Roles) > 0 {
		s.workload = roster.Group.Roles[0].Workload
	}
	stranded := s.stranded()
	s.noteMoves()
	s.noteSuspect(roster.Group.Attempts.Verdict)
	decision := Decision{Moves: s.moves, Leaving: s.leaving(), Stranded: stranded, Avoided: s.avoided()}
	return decision, s.Sheet
}

// reviewed returns the stored moves, with what has come to light since.
func reviewed(job *facts.Job, history []protocol.Attempt) (moves []protocol.Move) {
	for _, m := range job.State.Moves {
		if m.Mark == "" {
			m = judged(m, history, job.Now)
		} else if job.MovesMembers && job.Marks[m.Node] == "" {
			m.Over = true
		}
		if !m.Over || m.Obstacle == "" {
			moves = append(moves, m)
		}
	}
	return moves
}

// judged finds out whether the failure has followed a member, and whether the job has got further.
func judged(m protocol.Move, history []protocol.Attempt, now time.Time) protocol.Move {
	for _, a := range history {
		if m.Over || (!a.Recorded.IsZero() && !a.Recorded.After(m.At)) {
			continue
		}
		m.Over = gotFurther(a, m.Lasted, now)
		fault := a.Fault()
		failedElsewhere := fault != nil && fault.Node != "" && fault.Node != m.Node
		isUnjudged := !m.Over && m.Obstacle == "" && m.Followed == nil
		if failedElsewhere && isUnjudged && slices.Contains(m.Suspects, fault.Member) {
			m.Followed = &protocol.Cause{Kind: fault.Kind, Member: fault.Member, Node: fault.Node}
		}
	}
	return m
}

// gotFurther reports whether an attempt has outlasted a failure so clearly that it cannot have met the same fault.
// A new checkpoint would not show that, since a program may save on its way to the same crash each time.
func gotFurther(a protocol.Attempt, failedAfter time.Duration, now time.Time) bool {
	return a.Lasted(now) > 2*failedAfter+time.Minute
}

func (s *step) leaving() (pods []*facts.Pod) {
	for _, m := range s.moves {
		for _, pod := range s.Job.Pods {
			wasMoved := pod.Spec.NodeName == m.Node && slices.Contains(m.Pods, facts.Short(pod.UID))
			if s.Job.MovesMembers && wasMoved && !pod.Stopped() {
				pods = append(pods, pod)
			}
		}
	}
	return pods
}
