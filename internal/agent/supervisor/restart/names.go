package restart

import (
	"maps"

	"jobwire.io/jobwire/internal/protocol"
)

// updateNames takes the addresses of the members of the attempt that is about to start.
func (c *Coordinator) updateNames() {
	var names map[string]string
	if len(c.containers) <= protocol.MaxNamed {
		names = map[string]string{}
		for _, p := range c.peers {
			if p.IP != "" {
				names[p.Host] = p.IP
			}
		}
	}
	if !maps.Equal(names, c.names) {
		c.names = names
		c.namesVersion++
	}
}

// startFor returns a member's order to start. A restart in the same pods sends no names again.
func (c *Coordinator) startFor(p *peer) *Start {
	start := *c.attempt.start
	start.Rank = c.rankOf(p)
	if !p.EtcHosts || len(c.names) == 0 {
		return &start
	}
	start.Addresses = nil
	if p.namesVersion == c.namesVersion {
		start.SameNames = true
	} else {
		start.Names = c.names
		p.namesVersion = c.namesVersion
	}
	return &start
}
