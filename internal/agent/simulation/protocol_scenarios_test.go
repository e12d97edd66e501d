package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func TestAnAttemptThatEndsDuringItsRestoreIsFollowedByTheNext(t *testing.T) {
	s := newScript(t, 3, func(j *job) { j.sharers = 2 })
	s.write(1, "model=1")
	s.expectAfterQuiet(1)
	s.store.latency = 5 * time.Second
	s.endProgram(s.program(2), 1)
	// The role with no checkpoint starts at once, and fails while the others download.
	s.runUntil(time.Minute, func() bool { return s.program(2) != nil })
	s.pass(time.Second)
	s.endProgram(s.program(2), 1)
	s.awaitAttempt(2)
	expect.Equal(t, s.abandonedRestores, 2)
	s.expectFiles("model=1", "model=1")
}

func TestAMemberWhoseDiskHangsIsNamedWithinAMinute(t *testing.T) {
	for rank, name := range []string{"rank 0", "rank 1"} {
		s := newScript(t, 2)
		s.disk(rank).hung = true
		s.pass(45 * time.Second)
		s.expectWarning("the checkpoint cannot be saved: " + name + ": /checkpoints: its disk has not answered for 30s")
		s.disk(rank).hung = false
		s.write(rank, "model=1")
		s.expectAfterQuiet(1)
		s.expectWarning("")
	}
}

func TestAMemberThatIsFrozenIsNamedWithinAMinute(t *testing.T) {
	s := newScript(t, 2)
	s.pods[1].sidecar.frozen = true
	s.pass(45 * time.Second)
	s.expectWarning("the checkpoint cannot be saved without the checkpoint sidecar of rank 1, which is connected and does not answer; its disk or its node may hang")
}

func TestAMemberWhoseSidecarIsAbsentIsNamedWithinAMinute(t *testing.T) {
	s := newScript(t, 2)
	s.restartSidecar(s.pods[1], time.Minute)
	s.pass(20 * time.Second)
	s.expectWarning("the checkpoint cannot be saved without the checkpoint sidecar of rank 1, which needs to reach port 2024 of the lowest rank")
	s.write(1, "model=1")
	s.pass(40 * time.Second)
	s.expectAfterQuiet(1)
	s.expectWarning("")
}

func TestACommitterThatIsAbsentIsNamedWithinAMinute(t *testing.T) {
	s := newScript(t, 2)
	s.restartSidecar(s.pods[0], time.Hour)
	s.pass(45 * time.Second)
	absence, waits := s.pods[1].sidecar.member.CommitterAbsence()
	expect.Equal(t, commit.CommitterAbsent(absence, waits, 1, 0), "the checkpoint cannot be saved without the checkpoint sidecar of rank 0, which the others need to reach on port 2024")
}

func TestACommitterThatIsFrozenIsNamedWithinAMinute(t *testing.T) {
	s := newScript(t, 2)
	warning := func() string {
		absence, waits := s.pods[1].sidecar.member.CommitterAbsence()
		return commit.CommitterAbsent(absence, waits, 1, 0)
	}
	s.pass(2 * time.Minute)
	expect.Equal(t, warning(), "")
	s.pods[0].sidecar.frozen = true
	s.pass(50 * time.Second)
	expect.Equal(t, warning(), "the checkpoint cannot be saved without the checkpoint sidecar of rank 0, which the others need to reach on port 2024")
}

func TestAllMembersMustBeQuietAtOneMoment(t *testing.T) {
	s := newScript(t, 2)
	for i := range 4 {
		s.write(i%2, "part-"+string(rune('a'+i))+"=1")
		s.pass(4 * time.Second)
		s.expectGenerations()
	}
	s.expectAfterQuiet(1)
}

func TestPruningSparesLaterObjects(t *testing.T) {
	s := newScript(t, 1, func(j *job) { j.checkpoint.Keep = 1 })
	s.write(0, "model=1")
	s.expectAfterQuiet(1)
	first, _, _ := s.store.read(1)
	s.write(0, "model=2")
	s.expectAfterQuiet(2)
	// A committer that was frozen before it could prune wakes up.
	expect.Error(t, s.store.inspect().Prune(context.Background(), first, location.Retention{Keep: 1}), "")
	s.lose(0)
	s.expectFiles("model=2")
}

func TestACommitterThatHasBeenReplacedCommitsNothing(t *testing.T) {
	s := newScript(t, 1)
	old := s.pods[0]
	s.store.refuses = func(work commit.Work) bool { _, isUpload := work.(commit.Upload); return isUpload }
	s.write(0, "model=old")
	s.expectAfterQuiet(0)
	s.killWrapper(old.wrapper, true)
	s.replace(old, true)
	s.awaitAttempt(1)
	s.store.refuses = refusesNothing
	s.expectAfterQuiet(0)
	expect.Equal(t, strings.Join(old.sidecar.warnings, ""), "the checkpoint cannot be saved: another pod, of the job ns/job, has taken this URL over")
}

func TestARestoreNeverErasesTheOnlyCopy(t *testing.T) {
	s := newScript(t, 2)
	s.store.refuses = refusesEverything
	s.write(1, "a/model=1")
	s.expectAfterQuiet(0)
	s.expectWarning("the checkpoint cannot be saved: the store is away")
	s.writeOpen(1, "a/model", "")
	waits := func(why string) {
		t.Helper()
		s.pass(10 * time.Minute)
		expect.Equal(t, s.program(0) == nil && s.pods[0].sidecar.report.Waiting, true)
		s.expectWarning("the attempt waits, since the checkpoint cannot be restored: " + why)
	}
	s.endProgram(s.program(0), 1)
	waits("the store is away")
	s.store.refuses = refusesNothing
	s.awaitAttempt(1)
	s.expectFiles("a/model=1", "a/model=1")

	s.store.objects[manifestKey(1)] = nil
	s.restartSidecar(s.pods[1], time.Second)
	s.pass(5 * time.Second)
	s.endProgram(s.program(0), 1)
	waits("every generation is damaged; to begin again, delete them or use another URL; generation 1: it is damaged: its manifest does not match its checksum")
	clear(s.store.objects)
	waits("generation 1 has gone from the store, and the pods may have the only copy of its files; to begin again, make the job again")
	s.expectFiles("a/model=1", "a/model=1")
}

func TestASaveThatIsNotUploadedOutlivesAMemberThatWroteNothing(t *testing.T) {
	for idle := range 2 {
		s := newScript(t, 2)
		s.store.refuses = refusesEverything
		s.write(1-idle, "model=1")
		s.expectAfterQuiet(0)
		s.after(2*time.Minute, func() { s.store.refuses = refusesNothing })
		s.lose(idle)
		s.expectFiles("model=1", "model=1")
	}
}

func TestARestartThatNeedsNoDownloadDoesNotWaitForTheUpload(t *testing.T) {
	for _, size := range []int{1, 2} {
		s := newScript(t, size)
		s.store.refuses = refusesEverything
		for rank := range size {
			s.write(rank, "model=whole")
		}
		s.expectAfterQuiet(0)
		s.writeOpen(0, "model", "ha")
		s.crash()
		s.expectResumed(true)
		expect.Equal(t, s.disk(0).String(), "model=whole")
		s.store.refuses = refusesNothing
		s.expectAfterQuiet(1)
		s.lose(0)
		expect.Equal(t, s.disk(0).String(), "model=whole")
	}
}

func TestARestartThatNeedsNoDownloadNeedsNoStore(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "model=1")
	s.expectAfterQuiet(1)
	s.store.refuses = refusesEverything
	s.crash()
	s.expectFiles("model=1")
	s.expectResumed(true)
}

func TestASaveOnSIGTERMGoesAheadOfAnUploadThatIsUnderWay(t *testing.T) {
	s := newScript(t, 1)
	s.hardware = hardware{Weight: 18, LinkRate: 8, CopyRate: 1e6, Room: 1e6}
	s.write(0, "model=periodic")
	s.pass(6 * time.Second)
	s.stubborn = true
	s.evict(s.pods[0], 28*time.Second)
	s.pass(100 * time.Millisecond)
	s.write(0, "model=SIGTERM!")
	s.endProgram(s.program(0), 0)
	s.awaitAttempt(1)
	s.expectFiles("model=SIGTERM!")
}

func TestAGracePeriodThatIsTooShortForASaveIsWarnedOf(t *testing.T) {
	s := newScript(t, 1, func(j *job) { j.checkpoint.Grace = 30 * time.Second })
	s.hardware = hardware{Weight: 10, LinkRate: 1}
	s.write(0, "model=20")
	s.pass(time.Minute)
	s.expectWarning("")
	s.write(0, "model=4000")
	s.pass(time.Minute)
	s.expectWarning("a save on SIGTERM would be lost: the last save took 40s to upload, and the grace period is 30s; raise terminationGracePeriodSeconds")
}

func TestAFileThatIsOverwrittenFasterThanItIsUploadedGetsThrough(t *testing.T) {
	for name, pause := range map[string]time.Duration{"at rest": 10 * time.Second, "never at rest": 3 * time.Second} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, 1)
			// A copy takes 5 s, and an upload 150 s.
			s.hardware = hardware{Weight: 150, CopyRate: 30, LinkRate: 1, Room: 1e6}
			for step := range 8 {
				s.write(0, fmt.Sprint("model=", step))
				s.pass(pause)
			}
			s.writeOpen(0, "model", "")
			s.crash()
			s.expectFiles("model=7")
			s.pass(10 * time.Minute)
			s.lose(0)
			s.expectFiles("model=7")
			expect.Equal(t, s.pods[0].sidecar.report.Generation > 0, true)
		})
	}
}

func TestAnUploadThatIsGivenUpLeavesNothingInTheStore(t *testing.T) {
	s := newScript(t, 2)
	s.hardware = hardware{Weight: 10, LinkRate: 1}
	s.write(0, "small=1")
	s.write(1, "large=123")
	s.pass(20 * time.Second)
	expect.Equal(t, s.store.uploaded, 1)
	s.writeOpen(1, "large", "")
	s.pass(20 * time.Second)
	expect.Equal(t, slices.Collect(maps.Keys(s.store.objects)), []string{checkpointKey + "claim.json"})
}

func TestWhatAProgramDoesNotReadIsPinnedAndItsUserTold(t *testing.T) {
	for neverLoads, want := range map[bool]string{false: "", true: "the program did not resume: it has saved again, and had read none of the files " +
		"that were restored for it; make it load them, and roll back to the pin not-resumed-2, which keeps them"} {
		s := newScript(t, 1, func(j *job) { j.checkpoint.Keep = 1 })
		s.write(0, "model=good")
		s.expectAfterQuiet(1)
		s.neverLoads = neverLoads
		s.crash()
		// A file that it writes as it starts says nothing yet.
		s.write(0, "args={}")
		s.expectAfterQuiet(2)
		s.expectWarning("")
		s.write(0, "model=0")
		s.expectAfterQuiet(3)
		s.expectWarning(want)
		report := s.pods[0].sidecar.report
		expect.Equal(t, report.BeganAfresh.Equal(report.Since), neverLoads)
		if neverLoads {
			s.expectPin("not-resumed-2", map[string]string{"args": "{}", "model": "good"})
		}
	}
}

func TestADamagedGenerationGivesWayAndIsPrunedFirst(t *testing.T) {
	s := newScript(t, 2)
	for generation, content := range []string{"model=one", "model=second"} {
		s.write(1, content)
		s.expectAfterQuiet(generation + 1)
	}
	for key, data := range s.store.objects {
		if string(data) == "second" {
			s.store.objects[key] = []byte("SECOND")
		}
	}
	s.crash()
	s.expectFiles("model=one", "model=one")
	s.expectWarningWith("generation 1 was restored in place of generation 2: it is damaged")
	s.write(1, "model=the third")
	s.expectAfterQuiet(3)
	s.expectGenerations(3, 1)
	expect.Equal(t, len(s.store.objects), 5)
}

func TestADamagedGenerationGivesWayThoughAMemberMissedItsNews(t *testing.T) {
	s := newScript(t, 2)
	s.write(1, "model=one")
	s.expectAfterQuiet(1)
	s.onRequest = func(to *pod, request commit.Request) {
		if to.Rank == 1 && request.Op == commit.OpCommitted {
			s.after(20*time.Millisecond, func() { s.store.objects[manifestKey(2)] = nil })
			to.sidecar.frozen = true
			s.after(time.Second, func() {
				to.sidecar.frozen = false
				s.hangUp(to.sidecar.connection)
			})
			s.onRequest = nil
		}
	}
	s.write(1, "model=second")
	s.pass(20 * time.Second)
	s.crash()
	s.expectFiles("model=one", "model=one")
	s.expectWarning("generation 1 was restored in place of generation 2: it is damaged: its manifest does not match its checksum")
}

func TestWhatTheStoreLosesIsUploadedAgainWithTheNextSave(t *testing.T) {
	s := newScript(t, 2)
	s.write(1, "frozen=weights")
	s.expectAfterQuiet(1)
	s.loseObjects()
	s.write(0, "adapter=1")
	s.expectAfterQuiet(2)
	s.lose(1)
	s.expectFiles("adapter=1 frozen=weights", "adapter=1 frozen=weights")
}

func TestWhatTheStoreLosesIsUploadedAgainForARestore(t *testing.T) {
	s := newScript(t, 2)
	s.write(0, "config.json={}")
	s.expectAfterQuiet(1)
	s.loseObjects()
	s.lose(1)
	s.expectFiles("config.json={}", "config.json={}")
	s.expectWarning("")
}

func TestWhatTheStoreLosesOfAnUnfinishedUploadIsUploadedAgain(t *testing.T) {
	s := newScript(t, 1)
	s.store.refuses = func(work commit.Work) bool { _, isCommit := work.(commit.Commit); return isCommit }
	s.write(0, "model=weights")
	s.expectAfterQuiet(0)
	s.runUntil(time.Minute, func() bool { return s.store.away })
	s.loseObjects()
	s.store.refuses = refusesNothing
	s.expectAfterQuiet(1)
	s.lose(0)
	s.expectFiles("model=weights")
}

func TestOnlyWhatHasChangedTravels(t *testing.T) {
	s := newScript(t, 2)
	s.write(0, "frozen=12345", "model=ab")
	s.expectAfterQuiet(1)
	s.write(0, "frozen=12345", "model=cd")
	s.expectAfterQuiet(2)
	expect.Equal(t, s.store.uploaded, 9)
	s.crash()
	s.crash()
	expect.Equal(t, s.store.downloaded, 7)
}

func TestEachGetsItsOwnFileAndANewPodTheSame(t *testing.T) {
	for own, want := range map[bool][]string{false: {"d/0= d/1= state=0", "d/0= d/1= state=1"}, true: {"d/0= state=0", "d/1= state=1"}} {
		s := newScript(t, 2, func(j *job) { j.checkpoint.Own = own })
		s.write(0, "state=0", "d/0=")
		s.write(1, "state=1", "d/1=")
		s.expectAfterQuiet(1)
		s.lose(1)
		s.expectFiles(want...)
	}
}

func TestProgramsThatHaveSucceededLearnThatTheirLastFilesWereLost(t *testing.T) {
	s := newScript(t, 1, func(j *job) { j.maxRestarts = 0 })
	s.sidecarRestarts = 1
	s.store.refuses = refusesEverything
	s.write(0, "model=1")
	s.succeed()
	s.pass(9 * time.Minute)
	expect.Equal(t, len(s.exits), 0)
	s.awaitEnd()
	expect.Equal(t, s.exits[0], protocol.ExitNotSaved)
}

// another starts a second job with the same URL.
func (s *script) another(name string) *script {
	j := s.job
	j.name = name
	other := &script{TB: s.TB, world: newWorld(1, j)}
	other.store = s.store
	other.now = s.now
	other.workload = other
	other.createPods()
	return other
}

func TestAURLBelongsToItsJobUntilThatHasEnded(t *testing.T) {
	a := newScript(t, 1, func(j *job) { j.name = "a" })
	a.store.unfinished["a"] = true
	a.write(0, "model=of a")
	a.expectAfterQuiet(1)
	// The job is suspended, so nothing renews its claim.
	a.manager.backAt = a.now.Add(time.Hour)
	a.evict(a.pods[0], time.Second)
	a.pass(time.Minute)

	b := a.another("b")
	b.pass(10 * time.Minute)
	b.expectWarning("the attempt waits, since the checkpoint cannot be restored: the live job ns/a has this URL; give each job its own, or end that one, which frees it within 1m30s")
	a.store.unfinished["a"] = false
	b.awaitEnd()
	cause := b.manager.attempts.Verdict.Cause
	expect.Equal(t, cause.ExitCode, protocol.ExitNotSaved)
	expect.Equal(t, cause.Detail, "its generation 1 is that of another job, ns/a; give this job a URL of its own, such as one with {job}, "+
		"or to go on from that one's work, set jobwire.io/checkpoint-from to URL")
	b.expectGenerations(1)
}

func TestAJobInAnotherClusterHasAURLFor90Seconds(t *testing.T) {
	a := newScript(t, 1, func(j *job) { j.name = "a" })
	b := a.another("b")
	b.pass(80 * time.Second)
	b.expectWarningWith("the live job ns/a has this URL")
	b.pass(15 * time.Second)
	expect.Equal(t, b.isInAttempt(0), true)
}

func TestARunThatResumesFromASuccessIsToldSo(t *testing.T) {
	first := newScript(t, 1)
	first.write(0, "model=final")
	first.expectAfterQuiet(1)
	first.succeed()
	first.awaitEnd()
	first.run = "second"
	second := first.another("")
	second.awaitAttempt(0)
	second.expectWarningWith("this job began from generation 1 of an earlier run, which had succeeded")
}

func TestASidecarThatIsRestartedJustAsAGenerationIsCommittedGoesOnSaving(t *testing.T) {
	s := newScript(t, 2)
	s.write(0, "step-1-part-0=1")
	s.write(1, "step-1-part-1=1")
	s.runUntil(time.Minute, func() bool { return len(s.store.numbers()) == 1 })
	s.restartSidecar(s.pods[1], time.Second)
	s.pass(5 * time.Second)
	for rank := range s.size {
		s.write(rank, fmt.Sprintf("step-2-part-%d=2", rank))
		s.disk(rank).removeAll(fmt.Sprint("step-1-part-", rank))
	}
	s.pass(10 * time.Second)
	s.expectWarning("")
	s.lose(1)
	const files = "step-2-part-0=2 step-2-part-1=2"
	s.expectFiles(files, files)
}

func TestPruningThatTakesMinutesDelaysNoSaveAndNoRestart(t *testing.T) {
	s := newScript(t, 2)
	s.store.pruneTime = 10 * time.Minute
	began := s.now
	for step := 1; step <= 3; step++ {
		s.write(0, fmt.Sprint("model=", step))
		s.expectAfterQuiet(step)
		s.crash()
	}
	s.expectGenerations(3, 2, 1)
	s.succeed()
	s.awaitEnd()
	expect.Equal(t, s.now.Sub(began) < time.Minute, true)
}

func TestASidecarThatIsRestartedAfterTheLastSnapshotDoesNotLoseIt(t *testing.T) {
	s := newScript(t, 2)
	s.store.refuses = refusesEverything
	s.write(0, "shard-0=1")
	s.write(1, "shard-1=1")
	s.succeed()
	s.pass(2 * time.Second)
	s.restartSidecar(s.pods[1], time.Second)
	s.pass(5 * time.Second)
	s.store.refuses = refusesNothing
	s.awaitEnd()
	_, files, _ := s.store.read(1)
	expect.Equal(t, files, map[string]string{"shard-0": "1", "shard-1": "1"})
}
