package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

func shared(j *job)    { j.Volume = protocol.SharedVolume }
func storeless(j *job) { j.To = location.Location{} }

// onXFS gives each pod a volume of its own there.
func onXFS(j *job) {
	needsRoot(j)
	image := filepath.Join(j.TempDir(), "xfs")
	for _, command := range [][]string{{filepath.Join(servers.Root(), "test/cluster/tool"), "debian", "xfsprogs"}, {"truncate", "-s", "320M", image}, {"/usr/sbin/mkfs.xfs", "-q", image}} {
		if err := exec.Command(command[0], command[1:]...).Run(); err != nil && os.Getenv("CI") != "true" {
			j.Skip("there is no XFS:", err)
		}
	}
	j.home = newMount(j, "-o", "loop", image)
	j.Volume = protocol.OwnVolume
}

// gauge counts the bytes of files that go to and from a store.
type gauge struct {
	store.Store
	up, down atomic.Int64
}

func (m *gauge) Put(ctx context.Context, key string, content *io.SectionReader, expected store.Version) error {
	if strings.Contains(key, "/data/") {
		m.up.Add(content.Size())
	}
	return m.Store.Put(ctx, key, content, expected)
}

func (m *gauge) Get(ctx context.Context, key string, span store.Span) (store.Content, error) {
	content, err := m.Store.Get(ctx, key, span)
	if err == nil && strings.Contains(key, "/data/") {
		content.ReadCloser = countedBody{content.ReadCloser, &m.down}
	}
	return content, err
}

type countedBody struct {
	io.ReadCloser
	bytes *atomic.Int64
}

func (b countedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	b.bytes.Add(int64(n))
	return n, err
}

// gauges has one for each rank.
type gauges []*gauge

func (all *gauges) on(size int, link func(*job) store.Store) func(*job) {
	return func(j *job) {
		j.links = map[int]store.Store{}
		for rank := range size {
			*all = append(*all, &gauge{Store: link(j)})
			j.links[rank] = (*all)[rank]
		}
	}
}

func directly(j *job) store.Store { return j.store }

// take returns the bytes since its last call, and how many ranks have moved any.
func (all gauges) take() (up, down int64, ranks int) {
	for _, m := range all {
		sent, received := m.up.Swap(0), m.down.Swap(0)
		up += sent
		down += received
		if sent+received > 0 {
			ranks++
		}
	}
	return up, down, ranks
}

func (p *pod) aside() (files []string) {
	for _, folder := range expect.Must(filepath.Glob(p.file(commit.AsideFolder + "/*"))) {
		files = append(files, (&pod{directory: folder}).files())
	}
	return files
}

func TestAnUnfinishedSaveOnASharedVolumeIsSetAsideWithNoStore(t *testing.T) {
	t.Parallel()
	j := newUnstartedJob(t, 2, shared, storeless)
	first, second := j.pods[0], j.pods[1]
	first.write("notes", "mine")
	j.start()
	j.awaitGeneration(1)
	found, _ := j.status()
	first.write("step-1/a", "1")
	second.write("step-1/b", "1")
	j.eventually("the save", func() bool {
		report, _ := j.status()
		return report.Saved.After(found.Saved)
	})
	first.write("step-2/a", "2")
	expect.Equal(t, j.crash().Resumed, true)
	expect.Equal(t, first.files(), "notes=mine step-1/a=1 step-1/b=1")
	expect.Equal(t, first.aside(), []string{"step-2/a=2"})
	j.eventually("the report of what is aside", func() bool {
		report, _ := j.status()
		return report.Aside == "/checkpoints/"+commit.AsideFolder && report.AsideBytes == 1
	})

	// New pods go on from what the old ones knew.
	second.write("step-2/b", "2")
	j.resize(2)
	j.start()
	expect.Equal(t, first.files(), "notes=mine step-1/a=1 step-1/b=1")
	expect.Equal(t, len(expect.Must(j.place().Numbers(t.Context()))), 0)
}

func TestAFileThatAnotherNodeHasOpenEndsNoSave(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2, shared)
	j.pods[0].write("step-1/a", "1")
	j.pods[1].write("step-1/b", "1")
	j.awaitGeneration(1)
	j.pods[1].writing.Store(&[]string{"step-2/b"})
	j.pods[0].write("step-2/a", "2")
	j.pods[1].write("step-2/b", "half")
	j.awaitWarning("has left step-2/b open")
	j.pods[1].writing.Store(nil)
	j.awaitGeneration(2)
}

func TestTheMembersOfASharedVolumeMoveEachByteOnceBetweenThem(t *testing.T) {
	t.Parallel()
	const size, bytes = 3, 6 * protocol.PieceSize
	var all gauges
	j := newJob(t, size, shared, all.on(size, directly))
	model := ""
	for piece := range bytes / protocol.PieceSize {
		model += strings.Repeat(fmt.Sprint(piece), protocol.PieceSize)
	}
	j.pods[0].write("model", model)
	j.awaitGeneration(1)
	expect.Equal(t, fmt.Sprint(all.take()), fmt.Sprint(bytes, 0, size))

	j.crash()
	j.resize(size)
	j.start()
	expect.Equal(t, fmt.Sprint(all.take()), "0 0 0")

	j.home = t.TempDir()
	j.resize(size)
	expect.Equal(t, j.start().Resumed, true)
	expect.Equal(t, fmt.Sprint(all.take()), fmt.Sprint(0, bytes, size))
	expect.Equal(t, j.pods[0].files(), fmt.Sprint("model=012345*", bytes))
}

func TestALargeSaveThatIsOverwrittenOnASharedVolumeComesBackFromTheStore(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2, shared, func(j *job) { j.Marker, j.Quiet = "DONE", 0 })
	j.pods[1].write("model", strings.Repeat("1", 1<<20))
	j.pods[0].write("DONE", "1")
	j.awaitGeneration(1)
	j.pods[1].write("model", "half")
	j.crash()
	expect.Equal(t, j.pods[0].files(), "DONE=1 model=1*1048576")
	expect.Equal(t, j.pods[0].aside(), []string{"model=half"})
}

func (j *job) refusal() error {
	j.attempt.Number++
	for _, p := range j.pods {
		j.say(p, protocol.ProgramWaiting)
	}
	for {
		if notice := j.nextNotice(j.pods[0]); notice.Refusal != "" || notice.Attempt == j.attempt {
			return errors.New(notice.Refusal)
		}
	}
}

func TestMembersWhoseVolumeIsNotSharedAreRefused(t *testing.T) {
	t.Parallel()
	j := newUnstartedJob(t, 2, shared)
	j.pods[1].kill()
	j.pods[1].directory = t.TempDir()
	j.startSidecar(1)
	expect.Error(t, j.refusal(), "the members do not share /checkpoints: rank 1 does not see a file that rank 0 has written there; "+
		"use a volume that all nodes mount, such as a ReadWriteMany claim, or set jobwire.io/checkpoint-volume: per-pod")
}

func TestAFolderWithAnotherJobsSavesIsRefusedAndUntouched(t *testing.T) {
	t.Parallel()
	j := newJob(t, 1, shared, storeless)
	j.pods[0].write("model", "1")
	j.succeed()
	j.name = "other"
	j.resize(1)
	expect.Error(t, j.refusal(), "rank 0: /checkpoints has the saves of another job, ns/job; give this job a folder of its own, or to go on from that one's work, delete /checkpoints/.jobwire-state")
	j.expectFiles("model=1")
}

func TestVolumesOfEachPodsOwnOnXFSOutliveTheirPods(t *testing.T) {
	t.Parallel()
	var all gauges
	j := newJob(t, 2, onXFS, all.on(2, directly), func(j *job) { j.Own = true })
	save := func(rank int, content string) {
		j.pods[rank].write(fmt.Sprint("shard-", rank), strings.Repeat(content, 1<<20))
	}
	save(0, "1")
	save(1, "2")
	j.awaitGeneration(1)
	j.resize(2)
	expect.Equal(t, j.start().Resumed, true)
	j.expectFiles("shard-0=1*1048576", "shard-1=2*1048576")
	_, down, _ := all.take()
	expect.Equal(t, down, 0)

	save(0, "3")
	j.crash()
	j.expectFiles("shard-0=1*1048576", "shard-1=2*1048576")
	expect.Equal(t, j.pods[0].aside(), []string{"shard-0=3*1048576"})
}

func TestFilesThatAppearBetweenPodsAreTheNewestState(t *testing.T) {
	t.Parallel()
	j := newJob(t, 1, func(j *job) { j.Volume = protocol.OwnVolume })
	j.pods[0].write("model", "1")
	j.succeed()
	j.pods[0].kill()
	j.pods[0].write("model", "mended by hand")
	j.resize(1)
	j.start()
	j.expectFiles("model=mended by hand")
}

func TestAMemberGetsOnlyTheOthersTwoNewestSavesOfAKnownFormat(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	for step := 1; step <= 4; step++ {
		j.pods[0].write(fmt.Sprint("checkpoint-", step, "/optimizer.bin"), "o")
		j.pods[0].write(fmt.Sprint("checkpoint-", step, "/trainer_state.json"), "{}")
		j.awaitGeneration(step)
	}
	saves := func(rank int) int { return strings.Count(j.pods[rank].files(), "trainer_state.json") }
	j.resize(2)
	j.start()
	expect.Equal(t, []int{saves(0), saves(1)}, []int{4, 2})
	expect.Equal(t, strings.HasPrefix(j.pods[1].files(), "checkpoint-3/"), true)
	j.All = true
	j.resize(2)
	j.start()
	expect.Equal(t, []int{saves(0), saves(1)}, []int{4, 4})
}

func TestOutputsComeBackToANewPod(t *testing.T) {
	t.Parallel()
	for name, volume := range map[string]protocol.Volume{"from the store": protocol.PodDisk, "from the volume": protocol.SharedVolume} {
		t.Run(name, func(t *testing.T) {
			j := newUnstartedJob(t, 1, func(j *job) { j.Volume, j.Outputs = volume, []string{"main"} })
			outputs := func() *pod { return &pod{directory: j.pods[0].outputs()} }
			expect.Error(t, os.MkdirAll(outputs().file("main"), 0o755), "")
			j.start()
			outputs().write("main/best.pt", "best")
			j.pods[0].write("model", "1")
			j.eventually("the copy", func() bool {
				onVolume, _ := filepath.Glob(j.pods[0].file(".jobwire-state/outputs/*/generations/*"))
				return len(onVolume)+len(expect.Must(j.place().Outputs(0).Numbers(t.Context()))) > 0
			})
			j.resize(1)
			expect.Error(t, os.MkdirAll(outputs().file("main"), 0o755), "")
			j.start()
			expect.Equal(t, outputs().files(), "main/best.pt=best")
		})
	}
}

func TestARestoreThatWouldNotFitTheDiskIsWarnedOfAtTheFirstGeneration(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2, withRoomForCopies(8<<20))
	j.pods[1].write("model", strings.Repeat("1", 16<<20))
	j.awaitWarning("its disk has room for")
}

func TestAVolumeAndAStoreOfFormat2AreContinued(t *testing.T) {
	t.Parallel()
	fixture := func(name string) string {
		folder := t.TempDir()
		expect.Error(t, os.CopyFS(folder, os.DirFS(servers.Root()+"/test/formats/testdata/checkpoints-2/"+name)), "")
		return folder
	}
	for _, home := range []string{fixture("volume"), t.TempDir()} {
		j := newJob(t, 2, shared, func(j *job) {
			j.home, j.store = home, expect.Must(volume.OpenFolder(fixture("store")))
			// A later attempt has the claim at once.
			j.attempt.Number = 1
		})
		expect.Equal(t, j.pods[0].files(), "step-1/a=a1 step-1/b=b1")
	}
}
