package simulation

import (
	"cmp"
	"container/heap"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// beginning is when every history begins.
var beginning = time.Unix(1e9, 0)

// job is what the user has asked for.
type job struct {
	// name and run are "job" and "first", unless they are set.
	name, run         string
	size, maxRestarts int
	// sizes is nil unless size counts pods, of which some may be spares.
	sizes        protocol.Sizes
	stallTimeout time.Duration
	// staged makes the last rank wait for the others to be up. until makes those others ones that nobody waits for.
	staged, until bool
	// lone makes the only member one that restarts with nobody.
	lone bool
	// inPlace restarts a container that has died, where otherwise its pod is replaced.
	inPlace bool
	// sharers is how many of the lowest ranks share a checkpoint.
	sharers    int
	checkpoint protocol.Checkpoint
	// source is the store of jobwire.io/checkpoint-from. mayInherit says that this names the job's own URL.
	source     *memoryStore
	mayInherit bool
	// storeless leaves the saves on their volume alone. onlySeemsShared gives each rank another one.
	storeless, onlySeemsShared bool
}

type world struct {
	job
	random *rand.Rand
	now    time.Time
	events eventQueue
	count  int
	log    []string
	// broken is the first rule that was broken.
	broken string

	// pods has the present pod of each rank, and everyPod those that have been replaced too.
	pods, everyPod []*pod
	manager        manager
	store          *memoryStore
	volumes        map[int]*volume
	// volumeTick is the step of a shared volume's times, if it is coarse. flushesOnClose hides an open file's writes from other nodes.
	volumeTick                   time.Duration
	flushesOnClose               bool
	hasUsersFiles, hasRolledBack bool
	// workload plays the programs.
	workload workload
	// lateMessages says that a message now and then takes long, until calmAt. skew is how far the pods' clocks may be off.
	lateMessages   bool
	hadLateMessage bool
	// replacementDelay is the longest that a new pod waits for a node.
	replacementDelay time.Duration
	calmAt           time.Time
	skew             time.Duration
	hardware         hardware
	// busyNodes says that a sidecar is now and then slow to read the kernel's events.
	busyNodes bool
	// longestUpload is the longest time that one has taken. unsecured counts the held files that were overwritten before they were safe.
	longestUpload time.Duration
	unsecured     int

	// onRequest is called before a member gets a request, and onCommit after a generation may have been committed.
	onRequest func(*pod, commit.Request)
	onCommit  func()
	// onNewPod may change what a pod is told.
	onNewPod func(*pod)
	// onSent is called after an upload to a store that keeps only sizes. traffic is nil unless it is counted.
	onSent  func()
	traffic *traffic
	// onOperation is called when a sidecar begins one, with the time that it will take.
	onOperation func(commit.Work, time.Duration)

	// exits has the code with which each rank's last pod has ended for good.
	exits map[int]int
	// loneExits counts the ends of a lone member's containers, by code.
	loneExits map[int]int
	// deaths counts the failures that are not a program's own.
	deaths, sidecarRestarts int
	// abandonedRestores counts the attempts that a member had to give up before they were restored.
	abandonedRestores int
}

// manager stores the attempts, except while it is down.
type manager struct {
	attempts protocol.Attempts
	backAt   time.Time
}

// pod has one wrapped container, whose lives are its wrappers, and perhaps a sidecar.
type pod struct {
	restart.Identity
	wrapper *wrapper
	sidecar *sidecar
	disk    *disk
	clock   time.Duration
	// cutUntil is when its network works again.
	cutUntil time.Time
	// apartUntil is when it can again reach more than the other pods that are apart.
	apartUntil           time.Time
	deleted, terminating bool
	// seenToStop says that its kubelet has reported the end of its containers.
	seenToStop bool
}

// process is one life of a container.
type process struct {
	pod  *pod
	dead bool
}

func newWorld(seed uint64, j job) *world {
	j.checkpoint.Containers = []string{"main"}
	if !j.storeless {
		j.checkpoint.To = location.Location{Scheme: "s3"}
	}
	return &world{volumes: map[int]*volume{}, job: j, random: rand.New(rand.NewPCG(seed, 0)), now: beginning, store: newMemoryStore(), exits: map[int]int{}, loneExits: map[int]int{}}
}

func (w *world) epochName() string { return "e" + w.name + w.run }

func (w *world) createPods() {
	w.pods = make([]*pod, w.size)
	for rank := range w.size {
		w.createPod(rank, nil, false)
	}
}

func (w *world) note(text string) {
	w.log = append(w.log, fmt.Sprintf("%8.3f %s", w.now.Sub(beginning).Seconds(), text))
}

func (w *world) history() string { return strings.Join(w.log, "\n") }

func (w *world) check(holds bool, rule string) {
	if !holds && w.broken == "" {
		w.broken = rule
		w.note("BROKEN: " + rule)
	}
}

// upTo returns a random time.
func (w *world) upTo(most time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(max(most, 1))))
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) after(d time.Duration, do func()) {
	w.count++
	heap.Push(&w.events, event{w.now.Add(d), w.count, do})
}

// in runs something after a time, if a process still lives then.
func (w *world) in(p *process, d time.Duration, do func()) {
	w.after(d, func() {
		if !p.dead {
			do()
		}
	})
}

// runUntil reports whether a condition came to hold within some time, with no rule broken.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	deadline := w.now.Add(limit)
	for w.broken == "" && !done() {
		if len(w.events) == 0 || w.events[0].at.After(deadline) {
			w.now = deadline
			return false
		}
		next := heap.Pop(&w.events).(event)
		w.now = next.at
		next.do()
	}
	return w.broken == ""
}

// isReachable reports whether a pod is in touch with the manager, the store and the volume.
func (w *world) isReachable(p *pod) bool {
	return !w.now.Before(p.cutUntil) && !w.now.Before(p.apartUntil)
}

// untilJoined returns how long two pods are out of touch for.
func (w *world) untilJoined(a, b *pod) time.Duration {
	wait := max(a.cutUntil.Sub(w.now), b.cutUntil.Sub(w.now), 0)
	if w.now.Before(a.apartUntil) != w.now.Before(b.apartUntil) {
		wait = max(wait, a.apartUntil.Sub(w.now), b.apartUntil.Sub(w.now))
	}
	return wait
}

func (w *world) createPod(rank int, before *pod, died bool) {
	w.count++
	name := fmt.Sprint("m", rank, "-", w.count)
	p := &pod{Identity: restart.Identity{
		Joining: protocol.Joining{UID: name, Ungated: w.now, Epoch: w.epochName(), Tally: w.manager.attempts.Tally},
		Rank:    rank, Name: fmt.Sprint("m", rank), Pod: name, Container: "main", Containers: 1,
		StallTimeout: w.stallTimeout, HasOutputs: true, Lone: w.lone, Until: w.until && rank < w.size-1,
	}}
	if w.sizes != nil {
		p.IsSized, p.Grace, p.IP, p.Host = true, 30*time.Second, name, name
	}
	if w.staged && rank == w.size-1 {
		p.Stage = 1
	}
	if before != nil && before.seenToStop {
		p.Stopped = before.UID
	}
	if died {
		p.Stopped, p.Died = before.UID, before.Cause(protocol.Died)
	}
	if w.onNewPod != nil {
		w.onNewPod(p)
	}
	w.pods[rank] = p
	w.everyPod = append(w.everyPod, p)
	if rank < w.sharers {
		p.clock = w.upTo(w.skew)
		p.disk = newDisk(w, p)
		w.startSidecar(p)
	}
	w.startWrapper(p)
}

// replace plays the owner and the controller, which ungates no pod while the manager is down.
func (w *world) replace(old *pod, died bool) {
	if w.pods[old.Rank] != old {
		return
	}
	w.pods[old.Rank] = nil
	old.deleted = true
	w.after(max(w.manager.backAt.Sub(w.now), 0)+time.Second+w.upTo(5*time.Second+w.replacementDelay), func() { w.createPod(old.Rank, old, died) })
}

type event struct {
	at  time.Time
	seq int
	do  func()
}

type eventQueue []event

func (q eventQueue) Len() int { return len(q) }
func (q eventQueue) Less(i, j int) bool {
	return cmp.Or(q[i].at.Compare(q[j].at), q[i].seq-q[j].seq) < 0
}
func (q eventQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *eventQueue) Push(e any)   { *q = append(*q, e.(event)) }
func (q *eventQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
