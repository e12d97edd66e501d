package group

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net"
	"sync"
	"time"
)

// Client runs a Member with a real network and clock.
type Client struct {
	mutex      sync.Mutex
	member     *Member
	act        func(Actions)
	connection *tls.Conn
	// heard is when the coordinator last spoke.
	heard time.Time
}

// NewClient leaves to act all that is not for the network. act must neither wait nor call Do.
func NewClient(member *Member, act func(Actions)) *Client {
	return &Client{member: member, act: act, heard: time.Now()}
}

// Do tells the member of something, and carries out its actions.
func (c *Client) Do(tell func(now time.Time, m *Member)) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	tell(time.Now(), c.member)
	actions := c.member.Take()
	c.act(Actions{Remember: actions.Remember})
	if c.connection != nil {
		for _, status := range actions.Send {
			write(c.connection, status)
		}
		if actions.Close {
			c.connection.NetConn().Close()
			c.connection = nil
		}
	}
	actions.Remember = nil
	c.act(actions)
}

// Silence returns how long the coordinator has not been heard, or zero if the member has no use for one.
func (c *Client) Silence() (silence time.Duration) {
	c.Do(func(now time.Time, m *Member) {
		if !m.Finished() {
			silence = now.Sub(c.heard)
		}
	})
	return silence
}

// Run keeps the member connected to the coordinator at an address, until ctx ends.
func (c *Client) Run(ctx context.Context, address string, key Key) {
	const first, longest = 20 * time.Millisecond, time.Second
	go every(ctx, Tick, func() { c.Do(func(now time.Time, m *Member) { m.Tick(now) }) })
	for pause := first; ctx.Err() == nil; pause = min(pause*3/2, longest) {
		var finished bool
		if c.Do(func(_ time.Time, m *Member) { finished = m.Finished() }); finished {
			return
		}
		// A name may have the address of a pod that has gone, which never answers.
		if plain, err := (&net.Dialer{Timeout: 3 * time.Second}).DialContext(ctx, "tcp", address); err == nil && c.talk(ctx, tls.Client(plain, key.config)) {
			pause = first
		}
		time.Sleep(pause)
	}
}

// talk lasts as long as a connection, and reports whether the coordinator took the member in.
func (c *Client) talk(ctx context.Context, connection *tls.Conn) (admitted bool) {
	hangUp := func() { connection.NetConn().Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	ungreeted := time.AfterFunc(greetingTime, hangUp)
	defer ungreeted.Stop()
	c.Do(func(time.Time, *Member) { c.connection = connection })
	for from := lines(connection); from.Scan(); {
		var order Order
		if json.Unmarshal(from.Bytes(), &order) != nil {
			break
		}
		ungreeted.Stop()
		c.Do(func(now time.Time, m *Member) {
			if c.connection == connection {
				c.heard, admitted = now, order.From == nil
				m.Hear(now, order)
			}
		})
	}
	c.Do(func(now time.Time, m *Member) { c.connection = nil; m.Disconnected(now) })
	return admitted
}
