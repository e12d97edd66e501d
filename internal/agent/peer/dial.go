package peer

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"time"

	"jobwire.io/jobwire/internal/retry"
)

const (
	// dialTimeout is short, because a name may still have the address of a pod that has gone.
	dialTimeout = 3 * time.Second
	// knownPause is the longest pause between two tries at a known address, whose listener is most likely just starting.
	knownPause = 200 * time.Millisecond
	// knownTrust is how long a known address is tried alone. After that the name gets every other try, since what is known may be old.
	knownTrust = 10 * time.Second
	// moveInterval is how often a dialler with no connection asks whether its target has moved.
	moveInterval = 50 * time.Millisecond
)

// Target says where a dialler connects to.
type Target struct {
	// Network is "tcp" or "unix".
	Network string
	// Address is asked before each try. It returns "" while there is nothing to connect to.
	Address func() string
	// Known returns the IP address of a host, or "" if only DNS has that. It may be nil.
	Known func(host string) string
	// MaxPause is the longest time between two tries. The default is a second.
	MaxPause time.Duration
	// ListenerGreets says that the listener speaks first, so that one which stays silent can be given up.
	ListenerGreets bool
}

// known returns the target's address with an IP address for its host, or "".
func (t Target) known() string {
	if t.Known == nil {
		return ""
	}
	host, port, _ := net.SplitHostPort(t.Address()) // no address has no known host
	if ip := t.Known(host); ip != "" {
		return net.JoinHostPort(ip, port)
	}
	return ""
}

// untilMoved returns a context that ends when the target's known address changes.
func (t Target) untilMoved(ctx context.Context, known string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if t.Known == nil {
		return ctx, cancel
	}
	go func() {
		defer cancel()
		for ctx.Err() == nil && t.known() == known {
			time.Sleep(moveInterval)
		}
	}()
	return ctx, cancel
}

// Dial keeps one connection to a target, until the endpoint's context ends.
func (e *Endpoint[In, Out]) Dial(target Target) {
	for e.ctx.Err() == nil {
		e.dialUntilAccepted(target)
	}
}

// dialUntilAccepted returns when a connection that was accepted has ended, or the target has moved.
func (e *Endpoint[In, Out]) dialUntilAccepted(target Target) {
	known := target.known()
	pauses := retry.NewBackoff(20*time.Millisecond, cmp.Or(target.MaxPause, time.Second))
	if known != "" {
		pauses.MaxInterval = knownPause
	}
	for try, since := 0, time.Now(); e.ctx.Err() == nil && target.known() == known; try++ {
		address := known
		if known == "" || (time.Since(since) > knownTrust && try%2 == 1) {
			address = target.Address()
		}
		// A listener that sends no more than its greeting has turned this dialler away.
		accepted := address != "" && e.talk(target, address, known) > 1
		if accepted {
			pauses.Reset()
		}
		ctx, cancel := target.untilMoved(e.ctx, known)
		pauses.Wait(ctx)
		cancel()
		if accepted {
			return
		}
	}
}

// connect returns a socket, and the stream to use over it.
func (e *Endpoint[In, Out]) connect(target Target, address, known string) (socket, stream net.Conn, err error) {
	ctx, cancel := target.untilMoved(e.ctx, known)
	defer cancel()
	dialer := net.Dialer{Timeout: dialTimeout, KeepAliveConfig: keepAlive, Control: limitUnackedData}
	socket, err = dialer.DialContext(ctx, target.Network, address)
	if err != nil {
		return nil, nil, err
	}
	stream, err = e.secure(socket, tls.Client)
	return socket, stream, err
}

// talk lasts as long as one connection, and returns the number of messages that came over it.
func (e *Endpoint[In, Out]) talk(target Target, address, known string) (messages int) {
	socket, stream, err := e.connect(target, address, known)
	if err != nil {
		return 0
	}
	link := e.register(socket, stream)
	ungreeted := time.AfterFunc(GreetingTimeout, func() {
		if target.ListenerGreets {
			e.Close(link)
		}
	})
	defer ungreeted.Stop()
	e.read(link, stream, func() {
		ungreeted.Stop()
		messages++
	})
	return messages
}
