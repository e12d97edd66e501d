// Package peer carries messages between the agent's processes: between pods in TLS, and within a pod over a socket.
// It listens, dials again with back-off, frames messages and bounds every wait, so that drivers see only events.
package peer

import (
	"cmp"
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// Link names a connection. A later one has a higher number.
type Link int

// Kind is what has happened to a connection.
type Kind int

// Each connection is Opened, has any number of messages Received, and is Closed.
const (
	Opened Kind = iota
	Received
	Closed
)

// Event is something that has happened to a connection.
type Event[In any] struct {
	Kind    Kind
	Link    Link
	Message In
}

// Options describe a protocol.
type Options[In any] struct {
	// MaxMessage is the most bytes of a message that arrives. The default is 256 KiB.
	MaxMessage int
	// Key secures the connections. Without one they are plain, which is only for a socket within a pod.
	Key *Key
	// WriteTimeout is how long a write may make no progress before its connection is closed. The default is a second,
	// which suits small messages: they wait only for a peer that has read nothing for hours.
	WriteTimeout time.Duration
	// Handle gets the events of all connections, one at a time and in order. It may call Send and Close.
	Handle func(Event[In])
}

// Endpoint is one process's side of its connections: those that it has accepted, or the one that it has dialled.
type Endpoint[In, Out any] struct {
	options  Options[In]
	ctx      context.Context
	arrivals chan arrival

	mutex       sync.Mutex
	connections map[Link]*connection
	lastLink    Link
}

type connection struct {
	// socket is below TLS, so that closing it never waits for the other end.
	socket  net.Conn
	stream  io.Writer
	writing sync.Mutex
}

// arrival is an event whose message is yet to be decoded. One goroutine decodes for all connections,
// because thousands of readers would each keep the stack that decoding takes.
type arrival struct {
	kind  Kind
	link  Link
	frame []byte
}

// New returns an endpoint with no connections. When ctx ends, it closes all that it has and delivers no more events.
func New[In, Out any](ctx context.Context, options Options[In]) *Endpoint[In, Out] {
	options.MaxMessage = cmp.Or(options.MaxMessage, defaultMaxMessage)
	options.WriteTimeout = cmp.Or(options.WriteTimeout, time.Second)
	e := &Endpoint[In, Out]{options: options, ctx: ctx, arrivals: make(chan arrival), connections: map[Link]*connection{}}
	go e.dispatch()
	return e
}

// Send writes a message, unless the connection has closed. A failure closes it.
func (e *Endpoint[In, Out]) Send(link Link, message Out) {
	c := e.connection(link)
	if c == nil {
		return
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	if Write(c.stream, message) != nil {
		e.Close(link)
	}
}

// Close ends a connection. No more of its messages are delivered, and a Closed event follows.
func (e *Endpoint[In, Out]) Close(link Link) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if c := e.connections[link]; c != nil {
		c.socket.Close()
		delete(e.connections, link)
	}
}

func (e *Endpoint[In, Out]) connection(link Link) *connection {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return e.connections[link]
}

// register adds a connection. stream is the socket itself, or TLS over it.
func (e *Endpoint[In, Out]) register(socket, stream net.Conn) Link {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.lastLink++
	e.connections[e.lastLink] = &connection{socket: socket, stream: timedWrites{stream, e.options.WriteTimeout}}
	return e.lastLink
}

// read delivers a connection's events until it ends. It calls onMessage before each message.
func (e *Endpoint[In, Out]) read(link Link, stream io.Reader, onMessage func()) {
	defer e.deliver(arrival{kind: Closed, link: link})
	e.deliver(arrival{kind: Opened, link: link})
	for e.ctx.Err() == nil {
		frame, err := readFrame(stream, e.options.MaxMessage)
		if err != nil {
			return
		}
		onMessage()
		e.deliver(arrival{kind: Received, link: link, frame: frame})
	}
	e.Close(link)
}

func (e *Endpoint[In, Out]) deliver(a arrival) {
	select {
	case e.arrivals <- a:
	case <-e.ctx.Done():
	}
}

func (e *Endpoint[In, Out]) dispatch() {
	for {
		select {
		case <-e.ctx.Done():
			e.closeAll()
			return
		case a := <-e.arrivals:
			e.handle(a)
		}
	}
}

func (e *Endpoint[In, Out]) handle(a arrival) {
	event := Event[In]{Kind: a.kind, Link: a.link}
	switch a.kind {
	case Closed:
		e.Close(a.link)
	case Received:
		err := decoding.Unmarshal(a.frame, &event.Message)
		if err != nil || e.connection(a.link) == nil {
			e.Close(a.link)
			return
		}
	}
	e.options.Handle(event)
}

func (e *Endpoint[In, Out]) closeAll() {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, c := range e.connections {
		c.socket.Close()
	}
	clear(e.connections)
}

// timedWrites gives each part of a write its own deadline, so that a large message may take long if it keeps moving.
type timedWrites struct {
	net.Conn
	timeout time.Duration
}

func (t timedWrites) Write(data []byte) (written int, err error) {
	const part = 64 << 10
	for written < len(data) && err == nil {
		_ = t.SetWriteDeadline(time.Now().Add(t.timeout)) // if this fails, so does the write
		var n int
		n, err = t.Conn.Write(data[written:min(written+part, len(data))])
		written += n
	}
	return written, err
}
