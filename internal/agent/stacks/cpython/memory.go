package cpython

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

const (
	// maxReads and maxBytes bound the work for one look at a process, whatever its memory holds.
	maxReads = 200_000
	maxBytes = 16 << 20
)

var (
	errGarbled  = errors.New("its memory does not hold the structures that CPython should have")
	errTooLarge = errors.New("its stacks are too large to read")
)

// memory reads another process. After the first failure every read gives zeros, which end each walk.
type memory struct {
	source     io.ReaderAt
	reads, got uint64
	err        error
}

// bytes returns exactly size bytes. The caller has bounded the size.
func (m *memory) bytes(address, size uint64) []byte {
	data := make([]byte, size)
	m.reads++
	m.got += size
	switch {
	case m.err != nil || size == 0:
	case m.reads > maxReads || m.got > maxBytes:
		m.err = errTooLarge
	case address == 0 || address > math.MaxInt64:
		m.err = errGarbled
	default:
		_, m.err = m.source.ReadAt(data, int64(address))
	}
	if m.err != nil {
		clear(data)
	}
	return data
}

func (m *memory) uint64(address uint64) uint64 {
	return binary.LittleEndian.Uint64(m.bytes(address, 8))
}

func (m *memory) int32(address uint64) int {
	return int(int32(binary.LittleEndian.Uint32(m.bytes(address, 4))))
}

func (m *memory) byte(address uint64) byte { return m.bytes(address, 1)[0] }

// failure notes that something is not as it should be, and returns the first error.
func (m *memory) failure() error {
	m.err = cmp.Or(m.err, errGarbled)
	return m.err
}
