package simulation

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// simulateLone runs a member that restarts with nobody, and that its kubelet or its owner starts again until it has succeeded.
func simulateLone(seed uint64) *operator {
	random := rand.New(rand.NewPCG(seed, 2))
	y := steadyWay(random, 1)
	w := newWorld(seed, job{
		size: 1, sharers: 1, lone: true, inPlace: random.IntN(2) == 0,
		checkpoint: protocol.Checkpoint{Keep: 2, Quiet: protocol.DefaultQuiet, Auto: true, Marker: y.Marker},
	})
	t := newTraining(w, y, 2+random.IntN(5))
	t.note(fmt.Sprintf("%+v", y))
	t.onSIGTERM = pick(random, dies, ignores, finishes)
	t.flakiness = pick(random, 0, 0.3)
	for range random.IntN(4) {
		w.after(w.upTo(time.Minute), t.strikeLone)
	}
	o := newOperator(t, random.IntN(4))
	t.onResume = func(r *run) {
		t.checkRestore(r)
		o.checkResume(r)
	}
	w.onCommit = func() {
		t.checkGenerations()
		o.checkCommit()
	}
	w.createPods()
	w.check(w.runUntil(30*time.Minute, func() bool { return len(w.exits) == 1 }), "the history does not end")
	if w.broken == "" && o.awaited == nil {
		t.check(o.newestStep() == t.steps, fmt.Sprint("the member succeeds, and the store has step ", o.newestStep()))
	}
	return o
}

func (t *training) strikeLone() {
	victim := t.pods[0]
	if victim == nil || victim.wrapper.dead || victim.terminating {
		return
	}
	kind := pick(t.random, "death", "eviction", "manager")
	t.note(kind + ": " + victim.Pod)
	switch kind {
	case "death":
		t.killContainer(victim)
	case "eviction":
		t.evict(victim, t.upTo(30*time.Second))
	case "manager":
		// It needs none, but for a new pod.
		t.manager.backAt = t.now.Add(t.upTo(time.Minute))
	}
}

// endLoneContainer checks how a lone member's container ends, and has it started again unless it has succeeded.
func (w *world) endLoneContainer(p *wrapper) {
	code := p.exit.Code
	w.loneExits[code]++
	if p.lastExit != nil && !p.pod.terminating {
		w.check(*p.exit == *p.lastExit, "a lone member's container does not end as its program has")
	}
	switch {
	case code == 0:
		w.stopSidecar(p.pod, func() { w.exits[0] = 0 })
	case w.inPlace && !p.pod.terminating:
		w.after(w.upTo(10*time.Second), func() { w.startWrapper(p.pod) })
	default:
		w.stopSidecar(p.pod, func() { w.replace(p.pod, false) })
	}
}

func TestSimulatedHistoriesOfALoneMember(t *testing.T) {
	counts := eachSeed(t, *histories/3, func(seed uint64, counts *tally) {
		h := simulateLone(seed)
		if h.broken != "" {
			t.Errorf("seed %d: %s\n%s", seed, h.broken, h.history())
		}
		for code, count := range h.loneExits {
			counts.add(fmt.Sprint("exits with ", code), count)
		}
		for what, count := range h.counts {
			counts.add(what, count)
		}
	})
	for _, what := range []string{"exits with 0", "exits with 1", "exits with 143", "rollbacks while saving"} {
		if counts[what] == 0 && *histories >= 300 {
			t.Error("there were no", what)
		}
	}
}
