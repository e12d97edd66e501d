package snapshot

import (
	"fmt"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/snapshotmsg"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// LeaderEvent is something that has happened to a leader.
type LeaderEvent interface{ leaderEvent() }

// The events of a leader.
type (
	// RanksExpected gives the ranks that share the checkpoint, as the first and last of each span.
	RanksExpected struct{ Ranks [][2]int }
	// MemberJoined is a member's first message. The leader's own member joins like any other.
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
	// Resign frees the URL, because the sidecar is about to exit.
	Resign struct{}
)

func (Tick) leaderEvent()           {}
func (Completed) leaderEvent()      {}
func (RanksExpected) leaderEvent()  {}
func (MemberJoined) leaderEvent()   {}
func (MemberLeft) leaderEvent()     {}
func (AnswerReceived) leaderEvent() {}
func (PollNow) leaderEvent()        {}
func (Resign) leaderEvent()         {}

// LeaderEffects are what a leader's driver must do.
type LeaderEffects struct {
	Start    []Operation
	Requests []RequestEnvelope
	Close    []Link
	// Log has lines for the sidecar's log.
	Log []string
	// NextTick is when the leader next needs a Tick.
	NextTick time.Time
}

// RequestEnvelope is a request for one member.
type RequestEnvelope struct {
	To      Link
	Request Request
}

// Leader decides when snapshots are taken and committed, and what each attempt starts from.
//
// It has five tasks, of which each runs at most once at a time. poll reads the members' states and events, takes snapshots,
// and starts the others: commit, restore, prune and renewal.
type Leader struct {
	Config
	// claim has all but the Run and Turn of a group, which come with each attempt.
	claim checkpoint.Claim
	// idPrefix makes the IDs of snapshots and sessions differ from those of any other leader.
	idPrefix string
	lastID   uint64

	// now and effects belong to the step that is being taken.
	now     time.Time
	effects LeaderEffects

	members    members
	operations map[OperationID]func(Result)

	poll, commit, restore, prune, renewal task

	// pollAgain says that something has happened since the running poll began. rewinding says that the running restore needs no generation.
	pollAgain, rewinding bool

	session *session
	legacy  legacyState
	// base is the last generation that was read or committed.
	base *checkpoint.Generation
	// lastSave describes the newest save that has been accepted or restored. It is nil until that is known.
	lastSave *snapshotmsg.Save
	// committing is the ID of the snapshot that the task commit works on. unpruned is a generation whose ancestors are yet to be pruned.
	committing string
	unpruned   *checkpoint.Generation
	// unrewindable is the ID of a snapshot that some member could not rewind to.
	unrewindable string
	// claimed is the attempt for which the URL is held.
	claimed  protocol.AttemptID
	resigned bool

	report   protocol.CheckpointReport
	warnings warnings
}

// NewLeader returns a leader. idPrefix must be random.
func NewLeader(now time.Time, config Config, claim checkpoint.Claim, idPrefix string) *Leader {
	return &Leader{Config: config, claim: claim, idPrefix: idPrefix, now: now, members: newMembers(now), operations: map[OperationID]func(Result){}}
}

// Step takes an event, and returns what must be done about it.
func (l *Leader) Step(now time.Time, event LeaderEvent) LeaderEffects {
	l.now = now
	l.effects = LeaderEffects{}
	switch e := event.(type) {
	case Tick:
		l.giveUpOverdueCalls()
	case RanksExpected:
		l.members.expected = e.Ranks
	case MemberJoined:
		l.admit(e.Link, e.Hello)
	case MemberLeft:
		l.disconnect(e.Link)
	case AnswerReceived:
		l.receive(e.Link, e.Answer)
	case Completed:
		if then := l.operations[e.ID]; then != nil {
			delete(l.operations, e.ID)
			then(e.Result)
		}
	case PollNow:
		l.pollSoon()
	case Resign:
		l.resigned = true
	}
	l.startDueTasks()
	l.effects.NextTick = l.nextTick()
	return l.effects
}

// Gone reports whether a leader that has resigned has nothing left to do.
func (l *Leader) Gone() bool {
	return l.resigned && !l.prune.running && !l.renewal.running && l.claimed == (protocol.AttemptID{})
}

func (l *Leader) startDueTasks() {
	if l.unpruned != nil && l.prune.isDue(l.now) {
		l.startPrune()
	}
	if l.claimed != (protocol.AttemptID{}) && !l.renewal.running && ((l.resigned && !l.prune.running) || l.renewal.isDue(l.now)) {
		l.startRenewal()
	}
	// A member of release 4af02a2 takes one request at a time, and holds one snapshot.
	mustWait := !l.members.allHaveJournals() && (l.commit.running || l.restore.running)
	if l.poll.isDue(l.now) && !l.resigned && !mustWait {
		l.startPoll()
	}
}

func (l *Leader) nextTick() time.Time {
	next := l.now.Add(time.Second)
	if !l.poll.running && l.poll.notBefore.After(l.now) {
		next = earliest(next, l.poll.notBefore)
	}
	return next
}

func (l *Leader) newID() string {
	l.lastID++
	return fmt.Sprint(l.idPrefix, "-", l.lastID)
}

func (l *Leader) log(line string) { l.effects.Log = append(l.effects.Log, line) }
