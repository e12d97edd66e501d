package supervisor

import (
	"maps"
	"os"
	"slices"
	"strconv"

	"jobwire.io/jobwire/internal/agent/supervisor/restart"
)

// The variables that change from one attempt to the next, so that a container's own environment lacks them or is out of date.
const (
	attemptVariable = "JOBWIRE_ATTEMPT"
	resumedVariable = "JOBWIRE_RESUMED"
	rankVariable    = "JOBWIRE_RANK"
	sizeVariable    = "JOBWIRE_SIZE"
)

var attemptVariables = []string{attemptVariable, resumedVariable, rankVariable, sizeVariable}

// changingVariables returns those too that jobwire.io/size changes.
func (w *wrapper) changingVariables() []string {
	if !w.isSized() {
		return attemptVariables
	}
	return slices.AppendSeq(slices.Clone(attemptVariables), maps.Keys(w.Together.Following.Variables))
}

// setOrderedVariables gives the programs the attempt, the rank and the size of an order to start.
func (w *wrapper) setOrderedVariables(start *restart.Start) {
	_ = os.Setenv(attemptVariable, strconv.Itoa(start.Attempt)) // the name is valid
	if last := w.lastStart; last != nil && !w.isSized() {
		follow(rankVariable, last.Rank, start.Rank)
		follow(sizeVariable, last.Size, start.Size)
	}
	w.lastStart = start
}

// follow changes a variable that agreed with the last order. Any other value is the user's own, or counts members outside the group.
func follow(name string, last, next int) {
	if os.Getenv(name) == strconv.Itoa(last) {
		_ = os.Setenv(name, strconv.Itoa(next)) // the name is valid
	}
}
