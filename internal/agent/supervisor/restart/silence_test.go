package restart

import (
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
)

func (s *script) expectSilence(want bool) {
	s.Helper()
	a := s.stored.History[0]
	expect.Equal(s.T, []bool{a.IsSilent(), !a.Quiet.IsZero()}, []bool{want, want})
	s.expectRunning(0)
}

// notice allows for a heartbeat, a survey and a report.
const notice = 2*heartbeatInterval + SurveyTimeout + waitReportDelay

func TestASilenceIsReportedAfterTwoMinutesAndStopsNothing(t *testing.T) {
	s := newScript(t, 2, 1)
	s.pass(minSilence - time.Second)
	s.expectSilence(false)
	s.pass(notice)
	s.expectSilence(true)
	s.pass(time.Hour)
	s.expectSilence(true)

	s.stepMember(s.pods[1], Progressed{})
	s.pass(notice)
	s.expectSilence(false)
}

func TestAPauseLikeAnEarlierOneIsNoSilence(t *testing.T) {
	const evaluation = 90 * time.Second
	s := newScript(t, 2, 1)
	s.pass(evaluation)
	s.stepMember(s.pods[0], Progressed{})
	s.pass(silenceFactor*evaluation - time.Second)
	s.expectSilence(false)
	s.pass(notice)
	s.expectSilence(true)
}

func TestAProgramThatSucceedsInSilenceWasNotHung(t *testing.T) {
	s := newScript(t, 2, 1)
	s.pass(minSilence + notice)
	for _, p := range s.pods {
		s.exits(p, Exited{})
	}
	expect.Equal(t, s.stored.History[0].Quiet, time.Time{})
}
