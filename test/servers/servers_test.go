package servers

import (
	"net"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestAFreeAddressGoesOnlyToAServerThatNamesIt(t *testing.T) {
	const host = "127.0.0.1"
	promised := map[string]bool{}
	for range 100 {
		promised[FreeAddress(host)] = true
	}
	for range 2000 {
		listener := Listen(host)
		if promised[listener.Addr().String()] {
			t.Error(listener.Addr(), "was given out again")
		}
		expect.Error(t, listener.Close(), "")
	}
	for address := range promised {
		expect.Error(t, expect.Must(net.Listen("tcp", address)).Close(), "")
	}
}
