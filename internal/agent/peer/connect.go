package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/retry"
)

const (
	// GreetingTimeout is how long a new connection may take for its handshake, and a dialler waits for the first message.
	GreetingTimeout = 10 * time.Second
	// maxHandshakes bounds memory, since a handshake takes several times as much as the connection that comes of it.
	maxHandshakes = 512
	// deadPeerTimeout is how long the kernel keeps a connection whose other end does not answer.
	// It is longer than a restart lease, which the protocol times itself.
	deadPeerTimeout = 45 * time.Second
)

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: deadPeerTimeout / 3, Interval: deadPeerTimeout / 6, Count: 4}

// limitUnackedData covers a peer that goes while data is under way, when the kernel sends no keep-alive.
func limitUnackedData(network, _ string, socket syscall.RawConn) error {
	if network == "unix" {
		return nil
	}
	var optionErr error
	err := socket.Control(func(fd uintptr) {
		optionErr = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(deadPeerTimeout.Milliseconds()))
	})
	return errors.Join(err, optionErr)
}

// Listen opens a TCP port.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	return (&net.ListenConfig{KeepAliveConfig: keepAlive, Control: limitUnackedData}).Listen(ctx, "tcp", address)
}

// ListenInPod opens a socket that any user of the pod may connect to.
func ListenInPod(path string) (net.Listener, error) {
	_ = os.Remove(path) // a process that was killed leaves its socket behind
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	return listener, os.Chmod(path, 0o666)
}

// Serve accepts connections until the endpoint's context ends, and then closes the listener.
func (e *Endpoint[In, Out]) Serve(listener net.Listener) {
	context.AfterFunc(e.ctx, func() { listener.Close() })
	handshakes := make(chan struct{}, maxHandshakes)
	pauses := retry.NewBackoff(100*time.Millisecond, time.Second)
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			slog.Warn("cannot accept a connection", "error", err)
			pauses.Wait(e.ctx)
			continue
		}
		handshakes <- struct{}{}
		go func() {
			defer func() { <-handshakes }()
			// A failed handshake is not logged, since anyone may scan a port.
			if stream, err := e.secure(socket, tls.Server); err == nil {
				link := e.register(socket, stream)
				// A new goroutine leaves the handshake's large stack behind.
				go e.read(link, stream, func() {})
			}
		}()
	}
}

// secure returns the stream to use over a socket. It closes the socket if the other end does not hold the key.
func (e *Endpoint[In, Out]) secure(socket net.Conn, side func(net.Conn, *tls.Config) *tls.Conn) (net.Conn, error) {
	if e.options.Key == nil {
		return socket, nil
	}
	ctx, cancel := context.WithTimeout(e.ctx, GreetingTimeout)
	defer cancel()
	stream := side(socket, e.options.Key.config)
	if err := stream.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, err
	}
	return stream, nil
}
