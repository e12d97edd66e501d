package sidecar

import (
	"context"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/protocol"
)

// wrappers are those of the pod's programs. A connection shows that one is alive, as no file could.
type wrappers struct {
	endpoint *peer.Endpoint[protocol.Program, protocol.Notice]
	// connected is signalled when a wrapper connects. changed gets each program's state.
	connected container.Wakeup
	changed   func(protocol.Program)
	outbox    *container.Mailbox

	mutex  sync.Mutex
	notice protocol.Notice
	// programs has the last word of each connection.
	programs map[peer.Link]protocol.Program
}

func newWrappers(ctx context.Context, changed func(protocol.Program)) *wrappers {
	w := &wrappers{connected: container.NewWakeup(), changed: changed, outbox: container.NewMailbox(ctx), programs: map[peer.Link]protocol.Program{}}
	w.endpoint = peer.New[protocol.Program, protocol.Notice](ctx, peer.Options[protocol.Program]{Handle: w.handle})
	return w
}

func (w *wrappers) handle(event peer.Event[protocol.Program]) {
	w.mutex.Lock()
	last := w.programs[event.Link]
	w.programs[event.Link] = event.Message
	if event.Kind == peer.Closed {
		delete(w.programs, event.Link)
	}
	if event.Kind == peer.Opened {
		w.send(event.Link)
	}
	w.mutex.Unlock()

	switch event.Kind {
	case peer.Opened:
		w.connected.Signal()
	case peer.Received:
		w.changed(event.Message)
	case peer.Closed:
		if last.Container != "" && !last.State.HasEnded() {
			// The wrapper's container has died, and its processes with it.
			last.State = protocol.ProgramFailed
			last.Killed = true
			last.At = time.Now()
			w.changed(last)
		}
	}
}

// notify tells every wrapper. It never waits.
func (w *wrappers) notify(notice protocol.Notice) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	notice.Unreachable = w.notice.Unreachable
	w.notice = notice
	w.sendToAll()
}

// setUnreachable tells every wrapper whom the sidecar cannot reach, if that has changed.
func (w *wrappers) setUnreachable(who string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.notice.Unreachable != who {
		w.notice.Unreachable = who
		w.sendToAll()
	}
}

func (w *wrappers) sendToAll() {
	for link := range w.programs {
		w.send(link)
	}
}

func (w *wrappers) send(link peer.Link) {
	notice := w.notice
	w.outbox.Post(func() { w.endpoint.Send(link, notice) })
}
