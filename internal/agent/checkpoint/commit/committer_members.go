package commit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// remote is a member as the committer sees it.
type remote struct {
	Hello
	link Link
	// state is that of its last answer.
	state State
	clock clock
	// movesTaken counts its moves that all others have had.
	movesTaken int
	// calls are the requests that it has yet to answer, oldest first.
	calls []*outstanding
	// silent says that it has missed the answerTimeout, and not answered since.
	silent bool
	gone   bool
	// sharesVolume says that it has seen a file which the keeper has written.
	sharesVolume bool
}

// outstanding is a request that has not been answered.
type outstanding struct {
	id     uint64
	op     Op
	sentAt time.Time
	// question is nil once the request has been given up. index is that of its answer there.
	question *question
	index    int
}

// question is one request to each of some members, for whose answers a task waits.
type question struct {
	task     *task
	answers  []Answer
	failures []error
	waiting  int
}

// members are those that are connected, and the ranks that are expected.
type members struct {
	expected [][2]int
	// place says which pod's sidecar is expected for each rank, or is nil if any will do.
	place  *protocol.Place
	byRank map[int]*remote
	byLink map[Link]*remote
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
			if m := ms.byRank[rank]; m != nil && !m.silent && ms.isHolder(m) {
				present = append(present, m)
			} else if missing == "" {
				missing = fmt.Sprint("rank ", rank)
			}
		}
	}
	return present, missing
}

func (ms *members) isHolder(m *remote) bool {
	return ms.place == nil || ms.place.Since[m.Rank] == m.Since
}

func (ms *members) isExpected(rank int) bool {
	return slices.ContainsFunc(ms.expected, func(span [2]int) bool { return span[0] <= rank && rank <= span[1] })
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

// admit lets a member in. Of two pods with one rank, the one that got it later counts.
func (c *Committer) admit(link Link, hello Hello) {
	before := c.members.byRank[hello.Rank]
	if before != nil && cmp.Or(hello.Since-before.Since, hello.Ungated.Compare(before.Ungated)) < 0 {
		c.effects.Close = append(c.effects.Close, link)
		return
	}
	if before != nil {
		c.effects.Close = append(c.effects.Close, before.link)
		c.disconnect(before.link)
	}
	m := &remote{Hello: hello, link: link}
	m.state.Rank = hello.Rank
	c.members.byRank[hello.Rank] = m
	c.members.byLink[link] = m
	c.pollSoon()
}

func (c *Committer) disconnect(link Link) {
	m := c.members.byLink[link]
	if m == nil {
		return
	}
	m.gone = true
	delete(c.members.byLink, link)
	delete(c.members.byRank, m.Rank)
	c.giveUpCalls(m)
}

// errUnreachable is for a member that has not answered, which is usual while pods are replaced.
var errUnreachable = errors.New("a member's sidecar is out of touch")

func (c *Committer) giveUpCalls(m *remote) {
	for _, o := range slices.Clone(m.calls) {
		c.deliver(o, Answer{}, errUnreachable)
	}
}

func (c *Committer) giveUpOverdueCalls() {
	for _, m := range c.members.inOrder() {
		if !m.silent && slices.ContainsFunc(m.calls, func(o *outstanding) bool { return o.isOverdue(c.now) }) {
			m.silent = true
			c.giveUpCalls(m)
		}
	}
}

// isOverdue leaves most requests to the member, which times its own operations and answers for their status meanwhile.
func (o *outstanding) isOverdue(now time.Time) bool {
	return o.question != nil && o.op == OpStatus && now.Sub(o.sentAt) >= answerTimeout
}

func (c *Committer) receive(link Link, answer Answer) {
	m := c.members.byLink[link]
	if m == nil {
		return
	}
	i := slices.IndexFunc(m.calls, func(o *outstanding) bool { return o.id == answer.ID })
	if i < 0 {
		return
	}
	o := m.calls[i]
	m.calls = slices.Delete(m.calls, i, i+1)
	m.state = answer.State
	if o.op == OpStatus {
		m.clock.measure(o.sentAt, c.now, answer.State.Now)
	}
	m.silent = false
	c.deliver(o, answer, failureIn(answer))
}

func (c *Committer) deliver(o *outstanding, answer Answer, err error) {
	q := o.question
	if q == nil {
		return
	}
	o.question = nil
	q.answers[o.index] = answer
	q.failures[o.index] = err
	c.countAnswer(q)
}

// countAnswer goes on with a question's task once all members have answered or gone.
// The error is the first member's, but damage is reported only if there is no other.
func (c *Committer) countAnswer(q *question) {
	q.waiting--
	if q.waiting > 0 {
		return
	}
	others := slices.DeleteFunc(slices.Clone(q.failures), func(err error) bool { return errors.Is(err, checkpoint.ErrDamaged) })
	c.advance(q.task, outcome{Result: Result{Err: cmp.Or(cmp.Or(others...), cmp.Or(q.failures...))}, answers: q.answers})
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

// ask puts a task into a phase, in which it waits for the answers of some members to one request.
func (c *Committer) ask(t *task, next phase, members []*remote, request Request) {
	c.askEach(t, next, members, slices.Repeat([]Request{request}, len(members)))
}

// askEach is ask with a request for each member.
func (c *Committer) askEach(t *task, next phase, members []*remote, requests []Request) {
	t.phase = next
	q := &question{task: t, answers: make([]Answer, len(members)), failures: make([]error, len(members)), waiting: 1}
	for i, m := range members {
		if m.gone || m.silent {
			q.failures[i] = errUnreachable
			continue
		}
		q.waiting++
		c.lastID++
		requests[i].ID = c.lastID
		m.calls = append(m.calls, &outstanding{id: c.lastID, op: requests[i].Op, sentAt: c.now, question: q, index: i})
		c.effects.Requests = append(c.effects.Requests, RequestEnvelope{m.link, requests[i]})
	}
	c.countAnswer(q)
}

func convert[From, To any](values []From, each func(From) To) []To {
	if len(values) == 0 {
		return nil
	}
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = each(value)
	}
	return converted
}
