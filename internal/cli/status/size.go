package status

import (
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

// Spare is the state of a member that is ready to take a rank, under jobwire.io/size.
const Spare = "Spare"

// lineup has the seat of each rank, for a job with jobwire.io/size whose attempt runs or was its last. It is nil otherwise.
type lineup []int

func lineupOf(group *ranks.Group) lineup {
	if attemptRuns(group.Attempts) || group.Attempts.Verdict != nil {
		return group.Attempts.Seats()
	}
	return nil
}

// leavesOut reports whether the job does without the pod in a seat, whatever becomes of it.
func (l lineup) leavesOut(seat int) bool { return l != nil && !slices.Contains(l, seat) }

// place says what part a member has in the attempt.
func (l lineup) place(m *Member) {
	if l == nil {
		return
	}
	m.isUnneeded = m.Rank == nil || l.leavesOut(*m.Rank)
	switch {
	case !m.isUnneeded:
		m.AttemptRank = new(slices.Index(l, *m.Rank))
	case m.State == Running:
		m.State = Spare
	}
}

// explainSize says why a job has its present size, or returns "".
func explainSize(sizes protocol.Sizes, l lineup, attempts protocol.Attempts, members []Member) string {
	if l == nil || attempts.Verdict != nil {
		return ""
	}
	spares := 0
	for _, m := range members {
		if m.State == Spare {
			spares++
		}
	}
	text := fmt.Sprintf("Its size is %d, of %q", len(l), sizes)
	switch possible := sizes.Within(len(l) + spares); {
	case len(l) == sizes.Largest():
		return fmt.Sprintf("%s, which is the largest. Spares: %d.", text, spares)
	case possible > len(l):
		return fmt.Sprintf("%s. It grows to %d just after a save, and at most once in five minutes.", text, possible)
	}
	return fmt.Sprintf("%s, since only %d pods are ready.", text, len(l)+spares)
}
