package simulation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func shared(j *job)    { j.checkpoint.Volume = protocol.SharedVolume }
func storeless(j *job) { j.storeless = true }

func TestANewKeeperLeavesALogWholeAndSetsTheUnfinishedSaveAside(t *testing.T) {
	s := newScript(t, 2, shared, storeless, withMarker)
	s.appendTo("log", "1\n")
	s.pass(time.Second)
	s.appendTo("log", "2\n")
	s.write(1, "step-1/model=1", "DONE=1")
	s.pass(2 * time.Second)
	s.appendTo("log", "3\n")
	s.write(1, "step-2/model=half")
	s.lose(0)
	expect.Equal(t, s.disk(0).String(), "DONE=1 log=1\n2\n3\n step-1/model=1")
	expect.Equal(t, slices.Collect(maps.Values(s.disk(0).aside)), []string{"half"})
}

func TestANewKeeperNeverGoesBackOverSavesThatItHasNotSeen(t *testing.T) {
	s := newScript(t, 2, shared)
	s.write(1, "model=1")
	s.expectAfterQuiet(1)
	s.killSidecar(s.pods[0].sidecar, true)
	s.write(1, "model=2", "model=3", "model=4")
	s.lose(0)
	expect.Equal(t, s.disk(0).String(), "model=4")
}

func TestANewKeeperKeepsTheMarkedSavesThatItHasNotSeen(t *testing.T) {
	for _, marker := range []string{"DONE", "step-%d/DONE"} {
		s := newScript(t, 2, shared, withMarker)
		save := func(step int) {
			s.write(1, fmt.Sprintf("step-%d/model=whole", step), strings.Replace(marker, "%d", fmt.Sprint(step), 1)+"=")
			s.pass(2 * time.Second)
		}
		save(1)
		s.killSidecar(s.pods[0].sidecar, true)
		save(2)
		save(3)
		s.write(1, "step-4/model=half")
		s.lose(0)
		expect.Equal(t, slices.Collect(maps.Values(s.disk(0).aside)), []string{"half"})
	}
}

func TestARollbackToTheNewestGenerationSetsALaterSaveOnTheVolumeAside(t *testing.T) {
	s := newScript(t, 2, shared, withMarker)
	s.write(1, "step-1/model=1", "DONE=1")
	s.expectAfterQuiet(1)
	s.store.refuses = func(work commit.Work) bool { return phaseOf(work) == "saving" }
	s.write(1, "step-2/model=2", "DONE=2")
	s.pass(2 * time.Second)
	s.requestRollback(location.Choice{Generation: 1}, func(protocol.RollbackNews) {})
	s.awaitAttempt(1)
	expect.Equal(t, s.disk(0).String(), "DONE=1 step-1/model=1")
	expect.Equal(t, slices.Sorted(maps.Values(s.disk(0).aside)), []string{"2", "2"})
}

func TestAMemberWhoseSidecarMissesTheStartOnASharedVolumeStartsLater(t *testing.T) {
	s := newScript(t, 3, shared)
	s.onRequest = func(to *pod, request commit.Request) {
		if to.Rank == 2 && request.Op == commit.OpStart {
			s.onRequest = nil
			s.restartSidecar(to, time.Second)
		}
	}
	s.crash()
	expect.Equal(t, s.sidecarRestarts, 1)
}

func TestAnEvictionForAFullDiskUsesARestart(t *testing.T) {
	s := newScript(t, 2)
	old := s.pods[1]
	s.evict(old, time.Second)
	s.runUntil(time.Minute, func() bool { return s.pods[1] == nil })
	s.onNewPod = func(p *pod) {
		p.Died = old.Cause(protocol.Died)
		p.Died.Detail = protocol.FullDisk
	}
	s.awaitAttempt(2)
	s.pass(5 * time.Second)
	expect.Equal(t, s.manager.attempts.Tally.Restarts, 1)
}

// Only one generation is kept, so each save prunes the one before.
func TestPinsAtEveryStepOutlastPruningAndEachOthersRemoval(t *testing.T) {
	counts := eachSeed(t, *histories/15, func(seed uint64, counts *tally) {
		random := rand.New(rand.NewPCG(seed, 5))
		y := steadyWay(random, 3)
		j := job{size: 3, sharers: 3, maxRestarts: 100, checkpoint: protocol.Checkpoint{Keep: 1, Quiet: protocol.DefaultQuiet, Auto: true, Marker: y.Marker}}
		shared(&j)
		w := newWorld(seed, j)
		w.prepareVolume(random)
		o := newOperator(newTraining(w, y, 6), 0)
		o.flakiness = 0.2
		w.onOperation = func(work commit.Work, takes time.Duration) {
			if phase := phaseOf(work); phase != "" {
				w.after(w.upTo(takes), func() { counts.add("pins while "+phase, o.pinAndUnpin()) })
			}
		}
		w.createPods()
		w.check(w.runUntil(time.Hour, func() bool { return len(w.exits) == w.size }), "the history does not end")
		o.checkPins()
		if w.broken != "" {
			t.Errorf("seed %d: %s\n%s", seed, w.broken, w.history())
		}
	})
	expect.Equal(t, len(counts), 3)
	expect.Equal(t, slices.Contains(slices.Collect(maps.Values(counts)), 0), false)
}

// pinAndUnpin pins the newest generation, if there is one, and keeps the pins few. It returns how many it has made.
func (o *operator) pinAndUnpin() int {
	const most = 3
	numbers := o.store.numbers()
	if len(numbers) == 0 {
		return 0
	}
	o.pin(location.Choice{Generation: numbers[0]}, o.store.newestFiles())
	if names := slices.Sorted(maps.Keys(o.pins)); len(names) > most {
		name := pick(o.random, names...)
		delete(o.pins, name)
		o.check(o.store.inspect().Unpin(context.Background(), name) == nil, fmt.Sprint("the pin ", name, " cannot be removed"))
	}
	o.checkPins()
	_, _, err := o.store.read(numbers[0])
	o.check(err == nil, "an unpinning damages the newest generation")
	return 1
}

func TestWritesThatMayBeTheRestOfTheLastSaveStayOnASharedVolume(t *testing.T) {
	for name, c := range map[string]struct {
		before, after func(*script)
		want          string
	}{
		"a late rank of the first save": {
			func(s *script) { s.write(0, "step-1/model=1", "step-1/shard-2=1") },
			func(s *script) { s.write(1, "step-1/shard-3=1") },
			"step-1/model=1 step-1/shard-2=1 step-1/shard-3=1",
		},
		"none of the last save's names": {
			func(s *script) {
				s.write(0, "model=1", "state=1")
				s.pass(8 * time.Second)
				s.write(0, "model=2", "note=2")
			},
			func(s *script) { s.write(1, "state=2") },
			"model=2 note=2 state=2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, 2, shared)
			c.before(s)
			s.pass(8 * time.Second)
			c.after(s)
			s.crash()
			expect.Equal(t, s.disk(0).String(), c.want)
		})
	}
}

func TestAnOpenTrajectoryOnAVolumeIsNeverCutBack(t *testing.T) {
	s := newScript(t, 2, shared, withMarker)
	s.writeOpen(0, "trajectory", "1")
	s.pass(8 * time.Second)
	s.write(1, "step-1/model=1", "DONE=1")
	s.pass(8 * time.Second)
	s.writeOpen(0, "trajectory", "2")
	s.write(1, "step-2/model=half")
	s.crash()
	expect.Equal(t, s.disk(0).String(), "DONE=1 step-1/model=1 trajectory=12")
}
