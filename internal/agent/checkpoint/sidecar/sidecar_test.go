package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

func TestATreeComesBackFromEachStore(t *testing.T) {
	servers.EachStore(t, func(t *testing.T, s store.Store) {
		j, then := newJob(t, 2, func(j *job) { j.store = s }), time.Unix(1e9, 123)
		p, large := j.pods[1], strings.Repeat("0123456789", protocol.PieceSize/4)
		for name, content := range map[string]string{"a b/large": large, "a b/\xff%#?\n": "odd", "empty": "", "locked/secret": "s"} {
			p.write(name, content)
		}
		expect.Error(t, errors.Join(os.Mkdir(p.file("nothing"), 0o711), os.Symlink("/nowhere", p.file("last")), os.Link(p.file("a b/large"), p.file("linked")),
			os.Chmod(p.file("locked/secret"), 0o400), os.Chtimes(p.file("empty"), then, then), os.Chtimes(p.file("locked"), then, then), os.Chmod(p.file("locked"), 0o500)), "")
		describe := func(p *pod) (all []string) {
			defer os.Chmod(p.file("locked"), 0o700) //nolint:errcheck // only so that the folder can be removed
			_ = fs.WalkDir(os.DirFS(p.directory), ".", func(name string, entry fs.DirEntry, _ error) error {
				if target, err := os.Readlink(p.file(name)); err == nil {
					all = append(all, name+" -> "+target)
				} else if info := expect.Must(entry.Info()); name != "." {
					content, _ := os.ReadFile(p.file(name))
					all = append(all, fmt.Sprint(name, info.Mode(), info.ModTime().UnixNano(), string(content) == large, string(content[:min(len(content), 9)])))
				}
				return nil
			})
			return all
		}
		j.succeed()
		want := describe(p)
		j.resize(1)
		j.start()
		expect.Equal(t, describe(j.pods[0]), want)
	})
}

// gated holds back the uploads of files until it is opened.
type gated struct {
	store.Store
	waiting atomic.Bool
	open    chan struct{}
}

func withGate(g *gated) func(*job) {
	return func(j *job) {
		g.Store, g.open = j.store, make(chan struct{})
		j.store = g
	}
}

func (g *gated) Put(ctx context.Context, key string, content *io.SectionReader, expected store.Version) error {
	if strings.Contains(key, "/data/") {
		g.waiting.Store(true)
		select {
		case <-g.open:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return g.Store.Put(ctx, key, content, expected)
}

// large is more than is read at once, so that an upload which is held back has yet to read some of it.
const large = (store.FirstStreams + 2) * protocol.PieceSize

func TestASaveThatIsOverwrittenOrRemovedDuringItsUploadArrivesWhole(t *testing.T) {
	t.Parallel()
	gate := &gated{}
	j := newJob(t, 1, withGate(gate), withRoomForCopies(10*large))
	p := j.pods[0]
	// On a busy machine, the pause between two large writes exceeds the quiet time. Renames keep the files in one save.
	outside := t.TempDir()
	files := map[string]string{"overwritten": strings.Repeat("a", large), "removed": strings.Repeat("b", large), "small": "c"}
	for name, content := range files {
		expect.Error(t, os.WriteFile(filepath.Join(outside, name), []byte(content), 0o644), "")
	}
	for name := range files {
		expect.Error(t, os.Rename(filepath.Join(outside, name), p.file(name)), "")
	}
	j.eventually("the upload", gate.waiting.Load)
	p.write("overwritten", "half")
	p.write("small", "")
	expect.Error(t, os.Remove(p.file("removed")), "")
	open := expect.Must(os.Create(p.file("open")))
	defer open.Close()
	close(gate.open)
	j.awaitGeneration(1)
	j.resize(1)
	j.start()
	j.expectFiles(fmt.Sprintf("overwritten=a*%d removed=b*%[1]d small=c", large))
}

func TestASaveThatIsLostToAFullDiskGivesAWarningUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(p *pod){
		"overwritten": func(p *pod) { p.write("model", "half") },
		"removed":     func(p *pod) { expect.Must(0, os.Remove(p.file("model"))) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gate := &gated{}
			var ballast string
			j := newJob(t, 1, withGate(gate), withRoomForCopies(2*large), func(j *job) {
				ballast = filepath.Join(j.stateHome, "ballast")
				expect.Error(t, os.WriteFile(ballast, make([]byte, 2*large*9/10), 0o600), "")
			})
			j.pods[0].write("model", strings.Repeat("a", large))
			j.eventually("the upload", gate.waiting.Load)
			spoil(j.pods[0])
			j.awaitWarning("rank 0: some files could not be kept for their upload")
			expect.Error(t, os.Remove(ballast), "")
			close(gate.open)
			j.eventually("the warning to go", func() bool {
				_, warnings := j.status()
				return !strings.Contains(warnings, "could not be kept")
			})
		})
	}
}

func TestARestartTakesTheLastSaveFromTheBytesThatAreHeld(t *testing.T) {
	t.Parallel()
	gate := &gated{}
	j := newJob(t, 1, withGate(gate), withRoomForCopies(10*large))
	p := j.pods[0]
	p.write("model", strings.Repeat("a", large))
	p.write("kept.ignored", "1")
	j.eventually("the upload", gate.waiting.Load)
	p.write("model", "half")
	notice := j.crash()
	expect.Equal(t, notice.Resumed && strings.HasSuffix(notice.Origin, "model of rank 0 was in no whole save, and has been set aside"), true)
	j.expectFiles(fmt.Sprint("kept.ignored=1 model=a*", large))
	close(gate.open)
	j.awaitGeneration(1)
	j.resize(1)
	j.start()
	j.expectFiles(fmt.Sprint("model=a*", large))
}

// Whatever the sidecar has time to see of a program that never rests, each generation is the folder as it was in a pause.
// That is a whole save, unless a busy disk has made the program pause within one.
func TestAProgramThatNeverRestsIsKeptOnlyInItsPauses(t *testing.T) {
	t.Parallel()
	for name, suffix := range map[string]string{"in place": "", "renamed": ".tmp"} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, 1, func(j *job) { j.Keep = 1000 })
			p := j.pods[0]
			var inPauses []string
			for step := 0; len(expect.Must(j.place().Numbers(t.Context()))) < 8; step++ {
				began := time.Now()
				var states []string
				for name, size := range map[string]int{"model": 300 << 10, "optim": 100} {
					p.write(name+suffix, strings.Repeat(string(rune('a'+step%26)), size))
					states = append(states, p.files())
					if suffix != "" {
						expect.Must(0, os.Rename(p.file(name+suffix), p.file(name)))
						states = append(states, p.files())
					}
					// That is no pause, and yet long enough for a poll to come by.
					time.Sleep(detect.Pause / 4)
				}
				if wasHeldUp := time.Since(began) >= detect.Pause-detect.ClockTick; wasHeldUp {
					inPauses = append(inPauses, states...)
				}
				inPauses = append(inPauses, fmt.Sprintf("model=%c*307200 optim=%[1]c*100", 'a'+step%26))
				time.Sleep(time.Duration(step%7) * 50 * time.Millisecond)
			}
			for _, number := range expect.Must(j.place().Numbers(t.Context())) {
				reader := &pod{directory: t.TempDir()}
				g := expect.Must(j.place().Generation(t.Context(), number))
				expect.Error(t, j.place().Download(t.Context(), expect.Must(os.OpenRoot(reader.directory)), g.Entries), "")
				if files := reader.files(); !slices.Contains(inPauses, files) {
					t.Errorf("generation %d has %s, and the program paused only with %q", number, files, inPauses)
				}
			}
		})
	}
}

func TestAFolderThatRank0RenamesHasEveryRanksPart(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	for step := 1; step <= 2; step++ {
		for rank, p := range j.pods {
			p.write(fmt.Sprint("tmp/part-", rank), fmt.Sprint(step))
		}
		time.Sleep(100 * time.Millisecond)
		expect.Error(t, errors.Join(os.Rename(j.pods[0].file("tmp"), j.pods[0].file(fmt.Sprint("step", step))), os.RemoveAll(j.pods[0].file(fmt.Sprint("step", step-1)))), "")
		j.awaitGeneration(step)
	}
	j.eventually("rank 1's disk to follow", func() bool { return j.pods[1].files() == "step2/part-1=2 tmp/" })
	j.crash()
	j.expectFiles("step2/part-0=2 step2/part-1=2", "step2/part-0=2 step2/part-1=2")
}

func TestLogsStayWholeAndEventFilesAreNeverCutBack(t *testing.T) {
	t.Parallel()
	j := newJob(t, 1)
	p := j.pods[0]
	add := func(name, line string) {
		file := expect.Must(os.OpenFile(p.file(name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644))
		expect.Must(file.WriteString(line))
		expect.Error(t, file.Close(), "")
	}
	p.write("model", "1")
	for report, _ := j.status(); report.Generation == 0; report, _ = j.status() {
		add("history", "\n")
		time.Sleep(50 * time.Millisecond)
	}
	add("events.out.tfevents.1", "a")
	whole := p.files()
	j.crash()
	j.expectFiles(whole)

	add("history", "+\n")
	add("events.out.tfevents.1", "b")
	p.write("model", "")
	j.crash()
	j.expectFiles(strings.Replace(whole, "=a ", "=ab ", 1))
}

// Programs open a file again to sync it, and copying tools set its times. Neither writes to it.
func TestAFileThatIsTouchedJustAfterItsWriteIsSaved(t *testing.T) {
	t.Parallel()
	for name, touch := range map[string]func(file string) error{
		"opened again": func(file string) error { return expect.Must(os.OpenFile(file, os.O_RDWR, 0)).Close() },
		// That goes on for long enough to fall between two looks at the file.
		"given a time": func(file string) (err error) {
			for began := time.Now(); time.Since(began) < 10*time.Millisecond && err == nil; {
				err = os.Chtimes(file, began, time.Now().Add(-time.Hour))
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, 1)
			p := j.pods[0]
			for i := range 100 {
				part := fmt.Sprint("part-", i)
				p.write(part, "whole")
				expect.Error(t, touch(p.file(part)), "")
			}
			whole := p.files()
			j.eventually("a generation with all parts", func() bool {
				g, _, _ := j.place().Newest(t.Context(), func(*checkpoint.Generation) error { return nil })
				return g != nil && len(g.Entries) == 100
			})
			j.resize(1)
			j.start()
			j.expectFiles(whole)
		})
	}
}

func TestWhatIsWrittenThroughAMappingIsSaved(t *testing.T) {
	t.Parallel()
	j := newJob(t, 1)
	j.pods[0].write("array", "0000")
	j.awaitGeneration(1)
	file := expect.Must(os.OpenFile(j.pods[0].file("array"), os.O_RDWR, 0))
	mapped := expect.Must(syscall.Mmap(int(file.Fd()), 0, 4, syscall.PROT_WRITE, syscall.MAP_SHARED))
	copy(mapped, "1111")
	expect.Error(t, errors.Join(file.Close(), syscall.Munmap(mapped)), "")
	j.awaitGeneration(2)
	j.resize(1)
	j.start()
	j.expectFiles("array=1111")
}

func TestAChmodOfACopyDoesNotMakeItOnesOwn(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.pods[0].write("last", "1")
	j.awaitGeneration(1)
	j.crash()
	expect.Error(t, os.Chmod(j.pods[1].file("last"), 0o666), "")
	j.pods[0].write("last", "22")
	j.awaitGeneration(2)
	j.crash()
	j.expectFiles("last=22", "last=22")
}

func TestASidecarThatIsRestartedGoesOn(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.pods[1].write("model", "1")
	j.awaitGeneration(1)
	for rank := range j.pods {
		j.pods[rank].kill()
		j.pods[1].write("model", fmt.Sprint("2", rank))
		j.startSidecar(rank)
		j.say(j.pods[rank], protocol.ProgramRunning)
		j.awaitGeneration(2 + rank)
	}
	j.resize(1)
	j.start()
	j.expectFiles("model=21")
}

func TestFilesOfAnotherUserAreHeldAndComeBackWithTheirOwner(t *testing.T) {
	t.Parallel()
	gate := &gated{}
	j := newJob(t, 1, withGate(gate), withRoomForCopies(10*large))
	p := j.pods[0]
	p.write("model.tmp", strings.Repeat("a", large))
	expect.Error(t, errors.Join(os.Chown(p.file("model.tmp"), 1000, 2000), os.Chmod(p.file("model.tmp"), 0o700|fs.ModeSetuid), os.Rename(p.file("model.tmp"), p.file("model"))), "")
	j.eventually("the upload", gate.waiting.Load)
	close(gate.open)
	j.succeed()
	j.resize(1)
	j.start()
	stat := expect.Must(os.Stat(j.pods[0].file("model"))).Sys().(*syscall.Stat_t)
	expect.Equal(t, []uint32{stat.Uid, stat.Gid, stat.Mode & 0o7777}, []uint32{1000, 2000, 0o700})
}

func TestAProgramThatReadsNothingIsToldThatItDidNotResume(t *testing.T) {
	t.Parallel()
	for _, loads := range []bool{false, true} {
		j := newJob(t, 2)
		j.pods[0].write("model", "good")
		j.awaitGeneration(1)
		j.crash()
		if loads {
			expect.Must(os.ReadFile(j.pods[1].file("model")))
		}
		j.pods[0].write("model", "0")
		j.awaitGeneration(2)
		report, warnings := j.status()
		expect.Equal(t, strings.HasPrefix(warnings, "the program did not resume"), !loads)
		expect.Equal(t, report.BeganAfresh.IsZero(), loads)
	}
}

func TestAWriterWaitsForTheUploadOnceASaveHasBeenLostForLackOfRoom(t *testing.T) {
	t.Parallel()
	gate := &gated{}
	j := newJob(t, 1, withGate(gate), withRoomForCopies(large))
	p := j.pods[0]
	p.write("model", strings.Repeat("a", large))
	j.eventually("the upload", gate.waiting.Load)
	p.write("model", strings.Repeat("b", large))
	j.awaitWarning("some files could not be kept")
	// The second save comes to rest, and its upload waits behind the gate as well.
	time.Sleep(3 * time.Second)
	time.AfterFunc(2*time.Second, func() { close(gate.open) })
	p.write("model", "")
	j.awaitGeneration(1)
	expect.Equal(t, expect.Must(j.place().Generation(t.Context(), 1)).Entries[0].Size, large)
	j.eventually("the wait to be reported", func() bool {
		report, _ := j.status()
		return report.HeldBack >= time.Second
	})
}

func TestACheckpointOfRelease4af02a2IsContinued(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	expect.Error(t, os.CopyFS(folder, os.DirFS(servers.Root()+"/test/formats/testdata/4af02a2/checkpoint")), "")
	j := newJob(t, 3, func(j *job) { j.store = expect.Must(volume.OpenFolder(folder)) })
	const files = "config.json={} empty= last= odd \xff=odd state=of rank %d step-2/shard-0=two0 step-2/shard-1=two1"
	j.expectFiles(fmt.Sprintf(files, 0), fmt.Sprintf(files, 1), fmt.Sprintf(files, 0))
	j.pods[2].write("step-3/shard-2", "three")
	j.succeed()
	j.eventually("the pruning", func() bool { return len(expect.Must(j.place().Numbers(t.Context()))) == 2 })
	j.resize(1)
	j.start()
	j.expectFiles(fmt.Sprintf(files, 0) + " step-3/shard-2=three")
}

func TestACheckpointOfRelease80220c9IsContinuedAndItsPinRolledBackTo(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	expect.Error(t, os.CopyFS(folder+"/ns/job", os.DirFS(servers.Root()+"/test/formats/testdata/80220c9/store/checkpoints/train")), "")
	j := newJob(t, 2, func(j *job) { j.store, j.mayInherit = expect.Must(volume.OpenFolder(folder)), true })
	restored := j.pods[0].volume()
	expect.Equal(t, len(restored) > 0, true)
	j.pods[1].write("new", "file")
	j.succeed()
	j.resize(1)
	j.start()
	restored["new"] = "file"
	expect.Equal(t, j.pods[0].volume(), restored)

	j.pods[0].kill()
	rollback := expect.Must(j.place().PrepareRollback(t.Context(), protocol.RollbackTarget{Choice: location.Choice{Pin: "first"}}))
	expect.Error(t, rollback.Commit(t.Context(), j.place()), "")
	j.resize(1)
	expect.Equal(t, strings.Contains(j.start().Origin, "a copy of generation 1"), true)
	expect.Equal(t, len(j.pods[0].volume()), len(restored)-1)
}

func TestAFullStoreKeepsItsLastGeneration(t *testing.T) {
	t.Parallel()
	disk := newDisk(t, 1<<20)
	j := newJob(t, 1, func(j *job) { j.store = expect.Must(volume.OpenFolder(disk)) })
	j.pods[0].write("model", "small")
	j.awaitGeneration(1)
	j.pods[0].write("model", strings.Repeat("large", 1<<20))
	j.awaitWarning("no space left on device")
	j.resize(1)
	j.start()
	j.expectFiles("model=small")
}

func TestAProgramThatFillsItsDiskIsRestoredAllTheSame(t *testing.T) {
	t.Parallel()
	disk := newDisk(t, 1<<20)
	j := newJob(t, 2, func(j *job) { j.home = disk })
	j.pods[0].write("model", "whole")
	j.awaitGeneration(1)
	expect.Equal(t, errors.Is(os.WriteFile(j.pods[0].file("model"), make([]byte, 2<<20), 0o644), syscall.ENOSPC), true)
	j.crash()
	j.expectFiles("model=whole", "model=whole")
}

func TestMoreFilesThanTheMemoryAllowsAreRefusedUntilTheyAreFewer(t *testing.T) {
	t.Parallel()
	j := newJob(t, 1, func(j *job) { j.memory = 1 })
	p := j.pods[0]
	count := j.memory.Entries()
	for _, folder := range []string{"old", "new"} {
		for i := range count * 3 / 4 {
			p.write(fmt.Sprint(folder, "/", i), folder)
		}
	}
	j.awaitWarning("set jobwire.io/agent-resources to memory=384Mi")
	expect.Error(t, os.RemoveAll(p.file("old")), "")
	j.succeed()
	want := p.files()
	j.resize(1)
	j.start()
	j.expectFiles(want)
}

func TestNothingIsResumedAfterACrashBeforeAnySave(t *testing.T) {
	t.Parallel()
	expect.Equal(t, newJob(t, 2).crash().Resumed, false)
}
