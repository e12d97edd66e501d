package keeper

import (
	"slices"

	"jobwire.io/jobwire/internal/protocol"
)

// moment is what the programs' states allow.
type moment int

const (
	// undecided takes nothing yet: programs are starting or stopping.
	undecided moment = iota
	// working takes a generation when the files are quiet or marked.
	working
	// clean takes a last one, since every program has exited 0.
	clean
	// doubtful takes a last one if its format or marker proves it finished.
	doubtful
	// over takes none.
	over
)

func (m moment) isLast() bool { return m >= clean }

func momentOf(states []State) moment {
	var all, awaited []protocol.Program
	for _, s := range states {
		if s.Settled || s.Released != states[0].Released || s.Released == (protocol.AttemptID{}) {
			return over
		}
		if all = append(all, s.Programs...); !s.Until {
			awaited = append(awaited, s.Programs...)
		}
	}
	only := func(programs []protocol.Program, allowed ...protocol.ProgramState) bool {
		return len(programs) > 0 && !slices.ContainsFunc(programs, func(p protocol.Program) bool { return !slices.Contains(allowed, p.State) })
	}
	healthy := only(all, protocol.ProgramRunning, protocol.ProgramSucceeded)
	switch {
	case only(all, protocol.ProgramSucceeded) || (healthy && only(awaited, protocol.ProgramSucceeded)):
		return clean
	case healthy:
		return working
	case slices.ContainsFunc(all, isAlive) || only(all, "", protocol.ProgramWaiting, protocol.ProgramSucceeded):
		return undecided
	// One program may fail because another was stopped, so any interruption counts.
	case !slices.ContainsFunc(all, func(p protocol.Program) bool { return p.Interrupted }):
		return over
	case only(all, protocol.ProgramSucceeded, protocol.ProgramQuit):
		return clean
	}
	return doubtful
}

// pending returns the take that has been accepted and that every member still has, if there is one.
func pending(states []State) Take {
	holders := map[string]int{}
	for _, s := range states {
		for _, t := range s.Takes {
			holders[t.Name]++
		}
	}
	for _, s := range states {
		for _, t := range s.Takes {
			if t.Accepted && holders[t.Name] == len(states) {
				return t
			}
		}
	}
	return Take{}
}

// wanted returns the attempt that a program waits for, if one does.
func wanted(states []State) (attempt protocol.AttemptID) {
	for _, s := range states {
		if s.Wanted.Epoch != "" && (attempt.Epoch == "" || s.Wanted.Number > attempt.Number) {
			attempt = s.Wanted
		}
	}
	return attempt
}
