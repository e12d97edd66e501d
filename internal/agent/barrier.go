package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"jobwire.io/jobwire/internal/protocol"
)

// controllerFirst lets the controller, which knows who is missing, be the one to call time.
const controllerFirst = 15 * time.Second

// barrier waits until the controller lets the pod start and DNS agrees with it.
func barrier(ctx context.Context, timeout time.Duration) ending {
	resolver, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil || len(resolver.Servers) == 0 {
		return failure(protocol.ExitNotStarted, errors.Join(errors.New("the pod has no DNS server"), err))
	}
	w := &waiter{server: net.JoinHostPort(resolver.Servers[0], resolver.Port), resolved: map[string]string{}}

	limited, cancel := context.WithTimeout(ctx, timeout+controllerFirst)
	defer cancel()
	var end ending
	switch {
	case until(limited, protocol.SignalDir, eager, func() (over bool) { end, over = w.look(limited, readSignal()); w.log(over); return over }):
		return end
	case ctx.Err() != nil:
		return ending{Code: protocol.ExitInterrupted}
	case len(w.unresolved) > 0:
		return failure(protocol.ExitNotStarted, fmt.Errorf("gave up after %s: DNS does not give the present address of %s", timeout, strings.Join(w.unresolved, ", ")))
	}
	return failure(protocol.ExitNotStarted, fmt.Errorf("gave up after %s with no word from jobwire's controller; see whether it runs", timeout))
}

type waiter struct {
	server     string
	resolved   map[string]string
	unresolved []string
	// since is when DNS was first found wanting, and logged what was last said of it.
	since  time.Time
	logged []string
}

// log keeps the last line of the container's log true, once DNS has taken longer than it usually does.
func (w *waiter) log(over bool) {
	const usual, most = 2 * time.Second, 8
	unresolved := w.unresolved[:min(len(w.unresolved), most)]
	if over {
		unresolved = nil
	}
	if len(unresolved) > 0 {
		w.since = cmp.Or(w.since, time.Now())
	}
	if !slices.Equal(unresolved, w.logged) && time.Since(w.since) > usual {
		w.logged = unresolved
		fmt.Fprintln(os.Stderr, protocol.Report{Unresolved: unresolved}.LogLine())
	}
}

func (w *waiter) look(ctx context.Context, s protocol.Signal) (end ending, over bool) {
	switch {
	// With the job over there is nobody to wait for, and the command's wrapper takes the result.
	case s.Stop != nil:
		return ending{}, true
	case s.Start == nil:
		return ending{}, false
	case s.Start.Refusal != "":
		return ending{Code: protocol.ExitNotStarted, Message: s.Start.Refusal}, true
	}
	w.unresolved = nil
	for _, host := range slices.Sorted(maps.Keys(s.Start.Peers)) {
		if address := s.Start.Peers[host]; w.resolved[host] == address || resolvesTo(ctx, w.server, host+"."+s.Start.Domain, address) {
			w.resolved[host] = address
		} else {
			w.unresolved = append(w.unresolved, host)
		}
	}
	return ending{}, len(w.unresolved) == 0
}

// resolvesTo reports whether a name has this address and no other. It asks the server itself,
// since a resolver would answer for the pod's own name from /etc/hosts.
func resolvesTo(ctx context.Context, server, name, address string) bool {
	ip, kind := net.ParseIP(address), dns.TypeA
	if ip.To4() == nil {
		kind = dns.TypeAAAA
	}
	answer, err := dns.ExchangeContext(ctx, new(dns.Msg).SetQuestion(dns.Fqdn(name), kind), server)
	if err != nil || len(answer.Answer) != 1 {
		return false
	}
	return ip.Equal(net.ParseIP(dns.Field(answer.Answer[0], 1)))
}
