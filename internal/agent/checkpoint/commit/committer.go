package commit

import (
	"fmt"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// CommitterEvent is something that has happened to a committer.
type CommitterEvent interface{ committerEvent() }

// The events of a committer.
type (
	// RanksExpected gives the ranks that share the checkpoint, as the first and last of each span.
	RanksExpected struct {
		Ranks [][2]int
		// Place is the committer's own, under jobwire.io/size.
		Place *protocol.Place
	}
	// MemberJoined is a member's first message. The committer's own member joins like any other.
	MemberJoined struct {
		Link  Link
		Hello Hello
	}
	// MemberLeft says that a connection has ended.
	MemberLeft struct{ Link Link }
	// AnswerReceived is a message from a member.
	AnswerReceived struct {
		Link   Link
		Answer Answer
	}
	// PollNow says that a program has changed its state, so that the members' are worth asking for at once.
	PollNow struct{}
	// RollbackRequested is a user's command. CommitterEffects.RolledBack says how it has ended.
	RollbackRequested struct{ Target protocol.RollbackTarget }
	// Resign frees the URL, because the sidecar is about to exit.
	Resign struct{}
)

func (Tick) committerEvent()              {}
func (Completed) committerEvent()         {}
func (RanksExpected) committerEvent()     {}
func (MemberJoined) committerEvent()      {}
func (MemberLeft) committerEvent()        {}
func (AnswerReceived) committerEvent()    {}
func (PollNow) committerEvent()           {}
func (RollbackRequested) committerEvent() {}
func (Resign) committerEvent()            {}
func (Demoted) committerEvent()           {}

// CommitterEffects are what a committer's driver must do.
type CommitterEffects struct {
	Start    []Operation
	Requests []RequestEnvelope
	Close    []Link
	// RolledBack is the last news of a rollback. The driver requests one at a time.
	RolledBack *protocol.RollbackNews
	// Log has lines for the sidecar's log.
	Log []string
	// NextTick is when the committer next needs a Tick.
	NextTick time.Time
}

// RequestEnvelope is a request for one member.
type RequestEnvelope struct {
	To      Link
	Request Request
}

// Committer decides when snapshots are taken and committed, and what each attempt starts from.
//
// It has six tasks, of which each runs at most once at a time. poll reads the members' states, takes snapshots,
// and starts the others: commit, restore, prune and renewal. rollback runs at a user's request, with no commit, restore or prune beside it.
type Committer struct {
	Config

	// idPrefix makes the IDs of snapshots differ from those of any other committer.
	idPrefix string
	lastID   uint64

	// now and effects belong to the step that is being taken.
	now     time.Time
	effects CommitterEffects

	members    members
	operations map[OperationID]awaited

	poll     polling
	commit   commitment
	restore  restoration
	rollback rollingBack
	prune    pruning
	renewal  task
	upload   sharedUpload
	// requested is the rollback that waits or runs.
	requested *protocol.RollbackTarget

	judge detect.Judge
	watch watch
	// base is the last generation that was read or committed.
	base *checkpoint.Generation
	// lastSave describes the newest save that has been accepted or restored. It is nil until that is known.
	lastSave *Save
	// resumption is what the present attempt was given.
	resumption resumption
	// unrewindable is an attempt for which some member could not rewind.
	unrewindable protocol.AttemptID
	// claimed is the attempt for which the URL is held.
	claimed  protocol.AttemptID
	resigned bool

	report   protocol.CheckpointReport
	warnings warnings
}

// NewCommitter returns a committer. idPrefix must be random.
func NewCommitter(now time.Time, config Config, idPrefix string) *Committer {
	c := &Committer{Config: config, idPrefix: idPrefix, now: now, members: newMembers(now), operations: map[OperationID]awaited{}}
	c.judge.Settings = detect.Settings{Rest: config.Tracking().Rest, Cycles: config.Auto, Marker: config.Marker}
	return c
}

// Step takes an event, and returns what must be done about it.
func (c *Committer) Step(now time.Time, event CommitterEvent) CommitterEffects {
	c.now = now
	c.effects = CommitterEffects{}
	switch e := event.(type) {
	case Tick:
		c.giveUpOverdueCalls()
	case RanksExpected:
		c.members.expected = e.Ranks
		c.members.place = e.Place
		if e.Place != nil {
			c.pollSoon()
		}
	case MemberJoined:
		c.admit(e.Link, e.Hello)
	case MemberLeft:
		c.disconnect(e.Link)
	case AnswerReceived:
		c.receive(e.Link, e.Answer)
	case Completed:
		c.complete(e.ID, e.Result)
	case PollNow:
		c.pollSoon()
	case RollbackRequested:
		c.requestRollback(e.Target)
	case Demoted:
		c.Own = true
		c.judge.NeverGoesBack = true
	case Resign:
		c.resigned = true
	}
	c.startDueTasks()
	c.effects.NextTick = c.nextTick()
	return c.effects
}

// Gone reports whether a committer that has resigned has nothing left to do.
func (c *Committer) Gone() bool {
	return c.resigned && !c.prune.isRunning() && !c.renewal.isRunning() && !c.hasClaim()
}

func (c *Committer) hasClaim() bool { return c.claimed != protocol.AttemptID{} }

func (c *Committer) startDueTasks() {
	if c.requested == nil && c.hasClaim() && c.prune.hasWork() && c.prune.isDue(c.now) {
		c.startPrune()
	}
	if c.requested != nil && !anyRunning(&c.rollback.task, &c.commit.task, &c.restore.task, &c.prune.task) {
		c.startRollback()
	}
	mayResign := c.resigned && !anyRunning(&c.prune.task, &c.renewal)
	if c.hasClaim() && (mayResign || c.renewal.isDue(c.now)) {
		c.startRenewal()
	}
	if c.poll.isDue(c.now) && !c.resigned {
		c.startPoll()
	}
}

func (c *Committer) nextTick() time.Time {
	next := c.now.Add(time.Second)
	if !c.poll.isRunning() && c.poll.notBefore.After(c.now) {
		next = earliest(next, c.poll.notBefore)
	}
	return next
}

func (c *Committer) newID() string {
	c.lastID++
	return fmt.Sprint(c.idPrefix, "-", c.lastID)
}

func (c *Committer) log(line string) { c.effects.Log = append(c.effects.Log, line) }
