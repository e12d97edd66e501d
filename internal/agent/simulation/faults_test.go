package simulation

import (
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
)

// evict stops a pod as the kubelet does: its wrapper first, then its sidecar, and whatever is left when the grace period ends.
func (w *world) evict(victim *pod, grace time.Duration) {
	victim.terminating = true
	p := victim.wrapper
	w.in(&p.process, 0, func() {
		w.stepMember(p, restart.Leave{Exit: restart.Exit{Code: protocol.ExitInterrupted}, Grace: grace})
	})
	w.after(grace+2*time.Second, func() {
		w.killWrapper(p, true)
		w.killSidecar(victim.sidecar, true)
		w.replace(victim, false)
	})
}

// powerOff ends a pod at once. If that is heard, its connections are reset.
func (w *world) powerOff(victim *pod, heard bool, replacedAfter time.Duration) {
	victim.terminating = true
	if s := victim.sidecar; s != nil {
		s.left = nil
		w.killSidecar(s, heard)
	}
	w.killWrapper(victim.wrapper, heard)
	w.after(replacedAfter, func() { w.replace(victim, false) })
}

// killContainer is what running out of memory does.
func (w *world) killContainer(victim *pod) {
	w.deaths++
	w.killWrapper(victim.wrapper, true)
	if w.inPlace {
		w.after(w.upTo(10*time.Second), func() { w.startWrapper(victim) })
	} else {
		w.stopSidecar(victim, func() { w.replace(victim, true) })
	}
}

// cut pulls a pod's cable. An impatient operator may remove it at any time, and its kubelet stops it once the network is back.
func (w *world) cut(victim *pod, span time.Duration, removed bool) {
	victim.cutUntil = w.now.Add(span)
	if removed {
		w.after(w.upTo(span), func() { w.replace(victim, false) })
		w.after(span, func() { w.evict(victim, time.Second) })
	}
}

func (w *world) restartSidecar(victim *pod, after time.Duration) {
	if s := victim.sidecar; s != nil && !s.dead && s.left == nil {
		w.sidecarRestarts++
		w.killSidecar(s, true)
		w.after(after, func() {
			if !victim.terminating && !victim.deleted {
				w.startSidecar(victim)
			}
		})
	}
}

// strike causes one fault.
func (t *training) strike() {
	victim := pick(t.random, t.pods...)
	if victim == nil || victim.wrapper.dead || victim.terminating {
		return
	}
	// A pod is removed only on another member's word, so one that remembers the attempt must be left.
	isWitness := func(o *pod) bool {
		c := o.wrapper.connection
		return o != victim && !o.deleted && !o.terminating && !o.wrapper.dead && t.isReachable(o) && c != nil && !c.closed && c.hasReceived
	}
	isOrphan := func(o *pod) bool { return o.deleted && o.wrapper.program != nil }
	if !slices.ContainsFunc(t.everyPod, isWitness) || slices.ContainsFunc(t.everyPod, isOrphan) {
		return
	}
	kind := pick(t.random, "death", "eviction", "forced deletion", "power", "cut", "cut", "reset", "manager", "hang", "sidecar", "store")
	t.note(kind + ": " + victim.Pod)
	switch kind {
	case "death":
		t.killContainer(victim)
	case "eviction":
		t.evict(victim, t.upTo(30*time.Second))
	case "forced deletion":
		t.evict(victim, time.Second)
		t.replace(victim, false)
	case "power":
		t.powerOff(victim, t.oneIn(2), t.upTo(time.Minute))
	case "cut":
		t.cut(victim, t.upTo(100*time.Second), t.oneIn(2))
	case "reset":
		if c := victim.wrapper.connection; c != nil && victim.Rank != 0 {
			t.in(c.other.process, 0, func() { t.breakEnd(c.other) })
		}
	case "manager":
		t.manager.backAt = t.now.Add(t.upTo(time.Minute))
	case "hang":
		t.hang(victim.wrapper.program)
	case "sidecar":
		t.restartSidecar(victim, t.upTo(10*time.Second))
	case "store":
		t.store.refuses = refusesEverything
		t.after(t.upTo(time.Minute), func() { t.store.refuses = refusesNothing })
	}
}
