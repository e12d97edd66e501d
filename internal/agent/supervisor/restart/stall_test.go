package restart

import (
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/test/expect"
)

const stallTimeout = 10 * time.Second

// stalling returns a job in attempt 1, whose last rank is stopped by a signal.
func stalling(t *testing.T) *script {
	s := newScript(t, 3, 1)
	last := s.pods[2]
	s.stepMember(last, Leave{})
	s.stepCoordinator(LinkClosed{last.link})
	last.dead = true
	s.newPod(2, func(id *Identity) { id.StallTimeout, id.Node = stallTimeout, "c" })
	s.expectRunning(1)
	for rank, state := range []stacks.State{stacks.Idle, stacks.Idle, stacks.Stopped} {
		s.pods[rank].summary = new(stacks.Summarize([]stacks.Process{{Name: "solver", State: state}}))
	}
	return s
}

func TestAStallIsNoticedWithinTwoSecondsOfItsTimeAndNeverBefore(t *testing.T) {
	for ticks := range 8 {
		s := stalling(t)
		s.pass(time.Duration(ticks) * TickInterval)
		s.stepMember(s.pods[1], Progressed{})
		s.pass(stallTimeout - TickInterval)
		s.expectRunning(1)
		s.pass(3 * TickInterval)
		s.expectEnd(1, `no member showed progress within the stall-timeout: rank 2 (m2 on node c) differs: it is stopped in "solver"`, 1)
		cause := s.stored.History[1].Cause
		expect.Equal(t, []string{cause.Member, cause.Node, cause.Pod}, []string{"m2", "c", ""})
	}
}

func TestNoProgramIsStoppedBeforeAllStacksAreTakenOrFiveSecondsHavePassed(t *testing.T) {
	s := stalling(t)
	s.pods[0].summary = nil
	s.pass(stallTimeout + SurveyTimeout)
	s.expectRunning(1)
	s.pass(2 * TickInterval)
	s.expectRunning(2)
	expect.Equal(t, s.surveyed.Groups[0].Absence, stacks.Unanswered)
}

func TestProgressDuringTheSurveyKeepsTheAttempt(t *testing.T) {
	s := stalling(t)
	s.pods[0].summary = nil
	s.pass(stallTimeout + SurveyTimeout/2)
	s.stepMember(s.pods[1], Progressed{})
	s.pass(SurveyTimeout)
	s.expectRunning(1)
}

func TestASurveyOnRequestStopsNothing(t *testing.T) {
	s := stalling(t)
	s.exits(s.pods[1], Exited{})
	s.stepCoordinator(SurveyRequested{})
	var got []string
	for _, g := range s.surveyed.Groups {
		got = append(got, g.RankList()+" "+string(g.Absence))
	}
	expect.Equal(t, got, []string{"0 ", "1 finished", "2 "})
	expect.Equal(t, []int{s.pods[0].attempt, s.pods[2].attempt}, []int{1, 1})
}

func TestAnAttemptsTimesReachTheManager(t *testing.T) {
	s := stalling(t)
	started, saved := s.now, s.now.Add(-time.Minute).UTC()
	expect.Equal(t, s.stored.History[1].Preparing, true)
	for _, p := range s.pods {
		s.pass(TickInterval)
		s.stepMember(p, Launched{ResumedFrom: saved.Add(time.Duration(p.Rank) * time.Second)})
	}
	s.stepMember(s.pods[0], Progressed{})
	s.pass(heartbeatInterval + waitReportDelay)
	launched := started.Add(3 * TickInterval).UTC()
	a := s.stored.History[1]
	expect.Equal(t, []time.Time{a.Launched, a.ResumedFrom}, []time.Time{launched, saved})
	s.pass(stallTimeout)
	a = s.stored.History[1]
	expect.Equal(t, []time.Time{a.Launched, a.Quiet, a.Idle}, []time.Time{launched, launched, a.Stopped})
}
