package sidecar

import (
	"encoding/gob"
	"io"

	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/protocol/snapshotmsg"
)

// maxMessage holds the changes of protocol.MaxEntries files with long names.
const maxMessage = 128 << 20

// fromMember is a member's message: first its Hello, and then an Answer to each request.
type fromMember struct {
	hello  *snapshotmsg.Hello
	answer *snapshotmsg.Answer
}

// gobStream carries gob, which unlike JSON keeps any file's name as it is.
type gobStream struct {
	encoder *gob.Encoder
	decoder *gob.Decoder
	limited *io.LimitedReader
}

func newGobStream(stream io.ReadWriter) gobStream {
	limited := &io.LimitedReader{R: stream}
	return gobStream{gob.NewEncoder(stream), gob.NewDecoder(limited), limited}
}

func receive[T any](s gobStream) (*T, error) {
	s.limited.N = maxMessage
	message := new(T)
	return message, s.decoder.Decode(message)
}

func decoded[T any](message T) peer.Frame[T] { return func() (T, error) { return message, nil } }

// committerCodec is the committer's end of a connection.
type committerCodec struct {
	gobStream
	greeted bool
}

func newCommitterCodec(stream io.ReadWriter) peer.Codec[fromMember, snapshotmsg.Request] {
	return &committerCodec{gobStream: newGobStream(stream)}
}

func (c *committerCodec) Read() (peer.Frame[fromMember], error) {
	if !c.greeted {
		c.greeted = true
		hello, err := receive[snapshotmsg.Hello](c.gobStream)
		return decoded(fromMember{hello: hello}), err
	}
	answer, err := receive[snapshotmsg.Answer](c.gobStream)
	return decoded(fromMember{answer: answer}), err
}

func (c *committerCodec) Write(request snapshotmsg.Request) error { return c.encoder.Encode(request) }

// memberCodec is a member's end.
type memberCodec struct{ gobStream }

func newMemberCodec(stream io.ReadWriter) peer.Codec[snapshotmsg.Request, fromMember] {
	return memberCodec{newGobStream(stream)}
}

func (c memberCodec) Read() (peer.Frame[snapshotmsg.Request], error) {
	request, err := receive[snapshotmsg.Request](c.gobStream)
	return decoded(*request), err
}

func (c memberCodec) Write(message fromMember) error {
	if message.hello != nil {
		return c.encoder.Encode(message.hello)
	}
	return c.encoder.Encode(message.answer)
}
