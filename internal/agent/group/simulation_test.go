package group

import (
	"cmp"
	"container/heap"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// The simulation runs the real machines, with programs, connections, kubelets and a manager of its own.

var histories = flag.Int("histories", 400, "how many histories to simulate")

type event struct {
	at  time.Time
	seq int
	do  func()
}

type queue []event

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return cmp.Or(q[i].at.Compare(q[j].at), q[i].seq-q[j].seq) < 0 }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(e any)        { *q = append(*q, e.(event)) }
func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

// pod has one container, whose lives are its processes.
type pod struct {
	Identity
	memory *Memory
	life   *process
	// cutUntil is when its network works again.
	cutUntil             time.Time
	deleted, terminating bool
}

type process struct {
	pod         *pod
	member      *Member
	coordinator *Coordinator
	connection  *connection
	accepted    map[Link]*connection
	program     *program
	report      *protocol.AttemptsReport
	exit        *Exit
	dead        bool
}

type program struct {
	attempt  int
	up, over bool
}

type connection struct {
	link           Link
	client, server *process
	// closed and last are by direction: towards the client, and towards the server.
	closed [2]bool
	last   [2]time.Time
}

type world struct {
	random       *rand.Rand
	now, calm    time.Time
	events       queue
	count        int
	log          []string
	broken       string
	size, budget int
	// staged makes the last rank wait for the others to be up. until makes those others ones that nobody waits for.
	staged, until, inPlace bool
	// flaky is the chance that a program fails, and faults says whether anything else ever goes wrong.
	flaky  float64
	faults bool

	pods        []*pod
	all         []*pod
	stored      protocol.Attempts
	managerBack time.Time
	// started, succeeded and failed are by attempt, and the first two then by rank.
	started, succeeded map[int]map[int]bool
	failed             map[int]bool
	exits              map[int]int
	deaths             int
}

func (w *world) note(format string, args ...any) {
	w.log = append(w.log, fmt.Sprintf("%7.3f ", w.now.Sub(time.Unix(0, 0)).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) check(holds bool, rule string) {
	if !holds && w.broken == "" {
		w.broken = rule
	}
}

func (w *world) some(most time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(most)))
}

func (w *world) after(d time.Duration, do func()) {
	w.count++
	heap.Push(&w.events, event{w.now.Add(d), w.count, do})
}

// in runs something in a process, if that still lives then, and does what its machines ask for.
func (w *world) in(p *process, d time.Duration, do func()) {
	w.after(d, func() {
		if !p.dead {
			do()
			w.act(p)
		}
	})
}

func (w *world) newPod(rank int, before *pod, died bool) {
	w.count++
	p := &pod{Identity: Identity{Rank: rank, Name: fmt.Sprint("m", rank), Pod: fmt.Sprint("m", rank, "-", w.count), Container: "main", Containers: 1, Stall: 20 * time.Second, Saves: true}}
	p.Joining = protocol.Joining{UID: p.Pod, Released: w.now, Epoch: "e", Tally: w.stored.Tally}
	if p.Until = w.until && rank < w.size-1; w.staged && rank == w.size-1 {
		p.Stage = 1
	}
	if died {
		p.Stopped, p.Died = before.UID, before.cause(protocol.Died)
	}
	w.pods[rank], w.all = p, append(w.all, p)
	w.boot(p)
}

// replace plays the owner and the controller, which releases no pod while the manager is down.
func (w *world) replace(old *pod, died bool) {
	if w.pods[old.Rank] == old {
		w.pods[old.Rank], old.deleted = nil, true
		w.after(max(w.managerBack.Sub(w.now), 0)+time.Second+w.some(5*time.Second), func() { w.newPod(old.Rank, old, died) })
	}
}

func (w *world) boot(pod *pod) {
	if pod.deleted || pod.terminating {
		return
	}
	p := &process{pod: pod, member: NewMember(w.now, pod.Identity, pod.memory), accepted: map[Link]*connection{}}
	if pod.life = p; pod.Rank == 0 {
		p.coordinator = NewCoordinator(w.now, pod.UID, "e", w.budget)
		p.coordinator.Expect(w.now, [][2]int{{0, w.size - 1}})
	}
	var tick func()
	tick = func() {
		w.tick(p)
		w.in(p, Tick, tick)
	}
	w.in(p, w.some(Tick), tick)
}

func (w *world) reachable(a *pod) bool { return !w.now.Before(a.cutUntil) }

func (w *world) tick(p *process) {
	if p.member.Tick(w.now); p.coordinator != nil {
		p.coordinator.Tick(w.now)
	}
	if p.program != nil && p.program.up && !w.failed[p.program.attempt] {
		p.member.Progressed()
	}
	if manager := w.reachable(p.pod) && !p.pod.deleted && !w.now.Before(w.managerBack); manager && p.report != nil {
		w.stored, p.report = w.stored.With(*p.report, w.now), nil
		if verdict := w.stored.Verdict; verdict != nil {
			w.in(p, w.some(time.Second), func() { p.coordinator.Recorded(w.now, verdict) })
		}
	} else if verdict := w.stored.Verdict; manager && verdict != nil && w.random.IntN(10) == 0 {
		// The controller's signals: the verdict, and then jobwire.io/until.
		if p.member.Learn(w.now, verdict, false); p.pod.Until {
			p.member.Leave(w.now, Exit{}, KillAfter)
		}
		if p.coordinator != nil {
			p.coordinator.Recorded(w.now, verdict)
		}
	}
	if p.connection == nil && !p.member.Finished() {
		w.dial(p)
	}
}

// dial may reach any pod that has had the coordinator's name, as a stale cache would let it.
func (w *world) dial(p *process) {
	to := w.all[w.random.IntN(len(w.all))]
	if p.pod.Rank == 0 {
		to = p.pod
	} else if to.Rank != 0 || to.life.dead {
		to = w.pods[0]
	}
	if to == nil || to.life.dead || (to != p.pod && (!w.reachable(to) || !w.reachable(p.pod))) {
		return
	}
	w.count++
	c := &connection{link: Link(w.count), client: p, server: to.life}
	p.connection, c.server.accepted[c.link] = c, c
	w.carry(c, 1, func() { c.server.coordinator.Connected(w.now, c.link) })
	w.in(p, greetingTime, func() {
		if p.connection == c && p.member.link == nil {
			w.hangUp(c, true)
		}
	})
}

// carry delivers in order, and holds back what a cut is in the way of, as TCP does.
func (w *world) carry(c *connection, direction int, deliver func()) {
	delay := w.some(20 * time.Millisecond)
	if c.client != c.server {
		if w.faults && w.now.Before(w.calm) && w.random.IntN(300) == 0 {
			delay = w.some(35 * time.Second)
		}
		delay += max(c.client.pod.cutUntil.Sub(w.now), c.server.pod.cutUntil.Sub(w.now), 0)
	}
	delay = max(delay, c.last[direction].Sub(w.now))
	c.last[direction] = w.now.Add(delay)
	w.in([]*process{c.client, c.server}[direction], delay, func() {
		if !c.closed[direction] {
			deliver()
		}
	})
}

func (w *world) hangUp(c *connection, client bool) {
	switch {
	case c == nil:
	case client:
		c.closed[0], c.client.connection = true, nil
		w.carry(c, 1, func() { c.server.coordinator.Disconnected(w.now, c.link) })
	default:
		c.closed[1] = true
		delete(c.server.accepted, c.link)
		w.carry(c, 0, func() {
			if c.client.member.Disconnected(w.now); c.client.connection == c {
				w.hangUp(c, true)
			}
		})
	}
}

func (w *world) act(p *process) {
	if p.coordinator != nil {
		w.obey(p, p.coordinator.Take())
	}
	actions := p.member.Take()
	p.pod.memory, p.exit = cmp.Or(actions.Remember, p.pod.memory), cmp.Or(p.exit, actions.Exit)
	if c := p.connection; c != nil {
		for _, status := range actions.Send {
			w.carry(c, 1, func() { c.server.coordinator.Hear(w.now, c.link, status) })
		}
	}
	if actions.Close {
		w.hangUp(p.connection, true)
	}
	if actions.Run != nil {
		w.run(p, actions.Run.Attempt)
	}
	// Some programs exit 0 on SIGTERM, and some ignore it.
	if actions.Terminate && w.random.IntN(4) > 0 {
		w.finish(p, w.some(2*time.Second), 0, false)
	}
	if actions.Kill {
		w.finish(p, 0, 137, false)
	}
	if p.exit != nil && (p.coordinator == nil || p.coordinator.Finished()) {
		w.exited(p)
	}
}

func (w *world) obey(p *process, orders Orders) {
	// A map's order must not decide which delay each message gets.
	slices.SortStableFunc(orders.Send, func(a, b Addressed) int { return int(a.To - b.To) })
	for _, order := range orders.Send {
		if c := p.accepted[order.To]; c != nil {
			w.carry(c, 0, func() { c.client.member.Hear(w.now, order.Order) })
		}
	}
	for _, link := range slices.Sorted(slices.Values(orders.Close)) {
		w.hangUp(p.accepted[link], false)
	}
	p.report = cmp.Or(orders.Report, p.report)
}

func mark(by map[int]map[int]bool, attempt, rank int) {
	if by[attempt] == nil {
		by[attempt] = map[int]bool{}
	}
	by[attempt][rank] = true
}

func (w *world) run(p *process, attempt int) {
	w.note("%s starts attempt %d", p.pod.Pod, attempt)
	for _, other := range w.all {
		if running := other.life.program; running != nil {
			w.check(running.attempt == attempt, "two attempts overlap")
			w.check(other.Rank != p.pod.Rank, "a rank runs twice")
		}
	}
	if w.check(p.pod.Stage == 0 || len(w.started[attempt]) >= w.size-1, "a stage starts before the one that it waits for"); p.program != nil {
		return
	}
	mark(w.started, attempt, p.pod.Rank)
	own := &program{attempt: attempt}
	p.program = own
	// A program that hangs hangs them all.
	if w.failed[attempt] = w.failed[attempt] || (w.faults && w.now.Before(w.calm) && w.random.IntN(30) == 0); w.failed[attempt] && w.faults {
		return
	}
	w.in(p, w.some(time.Second), func() { own.up = true; p.member.Listening(w.now) })
	if w.random.Float64() < w.flaky {
		w.finish(p, w.some(8*time.Second), 1, true)
	} else if !p.pod.Until {
		w.finish(p, time.Second+w.some(20*time.Second), 0, true)
	}
}

func (w *world) finish(p *process, d time.Duration, code int, byItself bool) {
	own := p.program
	w.in(p, d, func() {
		if own == nil || own.over {
			return
		}
		w.note("%s exits %d in attempt %d", p.pod.Pod, code, own.attempt)
		if byItself && code == 0 {
			mark(w.succeeded, own.attempt, p.pod.Rank)
		}
		own.over, w.failed[own.attempt] = true, w.failed[own.attempt] || (byItself && code != 0)
		p.member.Exited(w.now, code, false)
		p.program = nil
		p.member.Ended(w.now)
	})
}

// die ends a process. If it is told, the other ends of its connections hear of it.
func (w *world) die(p *process, told bool) {
	if p.dead {
		return
	}
	p.dead, p.program = true, nil
	if told {
		w.hangUp(p.connection, true)
		for _, link := range slices.Sorted(maps.Keys(p.accepted)) {
			w.hangUp(p.accepted[link], false)
		}
	}
}

func (w *world) exited(p *process) {
	w.note("%s ends with %d", p.pod.Pod, p.exit.Code)
	if w.die(p, true); p.exit.Code == protocol.ExitInterrupted {
		w.replace(p.pod, false)
		return
	}
	verdict := w.stored.Verdict
	w.check(verdict != nil, "a member exits before the verdict is recorded")
	w.check(p.exit.Code != 0 || p.pod.Until || (verdict != nil && verdict.Cause == nil && p.pod.memory.Ran == verdict.Attempt+1), "a member succeeds with other outputs than the successful attempt's")
	if w.pods[p.pod.Rank] == p.pod {
		w.exits[p.pod.Rank] = p.exit.Code
	}
}

// strike causes one fault.
func (w *world) strike() {
	victim := w.pods[w.random.IntN(w.size)]
	if victim == nil || victim.life.dead {
		return
	}
	p, kind := victim.life, []string{"death", "eviction", "cut", "cut", "power", "reset", "manager", "forced"}[w.random.IntN(8)]
	// A pod is removed only on another member's word, so one that remembers must be left.
	witnessed := slices.ContainsFunc(w.all, func(o *pod) bool {
		return o != victim && !o.deleted && !o.life.dead && w.reachable(o) && o.life.member.link != nil
	})
	if !witnessed || slices.ContainsFunc(w.all, func(o *pod) bool { return o.deleted && !o.life.dead && o.life.program != nil }) {
		return
	}
	w.note("%s: %s", kind, victim.Pod)
	leave := func(grace time.Duration) {
		p := victim.life
		victim.terminating = true
		w.in(p, 0, func() { p.member.Leave(w.now, Exit{Code: protocol.ExitInterrupted}, grace) })
		w.after(grace+time.Second, func() { w.die(p, true); w.replace(victim, false) })
	}
	switch kind {
	case "death":
		w.deaths++
		if w.die(p, true); w.inPlace {
			w.after(w.some(10*time.Second), func() { w.boot(victim) })
		} else {
			w.replace(victim, true)
		}
	case "eviction":
		leave(w.some(30 * time.Second))
	case "forced":
		leave(time.Second)
		w.replace(victim, false)
	case "power":
		w.die(p, w.random.IntN(2) == 0)
		w.after(w.some(time.Minute), func() { w.replace(victim, false) })
	case "cut":
		span := w.some(100 * time.Second)
		// An impatient operator may remove it at any time. Its kubelet stops it once the network is back.
		if victim.cutUntil = w.now.Add(span); w.random.IntN(2) == 0 {
			w.after(w.some(span+1), func() { w.replace(victim, false) })
			w.after(span, func() { leave(time.Second) })
		}
	case "reset":
		if c := p.connection; c != nil && c.client != c.server {
			w.in(c.server, 0, func() {
				c.closed[1] = true
				delete(c.server.accepted, c.link)
				c.server.coordinator.Disconnected(w.now, c.link)
			})
		}
	case "manager":
		w.managerBack = w.now.Add(w.some(time.Minute))
	}
}

func simulate(seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	w := &world{
		random: random, now: time.Unix(0, 0), size: 2 + random.IntN(4), budget: random.IntN(6), staged: random.IntN(3) == 0, inPlace: random.IntN(2) == 0,
		flaky: []float64{0, 0.1, 0.3}[random.IntN(3)], faults: seed%5 > 0,
		started: map[int]map[int]bool{}, succeeded: map[int]map[int]bool{}, failed: map[int]bool{}, exits: map[int]int{},
	}
	w.pods, w.until, w.calm = make([]*pod, w.size), w.staged && random.IntN(2) == 0, w.now.Add(w.some(2*time.Minute))
	for rank := range w.size {
		w.newPod(rank, nil, false)
	}
	for i := random.IntN(8); i > 0 && w.faults; i-- {
		w.after(w.some(w.calm.Sub(w.now)+1), w.strike)
	}
	for w.broken == "" && len(w.exits) < w.size {
		if w.check(len(w.events) > 0 && w.now.Sub(w.calm) < 30*time.Minute, "the history does not end"); w.broken == "" {
			next := heap.Pop(&w.events).(event)
			w.now = next.at
			next.do()
		}
	}
	if w.broken == "" {
		w.audit()
	}
	return w
}

// audit holds the verdict and the count of restarts against what happened.
func (w *world) audit() {
	verdict, failures, restarts := w.stored.Verdict, 0, w.stored.Tally.Restarts
	for _, failed := range w.failed {
		if failed {
			failures++
		}
	}
	w.check(restarts <= w.budget, "the budget is overdrawn")
	if verdict.Cause == nil {
		waitedFor := w.size
		if w.until {
			waitedFor = 1
		}
		w.check(len(w.succeeded[verdict.Attempt]) == waitedFor, "the job succeeds, and not every program has in that attempt")
	} else {
		w.check(restarts == w.budget, "the job fails with restarts left")
		restarts++
	}
	w.check(restarts <= failures+w.deaths, "a restart is used with no failure")
	if !w.faults {
		// A member that nobody waits for may fail after the success.
		w.check(restarts == len(w.started)-1+min(restarts-w.stored.Tally.Restarts, 1), "an attempt fails and uses no restart")
		own := 0
		for _, code := range w.exits {
			if code == 1 {
				own++
			}
			w.check(w.until || (code == 0) == (verdict.Cause == nil), "a member's exit code belies the verdict")
		}
		w.check(w.until || own == min(restarts-w.stored.Tally.Restarts, 1), "not just the first to fail exits with its own code")
	}
}

func TestSimulatedHistories(t *testing.T) {
	ends, attempts := map[string]int{}, 0
	for seed := range uint64(*histories) {
		w := simulate(seed)
		if w.broken != "" {
			t.Fatalf("seed %d, with %d members and %d restarts: %s\n%s", seed, w.size, w.budget, w.broken, strings.Join(w.log[max(len(w.log)-60, 0):], "\n"))
		}
		for _, attempt := range w.stored.History {
			ends[string(cmp.Or(attempt.Cause, &protocol.Cause{Kind: "success"}).Kind)]++
		}
		attempts += len(w.started)
	}
	if t.Logf("%d histories, %d attempts, which ended by %v", *histories, attempts, ends); len(ends) < 6 {
		t.Error("some ways to end were never reached")
	}
}
