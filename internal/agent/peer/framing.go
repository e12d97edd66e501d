package peer

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
)

// Framing returns the codec for a new connection.
type Framing[In, Out any] func(io.ReadWriter) Codec[In, Out]

// Codec reads and writes the messages of one connection.
type Codec[In, Out any] interface {
	// Read waits for the next message.
	Read() (Frame[In], error)
	Write(Out) error
}

// Frame is a message that has arrived, and returns it decoded. One goroutine decodes for all connections,
// because thousands of readers would each keep the stack that decoding takes.
type Frame[In any] func() (In, error)

// maxLine is above the longest message that travels as a line: an order to start, with the longest names of protocol.MaxNamed members.
const maxLine = 256 << 10

// JSONLines is the framing with one line of JSON for each message.
func JSONLines[In, Out any](stream io.ReadWriter) Codec[In, Out] {
	lines := bufio.NewScanner(stream)
	lines.Buffer(make([]byte, 512), maxLine)
	return jsonLines[In, Out]{lines, stream}
}

type jsonLines[In, Out any] struct {
	lines *bufio.Scanner
	out   io.Writer
}

func (j jsonLines[In, Out]) Read() (Frame[In], error) {
	if !j.lines.Scan() {
		return nil, cmp.Or(j.lines.Err(), io.EOF)
	}
	line := bytes.Clone(j.lines.Bytes())
	return func() (message In, err error) {
		err = json.Unmarshal(line, &message)
		return message, err
	}, nil
}

func (j jsonLines[In, Out]) Write(message Out) error { return json.NewEncoder(j.out).Encode(message) }
