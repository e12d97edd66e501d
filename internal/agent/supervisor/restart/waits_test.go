package restart

import (
	"fmt"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

// expectWaits lets a report become due, and checks what the manager has.
func (s *script) expectWaits(want string) {
	s.Helper()
	s.pass(waitReportDelay + TickInterval)
	got := ""
	for _, wait := range s.stored.Waits {
		got += fmt.Sprint(string(wait.Kind), wait.Ranks)
	}
	expect.Equal(s, got, want)
}

func TestTheManagerHearsWhyAProgramDoesNotRun(t *testing.T) {
	s := newScript(t, 4, 9)
	s.stepMember(s.pods[1], Waiting{For: protocol.WaitsForRestore})
	s.stepMember(s.pods[2], Waiting{For: protocol.WaitsForRestore})
	s.expectWaits("restore[[1 2]]")
	s.stepMember(s.pods[1], Waiting{})
	s.stepMember(s.pods[2], Waiting{})
	s.exits(s.pods[3], Exited{})
	s.expectWaits("others[[3 3]]")
	s.pods[0].stubborn = true
	s.exits(s.pods[1], Exited{Code: 1})
	s.expectWaits("own-stop[[0 0]]others-stop[[1 3]]")
	s.pass(KillDelay)
	s.expectWaits("")
}

func TestTheManagerHearsOfThePausesBetweenAttempts(t *testing.T) {
	s := newScript(t, 2, 9)
	for _, pause := range []time.Duration{0, time.Second, 2 * time.Second, 4 * time.Second, 0} {
		s.exits(s.pods[0], Exited{Code: 1})
		s.pass(pause)
	}
	s.expectWaits("backoff[[0 1]]")

	s = newScript(t, 2, 0)
	s.pods[1].cutOff = true
	s.newPod(1)
	s.expectWaits("fencing[[0 1]]")
}

func TestAProcessThatOutlivesSIGKILLIsNamedAndItsPodIsLost(t *testing.T) {
	s := newScript(t, 2, 0)
	old := s.pods[1]
	old.unkillable = true
	// Its program has succeeded, and has left the process behind.
	s.stepMember(old, Exited{})
	s.stepMember(old, KillFailed{Process: "python"})
	s.pass(waitReportDelay)
	expect.Equal(t, s.stored.Unkillable, []protocol.Unkillable{{PodUID: old.UID, Process: "python"}})

	s.powerOff(old)
	s.newPod(1)
	s.pass(FencingDelay)
	s.expectRunning(1)
	s.expectEnd(0, "m1 was lost: its process python outlived SIGKILL", 0)
	expect.Equal(t, s.stored.Unkillable, nil)
}

func TestARequestedRestartIsFreeAndHasAGracePeriod(t *testing.T) {
	s := newScript(t, 2, 0)
	s.pods[1].stubborn = true
	s.stepCoordinator(StopRequested{Grace: time.Minute})
	s.pass(time.Minute - time.Second)
	expect.Equal(t, s.pods[1].attempt, 0)
	s.pass(time.Second)
	s.expectRunning(1)
	s.expectEnd(0, "jobwire restart asked for it", 0)
}

// starve lets time pass in which no process gets the processor.
func (s *script) starve() {
	s.now = s.now.Add(2 * LeaseDuration)
	s.pass(TickInterval)
}

func TestOnePodAloneNeverLosesTouch(t *testing.T) {
	s := newScript(t, 1, 0)
	s.starve()
	s.expectRunning(0)
}

func TestAMemberThatComesBackWasNotLost(t *testing.T) {
	s := newScript(t, 2, 0)
	s.starve()
	s.connect(s.pods[0])
	s.connect(s.pods[1])
	s.expectRunning(1)
	s.expectEnd(0, "m0 was out of touch and came back, as after a network fault or on an overloaded node", 0)
}

func TestACoordinatorThatIsKilledWhileItStopsHasGivenTheCauseAndTheTime(t *testing.T) {
	s := newScript(t, 1, 0)
	s.pass(2 * time.Minute)
	s.pods[0].stubborn = true
	s.stepMember(s.pods[0], Leave{Exit: Exit{Code: protocol.ExitInterrupted}, Grace: time.Minute})
	s.powerOff(s.pods[0])
	s.pass(time.Hour)
	s.newPod(0)
	s.expectEnd(0, "m0 was told to stop", 0)
	expect.Equal(t, s.stored.History[0].Stopped.Sub(s.stored.History[0].Started), 2*time.Minute)
}

func TestASuccessPolicyEndsTheJobWhileOthersRun(t *testing.T) {
	s := newScript(t, 3, 0)
	optional := s.pods[2]
	optional.member.self.Optional = true
	s.stepCoordinator(RanksExpected{Ranks: [][2]int{{0, 2}}, Goals: []protocol.Goal{{{Members: [][2]int{{0, 2}}, Count: 2}}}})
	s.exits(s.pods[0], Exited{})
	expect.Equal(t, s.stored.Verdict, nil)
	s.exits(s.pods[1], Exited{})
	expect.Equal(t, s.stored.Verdict, &protocol.Verdict{})
	s.stepCoordinator(VerdictRecorded{s.stored.Verdict})
	expect.Equal(t, s.pods[0].exit, &Exit{})
	expect.Equal(t, optional.attempt, 0)
}

func TestMembersGetEachOthersAddressesOnceForEachChange(t *testing.T) {
	s := newScript(t, 2, 9)
	replace := func(rank int, ip string, etcHosts bool) {
		old := s.pods[rank]
		s.stepMember(old, Leave{Exit: Exit{Code: protocol.ExitInterrupted}})
		s.stepCoordinator(LinkClosed{old.link})
		s.newPod(rank, func(id *Identity) { id.Host, id.IP, id.EtcHosts = id.Name, ip, etcHosts })
	}
	replace(0, "a", true)
	s.connect(s.pods[1])
	replace(1, "b", false)
	want := map[string]string{"m0": "a", "m1": "b"}
	expect.Equal(t, s.pods[0].started, &Start{Attempt: 2, Size: 2, Names: want})
	// A member that mounts its own /etc/hosts asks DNS.
	expect.Equal(t, s.pods[1].started, &Start{Attempt: 2, Rank: 1, Size: 2, Addresses: map[string]string{"m1": "b"}})

	s.exits(s.pods[1], Exited{Code: 1})
	expect.Equal(t, s.pods[0].sent.Names, nil)
	expect.Equal(t, s.pods[0].started.Names, want)
	replace(1, "c", true)
	expect.Equal(t, s.pods[0].started.Names["m1"], "c")
}

func TestAMemberThatDialsAgainAfterTheGoodbyeAssumesNoOrphans(t *testing.T) {
	s := newScript(t, 2, 0)
	s.stepMember(s.pods[0], Leave{Exit: Exit{Code: protocol.ExitInterrupted}, Grace: time.Minute})
	s.connect(s.pods[1])
	s.newPod(0)
	s.connect(s.pods[1])
	s.expectRunning(1)
}

func TestAMemberThatLeavesBeforeItHasReadTheOrderToStopIsNotWaitedFor(t *testing.T) {
	s := newScript(t, 2, 0)
	old := s.pods[1]
	release := s.holdBack(old)
	s.stepMember(old, Leave{Exit: Exit{Code: protocol.ExitInterrupted}, Grace: time.Minute})
	s.powerOff(old)
	release()
	s.stepCoordinator(LinkClosed{old.link})
	s.newPod(1)
	s.expectRunning(1)
	s.expectEnd(0, "m1 was told to stop", 0)
}
