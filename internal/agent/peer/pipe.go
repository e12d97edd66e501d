package peer

import (
	"context"

	"jobwire.io/jobwire/internal/agent/container"
)

// Sender is what a driver needs of its connections.
type Sender[Out any] interface {
	Send(Link, Out)
	Close(Link)
}

var (
	_ Sender[string] = (*Endpoint[string, string])(nil)
	_ Sender[string] = pipeEnd[string]{}
)

// pipeLink names the one connection of a Pipe.
const pipeLink Link = 1

// Pipe is a connection between two drivers in one process. It never breaks, and a message is not encoded.
type Pipe[ToListener, ToDialler any] struct {
	// Listener and Dialler are what each of the two sends with.
	Listener Sender[ToDialler]
	Dialler  Sender[ToListener]

	toListener func(Event[ToListener])
	toDialler  func(Event[ToDialler])
	events     *container.Mailbox
	// closed belongs to the goroutine of events.
	closed bool
}

// NewPipe returns one that gives each side its events in order, from Open until ctx ends.
func NewPipe[ToListener, ToDialler any](ctx context.Context, listener func(Event[ToListener]), dialler func(Event[ToDialler])) *Pipe[ToListener, ToDialler] {
	p := &Pipe[ToListener, ToDialler]{toListener: listener, toDialler: dialler, events: container.NewMailbox(ctx)}
	p.Listener = pipeEnd[ToDialler]{post: p.whileOpen, deliver: dialler, hangUp: p.hangUp}
	p.Dialler = pipeEnd[ToListener]{post: p.whileOpen, deliver: listener, hangUp: p.hangUp}
	return p
}

// Open tells both sides of the connection.
func (p *Pipe[ToListener, ToDialler]) Open() { p.whileOpen(func() { p.tellBoth(Opened) }) }

func (p *Pipe[ToListener, ToDialler]) whileOpen(do func()) {
	p.events.Post(func() {
		if !p.closed {
			do()
		}
	})
}

func (p *Pipe[ToListener, ToDialler]) hangUp() {
	p.closed = true
	p.tellBoth(Closed)
}

func (p *Pipe[ToListener, ToDialler]) tellBoth(kind Kind) {
	p.toDialler(Event[ToDialler]{Kind: kind, Link: pipeLink})
	p.toListener(Event[ToListener]{Kind: kind, Link: pipeLink})
}

type pipeEnd[Out any] struct {
	post    func(func())
	deliver func(Event[Out])
	hangUp  func()
}

func (e pipeEnd[Out]) Send(link Link, message Out) {
	e.post(func() { e.deliver(Event[Out]{Kind: Received, Link: link, Message: message}) })
}

func (e pipeEnd[Out]) Close(Link) { e.post(e.hangUp) }
