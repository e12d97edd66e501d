package commit

import (
	"strings"
	"testing"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func TestWhatTheProgramsStatesAllow(t *testing.T) {
	for programs, want := range map[string]snapshotPolicy{
		"running running":     whenSaveEnds,
		"running succeeded":   whenSaveEnds,
		"running waiting":     waitForPrograms,
		"running failed":      whileStopping,
		"stopping quit":       whileStopping,
		"quit failed":         afterFault,
		"succeeded failed":    afterFault,
		"succeeded succeeded": afterSuccess,
	} {
		var states []State
		for state := range strings.FieldsSeq(programs) {
			states = append(states, State{Started: protocol.AttemptID{Epoch: "e"}, Programs: []protocol.Program{{State: protocol.ProgramState(state)}}})
		}
		expect.Equal(t, policyOf(states), want)
		states[1].Started.Number++
		expect.Equal(t, policyOf(states), never)
	}
}

func TestASnapshotIsPendingWhileAllItsWritersHoldIt(t *testing.T) {
	accepted := Info{ID: "s", Accepted: true, Wrote: true, Save: Save{Writers: 2}}
	holder := func(rank int) State { return State{Rank: rank, Snapshots: []Info{accepted, {ID: "candidate"}}} }
	expect.Equal(t, pendingSnapshot([]State{holder(0), holder(1), {Rank: 2}}), &accepted)
	expect.Equal(t, pendingSnapshot([]State{holder(0), {Rank: 1}, {Rank: 2, Snapshots: []Info{{ID: "s", Accepted: true, Save: accepted.Save}}}}), nil)
}
