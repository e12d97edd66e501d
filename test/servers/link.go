package servers

import (
	"cmp"
	"net"
	"testing"
	"time"

	"golang.org/x/time/rate"
)

// Link is a long network path. Each connection has a rate of its own.
type Link struct {
	RoundTrip time.Duration
	// Rate is in bytes a second, or zero for no limit. TotalRate is the same for all connections together.
	Rate, TotalRate float64
	total           *rate.Limiter
}

const packetSize = 128 << 10

// To returns an address whose connections lead to another over the link.
func (l Link) To(tb testing.TB, address string) string {
	l.total = rate.NewLimiter(cmp.Or(rate.Limit(l.TotalRate), rate.Inf), packetSize)
	listener := Listen("127.0.0.1")
	tb.Cleanup(func() { listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.connect(near, address)
		}
	}()
	return listener.Addr().String()
}

func (l Link) connect(near net.Conn, address string) {
	time.Sleep(l.RoundTrip)
	far, err := net.Dial("tcp", address)
	if err != nil {
		near.Close()
		return
	}
	go l.carry(near, far)
	l.carry(far, near)
}

// carry delivers bytes half a round trip after there has been room to send them.
func (l Link) carry(from, to net.Conn) {
	const window = 16
	type packet struct {
		data []byte
		due  time.Time
	}
	underWay := make(chan packet, window)
	free := make(chan []byte, window)
	for range window {
		free <- make([]byte, packetSize)
	}
	go func() {
		defer to.Close()
		for p := range underWay {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // the other direction notices a failure
			free <- p.data[:packetSize]
		}
	}()
	defer close(underWay)
	for sent := time.Now(); ; {
		buffer := <-free
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		time.Sleep(l.total.ReserveN(time.Now(), n).Delay())
		if now := time.Now(); now.After(sent) {
			sent = now
		}
		if l.Rate > 0 {
			sent = sent.Add(time.Duration(float64(n) / l.Rate * float64(time.Second)))
		}
		underWay <- packet{buffer[:n], sent.Add(l.RoundTrip / 2)}
	}
}
