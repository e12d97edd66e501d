package restart

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// Coordinator starts and stops the attempts. It stores nothing that its successor cannot learn from the members.
// A heartbeat costs constant time, except the one that completes a wait.
type Coordinator struct {
	id          CoordinatorID
	createdAt   time.Time
	epoch       string
	maxRestarts int

	// now and effects belong to the step that is being taken.
	now     time.Time
	effects CoordinatorEffects

	// greeted has the connections that have yet to say hello, with the time of the greeting.
	greeted map[Link]time.Time
	roster
	goals []protocol.Goal
	// sizing is nil without jobwire.io/size.
	sizing *sizing
	// names has the address of each member of the last attempt, and namesVersion counts its changes.
	names        map[string]string
	namesVersion int
	// unaccounted has the members that went while their programs may have been running, with the time of their last message.
	unaccounted map[containerID]time.Time

	state state
	// awaited has the members that the state still waits for.
	awaited map[*peer]bool
	// leaving says that the coordinator's own pod has been told to stop.
	leaving bool

	tally   protocol.Tally
	history []protocol.Attempt
	// historyUnreported says that the history has times that no report has had.
	historyUnreported bool
	attempt           attemptState
	// longestSilence is the longest time between two signs of progress.
	longestSilence time.Duration
	// notBefore is the earliest start of the next attempt.
	notBefore  time.Time
	move       movePause
	lastReport report

	// survey is nil unless one is under way. surveys counts them.
	survey  *survey
	surveys int
}

// containerID names a container of one pod.
type containerID struct{ podUID, name string }

// NewCoordinator returns the coordinator of the pod with a UID.
func NewCoordinator(now time.Time, podUID, epoch string, maxRestarts int) *Coordinator {
	return &Coordinator{
		id:        CoordinatorID{PodUID: podUID, CreatedAt: now.UnixNano()},
		createdAt: now, epoch: epoch, maxRestarts: maxRestarts,
		greeted: map[Link]time.Time{}, roster: newRoster(), unaccounted: map[containerID]time.Time{}, awaited: map[*peer]bool{},
		attempt: attemptState{stoppedAt: now},
	}
}

// Step takes an event, and returns what must be done about it.
func (c *Coordinator) Step(now time.Time, event CoordinatorEvent) CoordinatorEffects {
	c.now = now
	c.effects = CoordinatorEffects{}
	switch e := event.(type) {
	case Tick:
		c.tick()
	case RanksExpected:
		if c.sizing == nil {
			c.expected = e.Ranks
		} else {
			c.sizing.seats = e.Ranks
		}
		c.goals = e.Goals
		c.advance()
	case MovesConsidered:
		c.move.MovesConsidered = e
		c.advance()
	case StopRequested:
		c.stopAttempt(&protocol.Cause{Kind: protocol.Requested}, e.Grace)
	case SurveyRequested:
		c.beginSurvey(false)
	case LinkOpened:
		c.greet(e.Link)
	case LinkClosed:
		c.disconnect(e.Link)
	case StatusReceived:
		c.receive(e.Link, e.Status)
	case LineupsAnswered:
		c.takeAnswer(e.Answer)
	case Deposed:
		c.sizing.isDeposed = true
		c.advance()
	case VerdictRecorded:
		c.announce(e.Verdict)
	}
	return c.effects
}

// Finished reports whether the coordinator has sent its last orders, and every member has hung up.
func (c *Coordinator) Finished() bool { return c.state == finished && len(c.byLink) == 0 }

// RunningAttempt returns the number of the attempt that runs, and reports whether one does.
func (c *Coordinator) RunningAttempt() (int, bool) { return c.tally.Started - 1, c.attemptRuns() }

func (c *Coordinator) clock() time.Duration { return c.now.Sub(c.createdAt) }

func (c *Coordinator) greet(link Link) {
	// A member that is greeted and then hung up on would have to assume orphans.
	if c.state == finished {
		c.effects.Close = append(c.effects.Close, link)
		return
	}
	c.greeted[link] = c.now
	c.effects.Send = append(c.effects.Send, Envelope{link, Order{From: &c.id, Clock: c.clock()}})
}

func (c *Coordinator) send(p *peer, order Order) {
	order.Clock = c.clock()
	order.Ack = p.status.Clock
	if order.Start != nil || order.Stop != nil {
		p.commands++
	}
	c.effects.Send = append(c.effects.Send, Envelope{p.link, order})
}

// broadcast sends every member an order, with the tally.
func (c *Coordinator) broadcast(order Order) {
	order.Tally = new(c.tally)
	for _, p := range c.peers {
		c.send(p, order)
	}
	// A spare has nothing to stop.
	order.Stop = nil
	order.IsSpare = true
	for _, p := range c.spares {
		c.send(p, order)
	}
}

func (c *Coordinator) receive(link Link, status Status) {
	if _, greeted := c.greeted[link]; greeted && status.Hello != nil {
		delete(c.greeted, link)
		c.admit(&peer{Hello: *status.Hello, link: link, status: status, admittedAt: c.now})
	}
	p := c.byLink[link]
	if p == nil {
		return
	}
	summary := status.Stacks
	status.Hello = nil
	status.Stacks = nil
	succeeds := status.Phase == Done && p.status.Phase != Done
	hasSaved := status.Saves > p.status.Saves
	p.status = status
	p.lastHeardAt = c.now
	// The lease counts from the coordinator's own clock, so a status that was long on its way proves no more than it should.
	p.leaseExpires = c.createdAt.Add(status.Ack + LeaseDuration)
	if status.Clock-p.lastAcked >= heartbeatInterval {
		p.lastAcked = status.Clock
		c.send(p, Order{})
	}
	if c.isSpare(p) {
		c.noteLeavingSpare(p)
		return
	}
	if status.Progress {
		c.noteProgress(c.now.Add(-status.ProgressAge))
	}
	if status.Unkillable != "" {
		c.noteUnkillable(p)
	}
	if status.Launch != nil {
		c.noteLaunch(status.Launch)
	}
	switch {
	case status.Leaving:
		c.leaving = c.leaving || p.UID == c.id.PodUID
		c.move.until = time.Time{}
		c.interrupt(p)
	case status.Failure != nil && p.commands > 0:
		c.fail(p)
	case status.Abandoned && p.upToDate() && p.commands > 0:
		c.stopAttempt(&protocol.Cause{Kind: protocol.RolledBack}, KillDelay)
	case status.Unkillable != "":
		c.stopAttempt(unkillable(p), KillDelay)
	case hasSaved && c.sizing != nil:
		c.growAfterSave(p.Grace)
	case succeeds && len(c.goals) > 0:
		c.attempt.goalsReached = c.goalsReached()
	}
	if c.satisfies(p) {
		delete(c.awaited, p)
	}
	if summary != nil {
		c.takeStacks(p, status.Survey, *summary)
	}
	c.advance()
}

// noteLeavingSpare ends the attempt only if the spare's pod is the coordinator's.
func (c *Coordinator) noteLeavingSpare(p *peer) {
	if p.status.Leaving && p.UID == c.id.PodUID {
		c.leaving = true
		c.stopAttempt(p.Cause(protocol.Stopped), p.status.Grace)
	}
	c.advance()
}

func (c *Coordinator) admit(p *peer) {
	if p.Epoch != c.epoch || c.state == finished {
		c.effects.Close = append(c.effects.Close, p.link)
		return
	}
	if c.isSuperseded(p) {
		c.send(p, Order{Dismissed: true})
		c.effects.Close = append(c.effects.Close, p.link)
		return
	}
	if predecessor := c.inSeatOf(p); predecessor != nil {
		c.disconnect(predecessor.link)
	}
	if !c.isSpare(p) {
		c.stopAttempt(p.Cause(protocol.Joined), KillDelay)
	}
	c.add(p)
	if c.isSpare(p) && c.attemptRuns() {
		c.tellSpare(p)
	} else if !c.isSpare(p) && !c.satisfies(p) {
		c.awaited[p] = true
	}
	// A hello speaks for the member's own program, and for that of an earlier pod which its kubelet has seen stop.
	delete(c.unaccounted, containerID{p.UID, p.Container})
	delete(c.unaccounted, containerID{p.Stopped, p.Container})
	c.learnFrom(p)
}

func (c *Coordinator) disconnect(link Link) {
	delete(c.greeted, link)
	c.effects.Close = append(c.effects.Close, link)
	p := c.byLink[link]
	if p == nil {
		return
	}
	c.remove(p)
	delete(c.awaited, p)
	if !p.isIn(Idle, Done) && !p.hasLeft() {
		c.unaccounted[containerID{p.UID, p.Container}] = p.lastHeardAt
	}
	if c.isSpare(p) {
		return
	}
	lost := p.Cause(protocol.Lost)
	missedTheEnd := c.attemptIsOpen() && !p.upToDate() && !p.hasLeft()
	if c.attemptRuns() || missedTheEnd {
		c.attempt.lostMember = cmp.Or(c.attempt.lostMember, lost)
	}
	c.stopAttempt(lost, KillDelay)
	// Programs that nobody waits for are still running, and a successor that the others reach would not know of them.
	if c.state == recording && !c.attempt.stoppedAfterVerdict {
		c.attempt.stoppedAfterVerdict = true
		c.broadcast(Order{Stop: &Stop{Cause: lost, Grace: KillDelay}})
	}
}

func (c *Coordinator) tick() {
	var silent []Link
	for link, greetedAt := range c.greeted {
		if c.now.Sub(greetedAt) >= LeaseDuration {
			silent = append(silent, link)
		}
	}
	slices.Sort(silent)
	for _, p := range c.connected() {
		if !c.now.Before(p.leaseExpires) && !c.isOnePod() {
			silent = append(silent, p.link)
		}
	}
	for _, link := range silent {
		c.disconnect(link)
	}
	maps.DeleteFunc(c.unaccounted, func(_ containerID, lastHeardAt time.Time) bool { return c.now.Sub(lastHeardAt) >= FencingDelay })
	c.endSurveyIfDue()
	c.checkForStall()
	c.checkForSilence()
	if c.sizing != nil && c.state != finished {
		c.tickSizing()
	}
	c.advance()
	c.reportWaits()
}
