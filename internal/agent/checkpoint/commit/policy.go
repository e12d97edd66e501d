package commit

import (
	"slices"

	"jobwire.io/jobwire/internal/protocol"
)

// snapshotPolicy is what the programs' states allow.
type snapshotPolicy int

const (
	// waitForPrograms holds while programs are starting.
	waitForPrograms snapshotPolicy = iota
	// whenSaveEnds holds while they run.
	whenSaveEnds
	// whileStopping holds from when one has failed or been told to stop, until all have ended.
	whileStopping
	// afterSuccess and afterFault hold then.
	afterSuccess
	afterFault
	// never holds once the attempt is finished, and while the members are not all in the same one.
	never
)

// programsEnded reports whether nothing more will be written in the attempt.
func (p snapshotPolicy) programsEnded() bool { return p >= afterSuccess }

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
		return afterSuccess
	case healthy:
		return whenSaveEnds
	case allAre(all, "", protocol.ProgramWaiting, protocol.ProgramSucceeded, protocol.ProgramRunning):
		return waitForPrograms
	case slices.ContainsFunc(all, isAlive):
		return whileStopping
	}
	return afterFault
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
	writers := map[string]int{}
	for _, s := range states {
		for _, info := range s.Snapshots {
			if info.Wrote {
				writers[info.ID]++
			}
		}
	}
	for _, s := range states {
		for _, info := range slices.Backward(s.Snapshots) {
			if info.Accepted && writers[info.ID] >= info.Save.Writers {
				return &info
			}
		}
	}
	return nil
}
