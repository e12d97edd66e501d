package restart

import (
	"testing"
)

func TestAfterTheFailureThatMayMoveAMemberTheNextAttemptWaits(t *testing.T) {
	onBadNode := func(id *Identity) { id.Node = "bad" }
	replace := func(s *script) {
		old := s.pods[1]
		s.stepMember(old, Leave{})
		s.stepCoordinator(LinkClosed{old.link})
		old.dead = true
		s.newPod(1, onBadNode)
	}
	for name, end := range map[string]func(*script){
		"for the controller's word": func(s *script) { s.stepCoordinator(MovesConsidered{After: 2, Attempts: 3}) },
		"for the replacement":       replace,
		"not for ever":              func(s *script) { s.pass(moveTimeout / 2) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, 2, 9)
			replace(s)
			s.stepCoordinator(MovesConsidered{After: 2})
			for attempt := range 2 {
				s.expectRunning(attempt + 1)
				s.pass(quickFailure)
				s.exits(s.pods[1], Exited{Code: 1})
			}
			s.expectEnd(2, "m1 on node bad exited with 1", 2)
			s.pass(moveTimeout / 2)
			s.expectRunning(none)
			end(s)
			s.expectRunning(3)
		})
	}
}
