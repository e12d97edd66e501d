package sidecar

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/protocol"
)

// wrappers are those of the pod's programs. A connection shows that one is alive, as no file could.
type wrappers struct {
	endpoint *peer.Endpoint[protocol.Program, protocol.Notice]
	// connected is closed once a wrapper has connected. changed gets each program's state.
	connected chan struct{}
	connect   sync.Once
	changed   func(protocol.Program)
	outbox    *container.Mailbox

	mutex  sync.Mutex
	notice protocol.Notice
	// programs has the last word of each connection.
	programs map[peer.Link]protocol.Program
	// unreachable has, by port, whom the sidecar cannot reach.
	unreachable map[int]string
	// isHeld keeps the wrappers from hearing that an attempt may start.
	isHeld bool
	// answers gets what each is asked about open files.
	answers chan protocol.Writing
}

// writingTimeout is how long the wrappers may take to say which files are open.
const writingTimeout = 2 * time.Second

func newWrappers(ctx context.Context, changed func(protocol.Program), isHeld bool) *wrappers {
	w := &wrappers{isHeld: isHeld, connected: make(chan struct{}), unreachable: map[int]string{}, changed: changed, outbox: container.NewMailbox(ctx), programs: map[peer.Link]protocol.Program{}}
	w.endpoint = peer.New[protocol.Program, protocol.Notice](ctx, peer.Options[protocol.Program]{Handle: w.handle, MaxMessage: maxMessage})
	return w
}

func (w *wrappers) handle(event peer.Event[protocol.Program]) {
	w.mutex.Lock()
	if writing := event.Message.Writing; writing != nil {
		defer w.mutex.Unlock()
		if writing.Question == w.notice.WritingAsked && len(w.answers) < cap(w.answers) {
			w.answers <- *writing
		}
		return
	}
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
		w.connect.Do(func() { close(w.connected) })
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
	notice.WritingAsked = w.notice.WritingAsked
	notice.Folder = w.notice.Folder
	w.notice = notice
	w.sendToAll()
}

func (w *wrappers) setHeld(isHeld bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.isHeld = isHeld
	w.sendToAll()
}

// findWriting returns the files below a folder that the programs have open for writing.
func (w *wrappers) findWriting(ctx context.Context, folder string) (paths []string, err error) {
	w.mutex.Lock()
	answers := make(chan protocol.Writing, len(w.programs))
	w.answers = answers
	w.notice.WritingAsked++
	w.notice.Folder = folder
	w.sendToAll()
	w.mutex.Unlock()
	ctx, cancel := context.WithTimeout(ctx, writingTimeout)
	defer cancel()
	for range cap(answers) {
		select {
		case answer := <-answers:
			paths = append(paths, answer.Paths...)
		case <-ctx.Done():
			return nil, errors.New("a wrapper does not say which files its program has open")
		}
	}
	return paths, nil
}

// setUnreachable tells every wrapper whom the sidecar cannot reach, if that has changed.
func (w *wrappers) setUnreachable(port int, who string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.unreachable[port] = who
	who = cmp.Or(w.unreachable[protocol.CheckpointPort], w.unreachable[protocol.WorkdirPort])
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
	if w.isHeld {
		notice.Attempt = protocol.AttemptID{}
	}
	w.outbox.Post(func() { w.endpoint.Send(link, notice) })
}
