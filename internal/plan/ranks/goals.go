package ranks

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/protocol"
)

// goalsOf returns what the roles' ranks must reach for the group to succeed. It is nil if no workload has a successPolicy.
func goalsOf(roles []*Role) (goals []protocol.Goal) {
	if !slices.ContainsFunc(roles, func(r *Role) bool { return r.Owner.HasSuccessPolicy() }) {
		return nil
	}
	shared := map[types.UID]int{}
	for _, r := range roles {
		if !r.Owner.Batch || len(r.Settings.Until) > 0 {
			continue
		}
		for _, goal := range r.Owner.Goals() {
			set := r.Owner.ObjectUID()
			if i, found := shared[set]; found && r.Owner.Decisive {
				goals[i] = append(goals[i], r.byRank(goal)...)
				continue
			}
			shared[set] = len(goals)
			goals = append(goals, r.byRank(goal))
		}
	}
	return goals
}

// byRank turns a goal's indexes into ranks.
func (r *Role) byRank(byIndex protocol.Goal) (goal protocol.Goal) {
	for _, quorum := range byIndex {
		var ranks []int
		for _, span := range quorum.Members {
			for index := span[0]; index <= span[1] && index < len(r.Seats); index++ {
				ranks = append(ranks, r.Seats[index].Rank)
			}
		}
		slices.Sort(ranks)
		quorum.Members = nil
		for _, rank := range ranks {
			quorum.Members = protocol.ExtendSpans(quorum.Members, rank)
		}
		goal = append(goal, quorum)
	}
	return goal
}

// IsOptional reports whether a successPolicy may end the job without a role's member.
// It goes by the member's own workload, so that the answer is the same before the other roles have pods.
func (r *Role) IsOptional(index int) bool {
	return r.Owner.HasSuccessPolicy() && !r.Owner.Needs(index)
}
