package commit

import (
	"slices"

	"jobwire.io/jobwire/internal/protocol"
)

// snapshotPolicy is what the programs' states allow.
type snapshotPolicy int

const (
	// waitForPrograms holds while programs are starting or stopping.
	waitForPrograms snapshotPolicy = iota
	// whenSaveEnds holds while they run.
	whenSaveEnds
	// finalAlways follows their success.
	finalAlways
	// finalIfWhole follows an interruption after which all have exited 0.
	finalIfWhole
	// finalIfVerified follows any other interruption.
	finalIfVerified
	// finalLogsOnly follows a failure.
	finalLogsOnly
	// never holds once the attempt is finished, and while the members are not all in the same one.
	never
)

// programsEnded reports whether nothing more will be written in the attempt.
func (p snapshotPolicy) programsEnded() bool { return p >= finalAlways }

func policyOf(states []State) snapshotPolicy {
	var all, awaited []protocol.Program
	for _, s := range states {
		if s.Finished || s.Started != states[0].Started || s.Started == (protocol.AttemptID{}) {
			return never
		}
		all = append(all, s.Programs...)
		if !s.Until {
			awaited = append(awaited, s.Programs...)
		}
	}
	healthy := allAre(all, protocol.ProgramRunning, protocol.ProgramSucceeded)
	switch {
	case allAre(all, protocol.ProgramSucceeded) || (healthy && allAre(awaited, protocol.ProgramSucceeded)):
		return finalAlways
	case healthy:
		return whenSaveEnds
	case slices.ContainsFunc(all, isAlive) || allAre(all, "", protocol.ProgramWaiting, protocol.ProgramSucceeded):
		return waitForPrograms
	// One program may fail because another was stopped, so any interruption counts.
	case !slices.ContainsFunc(all, func(p protocol.Program) bool { return p.Interrupted }):
		return finalLogsOnly
	case allAre(all, protocol.ProgramSucceeded, protocol.ProgramQuit):
		return finalIfWhole
	}
	return finalIfVerified
}

// allAre reports whether there are programs, and each is in one of some states.
func allAre(programs []protocol.Program, allowed ...protocol.ProgramState) bool {
	return len(programs) > 0 && !slices.ContainsFunc(programs, func(p protocol.Program) bool { return !slices.Contains(allowed, p.State) })
}

func anyProgram(states []State, is func(protocol.Program) bool) bool {
	return slices.ContainsFunc(states, func(s State) bool { return slices.ContainsFunc(s.Programs, is) })
}

// wantedAttempt returns the latest attempt that a program waits for. It is zero if none does.
func wantedAttempt(states []State) (attempt protocol.AttemptID) {
	for _, s := range states {
		if s.Wanted.Epoch != "" && (attempt.Epoch == "" || s.Wanted.Number > attempt.Number) {
			attempt = s.Wanted
		}
	}
	return attempt
}

// pendingSnapshot returns the newest accepted snapshot that all its writers still hold, or nil.
func pendingSnapshot(states []State) *Info {
	holders := map[string]map[int]bool{}
	for _, s := range states {
		for _, info := range s.Snapshots {
			if holders[info.ID] == nil {
				holders[info.ID] = map[int]bool{}
			}
			holders[info.ID][s.Rank] = true
		}
	}
	for _, s := range states {
		for _, info := range slices.Backward(s.Snapshots) {
			if !info.Accepted {
				continue
			}
			lacksIt := func(rank int) bool { return !holders[info.ID][rank] }
			if !slices.ContainsFunc(info.Save.Writers, lacksIt) {
				return &info
			}
		}
	}
	return nil
}
