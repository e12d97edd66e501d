package keeper

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/group"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

// trial is a job of two members in its first attempt.
type trial struct {
	*testing.T
	*world
	*bucket
	// before runs ahead of each request, and may fail it.
	before func(request string) error
}

func newTrial(t *testing.T, change func(*world)) *trial {
	t.Helper()
	b := &bucket{objects: map[string][]byte{}}
	tr := &trial{T: t, world: newWorld(t.TempDir(), b), bucket: b, before: func(string) error { return nil }}
	tr.faults = func(*pod) around {
		return func(request string, do func() error) error {
			if err := tr.before(request); err != nil {
				return err
			}
			return do()
		}
	}
	if change != nil {
		change(tr.world)
	}
	tr.resize(2)
	tr.start()
	return tr
}

func (t *trial) start() {
	t.Helper()
	t.ask()
	if t.pass(0); !t.released() {
		t.Fatal(t.trouble)
	}
}

func (t *trial) crash() {
	t.Helper()
	t.allSay(protocol.ProgramFailed, false)
	t.start()
}

// expectAfterQuiet checks the newest generation's number.
func (t *trial) expectAfterQuiet(generation int) {
	t.Helper()
	t.pass(10 * time.Second)
	expect.Equal(t, t.report.Generation, generation)
}

func (t *trial) expectFiles(want ...string) {
	t.Helper()
	var got []string
	for _, p := range t.pods {
		got = append(got, p.files())
	}
	expect.Equal(t, got, want)
}

func storeIsAway(request string) error {
	if strings.HasPrefix(request, "call") {
		return nil
	}
	return errFault
}

func TestATreeComesBackFromEachStore(t *testing.T) {
	servers.EachStore(t, func(t *testing.T, s store.Store) {
		tr, then := newTrial(t, func(w *world) { w.store = s }), time.Unix(1e9, 123)
		p, large := tr.pods[1], strings.Repeat("0123456789", checkpoint.PieceSize/4)
		for name, content := range map[string]string{"a b/large": large, "a b/\xff%#?\n": "odd", "empty": "", "locked/secret": "s"} {
			p.write(name, content)
		}
		expect.Error(t, errors.Join(os.Mkdir(p.file("nothing"), 0o711), os.Symlink("/nowhere", p.file("last")), os.Chmod(p.file("locked/secret"), 0o400),
			os.Chtimes(p.file("empty"), then, then), os.Chtimes(p.file("locked"), then, then), os.Chmod(p.file("locked"), 0o500)), "")
		describe := func(p *pod) (all []string) {
			defer os.Chmod(p.file("locked"), 0o700) //nolint:errcheck // only so that the folder can be removed
			_ = fs.WalkDir(os.DirFS(p.path), ".", func(name string, entry fs.DirEntry, _ error) error {
				if target, err := os.Readlink(p.file(name)); err == nil {
					all = append(all, name+" -> "+target)
				} else if info := expect.Must(entry.Info()); name != "." {
					all = append(all, fmt.Sprint(name, info.Mode(), info.ModTime().UnixNano()))
				}
				return nil
			})
			return append(all, p.files())
		}
		tr.expectAfterQuiet(1)
		want := describe(p)
		tr.resize(1)
		tr.start()
		expect.Equal(t, fmt.Sprint(describe(tr.pods[0])) == fmt.Sprint(want), true)
	})
}

func TestWhatMakesNoGeneration(t *testing.T) {
	tr := newTrial(t, nil)
	tr.pods[0].write("train.log", "ignored")
	expect.Error(t, os.Mkdir(tr.pods[0].file("empty"), 0o755), "")
	tr.expectAfterQuiet(0)

	open := expect.Must(os.Create(tr.pods[1].file("model")))
	tr.expectAfterQuiet(0)
	tr.pass(2 * time.Minute)
	expect.Equal(t, tr.trouble, "no generation is saved: rank 1: /checkpoints/model is open for writing; close it, or name it in jobwire.io/checkpoint-ignore")
	open.Close()
	tr.expectAfterQuiet(1)
	expect.Equal(t, tr.trouble, "")

	expect.Error(t, os.Remove(tr.pods[1].file("model")), "")
	tr.expectAfterQuiet(1)

	for i := range 70 {
		tr.pods[0].write("metrics", strings.Repeat(".", i))
		tr.pass(time.Second)
	}
	expect.Equal(t, tr.trouble, "no generation is saved: rank 0: /checkpoints/metrics is never quiet for 5s; name it in jobwire.io/checkpoint-ignore, or change jobwire.io/checkpoint-when")
	tr.crash()
	tr.expectFiles("empty/ model= train.log=ignored", "empty/ model=")
}

func TestAMarkerReplacesTheQuietTime(t *testing.T) {
	tr := newTrial(t, func(w *world) { w.Quiet, w.Marker = 0, "DONE" })
	tr.pods[1].write("shard", "1")
	tr.expectAfterQuiet(0)
	tr.pods[0].write("DONE", "")
	tr.pass(0)
	expect.Equal(t, tr.report.Generation, 1)
	tr.pods[1].write("shard", "22")
	tr.expectAfterQuiet(1)
}

func TestTheLastGeneration(t *testing.T) {
	for name, c := range map[string]struct {
		files       string
		states      [2]protocol.ProgramState
		interrupted bool
		want        int
	}{
		"all succeeded":         {"model", [2]protocol.ProgramState{protocol.ProgramSucceeded, protocol.ProgramSucceeded}, false, 1},
		"all quit":              {"model", [2]protocol.ProgramState{protocol.ProgramQuit, protocol.ProgramSucceeded}, true, 1},
		"all quit, for a stall": {"model", [2]protocol.ProgramState{protocol.ProgramQuit, protocol.ProgramQuit}, false, 0},
		"one was killed":        {"model", [2]protocol.ProgramState{protocol.ProgramQuit, protocol.ProgramFailed}, true, 0},
		"its format proves it":  {"__0_0.distcp .metadata", [2]protocol.ProgramState{protocol.ProgramFailed, protocol.ProgramFailed}, true, 1},
		"after a failure":       {"__0_0.distcp .metadata", [2]protocol.ProgramState{protocol.ProgramFailed, protocol.ProgramQuit}, false, 0},
		"unfinished":            {"__0_0.distcp", [2]protocol.ProgramState{protocol.ProgramQuit, protocol.ProgramQuit}, true, 0},
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTrial(t, nil)
			for file := range strings.FieldsSeq(c.files) {
				tr.pods[0].write(file, "1")
			}
			for rank, state := range c.states {
				tr.pods[rank].say(state, c.interrupted)
			}
			expect.Equal(t, tr.pods[0].notice.Settled || tr.pods[0].MayLeave(), false)
			tr.pass(0)
			expect.Equal(t, tr.report.Generation, c.want)
			expect.Equal(t, tr.pods[0].notice.Settled && tr.pods[0].MayLeave(), true)
		})
	}
}

func TestWhatOneDeletesIsDeletedForAllOnceAGenerationExists(t *testing.T) {
	tr := newTrial(t, nil)
	tr.pods[0].write("1/a", "")
	tr.pods[1].write("1/b", "")
	tr.pods[1].write("1/c", "")
	tr.expectAfterQuiet(1)
	expect.Error(t, os.RemoveAll(tr.pods[0].file("1")), "")
	tr.pods[1].write("1/c", "new")
	tr.before = storeIsAway
	tr.expectAfterQuiet(1)
	tr.expectFiles("", "1/b= 1/c=new")
	tr.before = func(string) error { return nil }
	tr.expectAfterQuiet(2)
	tr.expectFiles("", "1/c=new")
}

func TestEachGetsItsOwnAndANewRankTheLowests(t *testing.T) {
	for own, want := range map[bool][]string{false: {"d/0= d/1= state=0", "d/0= d/1= state=1", "d/0= d/1= state=0"}, true: {"d/0= state=0", "d/1= state=1", ""}} {
		tr := newTrial(t, func(w *world) { w.Own = own })
		for rank, p := range tr.pods {
			p.write("state", fmt.Sprint(rank))
			p.write(fmt.Sprint("d/", rank), "")
		}
		tr.expectAfterQuiet(1)
		tr.resize(3)
		tr.start()
		tr.expectFiles(want...)
	}
}

func TestAChmodOfACopyDoesNotMakeItOnesOwn(t *testing.T) {
	tr := newTrial(t, nil)
	tr.pods[0].write("last", "1")
	tr.expectAfterQuiet(1)
	tr.crash()
	expect.Error(t, os.Chmod(tr.pods[1].file("last"), 0o666), "")
	tr.pods[0].write("last", "22")
	tr.expectAfterQuiet(2)
	tr.crash()
	tr.expectFiles("last=22", "last=22")
}

func TestARestoreNeverErasesTheOnlyCopy(t *testing.T) {
	tr := newTrial(t, nil)
	tr.before = storeIsAway
	tr.pods[1].write("1/model", "1")
	tr.expectAfterQuiet(0)
	expect.Equal(t, tr.trouble, "the checkpoint cannot be saved: a fault")
	tr.pods[1].write("2/model", "half")
	tr.allSay(protocol.ProgramFailed, false)
	waits := func(why string) {
		t.Helper()
		tr.ask()
		tr.pass(time.Hour)
		expect.Equal(t, fmt.Sprint(tr.released(), tr.report.Waiting, " ", tr.trouble), "false true the attempt waits, since the checkpoint cannot be restored: "+why)
	}
	waits("a fault")
	tr.before = func(string) error { return nil }
	tr.start()
	tr.expectFiles("1/model=1", "1/model=1")

	tr.allSay(protocol.ProgramFailed, false)
	tr.objects["ns/job/.jobwire-checkpoint/generations/00000001.json"] = nil
	waits("every generation is damaged; to begin again, delete them or use another URL; generation 1: it is damaged: its manifest does not match its checksum")
	clear(tr.objects)
	waits("generation 1 has gone from the store, and the pods may have the only copy of its files; to begin again, make the job again")
	tr.expectFiles("1/model=1", "1/model=1")
}

func TestADamagedGenerationGivesWayAndIsPrunedFirst(t *testing.T) {
	tr := newTrial(t, nil)
	for generation, content := range []string{"one", "second"} {
		tr.pods[1].write("model", content)
		tr.expectAfterQuiet(generation + 1)
	}
	for key, data := range tr.objects {
		if string(data) == "second" {
			tr.objects[key] = []byte("SECOND")
		}
	}
	tr.crash()
	tr.expectFiles("model=one", "model=one")
	expect.Equal(t, strings.HasPrefix(tr.trouble, "generation 1 was restored in place of generation 2: it is damaged: the object 00000002-"), true)
	tr.pods[1].write("model", "the third")
	tr.expectAfterQuiet(3)
	expect.Equal(t, expect.Must(tr.place(tr.faults(nil)).Numbers(t.Context())), []int{3, 1})
	expect.Equal(t, len(tr.objects), 5)
}

func TestADamagedGenerationGivesWayThoughAMemberMissedItsNews(t *testing.T) {
	tr := newTrial(t, nil)
	tr.pods[1].write("model", "one")
	tr.expectAfterQuiet(1)
	reached := tr.pods[1].around
	tr.pods[1].around = func(request string, do func() error) error {
		if request == "call adopt" {
			return errFault
		}
		return do()
	}
	tr.pods[1].write("model", "second")
	tr.expectAfterQuiet(2)
	tr.pods[1].around, tr.objects["ns/job/.jobwire-checkpoint/generations/00000002.json"] = reached, nil
	tr.crash()
	tr.expectFiles("model=one", "model=one")
	expect.Equal(t, tr.trouble, "generation 1 was restored in place of generation 2: it is damaged: its manifest does not match its checksum")
}

func TestWhatTheStoreLosesIsSentAgain(t *testing.T) {
	tr := newTrial(t, nil)
	tr.pods[1].write("frozen", "weights")
	tr.expectAfterQuiet(1)
	for key := range tr.objects {
		if strings.Contains(key, "/data/") {
			delete(tr.objects, key)
		}
	}
	tr.pods[0].write("adapter", "1")
	tr.expectAfterQuiet(2)
	tr.resize(1)
	tr.start()
	tr.expectFiles("adapter=1 frozen=weights")
}

func TestWhatTheStoreLosesOfAnUnfinishedSaveIsSentAgain(t *testing.T) {
	tr := newTrial(t, nil)
	tr.before = func(request string) error {
		if strings.HasPrefix(request, "put") && strings.Contains(request, "/generations/") {
			return errFault
		}
		return nil
	}
	tr.pods[1].write("model", "weights")
	tr.expectAfterQuiet(0)
	maps.DeleteFunc(tr.objects, func(key string, _ []byte) bool { return strings.Contains(key, "/data/") })
	tr.before = func(string) error { return nil }
	tr.expectAfterQuiet(1)
	tr.resize(1)
	tr.start()
	tr.expectFiles("model=weights")
}

func TestAFileThatIsRewrittenFasterThanItIsSent(t *testing.T) {
	tr, content := newTrial(t, nil), "."
	tr.before = func(request string) error {
		if strings.HasSuffix(request, "/data/") {
			content += "."
			tr.pods[0].write("model", content)
		}
		return nil
	}
	tr.pods[0].write("model", content)
	tr.expectAfterQuiet(0)
	tr.expectAfterQuiet(0)
	expect.Equal(t, tr.trouble, "no generation is saved: rank 0: /checkpoints/model changed before it had been sent; save less often, or under a new name each time")
}

func TestOnlyWhatHasChangedTravels(t *testing.T) {
	tr, data := newTrial(t, nil), make([]byte, 5*checkpoint.PieceSize)
	expect.Must(rand.NewChaCha8([32]byte{}).Read(data))
	tr.pods[0].write("model", string(data))
	tr.expectAfterQuiet(1)
	data[checkpoint.PieceSize]++
	tr.pods[0].write("model", string(data))
	tr.expectAfterQuiet(2)
	expect.Equal(t, tr.sent, 6*checkpoint.PieceSize)

	tr.crash()
	expect.Equal(t, tr.received, len(data))
	data[0]++
	tr.pods[0].write("model", string(data))
	tr.crash()
	expect.Equal(t, tr.received, len(data)+checkpoint.PieceSize)
}

func TestTwoLiveJobsCannotShareAURL(t *testing.T) {
	first := newTrial(t, nil)
	second := newWorld(t.TempDir(), first.bucket)
	second.attempt.Epoch = "another"
	second.resize(1)
	second.ask()
	second.pass(time.Minute)
	expect.Equal(t, second.trouble, "the attempt waits, since the checkpoint cannot be restored: the live job ns/job has this URL; give each job its own, or end that one, which frees it within 1m30s")
	first.leader.Renew(t.Context(), true)
	second.pass(0)
	expect.Equal(t, second.released(), true)

	first.pods[0].write("model", "late")
	first.expectAfterQuiet(0)
	expect.Equal(t, first.trouble, "the checkpoint cannot be saved: another pod, of the job ns/job, has taken this URL over")
}

func TestProgramsThatHaveSucceededLearnThatTheirLastFilesWereLost(t *testing.T) {
	tr := newTrial(t, nil)
	tr.before = storeIsAway
	tr.pods[0].write("model", "1")
	tr.allSay(protocol.ProgramSucceeded, false)
	tr.pass(0)
	expect.Equal(t, tr.pods[0].notice.Settled, false)
	tr.pass(giveUpAfter)
	expect.Equal(t, tr.pods[0].notice.Unsaved, "a fault")
}

func TestOnlyHoldersOfTheKeyAreGathered(t *testing.T) {
	tr, address := newTrial(t, nil), servers.FreeAddress("127.0.0.1")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ours, theirs := expect.Must(group.NewKey([]byte(strings.Repeat("a", 32)))), expect.Must(group.NewKey([]byte(strings.Repeat("b", 32))))
	gathering := expect.Must(Gather(ctx, address, ours.Config()))
	expect.Equal(t, tr.pods[1].Follow(ctx, address, theirs.Config(), time.Now(), func() {}) != nil, true)
	_, missing := gathering.Peers([][2]int{{0, 1}}, tr.pods[0].Member)
	expect.Equal(t, missing, "rank 1")

	go tr.pods[1].Follow(ctx, address, ours.Config(), time.Now(), func() {}) //nolint:errcheck // it ends with the test
	<-gathering.Joined
	tr.pods[1].write("\xff", "1")
	tr.allSay(protocol.ProgramSucceeded, false)
	peers, missing := gathering.Peers([][2]int{{0, 1}}, tr.pods[0].Member)
	_, trouble := tr.leader.Step(ctx, peers, missing)
	expect.Equal(t, trouble, "")
	tr.start()
	tr.expectFiles("\xff=1", "\xff=1")
}

// smallDisk returns a folder on a file system of 1 MiB.
func smallDisk(t *testing.T) string {
	t.Helper()
	folder := t.TempDir()
	if err := syscall.Mount("tmpfs", folder, "tmpfs", 0, "size=1m"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("mounting a small disk needs root:", err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(folder, syscall.MNT_DETACH) })
	return folder
}

func TestAFullStoreKeepsItsLastGeneration(t *testing.T) {
	disk := smallDisk(t)
	tr := newTrial(t, func(w *world) { w.store = expect.Must(volume.OpenFolder(disk)) })
	tr.pods[0].write("model", "small")
	tr.expectAfterQuiet(1)
	tr.pods[0].write("model", strings.Repeat("large", 1<<20))
	tr.expectAfterQuiet(1)
	expect.Equal(t, strings.Contains(tr.trouble, "no space left on device"), true)
	tr.resize(1)
	tr.start()
	tr.expectFiles("model=small")
}

func TestAProgramThatFillsItsDiskIsRestoredAllTheSame(t *testing.T) {
	disk := smallDisk(t)
	tr := newTrial(t, func(w *world) { w.home = disk })
	tr.pods[0].write("model", "whole")
	tr.expectAfterQuiet(1)
	expect.Equal(t, errors.Is(os.WriteFile(tr.pods[0].file("model"), make([]byte, 2<<20), 0o644), syscall.ENOSPC), true)
	tr.allSay(protocol.ProgramFailed, false)
	// The two pods share this disk, so the second may have to try again.
	tr.ask()
	tr.pass(0)
	tr.start()
	tr.expectFiles("model=whole", "model=whole")
}
