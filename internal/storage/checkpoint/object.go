package checkpoint

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errKeepsChanging = errors.New("keeps changing while it is being uploaded")
	errOutOfOrder    = errors.New("an object was read out of order")
)

// objectContent is an object that is read straight from its files. It must be read in order, from its start, any number of times.
// It withholds the end of a piece that no longer has the bytes of which its checksum was taken, so no such object is ever stored.
type objectContent struct {
	upload Upload
	slots  []slot
	crcs   []uint32
	size   int64
	// fail ends the request, which an SDK would otherwise repeat.
	fail func(error)

	mutex sync.Mutex
	// position is in the object, and within the slot with the index current. crc is of that piece so far.
	position int64
	current  int
	crc      uint32
}

func (o *objectContent) add(at slot, crc uint32) {
	o.slots = append(o.slots, at)
	o.crcs = append(o.crcs, crc)
	o.size += o.upload.piece(at).Size
}

func (o *objectContent) ReadAt(p []byte, offset int64) (n int, err error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if offset == 0 {
		o.position = 0
		o.current = 0
		o.crc = 0
	}
	// An attempt that has been given up may read on for a moment.
	if offset != o.position {
		return 0, errOutOfOrder
	}
	for n < len(p) && o.current < len(o.slots) {
		read, err := o.readPiece(p[n:])
		if err != nil {
			o.fail(err)
			return 0, err
		}
		n += read
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (o *objectContent) readPiece(p []byte) (int, error) {
	at := o.slots[o.current]
	piece := o.upload.piece(at)
	done := o.position - piece.Offset
	p = p[:min(int64(len(p)), piece.Size-done)]
	if err := o.upload.Read(at.entry, p, o.upload.offsetOf(at)+done); err != nil {
		return 0, err
	}
	o.crc = crc32.Update(o.crc, castagnoli, p)
	o.position += int64(len(p))
	if o.position < piece.Offset+piece.Size {
		return len(p), nil
	}
	if o.crc != o.crcs[o.current] {
		return 0, fmt.Errorf("%q %w", o.upload.Entries[at.entry].Path, errKeepsChanging)
	}
	o.current++
	o.crc = 0
	return len(p), nil
}
