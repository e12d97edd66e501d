package peer

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/fxamacker/cbor/v2"
)

// A message travels as CBOR, behind its length. JSON would change a file's name that is not UTF-8,
// and gob would keep a state for each of a coordinator's thousands of connections.
var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode() // the options are valid
	// A message's length is bounded, and so are its lists.
	decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode()
)

// defaultMaxMessage is above an order to start, with the longest names of protocol.MaxNamed members.
const defaultMaxMessage = 256 << 10

// Write sends a message over a stream.
func Write[Message any](stream io.Writer, message Message) error {
	body, err := encoding.Marshal(message)
	if err != nil {
		return err
	}
	_, err = stream.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// Read waits for a small message from a stream.
func Read[Message any](stream io.Reader) (message Message, err error) {
	frame, err := readFrame(stream, defaultMaxMessage)
	if err == nil {
		err = decoding.Unmarshal(frame, &message)
	}
	return message, err
}

// readFrame returns the next message, which is yet to be decoded.
func readFrame(stream io.Reader, limit int) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(stream, header[:]); err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(header[:]))
	if length > int64(limit) {
		return nil, fmt.Errorf("a message has %d bytes, and the limit is %d", length, limit)
	}
	frame := make([]byte, length)
	_, err := io.ReadFull(stream, frame)
	return frame, err
}
