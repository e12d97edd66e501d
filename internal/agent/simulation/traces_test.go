package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
	"jobwire.io/jobwire/test/expect"
)

const traceRanks = 2

// writtenAfterCollective are the files that rank 0 writes only once it has heard from all ranks, which file events do not show.
var writtenAfterCollective = []string{".metadata.tmp", "latest_checkpointed_iteration.txt"}

// secondCopy is Lightning's. A save is whole without it, but not with half of it.
const secondCopy = "last.ckpt"

// trace is a recorded program. testdata/traces/README.md has the format.
type trace struct {
	// steps has what leads up to each save, from step 1 on.
	steps []tracedStep
}

type tracedStep struct {
	training, saving, afterwards []action
	// files has the save's contents by path, once it has ended.
	files map[string]string
}

func (t trace) prologue() []action                     { return nil }
func (t trace) training(step int) []action             { return t.steps[step-1].training }
func (t trace) saving(step int, _ *rand.Rand) []action { return t.steps[step-1].saving }
func (t trace) afterwards(step int) []action           { return t.steps[step-1].afterwards }

// load finds the newest save of which any file is there under its final name, as a trusting program would.
func (t trace) load(files map[string]string) (step int, whole bool) {
	for i, s := range slices.Backward(t.steps) {
		begun, finished := 0, 0
		for name, content := range s.files {
			if strings.HasPrefix(files[name], beginningOf(i+1)) {
				begun++
			}
			if files[name] == content {
				finished++
			}
		}
		if begun > 0 {
			return i + 1, finished == len(s.files) && (files[secondCopy] == "" || strings.HasSuffix(files[secondCopy], "finished"))
		}
	}
	return 0, true
}

// beginningOf starts each file that a step writes.
func beginningOf(step int) string { return fmt.Sprintf("step %d:", step) }

// traceReader turns the lines of a trace into actions.
type traceReader struct {
	trace
	step     tracedStep
	isSaving bool
	lastAt   time.Duration
	// open and complete are by rank and path. complete has the open files to which nothing more is written.
	open, complete map[string]bool
	// volume has what all ranks have written so far.
	volume *disk
}

func readTrace(name string) trace {
	r := traceReader{open: map[string]bool{}, complete: map[string]bool{}, volume: newLoneDisk()}
	for line := range strings.Lines(string(expect.Must(os.ReadFile(name)))) {
		r.read(strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	return r.trace
}

func (r *traceReader) read(fields []string) {
	at := time.Duration(expect.Must(strconv.Atoi(fields[0]))) * time.Millisecond
	a := action{pause: at - r.lastAt, rank: expect.Must(strconv.Atoi(fields[1])), path: fields[3], traits: traitsOf(fields[5], fields[6])}
	switch kind := snapshotmsg.EventKind(fields[2]); kind {
	case "saved":
		r.endSave()
		return
	case "saving":
		r.isSaving = true
		a = action{pause: a.pause, kind: barrier}
	case snapshotmsg.FolderMade:
		a.kind = makeFolder
	case snapshotmsg.Renamed:
		a.kind = renamePath
		a.to = fields[4]
		r.renameOpenFile(a)
	case snapshotmsg.Removed:
		a.kind = removePath
	default:
		a.kind, a.content = r.write(a, kind == snapshotmsg.Closed)
	}
	r.lastAt = at
	r.add(a)
}

// renameOpenFile is for safetensors, which renames a file that is complete and only then closes it.
func (r *traceReader) renameOpenFile(a action) {
	if from := fmt.Sprint(a.rank, a.path); r.open[from] {
		delete(r.open, from)
		r.open[fmt.Sprint(a.rank, a.to)] = true
		r.complete[fmt.Sprint(a.rank, a.to)] = true
		r.add(action{rank: a.rank, kind: continueFile, path: a.path, content: "finished", traits: a.traits})
	}
}

func (r *traceReader) add(a action) {
	a.applyTo(r.volume)
	isLog := new(detect.History).Role(a.path, nil) != snapshotmsg.Ordinary || (a.traits != nil && (a.traits.Appended || a.traits.Role == snapshotmsg.Database))
	a.aside = !r.isSaving || isLog || a.kind == removePath
	if slices.Contains(writtenAfterCollective, path.Base(a.path)) {
		r.step.saving = append(r.step.saving, action{kind: barrier})
	}
	if r.isSaving {
		r.step.saving = append(r.step.saving, a)
	} else {
		r.step.training = append(r.step.training, a)
	}
}

// write gives a file a content that shows its step, and whether it was finished.
func (r *traceReader) write(a action, closes bool) (actionKind, string) {
	key := fmt.Sprint(a.rank, a.path)
	wasOpen := r.open[key]
	r.open[key] = !closes
	beginning := "between saves:"
	if r.isSaving {
		beginning = beginningOf(len(r.steps) + 1)
	}
	switch adds := wasOpen || a.traits.Appended; {
	case r.complete[key] && closes:
		delete(r.complete, key)
		return finishFile, ""
	case adds && closes:
		return finishFile, "finished"
	case adds:
		return continueFile, "."
	case closes:
		return writeFile, beginning + "finished"
	}
	return openFile, beginning
}

func (r *traceReader) endSave() {
	end := len(r.step.saving)
	for r.step.saving[end-1].aside {
		end--
	}
	r.step.afterwards = r.step.saving[end:]
	r.step.saving = r.step.saving[:end]
	r.step.files = r.volume.contents()
	maps.DeleteFunc(r.step.files, func(name, content string) bool {
		return name == secondCopy || !strings.HasPrefix(content, beginningOf(len(r.steps)+1)) || r.volume.files.Values()[name].role(name) != snapshotmsg.Ordinary
	})
	r.steps = append(r.steps, r.step)
	r.step = tracedStep{}
	r.isSaving = false
}

func traitsOf(size, list string) *snapshotmsg.Event {
	has := func(trait string) bool { return slices.Contains(strings.Split(list, ","), trait) }
	e := &snapshotmsg.Event{Size: expect.Must(strconv.ParseInt(size, 10, 64)), Appended: has("appended"), Text: has("text")}
	switch {
	case has("database"):
		e.Role = snapshotmsg.Database
	case has("whole"):
		e.Integrity = snapshotmsg.Whole
	case has("short"):
		e.Integrity = snapshotmsg.CutShort
	}
	return e
}

// Each recorded program meets each fault at each of its events.
func TestRecordedProgramsAreNeverWorseThanASharedVolume(t *testing.T) {
	names := expect.Must(filepath.Glob("testdata/traces/*.tsv"))
	if len(names) == 0 {
		t.Fatal("there are no traces")
	}
	for _, name := range names {
		t.Run(strings.TrimSuffix(filepath.Base(name), ".tsv"), func(t *testing.T) {
			t.Parallel()
			program := readTrace(name)
			histories, firstSaves := 0, 0
			for choice := range countActions(program, len(program.steps)) * len(faults) {
				at, f := 1+choice/len(faults), faults[choice%len(faults)]
				o := strikeAt(uint64(choice), program, traceRanks, len(program.steps), at, f, "")
				histories++
				switch why := o.breach(); {
				case why == "":
				// A first save that stops between two files passes as whole, after the quiet time or if it began as SIGTERM came.
				case o.broken == "" && o.lastWhole == 0 && (f == hang || (f == eviction && o.found == 1)):
					firstSaves++
				default:
					t.Fatalf("%s at action %d: %s\n%s", f, at, why, o.history())
				}
			}
			t.Logf("%d histories, of which %d fell short in the first save", histories, firstSaves)
		})
	}
}
