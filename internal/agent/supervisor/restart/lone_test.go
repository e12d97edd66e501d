package restart

import (
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

// newLone returns a group of one with no restarts, whose program ends only when the test says so.
func newLone(t *testing.T) (*script, *pod) {
	s := &script{T: t, now: time.Unix(1e9, 0), size: 1, pods: make([]*pod, 1)}
	p := s.newPod(0, func(id *Identity) { id.Lone = true })
	p.unkillable = true
	s.expectRunning(0)
	return s, p
}

// end is a lone member's attempt that ends, and the verdict that follows at once.
func (s *script) end(p *pod, exit Exit) {
	p.attempt = none
	s.stepMember(p, Exited{Code: exit.Code})
	s.stepMember(p, ProcessesEnded{Exit: exit})
	if s.stored.Verdict != nil {
		s.stepCoordinator(VerdictRecorded{s.stored.Verdict})
	}
}

func TestALoneMembersContainerEndsAsItsProgramDoes(t *testing.T) {
	for _, exit := range []Exit{{}, {3, "jobwire.io/pre failed with exit code 3"}} {
		for _, toldToStop := range []bool{false, true} {
			s, p := newLone(t)
			if toldToStop {
				s.stepMember(p, Leave{Exit: Exit{Code: protocol.ExitInterrupted}, Grace: time.Hour})
			}
			s.end(p, exit)
			expect.Equal(t, p.exit, &exit)
		}
	}
}

func TestALoneMemberRunsAgainOnlyAfterARollback(t *testing.T) {
	s, p := newLone(t)
	s.stepMember(p, Abandoned{Attempt: 0})
	s.end(p, Exit{Code: protocol.ExitInterrupted})
	s.expectRunning(1)
	s.end(p, Exit{})
	expect.Equal(t, p.exit, &Exit{})
}

func TestALoneMemberThatIsStoppedBetweenTwoAttemptsEndsAsItIsTold(t *testing.T) {
	s, p := newLone(t)
	s.stepMember(p, Abandoned{Attempt: 0})
	s.holdBack(p)
	s.end(p, Exit{Code: protocol.ExitInterrupted})
	s.stepMember(p, Leave{Exit: Exit{Reason: "the chief has succeeded"}, Until: true})
	expect.Equal(t, p.exit, &Exit{Reason: "the chief has succeeded"})
}

func TestOnlyTheKubeletSignalsALoneMembersPost(t *testing.T) {
	s, p := newLone(t)
	s.stepMember(p, Exited{Code: 1})
	signals := func(event MemberEvent) [3]bool {
		effects := p.member.Step(s.now, event)
		return [3]bool{effects.Terminate, effects.Kill, effects.SparePost}
	}
	s.now = s.now.Add(KillDelay)
	expect.Equal(t, signals(Tick{}), [3]bool{false, true, true})
	expect.Equal(t, signals(Leave{Until: true}), [3]bool{true, false, true})
	expect.Equal(t, signals(Leave{}), [3]bool{true, false, false})
}

func TestALoneMemberOutlivesAFrozenProcess(t *testing.T) {
	s, _ := newLone(t)
	s.now = s.now.Add(time.Hour)
	s.pass(time.Minute)
	expect.Equal(t, s.pods[0].member.isRunning(), true)
}

func TestEachOrderToStartHasTheRankAndTheSize(t *testing.T) {
	s := newScript(t, 2, 0)
	s.size = 3
	s.pods = append(s.pods, nil)
	s.stepCoordinator(RanksExpected{Ranks: [][2]int{{0, 2}}})
	expect.Equal(t, [2]int{s.pods[1].started.Rank, s.pods[1].started.Size}, [2]int{1, 2})
	s.newPod(2)
	s.expectRunning(1)
	for rank, p := range s.pods {
		expect.Equal(t, [2]int{p.started.Rank, p.started.Size}, [2]int{rank, 3})
	}
}
