package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/test/saving"
)

var (
	histories = flag.Int("histories", 300, "how many histories of both protocols to simulate")
	firstSeed = flag.Uint64("seed", 0, "the first seed")
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// tally counts what has happened over many seeds.
type tally struct {
	mutex  sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string, n int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.counts[what] += n
}

// eachSeed runs seeds side by side, until one has failed.
func eachSeed(t *testing.T, count int, run func(seed uint64, counts *tally)) map[string]int {
	counts := &tally{counts: map[string]int{}}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for seed := *firstSeed; seed < *firstSeed+uint64(count) && !t.Failed(); seed++ {
		group.Go(func() error {
			run(seed, counts)
			return nil
		})
	}
	_ = group.Wait() // no goroutine returns an error
	for _, what := range slices.Sorted(maps.Keys(counts.counts)) {
		t.Logf("%8d %s", counts.counts[what], what)
	}
	return counts.counts
}

// steadyWay returns a way of saving that gives detection little to do, since the protocols are on trial.
func steadyWay(random *rand.Rand, ranks int) saving.Way {
	y := saving.RandomWay(random, ranks)
	y.PauseAt = 0
	y.Metrics = false
	// Each pod has a folder of its own, so a rename reaches the others' files only through sidecars that are there.
	if y.Publishing == saving.FolderRename && ranks > 1 {
		y.Publishing = saving.InPlace
		y.Orbax = false
	}
	return y
}

// simulate runs one job to its end, through faults.
func simulate(seed uint64, s setting) *operator {
	random := rand.New(rand.NewPCG(seed, 1))
	j := job{size: 2 + random.IntN(3), maxRestarts: random.IntN(6), stallTimeout: 20 * time.Second, inPlace: random.IntN(2) == 0}
	if seed%2 == 0 && s.volume == protocol.PodDisk {
		j.staged = random.IntN(3) == 0
		j.until = j.staged && random.IntN(2) == 0
	} else {
		// A role may have no checkpoint.
		j.sharers = j.size - random.IntN(2)
	}
	y := steadyWay(random, max(j.sharers, 1))
	j.checkpoint = protocol.Checkpoint{Keep: 1 + random.IntN(3), Quiet: protocol.DefaultQuiet, Auto: true, Marker: y.Marker, Volume: s.volume}
	j.storeless = s.storeless

	w := newWorld(seed, j)
	w.prepareVolume(random)
	t := newTraining(w, y, 2+random.IntN(5))
	t.note(fmt.Sprintf("%+v", y))
	t.note(fmt.Sprintf("%+v", j))
	t.onSIGTERM = pick(random, dies, dies, ignores, finishes)
	t.flakiness = pick(random, 0, 0.1, 0.3)
	t.crashesWithPeers = random.IntN(2) == 0
	w.skew = pick(random, 0, time.Hour)
	w.store.transferTime = pick(random, 50*time.Millisecond, 3*time.Second)
	faults := 0
	if seed%10 > 1 {
		faults = random.IntN(8)
		w.lateMessages = true
		w.store.flakiness = pick(random, 0, 0.02, 0.1)
	}
	w.calmAt = w.now.Add(w.upTo(2 * time.Minute))
	for range faults {
		w.after(w.upTo(w.calmAt.Sub(w.now)), t.strike)
	}
	commands := 0
	if seed%4 == 3 && !s.storeless {
		commands = 1 + random.IntN(5)
	}
	o := newOperator(t, commands)
	t.onResume = func(r *run) {
		t.checkRestore(r)
		o.checkResume(r)
	}
	w.onCommit = func() {
		t.checkGenerations()
		o.checkCommit()
	}
	w.createPods()
	w.check(w.runUntil(30*time.Minute, func() bool { return len(w.exits) == w.size }), "the history does not end")
	if w.broken == "" {
		t.audit(seed%10 > 1, o.awaited != nil)
		o.checkPins()
	}
	return o
}

// checkRestore holds an attempt's start against the store.
func (t *training) checkRestore(r *run) {
	// The other simulation says when a volume's files may stay as they are.
	if t.hasOneLastingFolder() && maps.Equal(r.found, t.shared) {
		return
	}
	t.check(r.whole || t.mayBeTorn(r.found), "an attempt starts from half a save that no plain volume had")
	if numbers := t.store.numbers(); len(numbers) > 0 && !slices.ContainsFunc(r.inOrder(), func(p *program) bool { return !p.isRunning() }) {
		_, files, _ := t.store.read(numbers[0])
		stored, _ := t.saver.Load(files)
		t.check(r.from >= stored || t.mayBeTorn(files), "an attempt starts from an older save than the store has")
	}
}

// mayBeTorn reports whether some files are as a plain volume once had them, and nothing showed that they were no whole save.
func (t *training) mayBeTorn(files saving.Volume) bool {
	y := t.saver.(saving.Way)
	_, states := t.since(beginning)
	// A plain volume has an empty file until its first write arrives.
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(_, content string) bool { return content == "" && t.flushesOnClose })
	o := saving.Outcome{Program: y, Found: files, DiskLost: true, Recent: states}
	return y.Marker == "" && o.IsTorn(files) && o.Breach(y.Streams()...) == ""
}

// checkGenerations reads the newest as an outsider would.
func (t *training) checkGenerations() {
	if numbers := t.store.numbers(); len(numbers) > 0 {
		_, files, err := t.store.read(numbers[0])
		t.check(err == nil, fmt.Sprint("the newest generation is damaged: ", err))
		_, whole := t.saver.Load(files)
		t.check(whole || t.mayBeTorn(files), fmt.Sprint("generation ", numbers[0], " is half a save: ", slices.Sorted(maps.Keys(files))))
	}
}

// audit holds the verdict and the count of restarts against what happened. rolledBack says that no attempt has followed the last rollback.
func (t *training) audit(hadFaults, rolledBack bool) {
	verdict, restarts := t.manager.attempts.Verdict, t.manager.attempts.Tally.Restarts
	failures := 0
	for _, r := range t.runs {
		if r.failed {
			failures++
		}
	}
	// Programs that have ended, and wait in vain for a sidecar, count as stalled.
	for _, attempt := range t.manager.attempts.History {
		if r := t.runs[attempt.Number]; hadFaults && t.sharers > 0 && r != nil && r.succeeded > 0 && attempt.Cause != nil && attempt.Cause.Kind == protocol.Stalled {
			failures++
		}
	}
	t.check(restarts <= t.maxRestarts, "the budget of restarts is overdrawn")
	if verdict.Cause == nil {
		t.auditSuccess(t.runs[verdict.Attempt], rolledBack)
	} else {
		t.check(restarts == t.maxRestarts, "the job fails with restarts left")
		restarts++
	}
	t.check(restarts <= failures+t.deaths, "a restart is used with no failure")
	if hadFaults {
		return
	}
	// A member that nobody waits for may fail after the success.
	failedForGood := restarts - t.manager.attempts.Tally.Restarts
	rollbacks := 0
	for _, attempt := range t.manager.attempts.History {
		if attempt.Cause != nil && attempt.Cause.Kind == protocol.RolledBack {
			rollbacks++
		}
	}
	t.check(restarts+rollbacks == verdict.Attempt+failedForGood, "an attempt fails and uses no restart")
	ownCodes := 0
	for _, code := range t.exits {
		if code == 1 {
			ownCodes++
		}
		t.check(t.until || (code == 0) == (verdict.Cause == nil), "a member's exit code belies the verdict")
	}
	t.check(t.until || ownCodes == failedForGood, "not just the first to fail exits with its own code")
}

func (t *training) auditSuccess(r *run, rolledBack bool) {
	waitedFor := t.size
	if t.until {
		waitedFor = 1
	}
	t.check(r.succeeded == waitedFor, "the job succeeds, and not every program has in that attempt")
	// A rollback may come when the programs have already succeeded.
	if t.sharers > 0 && !rolledBack && !t.storeless {
		_, files, _ := t.store.read(checkpoint.Newest(t.store.numbers()))
		step, whole := t.saver.Load(files)
		t.check(whole && step == t.steps, fmt.Sprint("the job succeeds, and the store has step ", step))
	}
}

func TestSimulatedHistories(t *testing.T) {
	counts := eachSeed(t, *histories, func(seed uint64, counts *tally) {
		h := simulate(seed, setting{})
		if h.broken != "" {
			t.Errorf("seed %d: %s\n%s", seed, h.broken, h.history())
		}
		for _, attempt := range h.manager.attempts.History {
			counts.add("attempts ended by "+string(cmp.Or(attempt.Cause, &protocol.Cause{Kind: "success"}).Kind), 1)
		}
		counts.add("attempts given up during a restore", h.abandonedRestores)
		for what, count := range h.counts {
			counts.add(what, count)
		}
		counts.add("histories", 1)
	})
	for _, what := range []string{"success", "exited", "died", "stalled", "stopped", "lost", "rollback"} {
		if counts["attempts ended by "+what] == 0 && *histories >= 300 {
			t.Errorf("no attempt was ended by %q", what)
		}
	}
	for _, what := range []string{
		"attempts given up during a restore", "pins while saving", "pins while pruning", "pins while restoring",
		"rollbacks while saving", "rollbacks while pruning", "rollbacks while restoring",
	} {
		if counts[what] == 0 && *histories >= 300 {
			t.Error("there were no", what)
		}
	}
}

func TestSimulatedHistoriesOnVolumesThatOutliveThePods(t *testing.T) {
	for _, s := range lastingSettings {
		t.Run(s.String(), func(t *testing.T) {
			eachSeed(t, *histories/3, func(seed uint64, counts *tally) {
				h := simulate(seed, s)
				if h.broken != "" {
					t.Errorf("seed %d: %s\n%s", seed, h.broken, h.history())
				}
				for what, count := range h.counts {
					counts.add(what, count)
				}
			})
		})
	}
}

func TestEachSeedGivesTheSameHistoryTwice(t *testing.T) {
	eachSeed(t, *histories/3, func(seed uint64, _ *tally) {
		s := append(lastingSettings[:1:1], setting{}, setting{})[seed%3]
		if first, second := simulate(seed, s).history(), simulate(seed, s).history(); first != second {
			t.Errorf("seed %d gave two histories:\n%s\n\nand\n\n%s", seed, first, second)
		}
	})
}
