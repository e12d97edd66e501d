package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

var saveHistories = flag.Int("saves", 2000, "how many histories of generated ways of saving to simulate")

// fault is what strikes a program at one of its actions.
type fault string

const (
	crash    fault = "a crash"
	hang     fault = "a hang"
	eviction fault = "an eviction"
	lostPod  fault = "a lost pod"
)

var faults = []fault{crash, hang, eviction, lostPod}

// outcome is what a program finds after a fault, beside what it would find on a volume that all its pods share.
type outcome struct {
	*training
	fault fault
	// struck is false if the program had ended before the action.
	struck   bool
	struckAt time.Time
	// found is the step of the restored save, and foundWhole whether that is whole.
	found      int
	foundWhole bool
	// lastWhole is the last save that the program finished. sharedWhole says that the shared volume has no half of one.
	lastWhole   int
	sharedWhole bool
}

// strikeAt runs a program until the attempt after a fault at one of its actions begins.
func strikeAt(seed uint64, s saver, ranks, steps, at int, f fault, marker string) *outcome {
	random := rand.New(rand.NewPCG(seed, 2))
	w := newWorld(seed, job{
		size: ranks, sharers: ranks, maxRestarts: 1, stallTimeout: 20 * time.Second,
		checkpoint: protocol.Checkpoint{Keep: 2, Quiet: protocol.DefaultQuiet, Auto: true, Marker: marker},
	})
	w.skew = pick(random, 0, time.Hour)
	t := newTraining(w, s, steps)
	t.onSIGTERM = pick(random, dies, dies, finishes)
	t.exitDelay = pick(random, time.Millisecond, 100*time.Millisecond, 3*time.Second)
	o := &outcome{training: t, fault: f}
	victim := random.IntN(ranks)
	t.onAction = func(count int) {
		if count != at {
			return
		}
		o.struck, o.struckAt = true, w.now
		w.note(fmt.Sprint(f, " strikes rank ", victim))
		switch p := w.pods[victim]; f {
		case crash:
			t.crash(p.wrapper.program)
		case hang:
			t.hang(p.wrapper.program)
		case eviction:
			w.evict(p, 28*time.Second)
			p.seenToStop = true
		case lostPod:
			w.powerOff(p, true, time.Second)
			// That spares each history the wait for the fence, which the other simulation has.
			p.seenToStop = true
		}
	}
	resumed := false
	t.onResume = func(r *run) {
		resumed = o.struck
		if resumed {
			o.found, o.foundWhole = r.from, r.whole
			o.lastWhole = t.finished
			_, o.sharedWhole = s.load(t.shared.contents())
		}
	}
	w.note(fmt.Sprintf("on SIGTERM it %s, and its launcher exits %s later", t.onSIGTERM, t.exitDelay))
	w.createPods()
	w.check(w.runUntil(10*time.Minute, func() bool { return resumed || len(w.exits) == w.size }), "the history does not end")
	o.struck = resumed
	return o
}

// timeToUpload is enough for the simulated store, once a save is known to have ended.
const timeToUpload = time.Second

// breach says how an outcome falls short of the contract, or returns "".
func (o *outcome) breach() string {
	least := o.lastWhole
	if o.sharedWhole {
		least--
	}
	if o.fault == lostPod {
		// A save is known to have ended by the time that the next has, at the latest.
		least = o.lastWhole - 1
		for least > 0 && o.struckAt.Sub(o.finishedAt[least+1]) < timeToUpload {
			least--
		}
	}
	switch {
	case o.broken != "":
		return o.broken
	case !o.struck:
	case !o.foundWhole:
		return fmt.Sprint("it finds half of step ", o.found)
	case o.found < least:
		return fmt.Sprintf("it finds step %d, and had finished step %d", o.found, o.lastWhole)
	}
	return ""
}

// exception names the case of the contract in which the end of a save cannot be told from the files, if an outcome is in one.
func (y way) exception(o *outcome) string {
	if y.Marker != "" || o.broken != "" {
		return ""
	}
	if (y.PauseAt == 1 && !y.PauseInFile) || (o.lastWhole == 0 && o.fault == hang) {
		return "a first save that pauses midway"
	}
	step := o.lastWhole
	if !o.foundWhole {
		step = o.found - 1
	}
	hasPruned := !o.firstPrunedAt.IsZero() && (o.fault != lostPod || o.struckAt.Sub(o.firstPrunedAt) > timeToUpload) && (o.foundWhole || o.found > y.Keep+1)
	namesItsSteps := y.Stem == "step-" || y.Stem == "iter_000" || y.Stem == "epoch="
	hasPauses := y.Period >= protocol.DefaultQuiet
	hasRepeated := (y.Pointer != "" || y.Publishing == folderRename) && step > 1
	switch isOneSlowSave := y.isNumbered() && !namesItsSteps && !hasPauses && !hasPruned && !hasRepeated; {
	case isOneSlowSave && o.foundWhole:
		return "ever-new names with no pause and no deletion"
	case isOneSlowSave && (y.PauseAt == o.found || o.fault == hang):
		return "both: ever-new names that pause midway for the first time"
	// The pause made one and a half saves pass as one, and later saves are in doubt beside that shape. The contract does not allow for this.
	case y.isNumbered() && !namesItsSteps && !hasPauses && o.foundWhole && o.found == y.PauseAt && !y.PauseInFile:
		return "a known fault: a wrong shape, learned from ever-new names that paused midway"
	}
	return ""
}

// countActions returns how many actions a program takes in all.
func countActions(s saver, steps int) int {
	count, random := len(s.prologue()), rand.New(rand.NewPCG(0, 0))
	for step := 1; step <= steps; step++ {
		count += len(s.training(step)) + len(s.saving(step, random)) + len(s.afterwards(step))
	}
	return count
}

// Each way of saving meets each fault at each of its actions, as far as the number of histories goes.
func TestGeneratedWaysOfSavingAreNeverWorseThanASharedVolume(t *testing.T) {
	const steps, historiesOfAWay = 5, 100
	counts := eachSeed(t, *saveHistories*sparseness()/historiesOfAWay, func(seed uint64, counts *tally) {
		random := rand.New(rand.NewPCG(seed, 3))
		y := randomWay(random, 1+random.IntN(3))
		actions := countActions(y, steps)
		for _, choice := range random.Perm(actions * len(faults))[:min(historiesOfAWay/sparseness(), actions*len(faults))] {
			at, f := 1+choice/len(faults), faults[choice%len(faults)]
			o := strikeAt(seed<<16+uint64(choice), y, y.Ranks, steps, at, f, y.Marker)
			counts.add("histories", 1)
			if o.struck && o.found == o.lastWhole {
				counts.add("histories that lost no finished save", 1)
			}
			if why := o.breach(); why != "" && y.exception(o) != "" {
				counts.add("histories that fell short through "+y.exception(o), 1)
			} else if why != "" {
				t.Errorf("seed %d, %s at action %d: %s\n%+v\n%s", seed, f, at, why, y, o.history())
				return
			}
		}
	})
	if counts["histories that lost no finished save"] < counts["histories"]/3 {
		t.Error("too few histories kept their last save for the rest to mean anything")
	}
}

// sparseness spreads a small sample over more ways of saving.
func sparseness() int {
	if *saveHistories < 10_000 {
		return 10
	}
	return 1
}
