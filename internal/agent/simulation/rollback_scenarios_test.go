package simulation

import (
	"context"
	"fmt"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/test/expect"
)

// withSaves returns a job of two whose generation N has model=N.
func withSaves(t *testing.T, saves int, change ...func(*job)) *script {
	t.Helper()
	s := newScript(t, 2, change...)
	for n := 1; n <= saves; n++ {
		s.write(1, fmt.Sprint("model=", n))
		s.expectAfterQuiet(n)
	}
	return s
}

// rollBack returns what the user is told.
func (s *script) rollBack(choice location.Choice) (told string) {
	s.Helper()
	s.requestRollback(choice, func(news protocol.RollbackNews) { told = news.Done + news.Failure })
	s.runUntil(time.Minute, func() bool { return told != "" })
	return told
}

func (s *script) expectPin(name string, want map[string]string) {
	s.Helper()
	files, err := s.store.readPin(name)
	expect.Error(s, err, "")
	expect.Equal(s, files, want)
}

func TestARollbackRestartsTheJobWithNoLastSaveAndNoRestartUsed(t *testing.T) {
	s := withSaves(t, 2)
	s.stubborn = true
	expect.Equal(t, s.rollBack(location.Choice{Generation: 1}), "the newest generation is now 3, a copy of generation 1, and generation 2 is pinned as before-rollback")
	s.pass(time.Second)
	s.write(1, "model=on-sigterm")
	s.succeed()
	s.awaitAttempt(1)
	s.expectFiles("model=1", "model=1")
	s.expectAfterQuiet(3)
	s.expectPin(checkpoint.BeforeRollback, map[string]string{"model": "2"})
	expect.Equal(t, s.manager.attempts.Tally.Restarts, 0)
	expect.Equal(t, s.manager.attempts.History[0].Cause.Kind, protocol.RolledBack)
}

func TestARollbackCanBeTakenBack(t *testing.T) {
	s := withSaves(t, 2)
	s.rollBack(location.Choice{Generation: 1})
	s.awaitAttempt(1)
	s.rollBack(location.Choice{Pin: checkpoint.BeforeRollback})
	s.awaitAttempt(2)
	s.expectFiles("model=2", "model=2")
	s.expectPin(checkpoint.BeforeRollback, map[string]string{"model": "1"})
}

func TestEachHeadThatARollbackLeavesStaysPinned(t *testing.T) {
	s := withSaves(t, 3, func(j *job) { j.checkpoint.Keep = 3 })
	for attempt, number := range []int{1, 2} {
		s.rollBack(location.Choice{Generation: number})
		s.awaitAttempt(attempt + 1)
	}
	for step := range 4 {
		s.write(1, fmt.Sprint("model=new", step))
		s.expectAfterQuiet(6 + step)
	}
	s.expectPin("before-rollback-3", map[string]string{"model": "3"})
}

func TestARollbackToWhatDoesNotExistDisturbsNothing(t *testing.T) {
	s := withSaves(t, 3)
	expect.Equal(t, s.rollBack(location.Choice{Generation: 1}), "there is no generation 1; there are: 2, 3")
	s.write(1, "model=4")
	s.expectAfterQuiet(4)
	expect.Equal(t, s.isInAttempt(0), true)
}

func TestARollbackWhoseCommitterIsLostHasHappenedOrNot(t *testing.T) {
	for after, want := range map[time.Duration]string{0: "model=2", time.Nanosecond: "model=1"} {
		s := withSaves(t, 2)
		s.onOperation = func(work commit.Work, takes time.Duration) {
			if _, commits := work.(commit.FinishRollback); commits {
				s.after(takes+after, func() { s.powerOff(s.pods[0], true, time.Second) })
			}
		}
		s.rollBack(location.Choice{Generation: 1})
		s.awaitAttempt(2)
		s.expectFiles(want, want)
	}
}

func TestASaveThatWaitsForTheStoreIsNotCommittedOnTopOfARollback(t *testing.T) {
	s := withSaves(t, 2)
	s.store.refuses = func(work commit.Work) bool { _, isUpload := work.(commit.Upload); return isUpload }
	s.write(1, "model=nan")
	s.expectAfterQuiet(2)
	s.rollBack(location.Choice{Generation: 1})
	s.store.refuses = refusesNothing
	s.awaitAttempt(1)
	s.expectAfterQuiet(3)
	s.expectFiles("model=1", "model=1")
}

func TestAPinOutlivesPruning(t *testing.T) {
	s := withSaves(t, 1, func(j *job) { j.checkpoint.Keep = 1 })
	_, _, err := s.store.inspect().Pin(context.Background(), "good", location.Choice{})
	expect.Error(t, err, "")
	s.write(1, "model=2")
	s.expectAfterQuiet(2)
	s.expectGenerations(2)
	// The number of a pruned generation stands for its pin.
	s.rollBack(location.Choice{Generation: 1})
	s.awaitAttempt(1)
	s.expectFiles("model=1", "model=1")
}

func TestOneGenerationOfEachPeriodStays(t *testing.T) {
	s := withSaves(t, 20, func(j *job) { j.checkpoint.Every = 40 * time.Second })
	s.expectGenerations(20, 19, 16, 11, 6, 1)
	for _, number := range s.store.numbers() {
		_, files, err := s.store.read(number)
		expect.Error(t, err, "")
		expect.Equal(t, files["model"], fmt.Sprint(number))
	}
}

// another starts a second job.
func another(t *testing.T, j job, store *memoryStore) *script {
	s := &script{TB: t, world: newWorld(0, j)}
	s.workload = s
	s.store = store
	s.createPods()
	return s
}

func TestAnotherJobsGenerationIsPinnedBeforeItIsPruned(t *testing.T) {
	first := withSaves(t, 1, func(j *job) { j.checkpoint.Keep = 1 })
	first.succeed()
	first.awaitEnd()
	j := first.job
	j.name = "second"
	j.mayInherit = true
	s := another(t, j, first.store)
	s.awaitAttempt(0)
	s.write(1, "model=2")
	s.expectAfterQuiet(2)
	s.expectGenerations(2)
	s.expectPin(checkpoint.BeforeResume, map[string]string{"model": "1"})
}

func forkOf(t *testing.T, base *script, size int, choice location.Choice) *script {
	j := base.job
	j.name = "fork"
	j.size, j.sharers = size, size
	j.source = base.store
	j.checkpoint.From = &location.Source{At: expect.Must(location.Parse("s3://b/p")), Choice: choice}
	return another(t, j, newMemoryStore())
}

func TestAForkOnlyReadsItsSourceAndNeedsItOnce(t *testing.T) {
	base := withSaves(t, 2)
	before := fmt.Sprint(base.store.objects)
	s := forkOf(t, base, 3, location.Choice{Generation: 1})
	s.awaitAttempt(0)
	s.expectFiles("model=1", "model=1", "model=1")
	s.expectResumed(true)
	s.expectWarning("")
	expect.Equal(t, fmt.Sprint(base.store.objects), before)

	clear(base.store.objects)
	s.lose(0)
	s.expectFiles("model=1", "model=1", "model=1")
}

func TestAForkWhoseSourceIsMissingFailsAtOnce(t *testing.T) {
	s := forkOf(t, withSaves(t, 1), 2, location.Choice{Pin: "warm"})
	s.awaitEnd()
	cause := s.manager.attempts.Verdict.Cause
	expect.Equal(t, cause.ExitCode, protocol.ExitNotSaved)
	expect.Equal(t, cause.Detail, "jobwire.io/checkpoint-from s3://b/p#pin=warm: there is no pin warm, and no other")
	expect.Equal(t, s.manager.attempts.Tally.Restarts, 0)
}
