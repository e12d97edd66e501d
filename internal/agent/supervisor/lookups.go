package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// confirmations is how many right answers in a row show that no cache has an old one. Cluster DNS usually has two replicas,
// each with its own cache, and each question reaches one of them by chance.
const confirmations = 24

// lookups is what DNS has and has not yet confirmed.
type lookups struct {
	server     string
	resolved   map[string]string
	unresolved []string
	// since is when DNS was first found wanting, and logged what was last said of it.
	since  time.Time
	logged []string
}

func newLookups(server string) *lookups {
	return &lookups{server: server, resolved: map[string]string{}}
}

// confirm reports whether DNS gives each host its address. With no domain, the hosts are fully qualified.
func (l *lookups) confirm(ctx context.Context, addresses map[string]string, domain string) bool {
	doubted := l.unresolved
	l.unresolved = nil
	for _, host := range slices.Sorted(maps.Keys(addresses)) {
		address := addresses[host]
		if l.resolved[host] == address {
			continue
		}
		// A cache has old answers for many names at once, so a large job need not ask more than once for each to notice it.
		times := max(1, confirmations/len(addresses))
		if _, wasWrong := slices.BinarySearch(doubted, host); wasWrong {
			times = confirmations
		}
		if l.alwaysResolves(ctx, host+"."+domain, address, times) {
			l.resolved[host] = address
		} else {
			l.unresolved = append(l.unresolved, host)
		}
	}
	return len(l.unresolved) == 0
}

func (l *lookups) alwaysResolves(ctx context.Context, name, address string, times int) bool {
	for range times {
		if !resolvesTo(ctx, l.server, name, address) {
			return false
		}
	}
	return true
}

// log keeps the last line of the container's log true, once DNS has taken longer than it usually does.
func (l *lookups) log(over bool) {
	const usual, most = 2 * time.Second, 8
	unresolved := l.unresolved[:min(len(l.unresolved), most)]
	if over {
		unresolved = nil
	}
	if len(unresolved) > 0 {
		l.since = cmp.Or(l.since, time.Now())
	}
	if slices.Equal(unresolved, l.logged) || time.Since(l.since) <= usual {
		return
	}
	l.logged = unresolved
	if len(unresolved) == 0 {
		fmt.Fprintln(os.Stderr, protocol.WaitIsOver)
	} else {
		fmt.Fprintln(os.Stderr, protocol.WaitLine(protocol.AddressesWait+strings.Join(unresolved, ", ")))
	}
}
