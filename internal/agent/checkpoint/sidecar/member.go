package sidecar

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/commit/operations"
	"jobwire.io/jobwire/internal/agent/checkpoint/dir"
	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
)

const (
	// ownLink joins a committer to the member in its own process. Connections count from 1.
	ownLink = 0
	// writeTimeout allows for a peer that is busy with a large message.
	writeTimeout = 20 * time.Second
	// progressInterval is how often an operation's progress is passed on at most.
	progressInterval = time.Second
	// maxMessage holds the changes of protocol.MaxEntries files with long names.
	maxMessage = 128 << 20
)

// fromMember is a member's message: first its Hello, and then an Answer to each request.
type fromMember struct {
	Hello  *commit.Hello
	Answer *commit.Answer
}

// memberDriver runs a commit.Member with a real directory, store, network and clock.
type memberDriver struct {
	ctx       context.Context
	performer *operations.Performer
	directory *dir.Directory
	notify    func(protocol.Notice)
	// followPlace gets the effects of each step.
	followPlace func(commit.MemberEffects)
	outputs     *outputsKeeper
	// outbox sends the answers, which may have to wait for the network.
	outbox *container.Mailbox

	mutex   sync.Mutex
	member  *commit.Member
	cancels map[commit.OperationID]context.CancelFunc
	// toCommitter sends an answer. It changes when the member's own pod becomes the committer.
	toCommitter func(commit.AnswerEnvelope)
}

func (d *memberDriver) step(event commit.MemberEvent) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	effects := d.member.Step(time.Now(), event)
	if completed, ok := event.(commit.Completed); ok {
		d.cancels[completed.ID]()
		delete(d.cancels, completed.ID)
	}
	for _, operation := range effects.Start {
		d.start(operation)
	}
	for _, id := range effects.Cancel {
		d.cancels[id]()
	}
	if len(effects.Free) > 0 {
		go d.directory.Free(effects.Free)
	}
	if len(effects.Secure) > 0 {
		d.directory.Secure(effects.Secure)
	}
	for _, envelope := range effects.Answers {
		send := d.toCommitter
		d.outbox.Post(func() { send(envelope) })
	}
	d.followPlace(effects)
	d.outputs.follow(effects.Notice, effects.Saved)
	if effects.Notice != nil {
		d.notify(*effects.Notice)
	}
}

func (d *memberDriver) start(operation commit.Operation) {
	ctx, cancel := context.WithCancel(d.ctx)
	d.cancels[operation.ID] = cancel
	ctx = retry.WithProgress(ctx, d.progressOf(operation.ID))
	go d.performer.Perform(ctx, operation.Work, func(result commit.Result) { d.step(commit.Completed{ID: operation.ID, Result: result}) })
}

// progressOf returns a function that passes an operation's progress on.
func (d *memberDriver) progressOf(id commit.OperationID) func() {
	var lastProgress atomic.Int64
	return func() {
		if now, last := time.Now().UnixNano(), lastProgress.Load(); now-last > int64(progressInterval) && lastProgress.CompareAndSwap(last, now) {
			d.step(commit.Progressed{ID: id})
		}
	}
}

func (d *memberDriver) setCommitter(send func(commit.AnswerEnvelope)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.toCommitter = send
}

func (d *memberDriver) mayLeave() bool {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.member.MayLeave()
}

func (d *memberDriver) committerAbsence() (time.Duration, bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.member.CommitterAbsence()
}

// follow answers the committer until ctx ends.
func (d *memberDriver) follow(ctx context.Context, key *peer.Key, hello commit.Hello, committer peer.Target) {
	var endpoint *peer.Endpoint[commit.Request, fromMember]
	var last atomic.Int64
	endpoint = peer.New[commit.Request, fromMember](ctx, peer.Options[commit.Request]{
		MaxMessage: maxMessage, Key: key, WriteTimeout: writeTimeout,
		Handle: func(event peer.Event[commit.Request]) {
			link := commit.Link(event.Link)
			switch event.Kind {
			case peer.Opened:
				last.Store(int64(link))
				endpoint.Send(event.Link, fromMember{Hello: &hello})
			case peer.Received:
				d.step(commit.RequestReceived{Link: link, Request: event.Message})
			case peer.Closed:
				d.step(commit.CommitterLost{Link: link})
			}
		},
	})
	d.setCommitter(func(envelope commit.AnswerEnvelope) {
		endpoint.Send(peer.Link(envelope.To), fromMember{Answer: &envelope.Answer})
	})
	endpoint.Dial(committer)
	if link := last.Load(); link != 0 {
		d.step(commit.CommitterLost{Link: commit.Link(link)})
	}
}
