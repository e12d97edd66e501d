package sidecar

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// job is real sidecars, on real directories and connections. The test plays the programs and their wrappers.
type job struct {
	testing.TB
	protocol.Checkpoint
	store store.Store
	// links has the ranks that reach the store in ways of their own.
	links  map[int]store.Store
	memory protocol.MemoryLimit
	// mayInherit lets it go on from another job's generations.
	mayInherit bool
	// home is where the pods' directories are made, and stateHome where their sidecars keep their state and copies.
	home, stateHome string
	// name is the job's.
	name string

	// path is its place's. sent has the files of the working folder, and is nil if there is none.
	path string
	sent map[string]string

	address, workdirAddress string
	pods                    []*pod
	attempt                 protocol.AttemptID

	mutex    sync.Mutex
	report   protocol.CheckpointReport
	warnings string
}

type pod struct {
	directory, state string
	// workdir has only a directory.
	workdir *pod
	kill    func()
	wrapper net.Conn
	// notices has what the sidecar says, until it has gone. writing has the files that the program has open.
	notices chan protocol.Notice
	writing atomic.Pointer[[]string]
}

func newJob(t testing.TB, size int, change ...func(*job)) *job {
	t.Helper()
	j := newUnstartedJob(t, size, change...)
	j.start()
	return j
}

func newUnstartedJob(t testing.TB, size int, change ...func(*job)) *job {
	t.Helper()
	j := &job{
		workdirAddress: servers.FreeAddress("127.0.0.1"), path: "ns/job",
		TB: t, name: "job", store: expect.Must(volume.OpenFolder(t.TempDir())), home: t.TempDir(), address: servers.FreeAddress("127.0.0.1"), attempt: protocol.AttemptID{Epoch: "e", Number: -1},
		Checkpoint: protocol.Checkpoint{To: location.Location{Scheme: "s3"}, Containers: []string{"main"}, Keep: 2, Quiet: time.Second, Auto: true, Ignore: []string{"*.ignored"}},
	}
	for _, do := range change {
		do(j)
	}
	j.resize(size)
	return j
}

// newDisk returns a folder on a file system of its own. Its path is short enough for a socket.
func newDisk(t testing.TB, size int) string {
	t.Helper()
	return newMount(t, "-t", "tmpfs", "-o", fmt.Sprint("size=", size), "tmpfs")
}

// needsRoot skips a test that mounts a disk. In CI that is a failure, unless the run says that it is an ordinary user's.
func needsRoot(t testing.TB) {
	t.Helper()
	switch {
	case os.Geteuid() == 0:
	case os.Getenv("CI") == "true" && os.Getenv("JOBWIRE_UNPRIVILEGED") == "":
		t.Fatal("this needs the capability root")
	default:
		t.Skip("this needs the capability root")
	}
}

func newMount(t testing.TB, arguments ...string) string {
	t.Helper()
	needsRoot(t)
	folder := expect.Must(os.MkdirTemp("", "disk"))
	t.Cleanup(func() { os.Remove(folder) })
	if err := exec.Command("mount", append(arguments, folder)...).Run(); err != nil && os.Getenv("CI") != "true" {
		t.Skip("mounting a disk needs root:", err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(folder, syscall.MNT_DETACH) })
	return folder
}

// withRoomForCopies makes a test independent of how full the machine's own disk is.
func withRoomForCopies(size int) func(*job) {
	return func(j *job) { j.stateHome = newDisk(j.TB, size) }
}

func (j *job) place() checkpoint.Place {
	return checkpoint.Place{Retrying: store.WithRetry(j.store, 0), Path: j.path}
}

// folderOf returns a new pod's.
func (j *job) folderOf(rank int) string {
	switch j.Volume {
	case protocol.PodDisk:
		return expect.Must(os.MkdirTemp(j.home, "pod"))
	case protocol.OwnVolume:
		return filepath.Join(j.home, fmt.Sprint(rank))
	}
	return j.home
}

// resize gives the job new pods.
func (j *job) resize(size int) {
	for _, p := range j.pods {
		p.kill()
	}
	j.pods = make([]*pod, size)
	for rank := range size {
		// A socket's path must be short.
		state := expect.Must(os.MkdirTemp(j.stateHome, "state"))
		j.Cleanup(func() { os.RemoveAll(state) })
		j.pods[rank] = &pod{directory: j.folderOf(rank), state: state}
		if j.sent != nil {
			j.pods[rank].workdir = j.fetch()
		}
	}
	for rank := range size {
		j.startSidecar(rank)
	}
}

func (j *job) startSidecar(rank int) {
	p := j.pods[rank]
	size := len(j.pods)
	ungated := time.Now()
	recent := &checkpoint.Recent{}
	open := func(context.Context) (checkpoint.Place, error) {
		place := j.place()
		if link := j.links[rank]; link != nil {
			place.Retrying = store.WithRetry(link, 0)
		}
		place.Memory = j.memory
		place.Recent = recent
		return place, nil
	}
	options := Options{
		Config: commit.Config{Checkpoint: j.Checkpoint, Memory: j.memory, Rank: rank, Namespace: "ns", Job: j.name, MayInherit: j.mayInherit,
			Claim: checkpoint.Claim{Namespace: "ns", Job: j.name, Holder: filepath.Base(p.state)}, URL: "URL"}, Ungated: ungated,
		Directory: p.directory, OutputsFolder: p.outputs(), State: p.state, Socket: filepath.Join(p.state, "socket"),
		Key: expect.Must(peer.NewKey([]byte(strings.Repeat("a", 32)))), Listen: j.address,
		Group: func() protocol.Sidecars {
			return protocol.Sidecars{Committer: j.address, Ranks: [][2]int{{0, size - 1}}}
		},
		Unfinished: func(context.Context, checkpoint.Claim) (bool, error) { return false, nil },
		Open:       open, OpenToCommit: open, StoreWarnings: func() []string { return nil },
		Report: func(report protocol.CheckpointReport, warnings []string) {
			j.mutex.Lock()
			defer j.mutex.Unlock()
			j.report, j.warnings = report, strings.Join(warnings, " | ")
		},
	}
	options.OpenSource = func(_ context.Context, at location.Location) (checkpoint.Place, error) {
		return checkpoint.Place{Retrying: j.place().Retrying, Path: at.Path}, nil
	}
	j.keepWorkdir(p, &options)
	ctx, cancel := context.WithCancel(j.Context())
	var running sync.WaitGroup
	running.Go(func() {
		_, err := Run(ctx, nil, options)
		expect.Error(j, err, "")
	})
	j.eventually("the sidecar to listen", func() bool {
		var err error
		p.wrapper, err = net.Dial("unix", options.Socket)
		return err == nil
	})
	p.notices = make(chan protocol.Notice, 1<<16)
	go p.listen(p.wrapper, p.notices)
	p.kill = func() {
		cancel()
		running.Wait()
		p.wrapper.Close()
		// Its listeners close, and its last operations end, in the background.
		time.Sleep(100 * time.Millisecond)
	}
	j.Cleanup(p.kill)
}

func (p *pod) outputs() string { return filepath.Join(p.state, "saved") }

// listen answers a sidecar's questions, as a wrapper does.
func (p *pod) listen(sidecar net.Conn, notices chan<- protocol.Notice) {
	defer close(notices)
	for answered := 0; ; {
		notice, err := peer.Read[protocol.Notice](sidecar)
		if err != nil {
			return
		}
		if notice.WritingAsked == answered {
			notices <- notice
			continue
		}
		answered = notice.WritingAsked
		paths := *cmp.Or(p.writing.Load(), &[]string{})
		_ = peer.Write(sidecar, protocol.Program{Writing: &protocol.Writing{Question: answered, Paths: paths}}) // the next read fails too
	}
}

func (j *job) nextNotice(p *pod) protocol.Notice {
	j.Helper()
	select {
	case notice, isThere := <-p.notices:
		if isThere {
			return notice
		}
	case <-time.After(2 * time.Minute):
	}
	_, warnings := j.status()
	j.Fatalf("no notice has come; the warnings are %q", warnings)
	return protocol.Notice{}
}

func (j *job) eventually(what string, holds func() bool) {
	j.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			_, warnings := j.status()
			j.Fatalf("waited in vain for %s; the warnings are %q", what, warnings)
		}
	}
}

func (j *job) status() (protocol.CheckpointReport, string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.report, j.warnings
}

func (j *job) say(p *pod, state protocol.ProgramState) {
	expect.Error(j, peer.Write(p.wrapper, protocol.Program{Container: "main", Attempt: j.attempt, State: state, At: time.Now()}), "")
}

// allSay sends each sidecar a state, and waits for a notice from each.
func (j *job) allSay(state protocol.ProgramState, until func(protocol.Notice) bool) (notice protocol.Notice) {
	j.Helper()
	for _, p := range j.pods {
		j.say(p, state)
	}
	for _, p := range j.pods {
		for met := until == nil; !met; met = notice.Attempt == j.attempt && until(notice) {
			if notice = j.nextNotice(p); notice.Refusal != "" {
				j.Fatal(notice.Refusal)
			}
		}
	}
	return notice
}

func (j *job) start() protocol.Notice {
	j.Helper()
	j.attempt.Number++
	notice := j.allSay(protocol.ProgramWaiting, func(protocol.Notice) bool { return true })
	j.allSay(protocol.ProgramRunning, nil)
	return notice
}

func (j *job) crash() protocol.Notice {
	j.Helper()
	j.allSay(protocol.ProgramFailed, nil)
	return j.start()
}

func (j *job) succeed() {
	j.Helper()
	expect.Equal(j, j.allSay(protocol.ProgramSucceeded, func(n protocol.Notice) bool { return n.Finished }).Unsaved, "")
}

func (j *job) awaitGeneration(number int) {
	j.Helper()
	j.eventually(fmt.Sprint("generation ", number), func() bool {
		report, _ := j.status()
		return report.Generation >= number
	})
}

func (j *job) awaitWarning(words string) {
	j.Helper()
	j.eventually("a warning with "+words, func() bool {
		_, warnings := j.status()
		return strings.Contains(warnings, words)
	})
}

func (j *job) expectFiles(want ...string) {
	j.Helper()
	var got []string
	for _, p := range j.pods {
		got = append(got, p.files())
	}
	expect.Equal(j, got, want)
}

func (p *pod) file(name string) string { return filepath.Join(p.directory, name) }

func (p *pod) write(name, content string) {
	expect.Must(0, os.MkdirAll(filepath.Dir(p.file(name)), 0o755))
	expect.Must(0, os.WriteFile(p.file(name), []byte(content), 0o644))
}

// files lists the directory as name=content, and an empty folder as name/. Of a long content it gives the start and the length.
func (p *pod) files() string {
	var all []string
	_ = filepath.WalkDir(p.directory, func(name string, entry fs.DirEntry, _ error) error {
		short := strings.TrimPrefix(name, p.directory+"/")
		inside, _ := os.ReadDir(name)
		content, _ := os.ReadFile(name)
		switch {
		case short == checkpoint.StateFolder || short == commit.AsideFolder:
			return fs.SkipDir
		case entry.IsDir() && len(inside) == 0 && name != p.directory:
			all = append(all, short+"/")
		case len(content) > 40:
			all = append(all, fmt.Sprintf("%s=%s*%d", short, slices.Compact(slices.Clone(content)), len(content)))
		case !entry.IsDir():
			all = append(all, short+"="+string(content))
		}
		return nil
	})
	return strings.Join(all, " ")
}
