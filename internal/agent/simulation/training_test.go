package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/test/saving"
)

// onSIGTERM is what a program does when it is told to stop.
type onSIGTERM string

const (
	dies    onSIGTERM = "dies"
	ignores onSIGTERM = "ignores it"
	// finishes goes on to the end of its next save, and exits 0.
	finishes onSIGTERM = "finishes a save"
)

// training is a workload whose programs move in step, save, and resume from what they find.
type training struct {
	*world
	saver saving.Program
	steps int
	onSIGTERM
	// flakiness is the chance that a program fails by itself. With crashesWithPeers, one may also fail because another has ended.
	flakiness        float64
	crashesWithPeers bool
	// exitDelay is how long a launcher outlives the writer that has died.
	exitDelay time.Duration
	// onAction is called before each action, with their count so far.
	onAction func(count int)
	actions  int
	// onResume gets the step that an attempt starts from.
	onResume func(r *run)

	runs map[int]*run
	// shared is the volume that the contract compares with: one that all pods have. finished is the last save that was completed on it.
	shared   saving.Volume
	finished int
	// atEndOf has that volume at the end of each save, and states has it after each action.
	atEndOf map[int]saving.Volume
	states  []state
}

type state struct {
	at       time.Time
	finished int
	files    saving.Volume
}

// since returns the last save that was finished at some time, and each state that the shared volume has had from then on.
func (t *training) since(then time.Time) (finished int, states []saving.Volume) {
	for _, s := range slices.Backward(t.states) {
		states = append(states, s.files)
		if !s.at.After(then) {
			return s.finished, states
		}
	}
	return 0, states
}

// run is one attempt of all programs.
type run struct {
	attempt   int
	orderedBy *process
	programs  map[int]*program
	// found has the files that rank 0 was given. from is the step that it resumed from, and whole whether that save was.
	found saving.Volume
	from  int
	whole bool
	step  int
	ahead []saving.Action
	// heldBack delays the next action.
	heldBack time.Duration
	// saveEnds is how many of those actions are left when the step's save has ended.
	saveEnds int
	// failed says that a program has failed by itself, or hung. succeeded counts those that have not.
	failed    bool
	succeeded int
}

func newTraining(w *world, s saving.Program, steps int) *training {
	t := &training{world: w, saver: s, steps: steps, onSIGTERM: dies, runs: map[int]*run{}, atEndOf: map[int]saving.Volume{}, onAction: func(int) {}, onResume: func(*run) {}}
	t.shared = saving.Volume{}
	w.workload = t
	return t
}

func (t *training) started(p *program) {
	r := t.runs[p.attempt]
	// Each life of a lone member's container counts from 0.
	if t.lone && r != nil && r.orderedBy != p.wrapper.orderedBy {
		r = nil
	}
	// An attempt whose only witnesses were cut off, and have gone, leaves its number free for the next coordinator.
	if r == nil || r.orderedBy != p.wrapper.orderedBy {
		t.check(r == nil || !slices.ContainsFunc(r.inOrder(), func(witness *program) bool { return !witness.wrapper.pod.deleted }), "an attempt's number is used twice")
		r = &run{attempt: p.attempt, orderedBy: p.wrapper.orderedBy, programs: map[int]*program{}}
		t.runs[p.attempt] = r
	}
	t.check(p.wrapper.pod.Stage == 0 || len(r.programs) >= t.size-1, "a stage starts before the one that it waits for")
	t.check(r.programs[p.wrapper.pod.Rank] == nil, "a rank starts one attempt twice")
	r.programs[p.wrapper.pod.Rank] = p
	t.in(&p.wrapper.process, t.upTo(time.Second), func() {
		if p.isRunning() {
			t.stepMember(p.wrapper, restart.Listening{})
		}
	})
	if t.random.Float64() < t.flakiness {
		t.after(t.upTo(pick(t.random, 100*time.Millisecond, 8*time.Second)), func() { t.crash(p) })
	}
	if len(r.programs) == t.size {
		t.resume(r)
	}
}

// resume checks what each member has been given, and begins to train.
func (t *training) resume(r *run) {
	r.whole = true
	for rank := range t.sharers {
		files := r.programs[rank].wrapper.pod.disk.read()
		if rank == 0 {
			r.found = files
		}
		step, whole := t.saver.Load(files)
		t.check(rank == 0 || step == r.from, "members resume from different steps")
		t.check(step == 0 || r.programs[rank].resumed, "JOBWIRE_RESUMED is false although there is a save")
		r.from, r.whole = step, r.whole && whole
	}
	t.note(fmt.Sprintf("attempt %d resumes from step %d, whole: %t", r.attempt, r.from, r.whole))
	t.onResume(r)
	if t.sharers > 0 {
		t.shared = maps.Clone(r.found)
	}
	r.step = r.from
	// It finds a way back from half a save.
	if !r.whole {
		r.step--
	}
	t.finished = r.step
	t.states = append(t.states, state{t.now, t.finished, maps.Clone(t.shared)})
	r.ahead = t.saver.Prologue()
	r.saveEnds = -1
	t.next(r)
}

func (t *training) next(r *run) {
	if len(r.ahead) == r.saveEnds {
		t.endSave(r)
	}
	if len(r.ahead) == 0 && r.step >= t.steps {
		t.succeed(r)
		return
	}
	if len(r.ahead) == 0 {
		r.step++
		afterwards := t.saver.Afterwards(r.step)
		r.ahead = slices.Concat(t.saver.Training(r.step), t.saver.Saving(r.step, t.random), afterwards)
		r.saveEnds = len(afterwards)
	}
	t.after(r.heldBack+r.ahead[0].Pause+100*time.Microsecond, func() {
		r.heldBack = 0
		t.actions++
		t.onAction(t.actions)
		t.act(r)
	})
}

func (p *program) isWorking() bool { return p.isRunning() && !p.hung }

// act takes the next action, if its rank still can. Nobody gets past a barrier without the others.
func (t *training) act(r *run) {
	a := r.ahead[0]
	r.ahead = r.ahead[1:]
	if a.Kind == saving.Barrier && slices.ContainsFunc(r.inOrder(), func(p *program) bool { return !p.isWorking() }) {
		for _, p := range r.programs {
			p.hung = true
		}
		return
	}
	if p := r.programs[a.Rank]; !p.isWorking() && !a.Aside {
		r.saveEnds = -1
	} else if p.isWorking() && a.Kind != saving.Barrier && a.Rank < t.sharers {
		t.note(a.String())
		r.heldBack = p.wrapper.pod.disk.apply(a)
		t.shared.Apply(a)
		t.states = append(t.states, state{t.now, t.finished, maps.Clone(t.shared)})
	}
	t.next(r)
}

func (r *run) inOrder() (programs []*program) {
	for _, rank := range slices.Sorted(maps.Keys(r.programs)) {
		programs = append(programs, r.programs[rank])
	}
	return programs
}

func (t *training) endSave(r *run) {
	r.saveEnds = -1
	t.finished = r.step
	t.atEndOf[r.step] = maps.Clone(t.shared)
	t.states = append(t.states, state{t.now, t.finished, t.atEndOf[r.step]})
	t.note(fmt.Sprint("step ", r.step, " is saved"))
	for _, p := range r.inOrder() {
		if p.terminated && t.onSIGTERM == finishes && p.isWorking() {
			t.after(t.upTo(time.Second), func() { t.endProgram(p, 0) })
			p.hung = true
		}
	}
}

func (t *training) succeed(r *run) {
	for _, p := range r.inOrder() {
		if !p.isWorking() || p.wrapper.pod.Until {
			continue
		}
		t.after(t.upTo(time.Second), func() {
			if p.isWorking() && !p.terminated {
				r.succeeded++
			}
			if p.isWorking() {
				t.endProgram(p, 0)
			}
		})
	}
}

// crash is a program's own failure.
func (t *training) crash(p *program) {
	if !p.isRunning() {
		return
	}
	t.runs[p.attempt].failed = t.runs[p.attempt].failed || !p.terminated
	t.die(p, 1)
}

// die ends the writer, which closes its files, and then the launcher in front of it.
func (t *training) die(p *program, code int) {
	p.hung = true
	if d := p.wrapper.pod.disk; d != nil {
		d.closeAll()
	}
	t.after(t.exitDelay, func() { t.endProgram(p, code) })
}

func (t *training) hang(p *program) {
	if p.isRunning() {
		p.hung = true
		t.runs[p.attempt].failed = true
	}
}

func (t *training) terminated(p *program) {
	if t.onSIGTERM == dies {
		t.after(t.upTo(5*time.Millisecond), func() {
			if p.isRunning() {
				t.die(p, pick(t.random, 143, 143, 1))
			}
		})
	}
}

func (t *training) ended(p *program, code int) {
	if code == 0 || !t.crashesWithPeers {
		return
	}
	for _, peer := range t.runs[p.attempt].inOrder() {
		if t.oneIn(2) {
			t.after(t.upTo(pick(t.random, time.Millisecond, 15*time.Second)), func() { t.endProgram(peer, 1) })
		}
	}
}
