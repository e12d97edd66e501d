package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/saving"
)

// Each test here fails if the rule of docs/design/checkpoints.md that it names is taken out.

// saveAtRest writes files on rank 0, and lets them come to rest.
func (s *script) saveAtRest(files ...string) {
	s.write(0, files...)
	s.pass(8 * time.Second)
}

// dieWriting ends the program in the middle of a file.
func (s *script) dieWriting(name string) {
	s.Helper()
	s.writeOpen(0, name, "h")
	s.pass(50 * time.Millisecond)
	s.crash()
}

func archive(step int) (whole, half string) {
	first, second := saving.Halves(step, true)
	return first + second, first
}

func TestAFaultBeforeTheRestGoesBackOneSaveWhateverTheNames(t *testing.T) {
	for _, name := range []string{"model", "wandb/run-1/files/model", "mlruns/0/model", "optim.out", "train.log", "best_optim.bin"} {
		s := newScript(t, 1)
		s.saveAtRest(name + "=1")
		s.saveAtRest(name + "=22")
		s.dieWriting(name)
		s.expectFiles(name + "=22")
	}
}

func TestAHangBeforeTheSecondFileGoesBackWhateverItsName(t *testing.T) {
	for _, name := range []string{"optim.out", "z_best_optim.bin"} {
		s := newScript(t, 1)
		s.saveAtRest("model=1", name+"=1")
		s.saveAtRest("model=2")
		s.crash()
		s.expectFiles("model=1 " + name + "=1")
	}
}

func TestShardsAreCountedAndStepsAreNot(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("step-1/part-1=1", "step-1/part-2=1")
	s.saveAtRest("step-2/part-1=2")
	s.crash()
	s.expectFiles("step-1/part-1=1 step-1/part-2=1")

	// Three saves came to rest together, and the next alone is no subset of them.
	s = newScript(t, 1)
	s.saveAtRest("m1=1", "m2=2", "m3=3")
	s.saveAtRest("m4=4")
	s.expectGenerations(2, 1)
}

func TestWritesUnderANewNameAreInNoDoubt(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("latest=a", "alpha=1")
	s.saveAtRest("latest=b", "beta=2")
	s.expectGenerations(2, 1)
}

func TestWithNoEarlierSaveAFaultLeavesTheFilesAsTheyAre(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("args={}")
	s.write(0, "model=1", "optim=1")
	s.crash()
	s.expectFiles("args={} model=1 optim=1")
	s.expectResumed(true)
	s.pass(time.Second)
	s.expectEvidence("crash")
}

func TestWithNoEarlierSaveOnlyWhatShowsACutIsSetAside(t *testing.T) {
	_, half := archive(1)
	for files, want := range map[[2]string]string{
		{"args={}", "model.pt=" + half}:                 "args={}",
		{"args={}", "1.orbax-checkpoint-tmp/part=half"}: "args={}",
	} {
		s := newScript(t, 1)
		s.write(0, files[:]...)
		s.crash()
		s.expectFiles(want)
	}
}

func TestNoFaultUndoesMoreThanOneSave(t *testing.T) {
	for name, file := range map[string]func(step int) string{
		"one path":    func(step int) string { return fmt.Sprint("m=", step) },
		"new paths":   func(step int) string { return fmt.Sprintf("m%d=%[1]d", step) },
		"one is kept": func(step int) string { return fmt.Sprintf("kept%d=%[1]d", step) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, 1)
			s.saveAtRest(file(0))
			for step := 1; step <= 5; step++ {
				s.write(0, file(step))
				s.disk(0).removeAll(fmt.Sprint("kept", step-1))
				s.pass(30 * time.Millisecond)
			}
			s.crash()
			expect.Equal(t, strings.HasSuffix(s.disk(0).String(), file(5)), true)
		})
	}
}

func TestAFileThatIsCutGoesBackIfNothingElseWasWritten(t *testing.T) {
	s := newScript(t, 1)
	whole, half := archive(1)
	s.saveAtRest("model.pt=" + whole)
	for _, content := range []string{whole, whole, half} {
		s.write(0, "model.pt="+content)
		s.pass(30 * time.Millisecond)
	}
	s.crash()
	s.expectFiles("model.pt=" + whole)
}

func TestOnlyTheUnfinishedSaveGoesBackIfOtherFilesHaveGoneOn(t *testing.T) {
	s := newScript(t, 1)
	whole, half := archive(1)
	s.saveAtRest("model.pt="+whole, "step=1")
	s.saveAtRest("metrics=0")
	s.saveAtRest("metrics=1")
	s.write(0, "step=2")
	s.writeOpen(0, "model.pt", half)
	for i := 2; i < 6; i++ {
		s.write(0, fmt.Sprint("metrics=", i))
		s.pass(time.Second)
	}
	s.crash()
	s.expectFiles("metrics=5 model.pt=" + whole + " step=1")
}

func TestTheRestOfASaveThatPausedDoesNotGoBackToItsFirstHalf(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("metrics=0", "model=1")
	s.write(0, "optim=1")
	s.pass(20 * time.Millisecond)
	s.write(0, "metrics=1")
	s.crash()
	s.expectFiles("metrics=1 model=1 optim=1")

	s = newScript(t, 1)
	s.saveAtRest("a1=1", "b1=1", "a2=2")
	s.write(0, "b2=2")
	s.crash()
	s.expectFiles("a1=1 a2=2 b1=1 b2=2")
}

func TestASaveWhoseFilesShowTheirEndsNeedsNoRest(t *testing.T) {
	s := newScript(t, 1)
	first, _ := archive(1)
	second, _ := archive(2)
	s.saveAtRest("model.pt=" + first)
	s.write(0, "model.pt="+second)
	s.crash()
	s.expectFiles("model.pt=" + second)
}

func TestAFormatsProofOutranksDoubt(t *testing.T) {
	s := newScript(t, 1)
	for step, parts := range []int{3, 1} {
		for part := range parts {
			s.write(0, fmt.Sprintf("%d.orbax-checkpoint-tmp/d/%032x=x", step, 0xabc+part))
		}
		s.write(0, fmt.Sprintf("%d.orbax-checkpoint-tmp/_CHECKPOINT_METADATA={}", step))
		s.pass(20 * time.Millisecond)
		s.disk(0).rename(fmt.Sprint(step, ".orbax-checkpoint-tmp"), fmt.Sprint(step))
		s.pass(time.Second)
	}
	s.expectGenerations(2, 1)
	s.expectEvidence("format")
}

func TestDeepSpeedsLastSaveIsKeptThoughARankIsLaterThanLatest(t *testing.T) {
	s := newScript(t, 2)
	save := func(step int) {
		whole, _ := archive(step)
		s.write(0, fmt.Sprint("global_step", step, "/zero_pp_rank_0_mp_rank_00_optim_states.pt=", whole), fmt.Sprint("latest=", step))
		s.pass(50 * time.Millisecond)
		s.write(1, fmt.Sprint("global_step", step, "/zero_pp_rank_1_mp_rank_00_optim_states.pt=", whole))
	}
	save(1)
	s.expectAfterQuiet(1)
	save(2)
	s.pass(time.Second)
	s.expectGenerations(2, 1)
	s.interrupt(func() { save(3) }, 1)
	s.expectFile("latest", "3")
}

func TestAPauseThatIsMuchShorterThanTheLastEndsNoSave(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "optim=0")
	for step := 1; step <= 4; step++ {
		s.pass(2 * time.Second)
		s.write(0, fmt.Sprint("model=", step))
		s.pass(400 * time.Millisecond)
		s.write(0, fmt.Sprint("optim=", step))
	}
	s.pass(1500 * time.Millisecond)
	s.lose(0)
	s.expectFiles("model=3 optim=3")
}

func TestNewFoldersAreSavesOnceTheNextBegins(t *testing.T) {
	s := newScript(t, 1)
	for step := 1; step <= 2; step++ {
		s.write(0, fmt.Sprint("s", step, "/a=", step), fmt.Sprint("s", step, "/b=", step))
		s.pass(2 * time.Second)
	}
	s.dieWriting("s3/a")
	s.expectFiles("s1/a=1 s1/b=1 s2/a=2 s2/b=2")
}

func TestAFirstSaveIsNotEndedByAFileThatItWritesTwice(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "status=saving", "model=1")
	s.pass(time.Second)
	s.write(0, "optim=1")
	s.pass(20 * time.Millisecond)
	s.write(0, "status=done")
	s.pass(2 * time.Second)
	s.expectGenerations()
}

func TestADoubtIsNotClearedByOtherFiles(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("model=1", "optim=1")
	s.saveAtRest("metrics=0")
	s.saveAtRest("metrics=1")
	s.write(0, "model=2")
	for i := range 3 {
		s.write(0, fmt.Sprint("metrics=", i))
		s.pass(time.Second)
	}
	s.lose(0)
	s.expectFiles("metrics=1 model=1 optim=1")
}

// XGBoost's callback saves so.
func TestOneFileAfterAnotherUnderNewNumbersIsKept(t *testing.T) {
	for fault, want := range map[string]string{"crash": "m1=1 m2=2 m3=3", "lost pod": "m1=1 m2=2"} {
		s := newScript(t, 1)
		for step := 1; step <= 3; step++ {
			s.write(0, fmt.Sprintf("m%d=%[1]d", step))
			s.pass(2 * time.Second)
		}
		if fault == "crash" {
			s.dieWriting("m4")
		} else {
			s.lose(0)
		}
		s.expectFiles(want)
	}
}

func TestTheShardsOfAFirstSaveAreOneSave(t *testing.T) {
	s := newScript(t, 1)
	for part := 1; part <= 4; part++ {
		s.write(0, fmt.Sprint("part-", part, "=1"))
		s.pass(500 * time.Millisecond)
	}
	s.pass(8 * time.Second)
	s.saveAtRest("part-1=2", "part-2=2")
	s.crash()
	s.expectFiles("part-1=1 part-2=1 part-3=1 part-4=1")
}

func TestWhatNeverPausesIsKeptEachMinuteAndPushesNoSaveOut(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("model=a")
	s.saveAtRest("model=b")
	for step := range 3000 {
		s.write(0, fmt.Sprint("model=", step))
		s.pass(50 * time.Millisecond)
	}
	s.expectGenerations(5, 2, 1)
	s.expectEvidence("crash")
}

func TestAGrowingFileGoesBackWithItsSave(t *testing.T) {
	s := newScript(t, 1)
	grow := func(seconds int) {
		for range seconds {
			s.writeOpen(0, "trajectory", "\x00")
			s.pass(time.Second)
		}
	}
	for step := range 3 {
		grow(8)
		s.write(0, fmt.Sprint("state=", 11*step))
	}
	grow(8)
	s.expectEvidence("quiet")
	s.dieWriting("state")
	files := s.disk(0).contents()
	expect.Equal(t, files["state"], "22")
	expect.Equal(t, len(files["trajectory"]) >= 24 && len(files["trajectory"]) < 32, true)
}

func TestAMapIsKeptAsItIs(t *testing.T) {
	for name, prepare := range map[string][]string{"made by the map": nil, "written first": {"state=00"}} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, 1)
			s.saveAtRest(prepare...)
			for step := 10; step < 70; step++ {
				s.disk(0).patch("state", fmt.Sprint(step), true)
				s.pass(time.Second)
			}
			_, stored, _ := s.store.read(slices.Max(s.store.numbers()))
			expect.Equal(t, stored["state"] > "50", true)
			s.crash()
			s.expectFiles("state=69")
			s.expectResumed(true)
		})
	}
}

func TestALogThatIsRotatedNeverHoldsASaveBack(t *testing.T) {
	s := newScript(t, 1)
	for part := range 2 {
		s.disk(0).closeAll()
		for range 8 {
			s.writeOpen(0, fmt.Sprint("log-", part), "a line\n")
			s.pass(time.Second)
		}
	}
	s.saveAtRest("model=1")
	s.expectEvidence("quiet")
}

func TestAFileThatIsAppendedToLeavesItsSave(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("model=1", "history=\x00")
	s.appendTo("history", "\x00")
	s.saveAtRest("model=2")
	s.expectGenerations(2, 1)
}

func TestAMemberThatCatchesUpWithTheLastSaveDoesNotGoBack(t *testing.T) {
	s := newScript(t, 2)
	s.write(1, "optim=1")
	for _, model := range []string{"model=1", "model=22"} {
		s.write(0, model)
		s.pass(30 * time.Millisecond)
	}
	s.pass(8 * time.Second)
	s.write(1, "optim=22")
	s.crash()
	s.expectFiles("model=22 optim=22", "model=22 optim=22")
}

func TestADeletedSaveThatCountedAsTwoComesBackWhole(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("last/model=1")
	s.saveAtRest("last/optim=1")
	s.disk(0).removeAll("last")
	s.crash()
	s.expectFiles("last/model=1 last/optim=1")
}

func TestASaveThatIsDeletedToMakeRoomComesBack(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("last/model=1")
	s.disk(0).removeAll("last")
	s.pass(time.Minute)
	s.crash()
	s.expectFiles("last/model=1")
}

func TestAnEmptyFolderOfTheNextSaveIsSetAside(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("step-1/model=1")
	s.disk(0).makeFolder("step-2")
	s.crash()
	s.expectFiles("step-1/model=1")
}

func TestAFileThatIsFoundOpenInANewFolderIsNotTakenForClosed(t *testing.T) {
	s := newScript(t, 2)
	s.write(0, "step-1/shard-0=1")
	s.write(1, "step-1/shard-1=1")
	s.expectAfterQuiet(1)
	s.write(0, "step-2/shard-0=2")
	s.writeOpen(1, "step-2/shard-1", "half")
	s.pass(time.Minute)
	s.expectGenerations(1)
	s.crash()
	s.expectFiles("step-1/shard-0=1 step-1/shard-1=1", "step-1/shard-0=1 step-1/shard-1=1")
}

func TestWhatAFaultHasLeftIsNoSaveToGoBackTo(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("a1=1", "b1=1")
	s.write(0, "a2=2", "b2=2", "a3=3")
	s.crash()
	s.write(0, "a4=4", "b4=4")
	s.crash()
	s.expectFile("b4", "4")
}

func TestASaveThatBeganBeforeSIGTERMIsJudgedAsAfterACrash(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("model=1", "optim=1")
	s.write(0, "model=2")
	s.pass(50 * time.Millisecond)
	s.interrupt(func() { s.write(0, "optim=h") }, 0)
	s.expectFiles("model=1 optim=1")
}

func TestWhatFollowsAMarkerWithNoPauseBelongsToItsSave(t *testing.T) {
	s := newScript(t, 1, withMarker)
	s.write(0, "model=1", "DONE=")
	s.pass(30 * time.Millisecond)
	s.saveAtRest("best=1")
	s.write(0, "model=2")
	s.crash()
	s.expectFiles("DONE= best=1 model=1")
}

func TestAFileThatIsClosedLongAfterItsMarkerBelongsToItsSave(t *testing.T) {
	s := newScript(t, 1, withMarker)
	s.writeOpen(0, "model", "\x00")
	s.saveAtRest("DONE=")
	s.disk(0).write("model", "end", true, false)
	s.pass(time.Second)
	s.lose(0)
	s.expectFiles("DONE= model=\x00end")
}

func TestADatabaseThatIsOpenedForEachChangeNeverGoesBack(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("study.db=SQLite format 3\x001")
	s.write(0, "study.db=SQLite format 3\x002")
	s.crash()
	s.expectFiles("study.db=SQLite format 3\x002")
}

func TestAnEventFileNeverHoldsASaveBack(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "events.out.tfevents.1=\x00")
	s.writeOpen(0, "events.out.tfevents.2", "\x00")
	s.saveAtRest("model=1")
	s.expectEvidence("quiet")
}

func TestAnOpenFileThatMayBeOfASaveStopsTheRest(t *testing.T) {
	_, half := archive(1)
	for name, open := range map[string]func(s *script){
		"it shows a cut": func(s *script) { s.writeOpen(0, "model.pt", half) },
		"its name has been renamed": func(s *script) {
			s.disk(0).write("tmp", "\x00", false, false)
			s.disk(0).rename("tmp", "model")
			s.pass(20 * time.Millisecond)
			s.writeOpen(0, "tmp", "\x00")
		},
		"it is young and grows": func(s *script) {
			for range 4 {
				s.writeOpen(0, "model", "\x00")
				s.pass(time.Second)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, 1)
			began := s.now
			s.write(0, "config={}")
			open(s)
			s.pass(began.Add(7 * time.Second).Sub(s.now))
			s.expectGenerations()
		})
	}
}

func TestADoubtIsNotClearedWhileTheSaveGoesOn(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("model=1", "optim=1", "status=done")
	s.write(0, "status=saving", "model=2")
	s.pass(time.Second)
	s.write(0, "optim=2", "status=done")
	s.pass(2 * time.Second)
	s.expectGenerations(1)
}

func TestASaveThatBeginsAsSIGTERMComesMustLackNothing(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("model=1", "optim=1")
	s.stubborn = true
	s.evict(s.pods[0], 28*time.Second)
	s.pass(2 * time.Millisecond)
	s.write(0, "model=2")
	s.endProgram(s.program(0), 143)
	s.awaitAttempt(1)
	s.expectFiles("model=1 optim=1")
}

func TestATemporaryFileIsNoNewName(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "model=1", "optim.tmp=1")
	s.disk(0).rename("optim.tmp", "optim")
	s.pass(8 * time.Second)
	s.saveAtRest("model=2", "optim.tmp=2")
	s.crash()
	s.expectFiles("model=1 optim=1")
}

func TestAFirstSaveThatEndsInTheMiddleOfTheSecondIsNoneToGoBackTo(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "model=1", "optim=1")
	s.pass(20 * time.Millisecond)
	s.saveAtRest("model=2")
	s.write(0, "optim=2")
	s.crash()
	s.expectFiles("model=2 optim=2")
}

// The only pause is within the second save, so the cycle that follows it makes a generation of two halves.
func TestASaveThatStallsRightAfterAnotherIsNotUndoneByACrash(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("model=1", "optim=1")
	s.write(0, "optim=2", "model=2")
	s.write(0, "optim=3")
	s.pass(400 * time.Millisecond)
	s.write(0, "model=3")
	s.pass(400 * time.Millisecond)
	s.crash()
	s.expectFiles("model=3 optim=3")
}

func TestWhatAFirstSaveWritesAfterItsLastRepeatGoesBack(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "meta=a")
	s.pass(50 * time.Millisecond)
	s.write(0, "meta=b")
	s.pass(20 * time.Millisecond)
	s.saveAtRest("model=1", "optim=1")
	s.write(0, "model=2")
	s.crash()
	s.expectFiles("meta=b model=1 optim=1")
}

func TestASavesNumberIsFoundBelowAFolderThatHasOne(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("run-7/s1/model=1", "run-7/s1/optim=1", "run-7/s2/model=2")
	s.write(0, "run-7/s2/optim=2")
	s.crash()
	s.expectFiles("run-7/s1/model=1 run-7/s1/optim=1 run-7/s2/model=2 run-7/s2/optim=2")
}

func TestTheRestOfAFirstSaveStaysWhenTheNextIsCut(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("model=1")
	s.write(0, "optim=1")
	s.pass(20 * time.Millisecond)
	_, half := archive(2)
	s.write(0, "model=2", "extra.pt="+half)
	s.crash()
	s.expectFile("optim", "1")
}

func TestAFileOfAMarkedSaveThatIsDeletedToMakeRoomComesBack(t *testing.T) {
	for _, log := range []bool{false, true} {
		s := newScript(t, 1, withMarker)
		if log {
			s.writeOpen(0, "trajectory", "\x00")
			s.pass(8 * time.Second)
		}
		s.saveAtRest("model=1", "optim=1", "DONE=1")
		s.disk(0).removeAll("model")
		s.crash()
		s.expectFile("model", "1")
	}
}

func TestAfterARestInDoubtAShortPauseEndsNoSave(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("model=1", "optim=1")
	s.saveAtRest("optim=2")
	for _, file := range []string{"model=3", "optim=3"} {
		s.write(0, file)
		s.pass(500 * time.Millisecond)
	}
	s.expectAfterQuiet(2)
	s.lose(0)
	s.expectFiles("model=3 optim=3")
}

func TestHalfAFirstSaveDoesNotComeBackOnceItsRestWasWritten(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("last/model=1")
	s.write(0, "last/optim=1")
	s.pass(time.Second)
	s.disk(0).removeAll("last")
	s.crash()
	s.expectFiles("")
}

func TestACutFileDoesNotGoBackBesideOneThatMayBeOfItsSave(t *testing.T) {
	first, _ := archive(1)
	_, half := archive(2)
	s := newScript(t, 1)
	s.saveAtRest("optim.pt=" + first)
	s.saveAtRest("model=1", "metrics=a")
	s.write(0, "metrics=b")
	s.pass(50 * time.Millisecond)
	s.write(0, "metrics=c", "model=2", "optim.pt="+half)
	s.crash()
	expect.Equal(t, s.disk(0).read()["optim.pt"], half)
}

func TestASaveThatHasHalfAFileAsAStreamIsNoneToGoBackTo(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "model=1")
	s.writeOpen(0, "index", "\x00")
	s.pass(12 * time.Second)
	s.disk(0).write("index", "1", true, false)
	s.pass(time.Second)
	s.disk(0).removeAll("index")
	s.write(0, "model=2")
	s.crash()
	s.expectFiles("model=2")
}

func TestAFileThatHangsBeforeTheFirstMarkerIsNoStream(t *testing.T) {
	s := newScript(t, 1, withMarker)
	s.writeOpen(0, "log", "a line\n")
	s.writeOpen(0, "model", "\x00")
	s.pass(10 * time.Second)
	s.writeOpen(0, "log", "another\n")
	s.pass(10 * time.Second)
	s.expectEvidence("logs")
	s.crash()
	expect.Equal(t, s.disk(0).read()["model"], "")
}

func TestAFirstMarkerThatHasWaitedDoesNotCoverADeletion(t *testing.T) {
	s := newScript(t, 1, withMarker)
	s.writeOpen(0, "trajectory", "\x00")
	s.write(0, "model=1", "optim=1", "DONE=1")
	s.pass(time.Second)
	s.disk(0).removeAll("model")
	s.crash()
	s.expectFiles("")
}

func TestWritesAreKeptWhileAProgramIsSlowToStop(t *testing.T) {
	s := newScript(t, 2)
	s.write(0, "model=1")
	s.pass(time.Second)
	s.interrupt(func() {
		s.pass(8 * time.Second)
		s.expectEvidence("crash")
	}, 1)
}

func TestADoubtIsNotClearedIfWhatItLackedHasComeAndGone(t *testing.T) {
	s := newScript(t, 1)
	s.saveAtRest("last/model=1", "last/optim=1")
	s.disk(0).removeAll("last")
	s.saveAtRest("last/model=2")
	s.write(0, "last/optim=2")
	s.pass(time.Second)
	s.disk(0).removeAll("last")
	s.write(0, "last/model=3")
	s.crash()
	s.pass(time.Second)
	s.expectFiles("last/model=3")
}

func TestAFileThatKeepsItsNameIsNoTemporaryOne(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "index=1")
	s.disk(0).rename("index", "index.bak")
	s.saveAtRest("model=2")
	s.write(0, "index=2")
	s.writeOpen(0, "young", "\x00")
	for range 10 {
		s.pass(50 * time.Millisecond)
		s.writeOpen(0, "young", "\x00")
	}
	s.disk(0).removeAll("young")
	s.write(0, "model=3")
	s.crash()
	s.expectFiles("index=2 index.bak=1 model=3")
}
