package group

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// Link names a connection.
type Link int

// Orders are what a coordinator's surroundings must do, in this order.
type Orders struct {
	Send  []Addressed
	Close []Link
	// Report is for the manager, and replaces any that has not been sent. Its answer goes to Recorded.
	Report *protocol.AttemptsReport
}

// Addressed is an order for one member.
type Addressed struct {
	To Link
	Order
}

// state is what a coordinator is waiting for.
type state int

const (
	// gathering waits for every member to be there and idle.
	gathering state = iota
	// starting waits for a stage to be up, and running for the programs to be done.
	starting
	running
	// recording waits for the manager to record the verdict.
	recording
	// over waits for nothing.
	over
)

// seat is a container of a rank.
type seat struct {
	rank      int
	container string
}

// peer is a member as the coordinator sees it.
type peer struct {
	Hello
	link   Link
	status Status
	// sent counts its orders to start or stop. Until it has heard them all, its status is out of date.
	sent int
	// admitted and heard are when its first and its last message came. trusted is when its silence will count as its loss.
	admitted, heard, trusted time.Time
	// ponged is its last ping to have been answered.
	ponged time.Duration
}

func (p *peer) seat() seat { return seat{p.Rank, p.Container} }

func (p *peer) is(phases ...Phase) bool {
	return p.status.Heard == p.sent && slices.Contains(phases, p.status.Phase)
}

// Coordinator starts and stops the attempts. It stores nothing that its successor cannot learn from the members.
// Each method is something that has happened, after which Take says what to do. No message costs more than constant time,
// but for the one that completes a wait.
type Coordinator struct {
	name        Name
	born        time.Time
	maxRestarts int
	ranks       [][2]int
	orders      Orders

	// greeted has the connections that have yet to say hello.
	greeted map[Link]time.Time
	peers   map[Link]*peer
	seats   map[seat]*peer
	// present counts each rank's containers. last has its newest pod, and when that was last heard.
	present map[int]int
	last    map[int]*peer
	// unaccounted has the members that went while a program of theirs may have been running, by pod and container.
	unaccounted map[[2]string]*peer

	state   state
	awaited map[*peer]bool
	stage   int
	start   *Start
	// leaving says that its own pod is, and halted that all programs have been stopped while the verdict is being recorded.
	leaving, halted bool
	ledger
}

// NewCoordinator takes the UID of its pod.
func NewCoordinator(now time.Time, uid, epoch string, maxRestarts int) *Coordinator {
	return &Coordinator{
		name: Name{uid, now.UnixNano()}, born: now, maxRestarts: maxRestarts, ledger: ledger{epoch: epoch, waitingSince: now},
		greeted: map[Link]time.Time{}, peers: map[Link]*peer{}, seats: map[seat]*peer{}, present: map[int]int{}, last: map[int]*peer{},
		unaccounted: map[[2]string]*peer{}, awaited: map[*peer]bool{},
	}
}

// Take returns what has become necessary since it was last called.
func (c *Coordinator) Take() (orders Orders) {
	orders, c.orders = c.orders, Orders{}
	return orders
}

// Finished reports whether the coordinator has said all that it has to say, and has been heard.
func (c *Coordinator) Finished() bool { return c.state == over && len(c.peers) == 0 }

// Expect sets the ranks that an attempt needs. With none, no attempt starts.
func (c *Coordinator) Expect(now time.Time, ranks [][2]int) {
	c.ranks = ranks
	c.advance(now)
}

// Connected greets a connection whose other end holds the job's key.
func (c *Coordinator) Connected(now time.Time, link Link) {
	c.greeted[link] = now
	c.orders.Send = append(c.orders.Send, Addressed{link, Order{From: &c.name, Stamp: now.Sub(c.born)}})
}

func (c *Coordinator) send(now time.Time, p *peer, order Order) {
	if order.Stamp, order.Pong = now.Sub(c.born), p.status.Ping; order.Start != nil || order.Stop != nil {
		p.sent++
	}
	c.orders.Send = append(c.orders.Send, Addressed{p.link, order})
}

// broadcast gives every member an order, and the tally.
func (c *Coordinator) broadcast(now time.Time, order Order) {
	order.Tally = new(c.tally)
	for _, p := range c.peers {
		c.send(now, p, order)
	}
}

// Hear takes a message from a member.
func (c *Coordinator) Hear(now time.Time, link Link, status Status) {
	if _, greeted := c.greeted[link]; greeted && status.Hello != nil {
		delete(c.greeted, link)
		c.admit(now, &peer{Hello: *status.Hello, link: link, status: status, admitted: now})
	}
	p := c.peers[link]
	if p == nil {
		return
	}
	// Trust counts from the coordinator's own stamp, for the same reason as a member's lease.
	status.Hello, p.heard, p.trusted = nil, now, c.born.Add(status.Echo+Touch)
	if p.status = status; status.Ping-p.ponged >= pingEvery {
		p.ponged = status.Ping
		c.send(now, p, Order{})
	}
	if status.Progress {
		c.progressed = now
	}
	switch {
	case status.Leaving:
		c.leaving = c.leaving || p.UID == c.name.UID
		c.interrupt(now, p)
	case status.Failed != nil && status.Heard == p.sent && p.sent > 0:
		c.stop(now, status.Failed, KillAfter)
	}
	if c.satisfied(p) {
		delete(c.awaited, p)
	}
	c.advance(now)
}

func (c *Coordinator) admit(now time.Time, p *peer) {
	if newest := c.last[p.Rank]; p.Epoch != c.epoch || c.state == over || (newest != nil && p.Released.Before(newest.Released)) {
		if p.Epoch == c.epoch && c.state != over {
			c.send(now, p, Order{Dismissed: true})
		}
		c.orders.Close = append(c.orders.Close, p.link)
		return
	}
	if before := c.seats[p.seat()]; before != nil {
		c.Disconnected(now, before.link)
	}
	c.stop(now, p.cause(protocol.Joined), KillAfter)
	c.peers[p.link], c.seats[p.seat()], c.last[p.Rank] = p, p, p
	c.present[p.Rank]++
	if !c.satisfied(p) {
		c.awaited[p] = true
	}
	c.account(p)
	c.learn(p)
}

// account strikes off the programs that a member's hello speaks for: its own, and those of a pod that its kubelet has seen stop.
func (c *Coordinator) account(p *peer) {
	delete(c.unaccounted, [2]string{p.UID, p.Container})
	delete(c.unaccounted, [2]string{p.Stopped, p.Container})
}

// Disconnected says that a connection has broken.
func (c *Coordinator) Disconnected(now time.Time, link Link) {
	delete(c.greeted, link)
	c.orders.Close = append(c.orders.Close, link)
	p := c.peers[link]
	if p == nil {
		return
	}
	delete(c.peers, link)
	delete(c.seats, p.seat())
	delete(c.awaited, p)
	if c.present[p.Rank]--; c.present[p.Rank] == 0 {
		delete(c.present, p.Rank)
	}
	if !p.is(Idle, Done) {
		c.unaccounted[[2]string{p.UID, p.Container}] = p
	}
	// It was not there to hear the attempt's end, and so may be its true cause.
	if c.state == starting || c.state == running || (c.open() && p.status.Heard < p.sent) {
		c.silent = cmp.Or(c.silent, p.cause(protocol.Lost))
	}
	c.stop(now, p.cause(protocol.Lost), KillAfter)
	// Programs that nobody waits for are still running, and a successor that is reached by the others would not know.
	if c.state == recording && !c.halted {
		c.halted = true
		c.broadcast(now, Order{Stop: &Stop{p.cause(protocol.Lost), KillAfter}})
	}
}

// Tick tells the time.
func (c *Coordinator) Tick(now time.Time) {
	for link, since := range c.greeted {
		if now.Sub(since) >= Touch {
			c.Disconnected(now, link)
		}
	}
	for link, p := range c.peers {
		if !now.Before(p.trusted) {
			c.Disconnected(now, link)
		}
	}
	maps.DeleteFunc(c.unaccounted, func(_ [2]string, p *peer) bool { return now.Sub(p.heard) >= MustHaveStopped })
	if c.stalled(now) {
		c.stop(now, &protocol.Cause{Kind: protocol.Stalled}, KillAfter)
	}
	c.advance(now)
	c.reportMissing(now)
}

// stalled takes each member's word for the whole of the stall-timeout, so that a slow network is not taken for a hang.
func (c *Coordinator) stalled(now time.Time) bool {
	due := c.progressed.Add(c.stall)
	if c.stall == 0 || now.Before(due) {
		return false
	}
	for _, p := range c.peers {
		if c.born.Add(p.status.Echo).Before(due) {
			return false
		}
	}
	return true
}

// interrupt stops all programs with the grace period of a pod that is leaving.
func (c *Coordinator) interrupt(now time.Time, p *peer) {
	// Another program may have failed only because this one was stopped, and its message have been quicker.
	if c.open() && p.status.Heard < p.sent && c.cause != nil && c.cause.Failure() {
		c.cause = p.cause(protocol.Stopped)
	}
	c.stop(now, p.cause(protocol.Stopped), p.status.Grace)
}

// stop ends the attempt, if one is running.
func (c *Coordinator) stop(now time.Time, cause *protocol.Cause, grace time.Duration) {
	if c.state == starting || c.state == running {
		c.cause, c.waitingSince, c.watched = cause, now, true
		c.broadcast(now, Order{Stop: &Stop{cause, grace}})
		c.await(gathering)
	}
}

func (c *Coordinator) await(s state) {
	c.state, c.awaited = s, map[*peer]bool{}
	for _, p := range c.peers {
		if !c.satisfied(p) {
			c.awaited[p] = true
		}
	}
}

func (c *Coordinator) satisfied(p *peer) bool {
	switch c.state {
	case gathering:
		return p.is(Idle)
	case starting:
		return p.Stage > c.stage || p.is(Up, Done)
	case running:
		return p.is(Done) || (c.finishers && (p.Until || p.Always))
	}
	return true
}

// advance takes the next step, if all that it waits for has happened.
func (c *Coordinator) advance(now time.Time) {
	switch {
	case c.state == recording && c.leaving:
		c.state = gathering
		c.goodbye(now)
	case len(c.awaited) > 0:
	case c.state == starting:
		c.startStage(now)
	case c.state == running:
		c.conclude(now, nil)
	case c.state == gathering:
		c.gather(now)
	}
}

func (c *Coordinator) gather(now time.Time) {
	// If it has seen the whole attempt, and every member has heard of its end, nothing more can come to light.
	if c.open() && c.watched && (c.silent == nil || c.leaving) {
		c.settle(now)
	}
	switch {
	case c.state != gathering:
	case c.leaving:
		c.goodbye(now)
	case !c.complete():
	case c.open():
		if c.unwitnessed() {
			c.pausedUntil = c.born.Add(MustHaveStopped)
		}
		c.settle(now)
		c.advance(now)
	case len(c.unaccounted) == 0 && !now.Before(c.pausedUntil) && !c.orphaned(now):
		c.begin(now)
	}
}

// goodbye closes every connection. It says so first if it can vouch that nothing runs.
func (c *Coordinator) goodbye(now time.Time) {
	quiet := len(c.unaccounted) == 0
	for _, p := range c.peers {
		quiet = quiet && p.is(Idle)
	}
	c.broadcast(now, Order{Goodbye: quiet})
	for link := range c.peers {
		if !quiet {
			c.Disconnected(now, link)
		}
	}
	c.await(over)
}

// complete reports whether exactly the expected containers are there, each rank's from one pod, and mean to stay.
func (c *Coordinator) complete() bool {
	size := 0
	for _, span := range c.ranks {
		size += span[1] - span[0] + 1
	}
	if size == 0 || len(c.present) != size {
		return false
	}
	for _, p := range c.peers {
		expected := slices.ContainsFunc(c.ranks, func(span [2]int) bool { return span[0] <= p.Rank && p.Rank <= span[1] })
		if !expected || p.status.Leaving || c.present[p.Rank] != p.Containers || p.UID != c.last[p.Rank].UID {
			return false
		}
	}
	return true
}

// unwitnessed reports whether all the pods of the last attempt have gone, and some without being seen to stop.
func (c *Coordinator) unwitnessed() bool {
	unseen := false
	for _, p := range c.peers {
		if !p.Fresh || p.Orphans != nil {
			return false
		}
		unseen = unseen || p.Stopped == ""
	}
	return unseen
}

// orphaned reports whether programs of an earlier coordinator may still run.
func (c *Coordinator) orphaned(now time.Time) bool {
	var own *peer
	var of []Name
	witnesses := 0
	for _, p := range c.peers {
		if p.UID == c.name.UID {
			own = p
		} else if p.Orphans != nil {
			witnesses++
		}
		if p.Orphans != nil && p.Orphans.Of != c.name && now.Before(p.admitted.Add(p.Orphans.For)) && !slices.Contains(of, p.Orphans.Of) {
			of = append(of, p.Orphans.Of)
		}
	}
	// If that one's container has died, and all its other members are here, there is nobody left to wait for.
	dead := len(of) == 1 && own != nil && of[0].UID != "" && (of[0].UID == own.UID || of[0].UID == own.Stopped)
	return len(of) > 0 && (!dead || witnesses < len(c.peers)-own.Containers)
}

// maxAddresses bounds each member's lookups. The first attempt's barrier has checked the rest.
const maxAddresses = 16

func (c *Coordinator) begin(now time.Time) {
	c.start, c.stage, c.stall, c.finishers = &Start{Attempt: c.tally.Started, Addresses: map[string]string{}}, -1, 0, false
	for _, p := range c.peers {
		if p.Fresh && p.IP != "" && c.tally.Started > 0 && len(c.start.Addresses) < maxAddresses {
			c.start.Addresses[p.Host] = p.IP
		}
		c.stall, c.finishers = max(c.stall, p.Stall), c.finishers || (!p.Until && !p.Always)
		p.Fresh, p.Orphans = false, nil
	}
	c.opened(now)
	c.startStage(now)
}

// startStage starts the next stage's programs.
func (c *Coordinator) startStage(now time.Time) {
	next, last := math.MaxInt, 0
	for _, p := range c.peers {
		if last = max(last, p.Stage); p.Stage > c.stage {
			next = min(next, p.Stage)
		}
	}
	tally := new(c.tally)
	for _, p := range c.peers {
		if p.Stage == next {
			c.send(now, p, Order{Start: c.start, Tally: tally})
		}
	}
	if c.stage = next; next == last {
		c.await(running)
	} else {
		c.await(starting)
	}
}
