package supervisor

import (
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestEtcHostsHasEachNameThatDNSWouldFindAndNoOldAddress(t *testing.T) {
	const own = "127.0.0.1\tlocalhost\n10.0.0.9\tadded-by-the-program"
	domains := searchDomains("nameserver 10.0.0.10\nsearch ns.svc.c svc.c. j.ns.svc.c other\noptions ndots:5\n")
	first := withNames(own, map[string]string{"a-0.j.ns.svc.c": "10.0.0.1"}, domains)
	expect.Equal(t, first, own+"\n10.0.0.1\ta-0.j.ns.svc.c a-0.j.ns.svc.c. a-0.j a-0.j.ns a-0 # jobwire\n")
	expect.Equal(t, withNames(first, map[string]string{"a-0.j.ns.svc.c": "fd00::2"}, nil), own+"\nfd00::2\ta-0.j.ns.svc.c a-0.j.ns.svc.c. # jobwire\n")
	expect.Equal(t, withNames(first, nil, domains), own+"\n")
}
