//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
)

// capability is something that a test needs, and that not every cluster or machine has.
type capability string

const (
	// twoNodes has a second node, which can be cut off or lose power.
	twoNodes capability = "two-nodes"
	// nodeAccess lets a test see the node's files and processes as its own.
	nodeAccess capability = "node-access"
	// hostServers lets pods reach the servers that a test starts. Docker Desktop keeps them apart.
	hostServers capability = "host-servers"
	// debianImages lets a test make images of this machine's C library and busybox-static.
	debianImages capability = "debian-images"
	// successPolicies are a field of Jobs that Kubernetes 1.30 drops.
	successPolicies capability = "success-policy"
)

var has = map[capability]func() bool{
	twoNodes:   isOnenode,
	nodeAccess: isOnenode,
	hostServers: sync.OnceValue(func() bool {
		ip := os.Getenv("JOBWIRE_HOST_IP")
		listener, err := net.Listen("tcp", ip+":0")
		return err == nil && listener.Close() == nil && ip != ""
	}),
	debianImages: sync.OnceValue(func() bool { return exec.Command("dpkg", "-L", "libc6", "busybox-static").Run() == nil }),
	successPolicies: func() bool {
		version, _ := exec.Command("kubectl", "get", "--raw", "/version").Output() // the test itself reports a cluster that is away
		return !strings.Contains(string(version), `"v1.30.`)
	},
}

func isOnenode() bool { return os.Getenv("JOBWIRE_CLUSTER") == "onenode" }

// needs skips a test for what its cluster cannot have. What only the machine lacks is a failure in CI.
func needs(tb testing.TB, c capability) {
	tb.Helper()
	if has[c]() {
		return
	}
	if isTheMachines := c == hostServers || c == debianImages; isTheMachines && os.Getenv("CI") == "true" {
		tb.Fatal("this needs the capability", c)
	}
	census.note(tb, c)
	tb.Skip("this needs the capability", c)
}

// hostIP returns where pods reach servers that a test has started.
func hostIP(tb testing.TB) string {
	tb.Helper()
	needs(tb, hostServers)
	return os.Getenv("JOBWIRE_HOST_IP")
}

// tally has what each test of the tier has lacked, or "".
type tally struct {
	mutex  sync.Mutex
	lacked map[string]capability
}

var census = tally{lacked: map[string]capability{}}

func (t *tally) note(tb testing.TB, lacked capability) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.lacked[tb.Name()] = lacked
}

func (t *tally) summary() string {
	counts := map[capability]int{}
	for _, c := range t.lacked {
		counts[c]++
	}
	parts := []string{fmt.Sprintf("%d of %d tests ran", counts[""], len(t.lacked))}
	delete(counts, "")
	for _, c := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d lacked %s", counts[c], c))
	}
	return strings.Join(parts, "; ")
}
