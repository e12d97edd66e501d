package workload

import (
	"cmp"

	batchv1 "k8s.io/api/batch/v1"

	"jobwire.io/jobwire/internal/protocol"
)

func quorumsOf(policy *batchv1.SuccessPolicy, size int) (quorums protocol.Goal) {
	if policy == nil {
		return nil
	}
	for _, rule := range policy.Rules {
		quorum := protocol.QuorumOfAll([2]int{0, size - 1})
		if rule.SucceededIndexes != nil {
			quorum = protocol.QuorumOfAll(spans(*rule.SucceededIndexes)...)
		}
		if rule.SucceededCount != nil {
			quorum.Count = int(*rule.SucceededCount)
		}
		quorums = append(quorums, quorum)
	}
	return quorums
}

// HasSuccessPolicy reports whether the workload, or its set, may succeed while some members still run.
func (w *Workload) HasSuccessPolicy() bool { return len(w.Quorums) > 0 || w.Unawaited || w.Decisive }

// Goals returns what its members, by index, must reach. If it is Decisive, that is one goal, which it shares with its set's other parts.
func (w *Workload) Goals() (goals []protocol.Goal) {
	switch {
	case w.Unawaited:
		return nil
	case !w.HasSuccessPolicy():
		return []protocol.Goal{{protocol.QuorumOfAll([2]int{0, w.Size - 1})}}
	}
	each := cmp.Or(w.Each, w.Size)
	for first := 0; first < w.Size; first += each {
		if len(goals) == 0 || !w.Decisive {
			goals = append(goals, nil)
		}
		last := len(goals) - 1
		goals[last] = append(goals[last], w.goalOfJob(first, each)...)
	}
	return goals
}

func (w *Workload) goalOfJob(first, size int) (goal protocol.Goal) {
	if len(w.Quorums) == 0 {
		return protocol.Goal{protocol.QuorumOfAll([2]int{first, first + size - 1})}
	}
	for _, own := range w.Quorums {
		quorum := protocol.Quorum{Count: own.Count}
		for _, span := range own.Members {
			quorum.Members = append(quorum.Members, [2]int{first + span[0], first + span[1]})
		}
		goal = append(goal, quorum)
	}
	return goal
}

// Needs reports whether the job cannot succeed without a member.
func (w *Workload) Needs(index int) bool {
	each := cmp.Or(w.Each, w.Size, 1)
	anotherJobMayDecide := w.Decisive && (w.Size > each || w.Rivalled)
	if w.Unawaited || anotherJobMayDecide {
		return false
	}
	return w.goalOfJob(0, each).Needs(index % each)
}

// leavesWinnerOpen reports whether its members' success ends the job, and none of them is sure to be needed for that.
func (w *Workload) leavesWinnerOpen() bool {
	for index := range cmp.Or(w.Each, w.Size) {
		if w.Needs(index) {
			return false
		}
	}
	return w.HasSuccessPolicy() && !w.Unawaited
}
