package sidecar

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/workdir"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

// sending gives each new pod a working folder with some files.
func sending(files map[string]string) func(*job) { return func(j *job) { j.sent = files } }

var withScript = sending(map[string]string{"src/train.py": "code"})

// fetch does what the pod's init container does.
func (j *job) fetch() *pod {
	p := &pod{directory: filepath.Join(j.TempDir(), "code")}
	for name, content := range j.sent {
		p.write(name, content)
	}
	expect.Error(j, workdir.Prepare(p.directory, time.Now().Add(-time.Minute)), "")
	return p
}

func (j *job) expectWorkdirs(want ...string) {
	j.Helper()
	var got []string
	for _, p := range j.pods {
		got = append(got, p.workdir.files())
	}
	expect.Equal(j, got, want)
}

func TestTheWorkingFolderIsTheCheckpointOfAProgramThatSavesThere(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2, withScript)
	save := func(step string) {
		j.pods[0].workdir.write("checkpoints/model", step)
		j.pods[1].workdir.write("checkpoints/shard", step)
	}
	j.pods[0].workdir.write("src/__pycache__/train.pyc", "cache")
	save("1")
	j.awaitGeneration(1)
	j.pods[0].workdir.write("checkpoints/model", "2")
	notice := j.crash()
	const saved = "checkpoints/model=1 checkpoints/shard=1 "
	j.expectWorkdirs(saved+"src/__pycache__/train.pyc=cache src/train.py=code", saved+"src/train.py=code")
	report, _ := j.status()
	// A program that goes by JOBWIRE_RESUMED would find nothing in /checkpoints.
	expect.Equal(t, []bool{report.InWorkdir, notice.ResumedFrom.IsZero(), notice.Resumed}, []bool{true, false, false})

	j.resize(2)
	j.start()
	j.expectWorkdirs(saved+"src/train.py=code", saved+"src/train.py=code")
	j.expectFiles("", "")
}

func TestBesideACheckpointTheWorkingFolderIsKeptAsItIs(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2, withScript)
	j.pods[0].workdir.write("samples/a", "1")
	j.pods[0].workdir.write("samples/b", "1")
	j.pods[1].workdir.write("data", "own")
	j.pods[0].write("model", "1")
	j.eventually("both generations", func() bool {
		report, _ := j.status()
		return report.Generation > 0 && !report.InWorkdir && len(expect.Must(j.place().Workdir().Numbers(t.Context()))) > 0
	})
	j.pods[0].workdir.write("samples/a", "2")
	expect.Equal(t, j.crash().Resumed, true)
	want := []string{"samples/a=2 samples/b=1 src/train.py=code", "data=own src/train.py=code"}
	j.expectWorkdirs(want...)

	j.succeed()
	j.resize(2)
	j.start()
	j.expectWorkdirs(want...)
	j.expectFiles("model=1", "model=1")
}

func TestAFileThatWasSentIsKeptOnceItChangesAndIsSentAgainForALaterRun(t *testing.T) {
	t.Parallel()
	j := newJob(t, 1, sending(map[string]string{"last.pt": "sent", "train.py": "bug"}))
	j.pods[0].workdir.write("last.pt", "trained")
	j.pods[0].workdir.write("new.pt", "new")
	j.awaitGeneration(1)
	j.resize(1)
	j.start()
	j.expectWorkdirs("last.pt=trained new.pt=new train.py=bug")
	_, _, err := j.place().Workdir().Pin(t.Context(), "early", location.Choice{})
	expect.Error(t, err, "")
	j.pods[0].workdir.write("new.pt", "newer")
	j.succeed()

	later := func(from, to string) *job {
		return newJob(t, 1, sending(map[string]string{"last.pt": "sent again", "train.py": "fix"}), func(later *job) {
			later.store, later.path = j.store, to
			later.From = &location.Source{At: location.Location{Path: from}}
		})
	}
	second := later(j.path, "second")
	second.expectWorkdirs("last.pt=sent again new.pt=newer train.py=fix")
	third := later("second", "third")
	third.eventually("the report", func() bool { report, _ := third.status(); return report.InWorkdir })
	var news strings.Builder
	RequestRollback(third.pods[0].state, `{"pin":"early"}`, &news)
	if !strings.Contains(news.String(), "a copy of generation 1 of ns/job/workdir") {
		t.Fatal(news.String())
	}
	third.crash()
	third.expectWorkdirs("last.pt=trained new.pt=new train.py=fix")
}

func TestAWorkingFolderWithNoNewFileMakesNoGeneration(t *testing.T) {
	t.Parallel()
	j := newJob(t, 1, withScript)
	expect.Error(t, os.Mkdir(j.pods[0].workdir.file("empty"), 0o755), "")
	j.succeed()
	expect.Equal(t, expect.Must(j.place().Workdir().Numbers(t.Context())), nil)
	j.expectWorkdirs("empty/ src/train.py=code")
}

func TestPastItsLimitTheFullestFolderIsLeftOutWholeAndNamed(t *testing.T) {
	t.Parallel()
	j := newJob(t, 1, withScript)
	w := j.pods[0].workdir
	w.write("out/model", "1")
	w.write("data/done", "")
	j.awaitGeneration(1)
	for i := range workdirLimit {
		w.write(fmt.Sprint("data/images/", i), "x")
	}
	j.awaitWarning(`nothing keeps "data/" of the working folder`)
	j.crash()
	expect.Equal(t, len(expect.Must(os.ReadDir(w.file("data/images")))), workdirLimit)
	j.succeed()
	j.resize(1)
	j.start()
	j.expectWorkdirs("out/model=1 src/train.py=code")
}

const workdirLimit = 50

// keepWorkdir adds the pod's working folder, if it has one, to its sidecar's options.
func (j *job) keepWorkdir(p *pod, options *Options) {
	if p.workdir == nil {
		return
	}
	options.Workdir = expect.Must(workdir.Open(protocol.Workdir{Path: p.workdir.directory}))
	options.Workdir.Limit = workdirLimit
	options.WorkdirListen = j.workdirAddress
	ranks := options.Group().Ranks
	options.WorkdirGroup = func() protocol.Sidecars { return protocol.Sidecars{Committer: j.workdirAddress, Ranks: ranks} }
}
