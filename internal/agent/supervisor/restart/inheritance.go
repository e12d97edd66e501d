package restart

import (
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// inheritance is the fencing of earlier coordinators under jobwire.io/size, which may go on with pods that a new one never sees.
type inheritance struct {
	// inherited are the recorded lineups whose programs may still run.
	inherited []protocol.Lineup
	// allGoneAt is when the first of them was found to have no pod left.
	allGoneAt time.Time
}

func (s *sizing) awaitsInherited() bool { return s.recorded != nil && len(s.inherited) > 0 }

// inherit goes on from the manager's first answer. A lineup that was proposed may have run, so it is the current one.
func (c *Coordinator) inherit(answer protocol.LineupsAnswer) {
	s := c.sizing
	s.Serial = answer.Sizing.Serial
	for _, lineup := range []protocol.Lineup{answer.Sizing.Current, answer.Sizing.Proposed} {
		if len(lineup) > 0 {
			s.inherited = append(s.inherited, lineup)
			s.Current = lineup
		}
	}
	c.learnTally(answer.Tally)
	c.seat(s.Current)
}

func (c *Coordinator) inheritedAreOver() bool {
	s := c.sizing
	for s.awaitsInherited() && c.isOver(s.inherited[0]) {
		s.inheritance = inheritance{inherited: s.inherited[1:]}
	}
	return s.recorded != nil && !s.awaitsInherited()
}

// isOver reports whether no program of a lineup runs, and no earlier coordinator can start one. It needs all connected members to be idle.
func (c *Coordinator) isOver(lineup protocol.Lineup) bool {
	s := c.sizing
	connected := c.connected()
	allStopped, allGone := true, true
	for _, holder := range lineup {
		i := slices.IndexFunc(connected, func(p *peer) bool { return p.UID == holder.PodUID })
		if i < 0 {
			wasSeenToStop, isGone := s.recorded.Gone[holder.PodUID]
			allStopped = allStopped && wasSeenToStop
			allGone = allGone && isGone
			continue
		}
		// An attempt needs each of its pods, so one that has left it long enough ago is witness to its end.
		if p := connected[i]; p.Orphans == nil || !c.now.Before(p.admittedAt.Add(p.Orphans.For)) {
			return true
		}
		allGone = false
	}
	if allGone && s.allGoneAt.IsZero() {
		s.allGoneAt = c.now
	}
	return allStopped || (allGone && c.now.Sub(s.allGoneAt) >= FencingDelay)
}
