package supervisor

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
)

// usualWait is how long a wait may last before the log speaks of it.
const usualWait = 3 * time.Second

// waitLog keeps the last line of the container's log true while no program runs.
// "jobwire status" reads it there, since what is waited for may be the very way to the manager.
type waitLog struct {
	mutex sync.Mutex
	// what has been waited for since a time. logged is what the last line says, or empty if that is no wait.
	what, logged string
	since        time.Time
}

// set says what is waited for, or "" if nothing is. It must be called again and again while that lasts.
func (l *waitLog) set(what string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if what != l.what {
		l.what = what
		l.since = time.Now()
	}
	switch {
	case what == l.logged:
	case what == "":
		l.logged = ""
		fmt.Fprintln(os.Stderr, protocol.WaitIsOver)
	case time.Since(l.since) >= usualWait:
		l.logged = what
		fmt.Fprintln(os.Stderr, protocol.WaitLine(what))
	}
}

// reopen makes the next wait be logged even if it is the same, since other lines follow now.
func (l *waitLog) reopen() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.what = ""
	l.logged = ""
}

const (
	policyAdvice = "; if that lasts, see whether a NetworkPolicy blocks it"
	dnsAdvice    = "; the cluster's DNS does not answer, so see whether it runs, and whether the pod may reach it"
	// dnsInterval keeps a large job that waits from swamping the cluster's DNS.
	dnsInterval = 5 * time.Second
)

// connectionAdvice names the likely cause of a connection that cannot be made.
func (m *membership) connectionAdvice() string {
	if m.dnsIsDown.Load() {
		return dnsAdvice
	}
	return policyAdvice
}

// watchDNS finds out whether DNS answers while the member waits for a connection, until ctx ends.
func (m *membership) watchDNS(ctx context.Context) {
	container.Every(ctx, dnsInterval, func() {
		server, err := nameServer()
		waits := m.awaited() != "" && err == nil
		m.dnsIsDown.Store(waits && !serverReplies(ctx, server, m.named.Load().Coordinator))
	})
}

// awaited returns what the member waits for and its coordinator cannot report, or "".
func (m *membership) awaited() string {
	state := m.member.state()
	switch {
	case state.unkillable != "":
		return "its process " + state.unkillable + " to end, which has outlived SIGKILL by a minute"
	case state.hasProcesses || state.verdict != nil:
		return ""
	case !state.connected:
		return fmt.Sprintf("a connection to the coordinator %s on port %d%s", m.named.Load().Coordinator, protocol.GroupPort, m.connectionAdvice())
	case m.coordinator.Load() != nil && m.coordinator.Load().managerIsUnreachable():
		manager, _ := url.Parse(m.Together.Manager) // the webhook wrote it
		return fmt.Sprintf("a connection to jobwire's manager %s on port 443 (9443 on its pods), without which the job cannot end%s", manager.Hostname(), m.connectionAdvice())
	}
	return ""
}

// watchWaits logs what the member waits for, and finds a process that cannot be killed, until ctx ends.
func (m *membership) watchWaits(ctx context.Context) {
	container.Every(ctx, restart.TickInterval, func() {
		state := m.member.state()
		if run := m.current.Load(); run != nil && state.hasProcesses && state.unkillable == "" {
			if process := run.Survivor(restart.UnkillableDelay); process != "" {
				m.member.stepIf((*restart.Member).HasProcesses, restart.KillFailed{Process: process})
			}
		}
		// While an attempt has processes, it keeps the log itself.
		if what := m.awaited(); what != "" || !state.hasProcesses {
			m.waits.set(what)
		}
	})
}
