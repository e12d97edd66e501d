package commit

import (
	"fmt"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// CommitterEvent is something that has happened to a committer.
type CommitterEvent interface{ committerEvent() }

// The events of a committer.
type (
	// RanksExpected gives the ranks that share the checkpoint, as the first and last of each span.
	RanksExpected struct{ Ranks [][2]int }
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
// It has six tasks, of which each runs at most once at a time. poll reads the members' states and events, takes snapshots,
// and starts the others: commit, restore, prune and renewal. rollback runs at a user's request, with no commit, restore or prune beside it.
type Committer struct {
	Config
	// claim has all but the Run and Turn of a group, which come with each attempt.
	claim checkpoint.Claim
	// idPrefix makes the IDs of snapshots and sessions differ from those of any other committer.
	idPrefix string
	lastID   uint64

	// now and effects belong to the step that is being taken.
	now     time.Time
	effects CommitterEffects

	members    members
	operations map[OperationID]func(Result)

	poll, commit, restore, prune, renewal, rollback task
	// requested is the rollback that waits or runs.
	requested *protocol.RollbackTarget

	// pollAgain says that something has happened since the running poll began. rewinding says that the running restore needs no generation.
	pollAgain, rewinding bool

	session *session
	// base is the last generation that was read or committed.
	base *checkpoint.Generation
	// lastSave describes the newest save that has been accepted or restored. It is nil until that is known.
	lastSave *snapshotmsg.Save
	// committing is the ID of the snapshot that the task commit works on. unpruned is a generation whose ancestors are yet to be pruned.
	committing string
	unpruned   *checkpoint.Generation
	// inherited is the number of another job's generation that this run began from, and pinned that of the last such one that has been pinned.
	inherited, pinned int
	// unrewindable is the ID of a snapshot that some member could not rewind to.
	unrewindable string
	// claimed is the attempt for which the URL is held.
	claimed  protocol.AttemptID
	resigned bool

	report   protocol.CheckpointReport
	warnings warnings
}

// NewCommitter returns a committer. idPrefix must be random.
func NewCommitter(now time.Time, config Config, claim checkpoint.Claim, idPrefix string) *Committer {
	return &Committer{Config: config, claim: claim, idPrefix: idPrefix, now: now, members: newMembers(now), operations: map[OperationID]func(Result){}}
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
	case MemberJoined:
		c.admit(e.Link, e.Hello)
	case MemberLeft:
		c.disconnect(e.Link)
	case AnswerReceived:
		c.receive(e.Link, e.Answer)
	case Completed:
		if then := c.operations[e.ID]; then != nil {
			delete(c.operations, e.ID)
			then(e.Result)
		}
	case PollNow:
		c.pollSoon()
	case RollbackRequested:
		c.requested = &e.Target
	case Resign:
		c.resigned = true
	}
	c.startDueTasks()
	c.effects.NextTick = c.nextTick()
	return c.effects
}

// Gone reports whether a committer that has resigned has nothing left to do.
func (c *Committer) Gone() bool {
	return c.resigned && !c.prune.running && !c.renewal.running && c.claimed == (protocol.AttemptID{})
}

func (c *Committer) startDueTasks() {
	if c.requested == nil && (c.unpruned != nil || c.inherited != c.pinned) && c.claimed != (protocol.AttemptID{}) && c.prune.isDue(c.now) {
		c.startPrune()
	}
	if c.requested != nil && !c.rollback.running && !c.commit.running && !c.restore.running && !c.prune.running {
		c.startRollback()
	}
	if c.claimed != (protocol.AttemptID{}) && !c.renewal.running && ((c.resigned && !c.prune.running) || c.renewal.isDue(c.now)) {
		c.startRenewal()
	}
	if c.poll.isDue(c.now) && !c.resigned {
		c.startPoll()
	}
}

func (c *Committer) nextTick() time.Time {
	next := c.now.Add(time.Second)
	if !c.poll.running && c.poll.notBefore.After(c.now) {
		next = earliest(next, c.poll.notBefore)
	}
	return next
}

func (c *Committer) newID() string {
	c.lastID++
	return fmt.Sprint(c.idPrefix, "-", c.lastID)
}

func (c *Committer) log(line string) { c.effects.Log = append(c.effects.Log, line) }
