package restart

import (
	"cmp"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// This file chooses the members of each attempt, under jobwire.io/size.

const (
	// shrinkDelay is how long missing members are waited for before an attempt starts without them.
	shrinkDelay = 30 * time.Second
	// growthInterval is the least time between two growths, each of which costs a restart's time.
	growthInterval = 5 * time.Minute
	// recordTimeout is how long a lineup that is whole waits for the manager to record a larger one.
	recordTimeout = 3 * time.Second
)

// sizing is a coordinator's state for that.
type sizing struct {
	sizes protocol.Sizes
	term  int
	// seats are those of all pods.
	seats [][2]int

	// recorded is the manager's last answer, or nil. askedAt is when it was last asked.
	recorded *protocol.Sizing
	askedAt  time.Time
	// isDeposed says that the manager has named another coordinator.
	isDeposed bool
	inheritance

	// Lineups are as the manager has last been told them. hasRun says that this coordinator has started an attempt with the current one.
	protocol.Lineups
	hasRun bool
	// isGrowing says that the last attempt was stopped for a larger one.
	isGrowing bool
	grownAt   time.Time
}

// NewSizingCoordinator returns the coordinator that the manager has named for a term.
func NewSizingCoordinator(now time.Time, podUID, epoch string, maxRestarts int, sizes protocol.Sizes, term int) *Coordinator {
	c := NewCoordinator(now, podUID, epoch, maxRestarts)
	c.sizing = &sizing{sizes: sizes, term: term}
	c.hasSpares = true
	return c
}

func (c *Coordinator) ask(lineups *protocol.Lineups) {
	c.sizing.askedAt = c.now
	c.effects.Ask = &protocol.LineupsQuestion{Epoch: c.epoch, Term: c.sizing.term, Lineups: lineups}
}

// record tells the manager the current lineup, and one that is proposed, or none.
func (c *Coordinator) record(proposed protocol.Lineup) {
	s := c.sizing
	s.Serial++
	s.Proposed = proposed
	c.ask(new(s.Lineups))
}

func (c *Coordinator) takeAnswer(answer protocol.LineupsAnswer) {
	s := c.sizing
	isFirst := s.recorded == nil
	s.recorded = &answer.Sizing
	s.isDeposed = s.isDeposed || answer.Sizing.Term != s.term
	if isFirst {
		c.inherit(answer)
	}
	c.advance()
}

func (c *Coordinator) tickSizing() {
	s := c.sizing
	if s.askedAt.IsZero() || (s.awaitsInherited() && c.now.Sub(s.askedAt) >= heartbeatInterval) {
		c.ask(nil)
	}
	mayGrow := c.attemptRuns() && (s.grownAt.IsZero() || c.now.Sub(s.grownAt) >= growthInterval)
	if mayGrow && s.sizes.Within(len(c.available())) > len(s.Current) {
		c.propose(c.desiredLineup())
	} else if c.attemptRuns() && s.Proposed != nil {
		c.record(nil)
	}
}

// growAfterSave ends an attempt whose programs have just saved, if a larger one is ready.
func (c *Coordinator) growAfterSave(grace time.Duration) {
	s := c.sizing
	isReady := len(s.Proposed) > len(s.Current) && s.recorded.Serial == s.Serial && s.Proposed.HasSamePods(c.desiredLineup())
	if c.attemptRuns() && isReady {
		s.isGrowing = true
		c.stopAttempt(&protocol.Cause{Kind: protocol.Resized}, grace)
	}
}

// propose reports whether the manager has recorded a lineup.
func (c *Coordinator) propose(lineup protocol.Lineup) bool {
	s := c.sizing
	if !lineup.HasSamePods(s.Proposed) {
		c.record(lineup)
	}
	return s.recorded.Serial == s.Serial
}

// chooseLineup runs between attempts. It reports whether the next may start with the current lineup, which it may have changed.
func (c *Coordinator) chooseLineup() bool {
	s := c.sizing
	isBusy := func(p *peer) bool { return !p.isIn(Idle) }
	if !c.inheritedAreOver() || slices.ContainsFunc(c.spares, isBusy) {
		return false
	}
	desired := c.desiredLineup()
	isUnrecorded := s.recorded.Serial != s.Serial && c.now.Sub(s.askedAt) >= recordTimeout
	if len(desired) <= len(s.Current) || isUnrecorded {
		s.isGrowing = false
	}
	if c.isWhole() && !s.isGrowing {
		return s.hasRun || !c.awaitsLastSave()
	}
	isShort := len(desired) < cmp.Or(len(s.Current), s.sizes.Largest())
	if len(desired) == 0 || (isShort && c.now.Sub(c.attempt.stoppedAt) < shrinkDelay) {
		return false
	}
	if !c.propose(desired) || len(c.unaccounted) > 0 || c.awaitsLastSave() {
		return false
	}
	// Only the old lineup shows why its attempt has ended.
	if c.attemptIsOpen() {
		c.settle(c.rootCause())
	}
	if c.state != gathering {
		return false
	}
	c.adopt(s.Proposed)
	return true
}

func (c *Coordinator) adopt(lineup protocol.Lineup) {
	s := c.sizing
	if len(s.Current) > 0 && len(lineup) > len(s.Current) {
		s.grownAt = c.now
	}
	s.isGrowing = false
	s.hasRun = false
	s.Current = lineup
	c.record(nil)
	c.seat(lineup)
}

// seat makes a lineup's seats the ranks that are expected, and the other pods spares.
func (c *Coordinator) seat(lineup protocol.Lineup) {
	var expected [][2]int
	for _, seat := range slices.Sorted(slices.Values(seatsOf(lineup))) {
		expected = protocol.ExtendSpans(expected, seat)
	}
	c.expect(expected)
	c.enter(c.state)
}

func seatsOf(lineup protocol.Lineup) (seats []int) {
	for _, holder := range lineup {
		seats = append(seats, holder.Seat)
	}
	return seats
}

// isWhole reports whether each pod of the current lineup is there.
func (c *Coordinator) isWhole() bool {
	return c.complete() && all(c.peers, func(p *peer) bool { return c.sizing.Current.RankOf(p.UID) >= 0 })
}

// awaitsLastSave keeps ranks from changing hands while their sidecars store the last attempt's save. A pod that is leaving has no longer for that.
func (c *Coordinator) awaitsLastSave() bool {
	return slices.ContainsFunc(c.connected(), func(p *peer) bool {
		return p.status.Saving > 0 && p.status.Saving == c.tally.Started && c.now.Sub(c.attempt.stoppedAt) < p.Grace+KillDelay
	})
}

// available returns the pods that could take part in an attempt, those first that are needed most.
func (c *Coordinator) available() []*peer {
	pods := slices.DeleteFunc(c.connected(), func(p *peer) bool { return p.status.Leaving || p.status.Unkillable != "" })
	need := func(p *peer) int {
		switch {
		// As a spare, its loss would end an attempt that did not need it.
		case p.UID == c.id.PodUID:
			return 0
		case c.sizing.Current.RankOf(p.UID) >= 0:
			return 1
		}
		return 2
	}
	slices.SortFunc(pods, func(a, b *peer) int { return cmp.Or(need(a)-need(b), a.Rank-b.Rank) })
	return pods
}

// desiredLineup returns the largest that the available pods allow. Survivors keep their ranks where its size allows.
func (c *Coordinator) desiredLineup() protocol.Lineup {
	s := c.sizing
	pods := c.available()
	lineup := make(protocol.Lineup, s.sizes.Within(len(pods)))
	var others []*peer
	for _, p := range pods {
		if rank := s.Current.RankOf(p.UID); rank >= 0 && rank < len(lineup) {
			lineup[rank] = s.Current[rank]
		} else {
			others = append(others, p)
		}
	}
	kept := len(pods) - len(others)
	others = others[:len(lineup)-kept]
	slices.SortFunc(others, bySeat)
	for rank := range lineup {
		if lineup[rank].PodUID == "" {
			lineup[rank] = protocol.Holder{Seat: others[0].Rank, PodUID: others[0].UID, Since: s.Serial + 1}
			others = others[1:]
		}
	}
	return lineup
}

// beginWithLineup completes the order to start an attempt, and tells the spares of it.
func (c *Coordinator) beginWithLineup(start *Start) {
	s := c.sizing
	s.hasRun = true
	for _, holder := range s.Current {
		p := c.newest[holder.Seat]
		start.Hosts = append(start.Hosts, p.Host)
		start.Since = append(start.Since, holder.Since)
		start.Leader = cmp.Or(start.Leader, p.IP)
	}
	// Only the last attempt's seats are of use, and all would not fit a report.
	for i := range c.history {
		c.history[i].Seats = nil
	}
	last := &c.history[len(c.history)-1]
	last.Size = len(s.Current)
	last.Seats = seatsOf(s.Current)
	for _, p := range c.spares {
		p.Died = nil
		p.StopCause = nil
		c.tellSpare(p)
	}
}

func (c *Coordinator) tellSpare(p *peer) {
	c.send(p, Order{Tally: new(c.tally), SitOut: &SitOut{Attempt: c.attempt.start.Attempt, Size: c.attempt.start.Size}})
}

// rankOf returns a member's in the present attempt.
func (c *Coordinator) rankOf(p *peer) int {
	if c.sizing == nil {
		return p.Rank
	}
	return slices.Index(seatsOf(c.sizing.Current), p.Rank)
}
