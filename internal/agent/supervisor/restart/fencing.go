package restart

import (
	"slices"
)

// mayStart reports whether every earlier program has stopped, or must have, and no pause is left.
func (c *Coordinator) mayStart() bool {
	// With spares, the inherited lineups say which programs may be left.
	orphansMayRun := c.sizing == nil && c.orphansMayRun()
	return len(c.unaccounted) == 0 && !orphansMayRun && !c.pauses()
}

// pauses reports whether the crash back-off, or the wait for a move, holds the next attempt back.
func (c *Coordinator) pauses() bool { return c.now.Before(c.notBefore) || c.awaitsMove() }

// noPodSurvives reports whether all pods of the last attempt have gone, and some without being seen to stop.
// Nobody can then say whether their programs still run.
func (c *Coordinator) noPodSurvives() bool {
	survivor := slices.ContainsFunc(c.peers, func(p *peer) bool { return !p.Fresh || p.Orphans != nil })
	unseenEnd := slices.ContainsFunc(c.peers, func(p *peer) bool { return p.Stopped == "" })
	return !survivor && unseenEnd
}

// orphansMayRun reports whether programs of an earlier coordinator may still run.
func (c *Coordinator) orphansMayRun() bool {
	var own *peer
	var earlier []CoordinatorID
	witnesses := 0
	for _, p := range c.peers {
		if p.UID == c.id.PodUID {
			own = p
		} else if p.Orphans != nil {
			witnesses++
		}
		o := p.Orphans
		mayRun := o != nil && o.Of != c.id && c.now.Before(p.admittedAt.Add(o.For))
		if mayRun && !slices.Contains(earlier, o.Of) {
			earlier = append(earlier, o.Of)
		}
	}
	if len(earlier) != 1 || own == nil {
		return len(earlier) > 0
	}
	// If that coordinator's container has died, and all its other members are here, there is nobody left to wait for.
	pod := earlier[0].PodUID
	knownDead := pod != "" && (pod == own.UID || pod == own.Stopped)
	return !knownDead || witnesses < len(c.peers)-own.Containers
}
