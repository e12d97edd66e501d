package sidecar

import (
	"context"
	"log/slog"
	"net"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/commit/operations"
	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/protocol"
)

// committerDriver runs a commit.Committer with a real store, network and clock. All its steps are taken in its mailbox.
type committerDriver struct {
	ctx       context.Context
	committer *commit.Committer
	performer *operations.Performer
	own       *memberDriver
	// endpoint is nil for a member that has a checkpoint of its own.
	endpoint *peer.Endpoint[fromMember, commit.Request]
	inbox    *container.Mailbox
	timer    *time.Timer
	// rolledBack gets the end of the one rollback that may be under way.
	rolledBack chan protocol.RollbackNews
	// stepped is called after each step.
	stepped func(*commit.Committer)
}

// start joins the committer to the member in its own process.
func (d *committerDriver) start(hello commit.Hello) {
	d.inbox = container.NewMailbox(d.ctx)
	d.rolledBack = make(chan protocol.RollbackNews, 1)
	d.timer = time.AfterFunc(time.Hour, func() { d.post(commit.Tick{}) })
	d.own.setCommitter(func(envelope commit.AnswerEnvelope) {
		if envelope.To == ownLink {
			d.post(commit.AnswerReceived{Link: ownLink, Answer: envelope.Answer})
		}
	})
	d.post(commit.MemberJoined{Link: ownLink, Hello: hello})
}

// serve lets in the other members.
func (d *committerDriver) serve(listener net.Listener, key *peer.Key) {
	endpoint := peer.New[fromMember, commit.Request](d.ctx, peer.Options[fromMember]{MaxMessage: maxMessage, Key: key, WriteTimeout: writeTimeout, Handle: d.handle})
	d.inbox.Post(func() { d.endpoint = endpoint })
	go endpoint.Serve(listener)
}

func (d *committerDriver) handle(event peer.Event[fromMember]) {
	link := commit.Link(event.Link)
	switch {
	case event.Kind == peer.Closed:
		d.post(commit.MemberLeft{Link: link})
	case event.Message.Hello != nil:
		d.post(commit.MemberJoined{Link: link, Hello: *event.Message.Hello})
	case event.Message.Answer != nil:
		d.post(commit.AnswerReceived{Link: link, Answer: *event.Message.Answer})
	}
}

func (d *committerDriver) post(event commit.CommitterEvent) { d.inbox.Post(func() { d.step(event) }) }

func (d *committerDriver) step(event commit.CommitterEvent) {
	effects := d.committer.Step(time.Now(), event)
	for _, line := range effects.Log {
		slog.Info(line)
	}
	for _, operation := range effects.Start {
		go d.performer.Perform(d.ctx, operation.Work, func(result commit.Result) { d.post(commit.Completed{ID: operation.ID, Result: result}) })
	}
	for _, envelope := range effects.Requests {
		if envelope.To == ownLink {
			d.own.step(commit.RequestReceived{Link: ownLink, Request: envelope.Request})
		} else {
			d.endpoint.Send(peer.Link(envelope.To), envelope.Request)
		}
	}
	for _, link := range effects.Close {
		if link != ownLink {
			d.endpoint.Close(peer.Link(link))
		}
	}
	if effects.RolledBack != nil {
		d.rolledBack <- *effects.RolledBack
	}
	d.timer.Reset(time.Until(effects.NextTick))
	d.stepped(d.committer)
}
