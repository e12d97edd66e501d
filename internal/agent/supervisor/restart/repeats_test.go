package restart

import (
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
)

func TestAProgramThatFailsTwiceAlikeBeforeAnySaveIsNotRunAgain(t *testing.T) {
	early := Exited{Code: 1, Early: true}
	for name, c := range map[string]struct {
		// The second rank is on a node, and the first on a.
		node       string
		secondRank int
		second     Exited
		moveAfter  int
		isFinal    bool
	}{
		"on its only node":              {"a", 0, early, 0, true},
		"on two nodes":                  {"b", 1, early, 0, true},
		"on one node of two":            {"b", 0, early, 0, false},
		"on a node that it could leave": {"a", 0, early, 2, false},
		"in another way":                {"a", 0, Exited{Code: 2, Early: true}, 0, false},
		"after a save":                  {"a", 0, Exited{Code: 1}, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := &script{T: t, now: time.Unix(1e9, 0), size: 2, maxRestarts: 9, pods: make([]*pod, 2)}
			for rank, node := range []string{"a", c.node} {
				s.newPod(rank, func(id *Identity) { id.Node = node })
			}
			s.stepCoordinator(MovesConsidered{After: c.moveAfter, Attempts: 1})
			s.exits(s.pods[0], early)
			s.expectRunning(1)
			s.exits(s.pods[c.secondRank], c.second)
			s.pass(time.Second)
			expect.Equal(t, s.stored.History[1].Final, c.isFinal)
			expect.Equal(t, strings.HasSuffix(s.stored.History[1].Cause.String(), "for the second time, before any save"), c.isFinal)
		})
	}
}
