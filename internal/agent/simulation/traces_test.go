package simulation

import (
	"encoding/binary"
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

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/saving"
)

const traceRanks = 2

// writtenAfterCollective are the files that rank 0 writes only once it has heard from all ranks, which file events do not show.
var writtenAfterCollective = []string{".metadata.tmp", "latest_checkpointed_iteration.txt"}

// pointers name the save that a program loads.
var pointers = []string{"latest", "latest_checkpointed_iteration.txt"}

// secondCopy is Lightning's. A save is whole without it, but not with half of it.
const secondCopy = "last.ckpt"

// trace is a recorded program. testdata/traces/README.md has the format.
type trace struct {
	// steps has what leads up to each save, from step 1 on.
	steps []tracedStep
	// streams has the paths that are appended to, or stay open from save to save.
	streams []string
	// isMapped says that the program saves to a mapped file.
	isMapped bool
}

type tracedStep struct {
	training, saving, afterwards []saving.Action
	// files has the save's contents by path, once it has ended.
	files saving.Volume
}

func (t trace) Prologue() []saving.Action                     { return nil }
func (t trace) Training(step int) []saving.Action             { return t.steps[step-1].training }
func (t trace) Saving(step int, _ *rand.Rand) []saving.Action { return t.steps[step-1].saving }
func (t trace) Afterwards(step int) []saving.Action           { return t.steps[step-1].afterwards }

// Load finds the save that a pointer names, or else the newest of which any file is there under its final name, as a trusting program would.
func (t trace) Load(files saving.Volume) (step int, whole bool) {
	for i, s := range slices.Backward(t.steps) {
		isUnnamed := func(pointer string) bool { return s.files[pointer] != "" && saving.StepOf(files[pointer]) != i+1 }
		if slices.ContainsFunc(pointers, isUnnamed) {
			continue
		}
		begun, finished := 0, 0
		for name, content := range s.files {
			if saving.StepOf(files[name]) == i+1 {
				begun++
			}
			if files[name] == content {
				finished++
			}
		}
		if begun > 0 {
			return i + 1, finished == len(s.files) && (files[secondCopy] == "" || strings.Contains(files[secondCopy], saving.End))
		}
	}
	return 0, true
}

// traced is an event, and a line of a trace.
type traced struct {
	at             time.Duration
	rank           int
	kind, path, to string
	traits         []string
}

func (e traced) has(trait string) bool { return slices.Contains(e.traits, trait) }
func (e traced) key() string           { return fmt.Sprint(e.rank, e.path) }

// traceReader turns the events of a trace into actions.
type traceReader struct {
	trace
	step     tracedStep
	isSaving bool
	lastAt   time.Duration
	// ends has, by rank and path, what is yet to be written to each open file.
	ends map[string]string
	// volume has what all ranks have written so far.
	volume saving.Volume
}

func readTrace(name string) trace {
	var events []traced
	for line := range strings.Lines(string(expect.Must(os.ReadFile(name)))) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		at := time.Duration(expect.Must(strconv.Atoi(f[0]))) * time.Millisecond
		events = append(events, traced{at, expect.Must(strconv.Atoi(f[1])), f[2], f[3], f[4], strings.Split(f[6], ",")})
	}
	r := traceReader{ends: map[string]string{}, volume: saving.Volume{}}
	for i, e := range events {
		r.read(e, events[i:])
	}
	return r.trace
}

// read takes an event. ahead has it and all that follow.
func (r *traceReader) read(e traced, ahead []traced) {
	a := saving.Action{Pause: e.at - r.lastAt, Rank: e.rank, Path: e.path}
	switch e.kind {
	case "saved":
		r.endSave()
		return
	case "saving":
		r.isSaving = true
		a = saving.Action{Pause: a.Pause, Kind: saving.Barrier}
	case "folder":
		a.Kind = saving.MakeFolder
	case "renamed":
		a.Kind = saving.Rename
		a.To = e.to
		// safetensors renames a file that is complete, and only then closes it.
		if end, isOpen := r.ends[e.key()]; isOpen {
			r.add(saving.Action{Rank: e.rank, Kind: saving.Continue, Path: e.path, Content: end})
			delete(r.ends, e.key())
			r.ends[fmt.Sprint(e.rank, e.to)] = ""
		}
	case "removed":
		a.Kind = saving.Remove
		delete(r.ends, e.key())
	default:
		a.Kind, a.Content = r.write(e, ahead)
	}
	r.lastAt = e.at
	r.add(a)
}

func (r *traceReader) add(a saving.Action) {
	r.volume.Apply(a)
	a.Aside = !r.isSaving || slices.Contains(r.streams, a.Path) || a.Kind == saving.Remove
	if slices.Contains(writtenAfterCollective, path.Base(a.Path)) {
		r.step.saving = append(r.step.saving, saving.Action{Kind: saving.Barrier})
	}
	if r.isSaving {
		r.step.saving = append(r.step.saving, a)
	} else {
		r.step.training = append(r.step.training, a)
	}
}

// write gives a file a content that shows its step and whether it was finished, and that has the traits of the real one.
func (r *traceReader) write(e traced, ahead []traced) (saving.Kind, string) {
	end, wasOpen := r.ends[e.key()]
	closes := e.kind == "closed"
	delete(r.ends, e.key())
	if !closes {
		r.ends[e.key()] = end
	}
	step := 0
	if r.isSaving {
		step = len(r.steps) + 1
	}
	beginning, newEnd := halvesOf(e, ahead, step)
	staysOpen := !closes && !r.isSaving && !slices.ContainsFunc(ahead, func(later traced) bool { return later.kind == "mapped" })
	if e.has("appended") || e.has("database") || format.IsEventFile(e.path) || (staysOpen && isOpenAtNextSave(e, ahead)) {
		r.streams = append(r.streams, e.path)
	}
	switch {
	case e.kind == "mapped":
		r.isMapped = true
		return saving.Map, beginning + newEnd
	case e.has("database") && !closes:
		return saving.Patch, fmt.Sprintf("SQLite format 3\x00%9d", e.at.Milliseconds())
	case wasOpen && closes:
		return saving.Finish, end
	case wasOpen && slices.Contains(pointers, e.path):
		return saving.Continue, ""
	case wasOpen && end != "":
		r.ends[e.key()] = end[1:]
		return saving.Continue, end[:1]
	case wasOpen:
		return saving.Continue, ".\n"
	case e.has("appended") && closes:
		return saving.Append, ".\n"
	case e.has("appended"):
		return saving.Continue, ".\n"
	case closes:
		return saving.Write, beginning + newEnd
	}
	r.ends[e.key()] = newEnd
	return saving.Open, beginning
}

func isOpenAtNextSave(e traced, ahead []traced) bool {
	i := slices.IndexFunc(ahead, func(later traced) bool {
		return later.kind == "saving" || (later.key() == e.key() && later.kind == "closed")
	})
	return i >= 0 && ahead[i].kind == "saving"
}

// halvesOf looks ahead for what a file is once it has been closed.
func halvesOf(e traced, ahead []traced, step int) (first, second string) {
	name, last := e.path, e
	for _, next := range ahead {
		if next.rank != e.rank || next.path != name {
			continue
		}
		if next.kind == "renamed" {
			name = next.to
			continue
		}
		last = next
		if next.kind == "closed" {
			break
		}
	}
	first, second = saving.Halves(step, false)
	switch {
	case step == 0 && last.has("text"):
		return "a line\n", ""
	case slices.Contains(pointers, name):
		return "", first + second
	case path.Ext(name) == ".ubj":
		return "{" + first, second + "}"
	case !last.has("whole"):
		return first, second
	case path.Ext(name) == ".json":
		return fmt.Sprintf(`{"a":"%s%03d`, saving.Beginning, step), strings.Repeat(".", 70) + saving.End + "\"\n}"
	case path.Ext(name) == ".safetensors":
		header := fmt.Sprintf(`{"t":{"data_offsets":[0,%d]}}`, len(first+second))
		return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + first, second
	}
	return saving.Halves(step, true)
}

func (r *traceReader) endSave() {
	end := len(r.step.saving)
	for r.step.saving[end-1].Aside {
		end--
	}
	r.step.afterwards = r.step.saving[end:]
	r.step.saving = r.step.saving[:end]
	r.step.files = maps.Clone(r.volume)
	maps.DeleteFunc(r.step.files, func(name, content string) bool {
		return name == secondCopy || saving.StepOf(content) != len(r.steps)+1 || slices.Contains(r.streams, name)
	})
	r.steps = append(r.steps, r.step)
	r.step = tracedStep{}
	r.isSaving = false
}

// timeToUpload is enough for the simulated store, once a save is known to have ended.
const timeToUpload = time.Second

// shortfall holds a recorded program to more than a plain volume gives: once it has saved, it finds a whole save, and the newest if it was in the next.
func (o *outcome) shortfall(f fault) string {
	least := o.Finished
	if !o.IsTorn(o.Plain) {
		least--
	}
	if f == lostPod {
		// A save is known to have ended by the time that the next has, at the latest.
		least, _ = o.since(o.struckAt.Add(-timeToUpload))
		least--
	}
	g, _, _ := o.store.read(checkpoint.Newest(o.store.numbers()))
	switch step, whole := o.Load(o.Found); {
	// A save that begins after SIGTERM counts, unless a file shows a cut.
	case g.Evidence == checkpoint.BySIGTERM:
	case !whole && o.Finished > 0:
		return fmt.Sprint("it finds half of step ", step)
	case whole && step < least:
		return fmt.Sprintf("it finds step %d, and had finished step %d", step, o.Finished)
	}
	return ""
}

// Each recorded program meets each fault at each of its events, as far as the number of histories goes.
func TestRecordedProgramsAreNeverWorseThanAPlainVolume(t *testing.T) {
	names := expect.Must(filepath.Glob("testdata/traces/*.tsv"))
	if len(names) == 0 {
		t.Fatal("there are no traces")
	}
	for _, name := range names {
		t.Run(strings.TrimSuffix(filepath.Base(name), ".tsv"), func(t *testing.T) {
			t.Parallel()
			program := readTrace(name)
			l := trial{Program: program, ranks: traceRanks, steps: len(program.steps)}
			counts := &tally{counts: map[string]int{}}
			choices := rand.New(rand.NewPCG(0, 0)).Perm(saving.CountActions(program, l.steps) * len(faults))
			for _, choice := range choices[:min(len(choices), *saveHistories/20)] {
				l.at, l.fault = 1+choice/len(faults), faults[choice%len(faults)]
				o := l.run(uint64(choice))
				why := o.breach(program.streams...)
				// A map reaches the store once a minute.
				if why == "" && o.Found != nil && (l.fault != lostPod || !program.isMapped) {
					why = o.shortfall(l.fault)
				}
				if why != "" {
					t.Fatalf("%s at action %d: %s\n%s", l.fault, l.at, why, o.history())
				}
				o.count(counts)
			}
			t.Logf("%d histories, of which %d find a torn first save, and %d would find a torn save on a plain volume",
				counts.counts[struck], counts.counts[torn], counts.counts[plainTorn])
		})
	}
}
