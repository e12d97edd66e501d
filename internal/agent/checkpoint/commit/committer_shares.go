package commit

import (
	"slices"
)

// The phases that the task commit has on a shared volume, before the keeper uploads what is left.
const (
	dividing phase = "listing the files that any member can upload"
	sending  phase = "sharing the upload out"
)

// sharedUpload is how far the upload of a snapshot has got. It outlasts a try that a member's replacement has ended.
type sharedUpload struct {
	snapshotID string
	number     int
	sent       sentPieces
	shares     [][]Part
}

func (c *Committer) send(divided outcome) {
	u := &c.commit
	if why := refusalIn(divided.answers); why != "" {
		c.giveUp(why)
		return
	}
	if c.upload.snapshotID != u.info.ID || c.upload.number != u.number {
		c.upload = sharedUpload{snapshotID: u.info.ID, number: u.number, sent: sentPieces{}}
	}
	// A member that has not been seen to share the volume would find no file.
	senders, _ := c.members.present()
	senders = slices.DeleteFunc(senders, func(m *remote) bool {
		return m.Rank != c.Rank && !m.sharesVolume && m.state.Started != u.holders[0].state.Started
	})
	if len(senders) == 0 {
		c.end(&u.task, errUnreachable)
		return
	}
	request := c.uploadRequest(OpSend)
	c.upload.shares = c.upload.sent.shareOut(divided.answers[0].Parts, len(senders), request.PieceSize)
	c.askEach(&u.task, sending, senders, convert(c.upload.shares, func(share []Part) Request {
		request.Parts = share
		return request
	}))
}

func (c *Committer) afterSending(o outcome) {
	u := &c.commit
	request := c.uploadRequest(OpUpload)
	for i, a := range o.answers {
		c.upload.sent.take(c.upload.shares[i], a.Pieces, request.PieceSize)
	}
	switch why := refusalIn(o.answers); {
	case why != "":
		c.upload = sharedUpload{}
		c.giveUp(why)
	case o.Err != nil:
		c.end(&u.task, o.Err)
	default:
		request.Sent = c.upload.sent
		c.upload = sharedUpload{}
		c.ask(&u.task, uploading, u.holders, request)
	}
}
