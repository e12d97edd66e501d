package lifecycle

import (
	"maps"
	"slices"

	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

// namedHosts returns the members of the group, if its coordinator gives them each other's addresses. They then need not wait for DNS.
func (p *step) namedHosts() map[string]bool {
	hosts := map[string]bool{}
	for i := range p.Members {
		m := &p.Members[i]
		if !p.Group.Has(m.Role) {
			continue
		}
		if !writesEtcHosts(m.Settings()) || len(hosts) == protocol.MaxNamed {
			return nil
		}
		hosts[m.Host()] = true
	}
	return hosts
}

// signalAddresses tells the group's pods where their coordinator and their committer are.
// A pod's first goes with its signal to start, and so costs no write of its own.
func (p *step) signalAddresses() {
	g := &p.Group
	size := 0
	for _, r := range g.Roles {
		size += r.Size
	}
	if size > protocol.MaxNamed || g.Attempts.Verdict != nil {
		return
	}
	for _, r := range g.Roles {
		leaders := []*ranks.Member{g.Coordinator, g.Sidecars[r.Settings.Checkpoint].Coordinator}
		// While a leader has no pod, its old address does no harm.
		if slices.ContainsFunc(leaders, func(m *ranks.Member) bool { return m != nil && (m.Pod == nil || m.Pod.Status.PodIP == "") }) {
			continue
		}
		want := map[string]string{}
		for _, m := range leaders {
			if m != nil {
				want[m.Host()+"."+p.Job.Domain()] = m.Pod.Status.PodIP
			}
		}
		for _, pod := range r.Occupants {
			if pod == nil || !pod.Active() || !writesEtcHosts(pod.Settings) {
				continue
			}
			if signal := p.signalOf(pod); signal.Start != nil && !maps.Equal(signal.Addresses, want) {
				p.tell(pod, "know its coordinator's address").Addresses = want
			}
		}
	}
}

func writesEtcHosts(s *protocol.PodSettings) bool { return s.Restarts != nil && s.Restarts.EtcHosts }
