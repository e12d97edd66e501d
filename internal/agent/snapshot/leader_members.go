package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol/snapshotmsg"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// remote is a member as the leader sees it.
type remote struct {
	Hello
	link       Link
	hasJournal bool
	// state is that of its last answer.
	state State
	clock clock
	// calls are the requests that it has yet to answer, oldest first.
	calls []*outstanding
	// timeout is how long it may take to answer. It grows if the member turns out to be slow and not hung.
	timeout time.Duration
	// silent says that it has missed that limit, and not answered since.
	silent bool
	gone   bool
}

// outstanding is a request that has not been answered.
type outstanding struct {
	id     uint64
	op     Op
	sentAt time.Time
	// deliver is nil once the request has been given up.
	deliver func(Answer, error)
}

// members are those that are connected, and the ranks that are expected.
type members struct {
	expected [][2]int
	byRank   map[int]*remote
	byLink   map[Link]*remote
	// completeAt is when they were last all there, or not needed.
	completeAt time.Time
}

func newMembers(now time.Time) members {
	return members{byRank: map[int]*remote{}, byLink: map[Link]*remote{}, completeAt: now}
}

// present returns the expected members that answer, in order of rank. It names the first that does not, if there is one.
func (ms *members) present() (present []*remote, missing string) {
	if len(ms.expected) == 0 {
		missing = "a role that has yet to come"
	}
	for _, span := range ms.expected {
		for rank := span[0]; rank <= span[1]; rank++ {
			if m := ms.byRank[rank]; m != nil && !m.silent {
				present = append(present, m)
			} else if missing == "" {
				missing = fmt.Sprint("rank ", rank)
			}
		}
	}
	return present, missing
}

func (ms *members) isExpected(rank int) bool {
	return slices.ContainsFunc(ms.expected, func(span [2]int) bool { return span[0] <= rank && rank <= span[1] })
}

func (ms *members) allHaveJournals() bool {
	for _, m := range ms.byRank {
		if !m.hasJournal {
			return false
		}
	}
	return true
}

func (ms *members) inOrder() []*remote {
	return slices.SortedFunc(maps.Values(ms.byRank), func(a, b *remote) int { return a.Rank - b.Rank })
}

func statesOf(members []*remote) []State {
	return convert(members, func(m *remote) State { return m.state })
}

func those(members []*remote, chosen func(State) bool) []*remote {
	return slices.DeleteFunc(slices.Clone(members), func(m *remote) bool { return !chosen(m.state) })
}

// admit lets a member in. Of two pods with one rank, the one that was released later counts.
func (l *Leader) admit(link Link, hello Hello) {
	before := l.members.byRank[hello.Rank]
	if before != nil && hello.Released.Before(before.Released) {
		l.effects.Close = append(l.effects.Close, link)
		return
	}
	if before != nil {
		l.effects.Close = append(l.effects.Close, before.link)
		l.disconnect(before.link)
	}
	m := &remote{Hello: hello, link: link, hasJournal: slices.Contains(hello.Features, snapshotmsg.FeatureJournal), timeout: answerTimeout}
	m.state.Rank = hello.Rank
	l.members.byRank[hello.Rank] = m
	l.members.byLink[link] = m
	l.pollSoon()
}

func (l *Leader) disconnect(link Link) {
	m := l.members.byLink[link]
	if m == nil {
		return
	}
	m.gone = true
	delete(l.members.byLink, link)
	delete(l.members.byRank, m.Rank)
	l.giveUpCalls(m)
}

// errUnreachable is for a member that has not answered, which is usual while pods are replaced.
var errUnreachable = errors.New("a member's sidecar is out of touch")

func (l *Leader) giveUpCalls(m *remote) {
	for _, c := range slices.Clone(m.calls) {
		if deliver := c.deliver; deliver != nil {
			c.deliver = nil
			deliver(Answer{}, errUnreachable)
		}
	}
}

func (l *Leader) giveUpOverdueCalls() {
	for _, m := range l.members.inOrder() {
		if !m.silent && slices.ContainsFunc(m.calls, func(c *outstanding) bool { return m.isOverdue(c, l.now) }) {
			m.silent = true
			l.giveUpCalls(m)
		}
	}
}

// isOverdue leaves most requests to a member with a journal, which times its own operations and answers for their status meanwhile.
func (m *remote) isOverdue(c *outstanding, now time.Time) bool {
	if c.deliver == nil {
		return false
	}
	if m.hasJournal {
		return c.op == OpStatus && now.Sub(c.sentAt) >= m.timeout
	}
	return now.Sub(c.sentAt) >= max(m.timeout, legacyTimeout(c.op))
}

func (l *Leader) receive(link Link, answer Answer) {
	m := l.members.byLink[link]
	if m == nil {
		return
	}
	i := slices.IndexFunc(m.calls, func(c *outstanding) bool { return !m.hasJournal || c.id == answer.ID })
	if i < 0 {
		return
	}
	c := m.calls[i]
	m.calls = slices.Delete(m.calls, i, i+1)
	m.state = answer.State
	if c.op == OpStatus {
		m.clock.measure(c.sentAt, l.now, answer.State.Now)
	}
	if m.silent {
		m.silent = false
		if !m.hasJournal {
			m.timeout = max(m.timeout, 2*l.now.Sub(c.sentAt))
		}
	}
	if c.deliver != nil {
		c.deliver(answer, failureIn(answer))
	}
}

// damage is a member's word for checkpoint.ErrDamaged.
type damage string

func (d damage) Error() string { return string(d) }
func (damage) Unwrap() error   { return checkpoint.ErrDamaged }

func failureIn(a Answer) error {
	switch {
	case a.Failure != "":
		return fmt.Errorf("rank %d: %s", a.State.Rank, a.Failure)
	case a.Damage != "":
		return damage(a.Damage)
	}
	return nil
}

// refusalIn returns the first refusal among some answers, or "".
func refusalIn(answers []Answer) string {
	if i := slices.IndexFunc(answers, func(a Answer) bool { return a.Refusal != "" }); i >= 0 {
		return fmt.Sprintf("rank %d: %s", answers[i].State.Rank, answers[i].Refusal)
	}
	return ""
}

// tryAsking sends each of some members a request, and goes on when all have answered or gone.
// The error is the first member's, but damage is reported only if there is no other.
func (l *Leader) tryAsking(members []*remote, request func(*remote) Request, then func([]Answer, error)) {
	answers := make([]Answer, len(members))
	failures := make([]error, len(members))
	waiting := 1
	arrived := func() {
		waiting--
		if waiting > 0 {
			return
		}
		others := slices.DeleteFunc(slices.Clone(failures), func(err error) bool { return errors.Is(err, checkpoint.ErrDamaged) })
		then(answers, cmp.Or(cmp.Or(others...), cmp.Or(failures...)))
	}
	for i, m := range members {
		if m.gone || m.silent {
			failures[i] = errUnreachable
			continue
		}
		waiting++
		l.lastID++
		r := request(m)
		r.ID = l.lastID
		m.calls = append(m.calls, &outstanding{id: r.ID, op: r.Op, sentAt: l.now, deliver: func(a Answer, err error) {
			answers[i] = a
			failures[i] = err
			arrived()
		}})
		l.effects.Requests = append(l.effects.Requests, RequestEnvelope{m.link, r})
	}
	arrived()
}
