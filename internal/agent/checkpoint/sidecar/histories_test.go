package sidecar

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/saving"
)

var (
	histories = flag.Int("histories", 24, "how many histories of generated ways of saving to run on real folders")
	firstSeed = flag.Uint64("seed", 0, "the first seed")
)

// writer is one rank's program, with the files that it has open and mapped.
type writer struct {
	*pod
	open   map[string]*os.File
	mapped map[string][]byte
}

func (w *writer) apply(a saving.Action) {
	switch name := w.file(a.Path); a.Kind {
	case saving.Open, saving.Write:
		expect.Must(w.opened(name, os.O_TRUNC).WriteString(a.Content))
	case saving.Continue, saving.Finish, saving.Append:
		expect.Must(w.opened(name, os.O_APPEND).WriteString(a.Content))
	case saving.Patch:
		expect.Must(w.opened(name, 0).WriteAt([]byte(a.Content), 0))
	case saving.Map:
		if w.mapped[name] == nil {
			file := w.opened(name, 0)
			expect.Must(0, file.Truncate(int64(len(a.Content))))
			w.mapped[name] = expect.Must(syscall.Mmap(int(file.Fd()), 0, len(a.Content), syscall.PROT_WRITE, syscall.MAP_SHARED))
			w.close(name)
		}
		copy(w.mapped[name], a.Content)
	case saving.MakeFolder:
		expect.Must(0, os.MkdirAll(name, 0o755))
	case saving.Rename:
		if _, err := os.Stat(name); err == nil {
			expect.Must(0, os.Rename(name, w.file(a.To)))
		}
	case saving.Remove:
		expect.Must(0, os.RemoveAll(name))
	}
	if a.Kind == saving.Write || a.Kind == saving.Append || a.Kind == saving.Finish {
		w.close(w.file(a.Path))
	}
}

func (w *writer) opened(name string, mode int) *os.File {
	if w.open[name] == nil {
		expect.Must(0, os.MkdirAll(filepath.Dir(name), 0o755))
		w.open[name] = expect.Must(os.OpenFile(name, os.O_RDWR|os.O_CREATE|mode, 0o644))
	}
	return w.open[name]
}

func (w *writer) close(name string) {
	expect.Must(0, w.open[name].Close())
	delete(w.open, name)
}

func (w *writer) die() {
	for name := range w.open {
		w.close(name)
	}
	for _, mapping := range w.mapped {
		expect.Must(0, syscall.Munmap(mapping))
	}
	clear(w.mapped)
}

func (p *pod) volume() saving.Volume {
	files := saving.Volume{}
	expect.Must(0, fs.WalkDir(os.DirFS(p.directory), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(name, protocol.ReservedPrefix) {
			files[name] = string(expect.Must(os.ReadFile(p.file(name))))
		}
		return err
	}))
	return files
}

// history is one run of a way of saving, with a rest of 1 s and its pauses shortened to match.
type history struct {
	*job
	saving.Outcome
	writers []*writer
	log     []string
	began   time.Time
}

func shortened(pause time.Duration) time.Duration {
	if pause == 8*time.Second {
		return 1600 * time.Millisecond
	}
	return min(pause, 500*time.Millisecond)
}

// runUntilStuck has a rank stop at an action, and the others go on to their next barrier.
func (h *history) runUntilStuck(y saving.Way, random *rand.Rand, steps, at int, stop func(*writer)) {
	victim := h.writers[random.IntN(y.Ranks)]
	count, isWhole := 0, true
	take := func(actions []saving.Action) (stuck bool) {
		for _, a := range actions {
			time.Sleep(shortened(a.Pause))
			count++
			if count == at {
				h.note(fmt.Sprint("the fault strikes ", victim.directory))
				stop(victim)
			}
			switch hasStopped := count >= at; {
			case hasStopped && a.Kind == saving.Barrier:
				return true
			case hasStopped && h.writers[a.Rank] == victim:
				isWhole = isWhole && a.Aside
			case a.Kind != saving.Barrier:
				h.note(a.String())
				h.writers[a.Rank].apply(a)
				h.Plain.Apply(a)
			}
		}
		return false
	}
	take(y.Prologue())
	for step := 1; step <= steps && !take(y.Training(step)) && !take(y.Saving(step, random)); step++ {
		if isWhole {
			h.Finished = step
			h.AtItsEnd[step] = maps.Clone(h.Plain)
		}
		if take(y.Afterwards(step)) {
			return
		}
	}
}

func (h *history) note(text string) {
	h.log = append(h.log, fmt.Sprintf("%7.3f %s", time.Since(h.began).Seconds(), text))
}

// runHistory reports whether the program finds a torn save, and whether it would on a plain volume.
func runHistory(t *testing.T, seed uint64) (torn, plainTorn bool) {
	const steps = 4
	random := rand.New(rand.NewPCG(seed, 4))
	y := saving.RandomWay(random, 1+random.IntN(4))
	h := &history{job: newJob(t, y.Ranks, func(j *job) { j.Marker = y.Marker }), began: time.Now()}
	h.Outcome = saving.Outcome{Program: y, Plain: saving.Volume{}, AtItsEnd: map[int]saving.Volume{}}
	for _, p := range h.pods {
		h.writers = append(h.writers, &writer{p, map[string]*os.File{}, map[string][]byte{}})
	}
	at := 1 + random.IntN(saving.CountActions(y, steps))
	if hangs := random.IntN(2) == 0; hangs {
		h.runUntilStuck(y, random, steps, at, func(*writer) {})
		time.Sleep(saving.Pick(random, 0, 1500*time.Millisecond))
	} else {
		h.runUntilStuck(y, random, steps, at, (*writer).die)
		time.Sleep(saving.Pick(random, 0, 100*time.Millisecond))
	}
	h.allSay(protocol.ProgramStopping, nil)
	for _, w := range h.writers {
		w.die()
	}
	origin := h.crash().Origin
	for rank, p := range h.pods {
		h.Found = p.volume()
		// Another rank's logs reach a pod only with a download.
		streams := y.Streams()
		for _, name := range streams {
			if content, isThere := h.pods[0].volume()[name]; isThere {
				h.Found[name] = content
			}
		}
		why := h.Breach(streams...)
		if why == "" && y.IsProven() && h.IsTorn(h.Found) {
			why = "it finds a torn save, with a marker or a known format"
		}
		if why != "" {
			t.Fatalf("rank %d: %s\n%+v\n%s\n%s\n%s", rank, why, y, strings.Join(h.log, "\n"), origin, p.files())
		}
	}
	return h.IsTorn(h.Found), h.IsTorn(h.Plain)
}

// The generator of the simulation, on a real kernel with its real races.
func TestGeneratedWaysOfSavingAreNeverWorseThanAPlainVolume(t *testing.T) {
	t.Parallel()
	// Most of a history is waiting.
	const atOnce = 12
	var torn, plainTorn atomic.Int64
	var group errgroup.Group
	group.SetLimit(atOnce)
	for seed := *firstSeed; seed < *firstSeed+uint64(*histories); seed++ {
		group.Go(func() error {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				found, plain := runHistory(t, seed)
				if found {
					torn.Add(1)
				}
				if plain {
					plainTorn.Add(1)
				}
			})
			return nil
		})
	}
	_ = group.Wait() // no goroutine returns an error
	t.Logf("of %d histories, %d find a torn save, and %d would on a plain volume", *histories, torn.Load(), plainTorn.Load())
}
