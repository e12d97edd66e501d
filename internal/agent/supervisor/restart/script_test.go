package restart

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/test/expect"
)

// script plays one job. Messages arrive at once, unless the script holds them back. Programs end only when it says so, or by SIGKILL.
type script struct {
	*testing.T
	now               time.Time
	size, maxRestarts int
	coordinator       *Coordinator
	// pods has the present pod of each rank, and all has the earlier ones too.
	pods, all []*pod
	lastLink  Link
	// stored is what the manager has.
	stored   protocol.Attempts
	surveyed *stacks.Report
}

type pod struct {
	Identity
	member *Member
	memory *Memory
	link   Link
	// cutOff drops all its messages. dead also stops its timers.
	cutOff, dead bool
	// attempt is the one whose program runs, or -1. stubborn ignores SIGTERM.
	attempt  int
	stubborn bool
	exit     *Exit
	// unkillable outlives SIGKILL. started is its last order to start, and sent that order as it travelled.
	unkillable    bool
	started, sent *Start
	// summary is its answer to a survey. Without one it gives none.
	summary *stacks.Summary
	// held has the messages to the coordinator that the script delays, if it is not nil.
	held []Status
}

// newScript returns a job in its first attempt.
func newScript(t *testing.T, size, maxRestarts int) *script {
	s := &script{T: t, now: time.Unix(1e9, 0), size: size, maxRestarts: maxRestarts, pods: make([]*pod, size)}
	for rank := range size {
		s.newPod(rank)
	}
	s.expectRunning(0)
	return s
}

// newPod replaces a rank's pod, and leaves the old one as it is. The lowest rank's brings a new coordinator.
func (s *script) newPod(rank int, change ...func(*Identity)) *pod {
	s.now = s.now.Add(time.Millisecond)
	name := fmt.Sprint("m", rank, "-", len(s.all))
	p := &pod{attempt: -1, summary: &stacks.Summary{}, Identity: Identity{
		Joining: protocol.Joining{UID: name, Ungated: s.now, Epoch: "e", Tally: s.stored.Tally}, Rank: rank, Name: fmt.Sprint("m", rank), Pod: name, Container: "main", Containers: 1,
	}}
	for _, do := range change {
		do(&p.Identity)
	}
	s.pods[rank], s.all = p, append(s.all, p)
	s.startContainer(p)
	return p
}

func (s *script) startContainer(p *pod) {
	p.member = NewMember(s.now, p.Identity, p.memory)
	p.dead = false
	if p.Rank == 0 {
		s.coordinator = NewCoordinator(s.now, p.UID, "e", s.maxRestarts)
		s.stepCoordinator(RanksExpected{Ranks: [][2]int{{0, s.size - 1}}})
	}
	s.connect(p)
}

// connect dials the present coordinator.
func (s *script) connect(p *pod) {
	if p.link != 0 {
		s.stepMember(p, Disconnected{})
	}
	s.lastLink++
	p.link = s.lastLink
	s.stepCoordinator(LinkOpened{Link: p.link})
}

// powerOff ends a pod without a word. The lowest rank's takes the coordinator with it.
func (s *script) powerOff(p *pod) {
	p.dead, p.cutOff = true, true
	p.attempt = -1
	if p == s.pods[0] {
		s.coordinator = nil
	}
}

func (s *script) stepCoordinator(event CoordinatorEvent) {
	if s.coordinator == nil {
		return
	}
	effects := s.coordinator.Step(s.now, event)
	if effects.Report != nil {
		s.stored = s.stored.With(*effects.Report, s.now)
	}
	s.surveyed = cmp.Or(effects.Surveyed, s.surveyed)
	// Each order is on its way before any answer to one comes back.
	var replies []func()
	for _, envelope := range effects.Send {
		if p := s.at(envelope.To); p != nil {
			replies = append(replies, s.deliver(p, OrderReceived{envelope.Order}))
		}
	}
	for _, link := range effects.Close {
		if p := s.at(link); p != nil {
			replies = append(replies, s.deliver(p, Disconnected{}))
		}
	}
	for _, reply := range replies {
		reply()
	}
}

func (s *script) at(link Link) *pod {
	if i := slices.IndexFunc(s.all, func(p *pod) bool { return p.link == link && !p.cutOff }); i >= 0 {
		return s.all[i]
	}
	return nil
}

func (s *script) stepMember(p *pod, event MemberEvent) { s.deliver(p, event)() }

// deliver gives a member an event, and returns what follows from its answer.
func (s *script) deliver(p *pod, event MemberEvent) (reply func()) {
	effects, link := p.member.Step(s.now, event), p.link
	if effects.Store != nil {
		p.memory = effects.Store
	}
	if effects.Start != nil {
		p.attempt = effects.Start.Attempt
		p.started = effects.Start
		p.sent = event.(OrderReceived).Order.Start
	}
	if effects.Close {
		p.link = 0
	}
	p.exit = effects.Exit
	return func() {
		for _, status := range effects.Send {
			if p.held != nil {
				p.held = append(p.held, status)
			} else if !p.cutOff {
				s.stepCoordinator(StatusReceived{link, status})
			}
		}
		if effects.Survey != 0 && p.summary != nil {
			s.stepMember(p, Surveyed{ID: effects.Survey, Summary: *p.summary})
		}
		if effects.Close && !p.cutOff {
			s.stepCoordinator(LinkClosed{link})
		}
		if p.attempt >= 0 && !p.unkillable && (effects.Kill || (effects.Terminate && !p.stubborn)) {
			s.exits(p, Exited{Code: 143})
		}
	}
}

// exits ends a pod's program.
func (s *script) exits(p *pod, how Exited) {
	p.attempt = -1
	s.stepMember(p, how)
	s.stepMember(p, ProcessesEnded{})
}

// holdBack delays a pod's messages until the result is called.
func (s *script) holdBack(p *pod) (release func()) {
	p.held = []Status{}
	return func() {
		held := p.held
		p.held = nil
		for _, status := range held {
			s.stepCoordinator(StatusReceived{p.link, status})
		}
	}
}

func (s *script) pass(d time.Duration) {
	for end := s.now.Add(d); s.now.Before(end); {
		s.now = s.now.Add(TickInterval)
		for _, p := range s.all {
			if !p.dead {
				s.stepMember(p, Tick{})
			}
		}
		s.stepCoordinator(Tick{})
	}
}

// expectRunning checks that every rank's present pod runs an attempt, or with -1 that none runs any.
func (s *script) expectRunning(attempt int) {
	s.Helper()
	for _, p := range s.pods {
		if p.attempt != attempt {
			s.Fatalf("%s runs attempt %d, and should run %d", p.Pod, p.attempt, attempt)
		}
	}
}

const none = -1

// expectEnd checks why an attempt has ended, and how many restarts have been used.
func (s *script) expectEnd(attempt int, cause string, restarts int) {
	s.Helper()
	ended := s.stored.History[attempt]
	if ended.Final {
		expect.Equal(s, "for good: "+ended.Cause.String(), cause)
	} else {
		expect.Equal(s, ended.Cause.String(), cause)
	}
	expect.Equal(s, s.stored.Tally.Restarts, restarts)
}
