package restart

import (
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func TestAFailureRestartsAllOnceEachHasStopped(t *testing.T) {
	s := newScript(t, 3, 1)
	s.pods[2].stubborn = true
	s.exits(s.pods[1], Exited{Code: 1})
	s.pass(KillDelay - time.Second)
	expect.Equal(t, s.pods[1].attempt, none)
	s.pass(time.Second)
	s.expectRunning(1)
	s.expectEnd(0, "m1 exited with 1", 1)
}

func TestAMemberStopsItsProgramWhenItsLeaseExpires(t *testing.T) {
	s := newScript(t, 2, 0)
	s.pods[1].cutOff = true
	s.pass(LeaseDuration - time.Second)
	s.expectRunning(0)
	s.pass(time.Second)
	s.expectRunning(none)
}

func TestAnAttemptWaitsForUnaccountedPrograms(t *testing.T) {
	s := newScript(t, 2, 0)
	old := s.pods[1]
	old.cutOff, old.stubborn = true, true
	s.newPod(1)
	s.pass(LeaseDuration + KillDelay - time.Second)
	expect.Equal(t, old.attempt, 0)
	s.expectRunning(none)
	s.pass(3 * time.Second)
	expect.Equal(t, old.attempt, none)
	s.expectRunning(1)
}

func TestAProgramThatItsKubeletSawStopIsNotWaitedFor(t *testing.T) {
	s := newScript(t, 2, 0)
	old := s.pods[1]
	s.powerOff(old)
	s.newPod(1, func(id *Identity) { id.Stopped = old.UID })
	s.expectRunning(1)
}

func TestANewCoordinatorWaitsForOrphans(t *testing.T) {
	s := newScript(t, 2, 0)
	s.powerOff(s.pods[0])
	s.newPod(0)
	s.connect(s.pods[1])
	s.pass(OrphanLifetime - time.Second)
	s.expectRunning(none)
	s.pass(2 * time.Second)
	s.expectRunning(1)
}

func TestAnOlderPodIsFenced(t *testing.T) {
	s := newScript(t, 2, 0)
	old := s.pods[1]
	old.cutOff = true
	s.newPod(1)
	s.pass(FencingDelay)
	s.expectRunning(1)

	old.cutOff = false
	s.connect(old)
	s.expectRunning(1)
	expect.Equal(t, old.exit, &Exit{protocol.ExitInterrupted, "a later pod has taken this one's rank"})
}

func TestAnAttemptThatNoPodWitnessedIsFollowedByAPause(t *testing.T) {
	s := newScript(t, 2, 0)
	s.powerOff(s.pods[0])
	s.powerOff(s.pods[1])
	s.newPod(0)
	s.newPod(1)
	s.pass(FencingDelay - time.Second)
	s.expectRunning(none)
	s.pass(time.Second)
	s.expectRunning(1)
}

func TestAFailJobCodeAllowsNoRestart(t *testing.T) {
	s := newScript(t, 2, 5)
	s.exits(s.pods[1], Exited{Code: 3, Fatal: true})
	s.expectRunning(none)
	s.expectEnd(0, "for good: m1 exited with 3", 0)

	s.stepCoordinator(VerdictRecorded{s.stored.Verdict})
	expect.Equal(t, []int{s.pods[0].exit.Code, s.pods[1].exit.Code}, []int{protocol.ExitPeerFailed, 3})
}

func TestAFailJobCodeCountsThoughAPeersCrashIsHeardFirst(t *testing.T) {
	s := newScript(t, 2, 5)
	release := s.holdBack(s.pods[1])
	s.exits(s.pods[1], Exited{Code: 3, Fatal: true})
	s.exits(s.pods[0], Exited{Code: 1})
	release()
	s.expectEnd(0, "for good: m1 exited with 3", 0)
}

func TestANewCoordinatorFailsTheJobForWhicheverDeathHadAFailJobCode(t *testing.T) {
	for fatalRank, want := range []string{"for good: the container main of m0 died with 3", "for good: the container main of m1 died with 3"} {
		s := newScript(t, 2, 5)
		for _, old := range []*pod{s.pods[0], s.pods[1]} {
			s.powerOff(old)
			death := old.Cause(protocol.Died)
			death.ExitCode, death.Fatal = 3, old.Rank == fatalRank
			s.newPod(old.Rank, func(id *Identity) { id.Stopped, id.Died = old.UID, death })
		}
		s.expectEnd(0, want, 0)
	}
}

func TestQuickFailuresInARowBackOff(t *testing.T) {
	s := newScript(t, 1, 10)
	s.exits(s.pods[0], Exited{Code: 1})
	for attempt, pause := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second} {
		s.expectRunning(attempt + 1)
		s.exits(s.pods[0], Exited{Code: 1})
		s.pass(pause - TickInterval)
		s.expectRunning(none)
		s.pass(TickInterval)
	}
	s.pass(quickFailure)
	s.exits(s.pods[0], Exited{Code: 1})
	s.expectRunning(5)
}

func TestARankIsReportedAsLostOnlyAfter42Seconds(t *testing.T) {
	s := newScript(t, 2, 0)
	s.powerOff(s.pods[1])
	s.stepCoordinator(LinkClosed{s.pods[1].link})
	s.pass(41 * time.Second)
	expect.Equal(t, s.stored.Missing, []int{1})
	expect.Equal(t, s.stored.Lost, nil)
	s.pass(time.Second)
	expect.Equal(t, s.stored.Lost, []int{1})
}

func TestACrashCausedByALostPeerIsFree(t *testing.T) {
	s := newScript(t, 2, 0)
	s.powerOff(s.pods[1])
	s.pass(10 * time.Second)
	s.exits(s.pods[0], Exited{Code: 1})
	s.pass(FencingDelay)
	s.newPod(1)
	s.expectRunning(1)
	s.expectEnd(0, "m1 was lost", 0)
}

func TestACrashCausedByALostCoordinatorIsFree(t *testing.T) {
	s := newScript(t, 2, 0)
	s.powerOff(s.pods[0])
	s.pass(10 * time.Second)
	s.exits(s.pods[1], Exited{Code: 1})
	s.pass(OrphanLifetime)
	s.newPod(0)
	s.connect(s.pods[1])
	s.expectRunning(1)
	s.expectEnd(0, "m0 was lost", 0)
}

func TestAFailureThatTheCoordinatorOutlivedStillCounts(t *testing.T) {
	s := newScript(t, 3, 1)
	s.pods[0].stubborn = true
	s.exits(s.pods[1], Exited{Code: 1})
	s.powerOff(s.pods[0])
	s.pass(OrphanLifetime)
	s.newPod(0)
	s.connect(s.pods[1])
	s.connect(s.pods[2])
	s.expectEnd(0, "m1 exited with 1", 1)
}

func TestACrashCausedByAnEvictedPeerIsFree(t *testing.T) {
	s := newScript(t, 2, 0)
	release := s.holdBack(s.pods[1])
	s.stepMember(s.pods[1], Leave{Exit: Exit{Code: protocol.ExitInterrupted}, Grace: time.Minute})
	s.exits(s.pods[0], Exited{Code: 1})
	release()
	s.expectEnd(0, "m1 was told to stop", 0)
}

func TestAContainerThatDiesUsesARestart(t *testing.T) {
	s := newScript(t, 2, 1)
	p := s.pods[1]
	p.attempt = none
	s.stepCoordinator(LinkClosed{p.link})
	p.link = 0
	s.startContainer(p)
	s.expectRunning(1)
	s.expectEnd(0, "the container main of m1 died", 1)
}

func TestAStallNeedsEveryMembersWord(t *testing.T) {
	s := newScript(t, 1, 1)
	s.size = 2
	s.pods = append(s.pods, nil)
	s.stepCoordinator(RanksExpected{Ranks: [][2]int{{0, 1}}})
	release := s.holdBack(s.newPod(1, func(id *Identity) { id.StallTimeout = 5 * time.Second }))
	s.pass(20 * time.Second)
	s.expectRunning(1)
	release()
	s.pass(2 * heartbeatInterval)
	s.expectEnd(1, "no member showed progress within the stall-timeout: no member had a process to compare", 1)
}
