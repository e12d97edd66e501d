package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/test/saving"
)

const (
	doneMarker = "DONE"
	stepTime   = 12 * time.Second
)

// resizing is a workload that runs at any size. Each rank saves a shard of each step, and rank 0 then says how many there are.
type resizing struct {
	*world
	steps int
	runs  map[runID]*resizedRun
	// last is the newest that has had all its programs.
	last *resizedRun
	// lostDiskAt is when a node last lost power.
	lostDiskAt time.Time
	counts     map[string]int
}

// runID tells attempts apart even if a coordinator that nobody has heard of has used the number.
type runID struct {
	attempt   int
	orderedBy *process
}

type resizedRun struct {
	programs []*program
	// saved is the last step that it has finished saving, or else resumed from. onSIGTERM says that it was told to stop first.
	saved     int
	onSIGTERM bool
	// faults counts those that had struck when it began.
	faults map[string]int
}

func newResizing(w *world, steps int) *resizing {
	r := &resizing{world: w, steps: steps, runs: map[runID]*resizedRun{}, counts: map[string]int{}}
	w.workload = r
	return r
}

func (r *resizing) runOf(p *program) *resizedRun {
	id := runID{p.attempt, p.wrapper.orderedBy}
	if r.runs[id] == nil {
		r.runs[id] = &resizedRun{programs: make([]*program, p.wrapper.start.Size), faults: maps.Clone(r.counts)}
	}
	return r.runs[id]
}

func (r *resizing) started(p *program) {
	run, start := r.runOf(p), p.wrapper.start
	r.check(slices.Contains(r.sizes, start.Size) && start.Size == len(run.programs), "an attempt has a size that is not listed, or two")
	r.check(start.Rank < start.Size && run.programs[start.Rank] == nil, "the ranks have a gap")
	for _, other := range r.everyPod {
		if running := other.wrapper.program; running != nil {
			r.check(r.runOf(running) == run, "two attempts overlap")
		}
	}
	if r.broken != "" {
		return
	}
	run.programs[start.Rank] = p
	if !slices.Contains(run.programs, nil) {
		r.resume(run)
	}
}

// newestStep returns the one that the program would load, and reports whether all its shards are there.
func newestStep(files saving.Volume) (step int, whole bool) {
	for name := range files {
		var found int
		if _, err := fmt.Sscanf(name, "step-%d/", &found); err == nil {
			step = max(step, found)
		}
	}
	var size int
	_, _ = fmt.Sscan(files[fmt.Sprintf("step-%d/%s", step, doneMarker)], &size)
	whole = step == 0 || size > 0
	for rank := range size {
		whole = whole && files[fmt.Sprintf("step-%d/shard-%d", step, rank)] == shard(step, rank, size)
	}
	return step, whole
}

func shard(step, rank, size int) string {
	return fmt.Sprint("step ", step, ", rank ", rank, " of ", size)
}

func (r *resizing) resume(run *resizedRun) {
	for rank, p := range run.programs {
		files := p.wrapper.pod.disk.read()
		step, whole := newestStep(files)
		r.check(whole, fmt.Sprint("rank ", rank, " finds half a save: ", slices.Sorted(maps.Keys(files))))
		r.check(rank == 0 || step == run.saved, "members resume from different steps")
		run.saved = step
	}
	r.note(fmt.Sprintf("%d ranks resume from step %d", len(run.programs), run.saved))
	if r.last != nil {
		r.compare(r.last, run)
	}
	r.last = run
	r.step(run)
}

// compare holds an attempt against the one before.
func (r *resizing) compare(before, run *resizedRun) {
	struck := func(kinds ...string) bool {
		return slices.ContainsFunc(kinds, func(kind string) bool { return r.counts[kind] > before.faults[kind] })
	}
	// Without a store or a sidecar, a save may be on no disk that is left.
	mayBeUnsaved := r.counts["store"]+r.counts["sidecar"]+r.counts["cut"]+r.counts["partition"] > 0 || r.hadLateMessage
	r.check(run.saved >= before.saved-1 || (mayBeUnsaved && !r.checkpoint.Lasts()), "more than one save is lost")
	isOrderly := !mayBeUnsaved && !struck("power", "death", "reset")
	r.check(run.saved >= before.saved || !isOrderly, "an eviction or a growth loses a save")
	if before.onSIGTERM && run.saved == before.saved {
		r.counts["saves on SIGTERM that are resumed from"]++
	}
	switch samePods := slices.EqualFunc(before.programs, run.programs, func(a, b *program) bool { return a.wrapper.pod == b.wrapper.pod }); {
	case len(run.programs) < len(before.programs):
		r.counts["shrinks"]++
	case len(run.programs) > len(before.programs):
		r.counts["grows"]++
	case !samePods:
		r.counts["swaps"]++
	}
}

func (run *resizedRun) isWorking() bool {
	return !slices.ContainsFunc(run.programs, func(p *program) bool { return !p.isWorking() })
}

func (run *resizedRun) isTerminated() bool {
	return !slices.ContainsFunc(run.programs, func(p *program) bool { return !p.terminated })
}

// step trains, and saves. Once all have had SIGTERM, they save at once and exit.
func (r *resizing) step(run *resizedRun) {
	if run.saved == r.steps || run.onSIGTERM {
		for _, p := range run.programs {
			r.after(r.upTo(100*time.Millisecond), func() { r.endProgram(p, 0) })
		}
		return
	}
	var train func(left time.Duration)
	train = func(left time.Duration) {
		const poll = 500 * time.Millisecond
		switch {
		case !run.isWorking():
			r.hangAll(run)
		case left <= 0 || run.isTerminated():
			r.save(run, run.isTerminated(), r.actions(run))
		default:
			r.after(poll, func() { train(left - poll) })
		}
	}
	train(stepTime)
}

func (r *resizing) hangAll(run *resizedRun) {
	for _, p := range run.programs {
		p.hung = true
	}
}

func (r *resizing) actions(run *resizedRun) (actions []saving.Action) {
	step, size := run.saved+1, len(run.programs)
	for _, rank := range r.random.Perm(size) {
		actions = append(actions, saving.Action{Rank: rank, Kind: saving.Write, Path: fmt.Sprintf("step-%d/shard-%d", step, rank), Content: shard(step, rank, size)})
	}
	return append(actions, saving.Action{Kind: saving.Write, Path: fmt.Sprintf("step-%d/%s", step, doneMarker), Content: fmt.Sprint(size)})
}

func (r *resizing) save(run *resizedRun, onSIGTERM bool, actions []saving.Action) {
	switch {
	case len(actions) == 0:
		run.saved++
		run.onSIGTERM = onSIGTERM
		r.note(fmt.Sprint("step ", run.saved, " is saved"))
		r.step(run)
	case !run.isWorking():
		r.hangAll(run)
	default:
		heldBack := run.programs[actions[0].Rank].wrapper.pod.disk.apply(actions[0])
		r.after(heldBack+20*time.Millisecond+r.upTo(200*time.Millisecond), func() { r.save(run, onSIGTERM, actions[1:]) })
	}
}

func (*resizing) terminated(*program) {}
func (*resizing) ended(*program, int) {}

func (r *resizing) audit() {
	attempts := r.manager.attempts
	r.check(attempts.Verdict.Cause == nil && r.last.saved == r.steps, "the job does not end with its last step")
	var seats []int
	for _, p := range r.last.programs {
		seats = append(seats, p.wrapper.pod.Rank)
	}
	r.check(slices.Equal(attempts.Seats(), seats), "the manager would have other pods save the outputs")
	if !r.storeless {
		_, files, _ := r.store.read(checkpoint.Newest(r.store.numbers()))
		step, whole := newestStep(files)
		r.check(whole && step == r.steps, fmt.Sprint("the job succeeds, and the store has step ", step))
	}
	onlyInterruptions := !slices.ContainsFunc(strings.Fields("death crash sidecar store cut partition"), func(kind string) bool { return r.counts[kind] > 0 })
	wasStalled := slices.ContainsFunc(attempts.History, func(a protocol.Attempt) bool { return a.Failed() && a.Cause.Kind == protocol.Stalled })
	r.check(attempts.Tally.Restarts == 0 || !onlyInterruptions || wasStalled, "a change of members uses a restart")
}
