package keeper

import (
	"context"
	"crypto/tls"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// touch is how long a connection outlasts its other end. A step may take any time, so the kernel keeps watch.
	touch = 20 * time.Second
	// maxMessage holds the changes of checkpoint.MaxEntries files with long names.
	maxMessage = 128 << 20
)

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: touch / 4, Interval: touch / 4, Count: 3}

// watchOver covers a peer that goes while data is under way, when no keep-alive is sent.
func watchOver(_, _ string, socket syscall.RawConn) (err error) {
	return errors.Join(socket.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(touch.Milliseconds()))
	}), err)
}

// hello opens a member's connection. Of two pods with one rank, the one that was Released later counts.
type hello struct {
	Rank     int
	Released time.Time
}

// link carries gob, which unlike JSON keeps any file's name as it is.
type link struct {
	net.Conn
	*gob.Encoder
	decoder *gob.Decoder
	limited *io.LimitedReader
}

func newLink(connection net.Conn) link {
	limited := &io.LimitedReader{R: connection}
	return link{connection, gob.NewEncoder(connection), gob.NewDecoder(limited), limited}
}

func receive[T any](l link) (message T, err error) {
	l.limited.N = maxMessage
	err = l.decoder.Decode(&message)
	return message, err
}

// Follow answers the leader at an address, for as long as the connection lasts. connected is called once it stands.
func (m *Member) Follow(ctx context.Context, address string, config *tls.Config, released time.Time, connected func()) error {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 3 * time.Second, KeepAliveConfig: keepAlive, Control: watchOver}, Config: config}
	connection, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { connection.Close() })
	leader := newLink(connection)
	for err = leader.Encode(hello{m.rank, released}); err == nil; {
		var request Request
		if request, err = receive[Request](leader); err != nil {
			break
		}
		connected()
		// The next request comes only after the answer. Meanwhile, reading shows whether anybody still waits for it.
		go func() {
			if answer, _ := m.Call(ctx, request); leader.Encode(answer) != nil {
				cancel()
			}
		}()
	}
	return err
}

// Gathering is the members that are connected to a leader.
type Gathering struct {
	mutex  sync.Mutex
	byRank map[int]*remote
	// Joined hears of each newcomer.
	Joined chan struct{}
}

// Gather accepts holders of the job's key at an address, until ctx ends.
func Gather(ctx context.Context, address string, config *tls.Config) (*Gathering, error) {
	listener, err := (&net.ListenConfig{KeepAliveConfig: keepAlive, Control: watchOver}).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	g := &Gathering{byRank: map[int]*remote{}, Joined: make(chan struct{}, 1)}
	go func() {
		for ctx.Err() == nil {
			if connection, err := listener.Accept(); err == nil {
				go g.admit(ctx, newLink(tls.Server(connection, config)))
			} else {
				time.Sleep(time.Second)
			}
		}
	}()
	return g, nil
}

func (g *Gathering) admit(ctx context.Context, l link) {
	impatient := time.AfterFunc(touch, func() { l.Close() })
	who, err := receive[hello](l)
	impatient.Stop()
	g.mutex.Lock()
	defer g.mutex.Unlock()
	before := g.byRank[who.Rank]
	if err != nil || (before != nil && who.Released.Before(before.Released)) {
		l.Close()
		return
	}
	if before != nil {
		before.Close()
	}
	g.byRank[who.Rank] = &remote{l, who, g, context.AfterFunc(ctx, func() { l.Close() })}
	nudge(g.Joined)
}

// Peers returns the members with these ranks, and names one that is missing, if any is. own is the leader's, which has no connection.
func (g *Gathering) Peers(ranks [][2]int, own *Member) (peers []Peer, missing string) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if peers = []Peer{own}; len(ranks) == 0 {
		missing = "a role that has yet to come"
	}
	for _, span := range ranks {
		for rank := span[0]; rank <= span[1]; rank++ {
			if peer := g.byRank[rank]; peer != nil && rank != own.rank {
				peers = append(peers, peer)
			} else if rank != own.rank && missing == "" {
				missing = fmt.Sprint("rank ", rank)
			}
		}
	}
	return peers, missing
}

type remote struct {
	link
	hello
	in      *Gathering
	unwatch func() bool
}

func (r *remote) Call(_ context.Context, request Request) (answer Answer, err error) {
	if err = r.Encode(request); err == nil {
		answer, err = receive[Answer](r.link)
	}
	if err != nil {
		r.unwatch()
		r.Close()
		r.in.mutex.Lock()
		defer r.in.mutex.Unlock()
		if r.in.byRank[r.Rank] == r {
			delete(r.in.byRank, r.Rank)
		}
	}
	return answer, err
}
