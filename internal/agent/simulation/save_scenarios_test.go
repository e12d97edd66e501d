package simulation

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
)

// sized returns a content that is too large to be written in one piece.
func sized(word string) string { return word + strings.Repeat(".", 40-len(word)) }

// expectFile checks the start of one file of each rank.
func (s *script) expectFile(name, want string) {
	s.Helper()
	for rank := range s.sharers {
		content, there := s.disk(rank).contents()[name]
		if !there {
			content = "absent"
		}
		expect.Equal(s, strings.TrimRight(content, "."), want)
	}
}

func TestFilesThatAreRewrittenEachSecondAreKept(t *testing.T) {
	s := newScript(t, 1)
	for step := range 4 {
		s.write(0, fmt.Sprint("model=", step), fmt.Sprint("optim=", step))
		s.pass(900 * time.Millisecond)
	}
	s.write(0, "model=4")
	s.crash()
	s.expectFiles("model=3 optim=3")
	s.expectAfterQuiet(4)
	s.expectEvidence("cycle")
}

func TestAnExplicitQuietTimeTurnsCyclesOff(t *testing.T) {
	s := newScript(t, 1, func(j *job) { j.checkpoint.Auto = false })
	for step := range 15 {
		s.write(0, fmt.Sprint("model=", step))
		s.pass(time.Second)
	}
	s.expectGenerations()
	s.expectAfterQuiet(1)
	s.expectEvidence("quiet")
	s.expectWarning("")
}

func TestAFileThatTakesLongToWriteIsNoConcern(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "config={}", "model=whole")
	s.expectAfterQuiet(1)
	s.write(0, "config={}")
	for range 90 {
		s.writeOpen(0, "model", "\x00")
		s.pass(time.Second)
		s.expectWarning("")
	}
	s.expectGenerations(1)
	s.pass(11 * time.Second)
	s.expectWarning("no generation is saved: rank 0 has left model open for writing; close it after each save")
	s.disk(0).closeAll()
	s.expectAfterQuiet(2)
}

func TestARankThatHangsBeforeItsWriteLeavesTheSaveInDoubt(t *testing.T) {
	s := newScript(t, 2)
	s.write(0, "shard-0=1")
	s.write(1, "shard-1=1")
	s.expectAfterQuiet(1)
	s.write(0, "shard-0=2")
	s.pass(14 * time.Second)
	s.expectWarning("no generation is saved: the last save is in doubt: it lacks shard-# of rank 1, which the save before had")
	s.crash()
	s.expectFiles("shard-0=1 shard-1=1", "shard-0=1 shard-1=1")

	// Which files the save had outlives the attempt, and all its pods.
	s.lose(0)
	s.write(0, "shard-0=2")
	s.expectAfterQuiet(1)

	// The same again clears the doubt.
	s.crash()
	s.write(0, "shard-0=2")
	s.expectAfterQuiet(2)
}

func TestALaterSaveOfTheSamePathsClearsTheDoubt(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "model=1", "copy=1")
	s.expectAfterQuiet(1)
	s.write(0, "model=2")
	s.expectAfterQuiet(1)
	s.write(0, "model=3")
	s.expectAfterQuiet(3)
	s.expectWarning("")
}

func TestAFileThatADyingWriterClosesIsNotSaved(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "model="+sized("whole"))
	s.expectAfterQuiet(1)
	for _, half := range []string{"half", sized("nearly whole")[:39]} {
		s.writeOpen(0, "model", half)
		s.pass(8 * time.Second)
		s.disk(0).closeAll()
		// A launcher outlives the writer.
		s.pass(3 * time.Second)
		s.crash()
		s.expectFile("model", "whole")
	}
}

func TestAPauseInEachSaveIsLearnedFromTheFirst(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "model=1")
	s.pass(8 * time.Second)
	s.write(0, "optim=1")
	s.pass(20 * time.Second)
	s.write(0, "model=2")
	s.pass(8 * time.Second)
	s.crash()
	s.expectFiles("model=1 optim=1")
}

func TestMetricsThatAreRewrittenProveNothingAboutTheModel(t *testing.T) {
	s := newScript(t, 1)
	metrics := func(seconds int) {
		for range 2 * seconds {
			s.write(0, "metrics=m")
			s.pass(500 * time.Millisecond)
		}
	}
	for step := range 3 {
		metrics(7)
		s.write(0, "model="+sized(fmt.Sprint(step)))
		if step < 2 {
			s.write(0, "optim="+sized(fmt.Sprint(step)))
		}
		s.pass(400 * time.Millisecond)
	}
	s.crash()
	s.expectFile("model", "1")
	s.expectFile("optim", "1")
}

func TestLogsHoldNothingBack(t *testing.T) {
	s := newScript(t, 1)
	for second := range 8 {
		s.writeOpen(0, "train.log", "\n")
		s.appendTo("history.jsonl", "\n")
		if second == 1 {
			s.write(0, "model=1")
		}
		s.pass(time.Second)
	}
	s.expectGenerations(1)
	// Only logs have changed since the save, so they stay whole.
	const whole = "history.jsonl=\n\n\n\n\n\n\n\n model=1 train.log=\n\n\n\n\n\n\n\n"
	s.crash()
	s.expectFiles(whole)

	// With half a save, they return to the last whole one.
	s.appendTo("history.jsonl", "+")
	s.writeOpen(0, "model", "")
	s.crash()
	s.expectFiles(whole)
}

func TestLogsAreUploadedEachMinuteAndPushNoSaveOut(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "model=1")
	s.expectAfterQuiet(1)
	s.write(0, "model=2")
	s.expectAfterQuiet(2)
	for range 180 {
		s.writeOpen(0, "train.log", ".")
		s.pass(time.Second)
	}
	s.expectGenerations(5, 2, 1)
	s.lose(0)
	expect.Equal(t, len(s.disk(0).contents()["train.log"]) > 120, true)
}

func TestEventFilesReachNewPodsAndAreNeverCutBack(t *testing.T) {
	const events = "runs/events.out.tfevents.1.host"
	s := newScript(t, 2)
	s.writeOpen(0, events, "a")
	s.pass(time.Minute)
	s.writeOpen(0, events, "b")
	s.writeOpen(0, "model.pt", "PK\x03\x04half")
	s.crash()
	s.expectFiles(events+"=ab", "")
	s.expectResumed(false)
	s.pass(time.Minute)
	s.lose(1)
	s.expectFiles(events+"=ab", events+"=ab")
	s.expectResumed(false)
}

func TestAProgramThatSavesByAppendingResumes(t *testing.T) {
	s := newScript(t, 1)
	for generation := range 3 {
		s.appendTo("done", "x")
		s.expectAfterQuiet(generation + 1)
	}
	s.lose(0)
	s.expectFiles("done=xxx")
	s.expectResumed(true)
}

func TestADatabaseThatStaysOpenIsSavedWithItsJournal(t *testing.T) {
	const database = "SQLite format 3\x00"
	s := newScript(t, 1)
	s.writeOpen(0, "study.db", database)
	for range 50 {
		s.writeOpen(0, "study.db-wal", "c")
		s.pass(time.Second)
		s.expectWarning("")
	}
	s.lose(0)
	s.expectResumed(true)
	s.expectFile("study.db", database)
	expect.Equal(t, len(s.disk(0).contents()["study.db-wal"]) >= 40, true)
}

func TestAFolderThatOneRenamesIsRenamedForAll(t *testing.T) {
	s := newScript(t, 2)
	s.store.refuses = refusesEverything
	for step := range 2 {
		s.write(0, fmt.Sprint("tmp/a=", step))
		s.write(1, fmt.Sprint("tmp/b=", step))
		s.disk(0).rename("tmp", fmt.Sprint("step", step))
		s.expectAfterQuiet(0)
	}
	// It reaches the others' disks only once a generation exists.
	expect.Equal(t, s.disk(1).String(), "tmp/b=1")
	s.store.refuses = refusesNothing
	s.expectAfterQuiet(1)
	expect.Equal(t, s.disk(1).String(), "step1/b=1 tmp/")
	s.crash()
	s.expectFiles("step0/a=0 step0/b=0 step1/a=1 step1/b=1", "step0/a=0 step0/b=0 step1/a=1 step1/b=1")
}

func TestWhatOneDeletesIsDeletedForAllThoughNoGenerationHeldIt(t *testing.T) {
	s := newScript(t, 2)
	s.store.refuses = refusesEverything
	for step := range 3 {
		s.write(0, fmt.Sprint(step, "/a="))
		s.write(1, fmt.Sprint(step, "/b="))
		s.disk(0).removeAll(fmt.Sprint(step - 1))
		s.expectAfterQuiet(0)
	}
	s.store.refuses = refusesNothing
	s.expectAfterQuiet(1)
	s.expectFiles("2/a=", "2/b=")
	s.crash()
	s.expectFiles("2/a= 2/b=", "2/a= 2/b=")
}

func TestADeletionAloneMakesNoGenerationAndSparesWhatIsWrittenAfterIt(t *testing.T) {
	s := newScript(t, 2)
	s.write(0, "d/a=")
	s.write(1, "d/b=", "d/c=")
	s.expectAfterQuiet(1)
	s.disk(0).removeAll("d")
	s.expectAfterQuiet(1)
	s.write(1, "d/c=new")
	s.succeed()
	s.awaitEnd()
	_, files, _ := s.store.read(2)
	expect.Equal(t, files, map[string]string{"d/c": "new"})
}

func TestMembersThatEachRenameTheirOwnKeepTheirOwn(t *testing.T) {
	s := newScript(t, 2)
	for step := range 3 {
		for rank := range 2 {
			s.write(rank, fmt.Sprint("tmp/state=", rank, "@", step))
			s.disk(rank).removeAll("last")
			s.disk(rank).rename("tmp", "last")
		}
		s.pass(7 * time.Second)
	}
	s.lose(1)
	s.expectFiles("last/state=0@2", "last/state=1@2")
}

func TestAPathThatOnlySomeWriteAgain(t *testing.T) {
	for inStep, want := range map[bool]string{true: "last=3", false: "last=0"} {
		s := newScript(t, 2, func(j *job) { j.checkpoint.InStep = inStep })
		s.write(1, "last=0")
		for step := range 4 {
			s.write(0, fmt.Sprint("last=", step))
			s.pass(7 * time.Second)
		}
		expect.Equal(t, strings.HasPrefix(s.warnings(), "rank 0 has written last again and rank 1 has not"), !inStep)
		s.crash()
		s.expectFiles("last=3", want)
	}
}

func TestAMarkerOutranksQuietAndWaitsForOpenFiles(t *testing.T) {
	s := newScript(t, 2, withMarker)
	s.write(0, "a=1")
	s.expectAfterQuiet(0)
	s.writeOpen(1, "b", "1")
	s.write(0, "DONE=")
	s.pass(4 * time.Second)
	s.expectGenerations()
	s.disk(1).write("b", "", true, false)
	s.pass(time.Second)
	s.expectGenerations(1)
	s.expectEvidence("marker")
}

func TestAnUnmarkedSaveCountsAfterAnInterruptionOnlyWithTheMarkedShape(t *testing.T) {
	s := newScript(t, 1, withMarker)
	s.write(0, "model=1", "optim=1", "DONE=")
	s.pass(time.Second)
	s.interrupt(func() { s.write(0, "model=2") }, 0)
	s.expectFiles("DONE= model=1 optim=1")
	s.interrupt(func() { s.write(0, "model=2", "optim=2") }, 1)
	s.expectFiles("DONE= model=1 optim=1")
	s.interrupt(func() { s.write(0, "model=2", "optim=2") }, 0)
	s.expectFiles("DONE= model=2 optim=2")
}

func TestAMistypedMarkerIsNamedAndItsFilesAreSetAside(t *testing.T) {
	s := newScript(t, 1, withMarker, func(j *job) { j.maxRestarts = 1 })
	s.write(0, "model=1", "done=")
	s.pass(14 * time.Second)
	s.expectWarning("no generation is saved: no DONE has been written after the files; the program writes done, so jobwire.io/checkpoint-when may have to be marker:done")
	s.crash()
	s.expectFiles("")
	expect.Equal(t, s.pods[0].wrapper.notice.Origin, "attempt 1 starts with no save; 2 files were in no whole save, such as done of rank 0, and have been set aside")

	// The job ends before there is a generation, so both attempts' files go to the store.
	s.write(0, "model=2")
	s.endProgram(s.program(0), 1)
	s.awaitEnd()
	s.expectGenerations()
	place := s.store.inspect()
	var found []string
	for _, name := range expect.Must(place.UnverifiedNames(context.Background())) {
		for _, e := range expect.Must(place.Unverified(name).Generation(context.Background(), 1)).Entries {
			found = append(found, name+": "+e.Path+"="+expect.Must(s.store.content(checkpointKey+"unverified/"+name+"/", e)))
		}
	}
	expect.Equal(t, found, []string{"e-attempt-0-rank-0: done=", "e-attempt-0-rank-0: model=1", "e-attempt-1-rank-0: model=2"})
}

func TestAKnownFormatNeedsNoQuiet(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "checkpoint-1/config.json={}")
	s.expectAfterQuiet(0)
	s.write(0, "checkpoint-1/model.safetensors=w", "checkpoint-1/training_args.bin=a", "checkpoint-1/rng_state.pth=r", "checkpoint-1/trainer_state.json={}")
	s.pass(450 * time.Millisecond)
	s.expectGenerations(1)
	s.expectEvidence("format")
}

func TestSuccessSavesEverything(t *testing.T) {
	s := newScript(t, 1)
	s.write(0, "checkpoint-500/training_args.bin=a", "old.pt=PK")
	s.disk(0).makeFolder("empty-1")
	s.succeed()
	s.awaitEnd()
	s.expectEvidence("success")
	g, _, _ := s.store.read(1)
	expect.Equal(t, len(g.Entries), 4)
}

func TestASaveOnSIGTERM(t *testing.T) {
	for name, c := range map[string]struct {
		save func(*script)
		code int
		want string
	}{
		"all exit 0": {func(s *script) { s.write(0, "model="+sized("new"), "optim="+sized("new")) }, 0, "new"},
		"a launcher exits 1": {func(s *script) {
			s.writeOpen(0, "model", "new")
			s.pass(40 * time.Second)
			s.disk(0).write("model", sized("")[3:], true, false)
			s.write(0, "optim="+sized("new"))
		}, 1, "new"},
		"a file shows a cut": {func(s *script) { s.write(0, "model="+sized("new"), "optim="+sized("new"), "more.pt=PK\x03\x04") }, 1, "old"},
		"it is killed": {func(s *script) {
			s.write(0, "model="+sized("new"), "optim="+sized("new"))
			s.pods[0].wrapper.state.Killed = true
		}, 137, "old"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, 2)
			// The save on SIGTERM has no sample.
			s.write(0, "model="+sized("old"), "optim="+sized("old"), "sample=")
			s.expectAfterQuiet(1)
			s.interrupt(func() { c.save(s) }, c.code)
			s.expectFile("model", c.want)
			s.expectFile("optim", c.want)
		})
	}
}

func TestARestoreThatWouldPassTheStorageLimitIsWarnedOf(t *testing.T) {
	for own, warns := range map[bool]bool{false: true, true: false} {
		s := newScript(t, 3, func(j *job) { j.checkpoint.StorageLimit, j.checkpoint.Own = 100, own })
		for rank := range 3 {
			s.write(rank, fmt.Sprint("shard-", rank, "=", sized("")))
		}
		s.expectAfterQuiet(1)
		expect.Equal(t, strings.Contains(s.warnings(), "set jobwire.io/checkpoint-restore: own"), warns)
	}
}
