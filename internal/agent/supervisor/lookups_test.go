package supervisor

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"jobwire.io/jobwire/test/expect"
)

// twoReplicas serves DNS as two replicas behind one address do. Every name has 10.0.0.2, but one replica says 10.0.0.1 until it forgets.
type twoReplicas struct {
	net.PacketConn
	hasForgotten atomic.Bool
	questions    atomic.Int64
}

func startTwoReplicas(t *testing.T, seed uint64) *twoReplicas {
	r := &twoReplicas{PacketConn: expect.Must(net.ListenPacket("udp", "127.0.0.1:0"))}
	t.Cleanup(func() { _ = r.Close() })
	go r.serve(rand.New(rand.NewPCG(seed, 0)))
	return r
}

func (r *twoReplicas) serve(random *rand.Rand) {
	buffer := make([]byte, 512)
	for {
		var message dnsmessage.Message
		length, client, err := r.ReadFrom(buffer)
		if err != nil || message.Unpack(buffer[:length]) != nil {
			return
		}
		r.questions.Add(1)
		address := [4]byte{10, 0, 0, 2}
		if random.IntN(2) == 0 && !r.hasForgotten.Load() {
			address = [4]byte{10, 0, 0, 1}
		}
		header := dnsmessage.ResourceHeader{Name: message.Questions[0].Name, Class: dnsmessage.ClassINET}
		message.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: address}}}
		_, _ = r.WriteTo(expect.Must(message.Pack()), client)
	}
}

func newAddresses(count int) map[string]string {
	addresses := map[string]string{}
	for i := range count {
		addresses[fmt.Sprint("member-", i)] = "10.0.0.2"
	}
	return addresses
}

func TestNamesCountOnlyOnceNoReplicaOfDNSHasAnOldAddress(t *testing.T) {
	// The barrier looks so often in the 30 s for which a cache keeps an answer.
	const looks = 150
	for _, count := range []int{1, 2, 3, 16, 40} {
		dns := startTwoReplicas(t, uint64(count))
		l, addresses := newLookups(dns.LocalAddr().String()), newAddresses(count)
		for look := range looks {
			if l.confirm(t.Context(), addresses, "peers") {
				t.Fatalf("%d names were confirmed at look %d", count, look)
			}
		}
		dns.hasForgotten.Store(true)
		expect.Equal(t, l.confirm(t.Context(), addresses, "peers"), true)
	}
}

func TestALargeJobAsksOnceForEachNameThatIsRight(t *testing.T) {
	dns := startTwoReplicas(t, 0)
	dns.hasForgotten.Store(true)
	expect.Equal(t, newLookups(dns.LocalAddr().String()).confirm(t.Context(), newAddresses(256), ""), true)
	expect.Equal(t, dns.questions.Load(), 256)
}
