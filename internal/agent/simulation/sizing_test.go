package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
)

// This file plays the manager and the drivers for a job with jobwire.io/size.

// nameCoordinator plays the controller. It may take a pod that is only cut off for a lost one.
func (w *world) nameCoordinator() {
	s := &w.manager.attempts.Sizing
	s.Gone = map[string]bool{}
	for _, p := range w.everyPod {
		if p.deleted {
			s.Gone[p.UID] = p.seenToStop
		}
	}
	isFit := func(p *pod) bool { return p != nil && !p.terminating && (w.isReachable(p) || !w.oneIn(20)) }
	if slices.ContainsFunc(w.pods, func(p *pod) bool { return isFit(p) && p.UID == s.Coordinator }) {
		return
	}
	if p := pick(w.random, w.pods...); isFit(p) && !p.wrapper.dead && w.manager.attempts.Verdict == nil {
		s.Coordinator = p.UID
		s.Term++
		w.note(p.Pod + " is named")
	}
}

func (w *world) runController() {
	if !w.now.Before(w.manager.backAt) {
		w.nameCoordinator()
	}
	w.after(w.upTo(400*time.Millisecond), w.runController)
}

// followNaming is what a wrapper does with the controller's signal.
func (w *world) followNaming(p *wrapper) {
	s := w.manager.attempts.Sizing
	if s.Term <= p.term {
		return
	}
	p.term, p.named = s.Term, w.podWith(s.Coordinator)
	w.stepCoordinator(p, restart.Deposed{})
	if p.named != p.pod || p.dead {
		return
	}
	for _, link := range slices.Sorted(maps.Keys(p.accepted)) {
		w.hangUp(p.accepted[link])
	}
	p.accepted, p.report, p.question = map[restart.Link]*end{}, nil, nil
	p.coordinator = restart.NewSizingCoordinator(w.now, p.pod.UID, p.epoch, w.maxRestarts, w.sizes, s.Term)
	w.stepCoordinator(p, restart.RanksExpected{Ranks: [][2]int{{0, w.size - 1}}})
}

func (w *world) podWith(uid string) *pod {
	return w.everyPod[slices.IndexFunc(w.everyPod, func(p *pod) bool { return p.UID == uid })]
}

// askManager loses some answers, after the manager has acted on the question.
func (w *world) askManager(p *wrapper) {
	question, coordinator := p.question, p.coordinator
	if question == nil {
		return
	}
	answer := w.manager.attempts.Answer(p.pod.UID, *question)
	if w.now.Before(w.calmAt) && w.oneIn(10) {
		return
	}
	p.question = nil
	w.in(&p.process, w.upTo(50*time.Millisecond), func() {
		if p.coordinator == coordinator {
			w.stepCoordinator(p, restart.LineupsAnswered{Answer: answer})
		}
	})
}

// followPlace plays a keeper's part in a change of rank.
func (w *world) followPlace(s *sidecar, effects commit.MemberEffects) {
	switch {
	case effects.Displaced:
		w.in(&s.process, 0, func() { w.restartSidecar(s.pod, w.upTo(time.Second)) })
	case effects.TenureBegins != nil:
		s.place = nil
		w.leaveCommitter(s)
	case effects.Placed != nil:
		if s.place != nil && s.place.Committer != effects.Placed.Committer {
			w.leaveCommitter(s)
		}
		s.place = effects.Placed
		if s.place.Rank == 0 && s.committer == nil {
			s.config.Rank = 0
			s.committer = commit.NewCommitter(s.now(w), s.config, fmt.Sprint(s.pod.Pod, "@", w.count))
		}
		expected := commit.RanksExpected{Ranks: [][2]int{{0, len(s.place.Since) - 1}}, Place: s.place}
		w.in(&s.process, w.upTo(time.Millisecond), func() { w.stepCommitter(s, expected) })
	}
}

func (w *world) leaveCommitter(s *sidecar) {
	if c := s.connection; c != nil && !c.closed {
		w.hangUp(c)
		w.in(&s.process, 0, c.onClose)
	}
}

// reachable returns a pod if a connection to it can be made, and else nil.
func (w *world) reachable(from, to *pod, isListening func(*pod) bool) *pod {
	if to == nil || !isListening(to) || (from != to && w.untilJoined(from, to) > 0) {
		return nil
	}
	return to
}

// strikeAnyPod causes one fault, with no regard for who is left.
func (r *resizing) strikeAnyPod() {
	victim := pick(r.random, r.pods...)
	if victim == nil || victim.wrapper.dead || victim.terminating {
		return
	}
	kind := pick(r.random, "death", "eviction", "eviction", "power", "cut", "partition", "reset", "manager", "crash", "sidecar", "store")
	r.note(kind + ": " + victim.Pod)
	r.counts[kind]++
	switch kind {
	case "death":
		r.killContainer(victim)
	case "eviction":
		r.evict(victim, 5*time.Second+r.upTo(25*time.Second))
	case "power":
		r.lostDiskAt = r.now
		r.powerOff(victim, r.oneIn(2), restart.FencingDelay+r.upTo(time.Minute))
	case "cut":
		r.cut(victim, r.upTo(150*time.Second), false)
	case "partition":
		until := r.now.Add(r.upTo(5 * time.Minute))
		for _, p := range r.pods {
			if p != nil && r.oneIn(2) {
				p.apartUntil = until
			}
		}
	case "reset":
		if c := victim.wrapper.connection; c != nil {
			r.in(c.other.process, 0, func() { r.breakEnd(c.other) })
		}
	case "manager":
		r.manager.backAt = r.now.Add(r.upTo(2 * time.Minute))
	case "crash":
		r.endProgram(victim.wrapper.program, 1)
	case "sidecar":
		r.restartSidecar(victim, r.upTo(10*time.Second))
	case "store":
		r.store.refuses = refusesEverything
		r.after(r.upTo(time.Minute), func() { r.store.refuses = refusesNothing })
	}
}

func simulateResizing(seed uint64) *resizing {
	random := rand.New(rand.NewPCG(seed, 39))
	sizes := pick(random, protocol.Sizes{1}, protocol.Sizes{2}, protocol.Sizes{3}, protocol.Sizes{1, 2, 3}, protocol.Sizes{2, 3, 4}, protocol.Sizes{2, 4})
	j := job{sizes: sizes, size: sizes.Largest() + random.IntN(3), maxRestarts: 99, stallTimeout: 20 * time.Second, inPlace: random.IntN(2) == 0}
	j.sharers = j.size
	j.checkpoint = protocol.Checkpoint{Keep: 2, Marker: doneMarker, IsSized: true, Volume: pick(random, protocol.PodDisk, protocol.SharedVolume)}
	j.storeless = j.checkpoint.Lasts() && random.IntN(2) == 0
	w := newWorld(seed, j)
	r := newResizing(w, 4+random.IntN(12))
	w.note(fmt.Sprintf("%+v", j))
	w.skew = pick(random, 0, time.Hour)
	w.replacementDelay = pick(random, 0, 3*time.Minute)
	w.lateMessages = true
	w.calmAt = w.now.Add(w.upTo(4 * time.Minute))
	for range random.IntN(7) {
		w.after(w.upTo(w.calmAt.Sub(w.now)), r.strikeAnyPod)
	}
	w.pods = make([]*pod, w.size)
	for seat := range w.size {
		w.after(w.upTo(pick(random, time.Second, time.Second, 2*time.Minute)), func() { w.createPod(seat, nil, false) })
	}
	w.runController()
	w.check(w.runUntil(time.Hour, func() bool { return w.manager.attempts.Verdict != nil }), "the history does not end")
	if w.broken == "" {
		r.audit()
	}
	return r
}

func TestSimulatedHistoriesWithSparesAndChangesOfSize(t *testing.T) {
	counts := eachSeed(t, *histories, func(seed uint64, counts *tally) {
		r := simulateResizing(seed)
		if r.broken != "" {
			t.Errorf("seed %d: %s\n%s", seed, r.broken, r.history())
		}
		for what, count := range r.counts {
			counts.add(what, count)
		}
		counts.add("later coordinators", r.manager.attempts.Sizing.Term-1)
	})
	for _, what := range []string{"shrinks", "grows", "swaps", "later coordinators", "partition", "manager", "saves on SIGTERM that are resumed from"} {
		if counts[what] == 0 && *histories >= 300 {
			t.Error("there was no", what)
		}
	}
}
