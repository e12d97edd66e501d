package commit

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// call is a request that is being handled.
type call struct {
	link       Link
	request    Request
	receivedAt time.Time
	answer     Answer
	replied    bool
	// started says that its handler has been called, and done that this has ended.
	started, done bool
	// transfer is its operation that may take long, if it has started one.
	transfer OperationID
	// overtaken says that its upload has been cancelled for that of a later save.
	overtaken bool
	// reads has the files whose bytes it needs.
	reads journal.Files
}

// callQueues has the calls that have not ended. Those in one queue are handled one after another.
// Uploads have a queue of their own, so that snapshots are taken and programs are restarted meanwhile.
type callQueues struct{ uploads, others []*call }

func (q *callQueues) all() []*call { return slices.Concat(q.uploads, q.others) }

// refusal is no fault: the files are not as a request needs them.
type refusal string

func (r refusal) Error() string { return string(r) }

func (m *Member) receive(link Link, request Request) {
	m.linked = true
	m.committerSeenAt = m.now
	c := &call{link: link, request: request, receivedAt: m.now}
	switch hang := m.hang(); {
	case request.Op == OpStatus:
		m.status(c)
	case hang != nil:
		m.reply(c, hang)
	case slices.Contains([]Op{OpDivide, OpSend, OpUpload, OpRepair, OpAbort}, request.Op):
		m.calls.uploads = append(m.calls.uploads, c)
	default:
		m.calls.others = append(m.calls.others, c)
	}
}

// runCalls starts the calls whose turn it is.
func (m *Member) runCalls() {
	for _, queue := range []*[]*call{&m.calls.others, &m.calls.uploads} {
		for len(*queue) > 0 {
			c := (*queue)[0]
			if !c.started && !c.replied {
				c.started = true
				m.handle(c)
			}
			if c.started && !c.done {
				break
			}
			*queue = slices.Delete(*queue, 0, 1)
		}
	}
}

// errGivenUp keeps a restore that was held up from changing a shared folder, in which other pods may have begun a later attempt.
var errGivenUp = errors.New("its attempt has been given up")

func (m *Member) isGivenUp(c *call) bool {
	isRestore := slices.Contains([]Op{OpSurvey, OpDownload, OpApply}, c.request.Op)
	return isRestore && m.isShared() && m.wanted() == protocol.AttemptID{}
}

// cancelGivenUp stops such a restore after the step that it is in.
func (m *Member) cancelGivenUp() {
	for _, c := range m.calls.others {
		if c.transfer != 0 && m.isGivenUp(c) {
			m.effects.Cancel = append(m.effects.Cancel, c.transfer)
		}
	}
}

func (m *Member) handle(c *call) {
	if m.isGivenUp(c) {
		m.finishCall(c, errGivenUp)
		return
	}
	switch c.request.Op {
	case OpSnapshot:
		m.takeSnapshot(c)
	case OpPrepare:
		m.prepare(c)
	case OpAccept:
		m.accept(c)
	case OpUpload:
		m.upload(c)
	case OpRepair:
		m.repair(c)
	case OpCommitted:
		m.committed(c)
	case OpAbort:
		m.abort(c)
	case OpFinish:
		m.finish(c)
	case OpDownload:
		m.download(c)
	case OpApply:
		m.apply(c)
	case OpRewind:
		m.rewind(c)
	case OpRefuse:
		m.refuse(c)
	case OpStart:
		m.start(c)
	case OpOpen:
		m.open(c)
	case OpSurvey:
		m.survey(c)
	case OpWriting:
		m.findWriting(c)
	case OpLook:
		m.look(c)
	case OpProve:
		m.prove(c)
	case OpSee:
		m.see(c)
	case OpDivide:
		m.divide(c)
	case OpSend:
		m.send(c)
	case OpFetch:
		m.fetch(c)
	default:
		m.finishCall(c, fmt.Errorf("there is no operation %q", c.request.Op))
	}
}

// performFor starts an operation of a call. If that fails, so does the call.
func (m *Member) performFor(c *call, work Work, then func(Result)) {
	if m.isGivenUp(c) {
		m.finishCall(c, errGivenUp)
		return
	}
	c.transfer = m.perform(work, func(r Result) {
		c.transfer = 0
		if c.overtaken {
			r.Err = errOvertaken
		}
		if r.Err != nil {
			m.finishCall(c, r.Err)
			return
		}
		then(r)
	})
}

func (m *Member) finishCall(c *call, err error) {
	c.done = true
	m.reply(c, err)
}

// reply sends a call's answer, unless one has been sent.
func (m *Member) reply(c *call, err error) {
	if c.replied {
		return
	}
	c.replied = true
	answer := c.answer
	_, refused := errors.AsType[refusal](err)
	switch {
	case err == nil:
	case refused || errors.Is(err, ErrOverwritten):
		answer.Refusal = err.Error()
	case errors.Is(err, checkpoint.ErrDamaged) && slices.Contains([]Op{OpDownload, OpFetch, OpCommitted}, c.request.Op):
		answer.Damage = err.Error()
	default:
		answer.Failure = err.Error()
	}
	answer.ID = c.request.ID
	answer.State = m.state()
	m.effects.Answers = append(m.effects.Answers, AnswerEnvelope{c.link, answer})
}

// failCalls answers every call. One that has started goes on, and holds its queue until it ends.
func (m *Member) failCalls(err error) {
	for _, c := range m.calls.all() {
		m.reply(c, err)
	}
}

// loseCommitter gives up the calls that came over a connection.
func (m *Member) loseCommitter(link Link) {
	m.linked = false
	m.committerSeenAt = m.now
	for _, c := range m.calls.all() {
		if c.link != link {
			continue
		}
		c.replied = true
		if c.transfer != 0 {
			m.effects.Cancel = append(m.effects.Cancel, c.transfer)
		}
	}
}

// withGeneration goes on with a generation's manifest.
func (m *Member) withGeneration(c *call, number int, then func(*checkpoint.Generation)) {
	m.withManifest(c, number, ReadGeneration{number}, then)
}

// withView is withGeneration for a restore, which may need only a part.
func (m *Member) withView(c *call, number int, then func(*checkpoint.Generation)) {
	if m.Own && !m.isShared() {
		m.withManifest(c, number, ReadOwnPart{number, m.Rank}, then)
	} else {
		m.withGeneration(c, number, then)
	}
}

func (m *Member) withManifest(c *call, number int, read Work, then func(*checkpoint.Generation)) {
	if number == 0 {
		then(&checkpoint.Generation{})
		return
	}
	m.performFor(c, read, func(r Result) { then(r.Generation) })
}
