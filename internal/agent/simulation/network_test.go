package simulation

import "time"

// deadPeerTimeout is how long the kernel keeps a connection whose other end has vanished.
const deadPeerTimeout = 45 * time.Second

// end is one side of a connection.
type end struct {
	link    int
	process *process
	other   *end
	closed  bool
	// onClose tells its process that the connection has broken.
	onClose func()
	// lastArrival keeps what is sent to it in order.
	lastArrival time.Time
	hasReceived bool
}

func (w *world) connect(client, server *process) (clients, servers *end) {
	w.count++
	clients, servers = &end{link: w.count, process: client}, &end{link: w.count, process: server}
	clients.other, servers.other = servers, clients
	return clients, servers
}

// send delivers to the other end in order, and holds back what a cut is in the way of, as TCP does.
func (w *world) send(from *end, deliver func()) {
	if from == nil || from.closed {
		return
	}
	to := from.other
	delay := w.upTo(time.Millisecond)
	if a, b := from.process.pod, to.process.pod; a != b {
		delay = w.upTo(4 * time.Millisecond)
		if w.lateMessages && w.now.Before(w.calmAt) && w.oneIn(1000) {
			delay = w.upTo(35 * time.Second)
			w.hadLateMessage = true
			w.note("a message is late")
		}
		delay += w.untilJoined(a, b)
	}
	delay = max(delay, to.lastArrival.Sub(w.now))
	to.lastArrival = w.now.Add(delay)
	w.in(to.process, delay, func() {
		if !to.closed {
			to.hasReceived = true
			deliver()
		}
	})
}

// hangUp closes one end, and lets the other know.
func (w *world) hangUp(e *end) {
	if e != nil && !e.closed {
		w.send(e, func() { w.breakEnd(e.other) })
		e.closed = true
	}
}

// vanish closes one end without a word, as when its node loses power.
func (w *world) vanish(e *end) {
	if e != nil && !e.closed {
		e.closed = true
		w.in(e.other.process, deadPeerTimeout, func() { w.breakEnd(e.other) })
	}
}

func (w *world) breakEnd(e *end) {
	if !e.closed {
		e.closed = true
		e.onClose()
	}
}

// dialLowestRank returns the pod that the lowest rank's name leads to. A stale cache may give any that has had it.
func (w *world) dialLowestRank(from *pod, isListening func(*pod) bool) *pod {
	if from.Rank == 0 {
		return from
	}
	to := pick(w.random, w.everyPod...)
	if to.Rank != 0 || !isListening(to) {
		to = w.pods[0]
	}
	if to == nil || !isListening(to) || !w.isReachable(to) || !w.isReachable(from) {
		return nil
	}
	return to
}
