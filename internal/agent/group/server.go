package group

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// Manager takes a report, and answers with the verdict that stands, if one does.
type Manager func(context.Context, protocol.AttemptsReport) (*protocol.Verdict, error)

// Server runs a Coordinator with a real network and clock.
type Server struct {
	mutex       sync.Mutex
	coordinator *Coordinator
	links       map[Link]*tls.Conn
	accepted    Link
	// unsent is the report that the manager has yet to take.
	unsent *protocol.AttemptsReport
	wake   chan struct{}
	heard  chan line
}

// line is what a member has sent. One that is no message, such as the empty one at a connection's end, ends the link.
type line struct {
	from Link
	text []byte
}

const (
	// maxHandshakes bounds memory, since each takes several times as much as the connection that comes of it.
	maxHandshakes = 512
	// gcPercent trades a little of the coordinator's time for the program's memory, which it shares.
	gcPercent = 20
)

// Serve runs a coordinator until ctx ends, and then closes the listener and all connections.
func Serve(ctx context.Context, listener net.Listener, key Key, coordinator *Coordinator, manager Manager) *Server {
	s := &Server{coordinator: coordinator, links: map[Link]*tls.Conn{}, wake: make(chan struct{}, 1), heard: make(chan line)}
	debug.SetGCPercent(gcPercent)
	context.AfterFunc(ctx, func() {
		listener.Close()
		s.Do(func(now time.Time, c *Coordinator) {
			for link := range s.links {
				c.Disconnected(now, link)
			}
		})
	})
	go every(ctx, Tick, func() { s.Do(func(now time.Time, c *Coordinator) { c.Tick(now) }) })
	go s.report(ctx, manager)
	go s.hear(ctx)
	go func() {
		for handshakes := make(chan struct{}, maxHandshakes); ; {
			switch connection, err := listener.Accept(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				slog.Warn("cannot accept a member", "error", err)
				time.Sleep(Tick)
			default:
				handshakes <- struct{}{}
				go func() {
					s.greet(ctx, tls.Server(connection, key.config))
					<-handshakes
				}()
			}
		}
	}()
	return s
}

func every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			do()
		}
	}
}

// Do tells the coordinator of something, and carries out its orders.
func (s *Server) Do(tell func(now time.Time, c *Coordinator)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	tell(time.Now(), s.coordinator)
	orders := s.coordinator.Take()
	for _, order := range orders.Send {
		if connection := s.links[order.To]; connection != nil {
			write(connection, order.Order)
		}
	}
	for _, link := range orders.Close {
		if connection := s.links[link]; connection != nil {
			connection.NetConn().Close()
			delete(s.links, link)
		}
	}
	if orders.Report != nil {
		s.unsent = orders.Report
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

// greet logs no failed handshake, since anyone may scan a port.
func (s *Server) greet(ctx context.Context, connection *tls.Conn) {
	limited, cancel := context.WithTimeout(ctx, greetingTime)
	defer cancel()
	if connection.HandshakeContext(limited) != nil {
		connection.NetConn().Close()
		return
	}
	var link Link
	s.Do(func(now time.Time, c *Coordinator) {
		s.accepted++
		link, s.links[s.accepted] = s.accepted, connection
		c.Connected(now, link)
	})
	// A new goroutine leaves the handshake's large stack behind.
	go func() {
		for from, open := lines(connection), true; open; {
			heard := line{from: link}
			if open = from.Scan(); open {
				heard.text = bytes.Clone(from.Bytes())
			}
			select {
			case s.heard <- heard:
			case <-ctx.Done():
				return
			}
		}
	}()
}

// hear decodes and answers for all connections, whose thousands of readers would each keep the stack that this takes.
func (s *Server) hear(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case heard := <-s.heard:
			var status Status
			if json.Unmarshal(heard.text, &status) == nil {
				s.Do(func(now time.Time, c *Coordinator) { c.Hear(now, heard.from, status) })
			} else {
				s.Do(func(now time.Time, c *Coordinator) { c.Disconnected(now, heard.from) })
			}
		}
	}
}

// report sends the newest report until the manager has it. Only a verdict waits for that.
func (s *Server) report(ctx context.Context, manager Manager) {
	const first, longest = 250 * time.Millisecond, 5 * time.Second
	var again <-chan time.Time
	for pause := first; ; {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-again:
		}
		var report *protocol.AttemptsReport
		if s.Do(func(time.Time, *Coordinator) { report = s.unsent }); report == nil {
			continue
		}
		verdict, err := manager(ctx, *report)
		if err != nil {
			if pause == first && ctx.Err() == nil {
				slog.Warn("cannot reach jobwire's manager, and will keep trying; restarts go on, but the job cannot end", "error", err)
			}
			again, pause = time.After(pause), min(2*pause, longest)
			continue
		}
		pause = first
		s.Do(func(now time.Time, c *Coordinator) {
			if s.unsent == report {
				s.unsent = nil
			}
			if verdict != nil {
				c.Recorded(now, verdict)
			}
		})
	}
}

// Linger returns once the members have heard all that the coordinator has to say, or ctx ends.
// It gives the manager a moment to take the last report, which a pod that is being stopped cannot wait long for.
func (s *Server) Linger(ctx context.Context) {
	const forManager = 2 * time.Second
	for start := time.Now(); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		var over bool
		s.Do(func(now time.Time, c *Coordinator) {
			over = c.Finished() && (s.unsent == nil || now.Sub(start) > forManager)
		})
		if over {
			return
		}
	}
}
