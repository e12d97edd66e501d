package dir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
)

const (
	// smallFile is the size up to which a file is copied at once. That costs less than watching a lease on each of very many.
	smallFile = 256 << 10
	// segmentSize is how much of small files' content shares one file of the folder of copies.
	segmentSize = 8 << 20
)

// holder keeps the bytes of files whatever the program does to them.
//
// A large file is not copied in the usual case. It is kept open, which outlasts a rename or a deletion, and under a lease,
// which holds a writer back until the bytes have been copied. A log is only kept open, since it grows at its end.
type holder struct {
	copies string

	mutex      sync.Mutex
	held       map[journal.Handle]*heldBytes
	lastHandle journal.Handle
	// leased has those that are under a lease.
	leased map[*heldBytes]bool
	// logs has the open logs, by inode. segment is the part of the folder of copies that small files are added to.
	logs    map[uint64]*source
	segment *source
	room    room
}

// source is an open file that has held bytes.
type source struct {
	file *os.File
	// users counts what is held in it.
	users int
	// size is how much has been copied into it. It is zero for a file of the program's.
	size int64
}

// heldBytes is one version of a file.
type heldBytes struct {
	name string
	// reading keeps the source from being changed or closed during a read.
	reading sync.RWMutex
	// source is nil if the bytes have been lost.
	source       *source
	offset, size int64
	// unguarded is set for a file that has no lease. It must still have this stamp when it is read.
	unguarded *journal.Stamp
	isLog     bool
	log       fingerprint
	inode     uint64
}

func newHolder(ctx context.Context, copies string) *holder {
	h := &holder{copies: copies, held: map[journal.Handle]*heldBytes{}, leased: map[*heldBytes]bool{}, logs: map[uint64]*source{}}
	h.answerLeaseBreaks(ctx)
	return h
}

func (h *holder) add(b *heldBytes) journal.Handle {
	b.source.users++
	h.lastHandle++
	h.held[h.lastHandle] = b
	return h.lastHandle
}

// hold takes over a file that has been closed by its writer.
func (h *holder) hold(name string, file *os.File, stamp journal.Stamp, leased bool) journal.Handle {
	if stamp.Size == 0 {
		file.Close()
		return 0
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	b := &heldBytes{name: name, size: stamp.Size}
	if stamp.Size <= smallFile && h.copyToSegment(b, file) == nil {
		file.Close()
		return h.add(b)
	}
	b.source = &source{file: file}
	if leased {
		h.leased[b] = true
		// A writer may have come before the lease was on the list.
		if isLeaseWanted(file) {
			wakeLeaseHolders()
		}
	} else {
		b.unguarded = &stamp
	}
	return h.add(b)
}

func (h *holder) copyToSegment(b *heldBytes, file *os.File) error {
	if h.segment == nil || h.segment.size >= segmentSize {
		shared, err := h.newCopyFile()
		if err != nil {
			return err
		}
		h.segment = &source{file: shared}
	}
	data := readAt(file, 0, b.size)
	if _, err := h.segment.file.WriteAt(data, h.segment.size); err != nil || int64(len(data)) < b.size {
		return errors.Join(err, io.ErrShortWrite)
	}
	b.source = h.segment
	b.offset = h.segment.size
	h.segment.size += b.size
	return nil
}

// newCopyFile returns a file with no name, which so goes with the sidecar.
func (h *holder) newCopyFile() (*os.File, error) {
	file, err := os.CreateTemp(h.copies, "held-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// holdLog takes over a log, and holds as much of it as has been written.
func (h *holder) holdLog(name string, file *os.File, stamp journal.Stamp, sum fingerprint) journal.Handle {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.logs[stamp.Inode] == nil {
		h.logs[stamp.Inode] = &source{file: file}
	} else {
		file.Close()
	}
	return h.add(&heldBytes{name: name, source: h.logs[stamp.Inode], size: stamp.Size, isLog: true, log: sum, inode: stamp.Inode})
}

// holdCopy takes over a file of the folder of copies.
func (h *holder) holdCopy(name string, file *os.File, size int64) journal.Handle {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.add(&heldBytes{name: name, source: &source{file: file, size: size}, size: size})
}

// retime notes that a file's time has been set, which does not change its bytes.
func (h *holder) retime(handle journal.Handle, stamp journal.Stamp) {
	if b := h.find(handle); b != nil {
		b.reading.Lock()
		defer b.reading.Unlock()
		if b.unguarded != nil {
			b.unguarded = &stamp
		}
	}
}

func (h *holder) find(handle journal.Handle) *heldBytes {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.held[handle]
}

func (h *holder) free(handles []journal.Handle) {
	for _, handle := range handles {
		h.mutex.Lock()
		b := h.held[handle]
		delete(h.held, handle)
		h.mutex.Unlock()
		if b != nil {
			h.replaceSource(b, nil)
		}
	}
}

// replaceSource moves held bytes to a copy, or with nil gives them up. Closing their file ends its lease.
func (h *holder) replaceSource(b *heldBytes, next *source) {
	b.reading.Lock()
	defer b.reading.Unlock()
	before := b.source
	if before == nil && next != nil {
		next.file.Close()
		return
	}
	b.source = next
	b.offset = 0
	if before != nil && h.leave(b, before) {
		before.file.Close()
	}
}

// leave reports whether a source has lost its last user.
func (h *holder) leave(b *heldBytes, s *source) bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	delete(h.leased, b)
	s.users--
	if s.users > 0 {
		return false
	}
	if h.segment == s {
		h.segment = nil
	}
	if b.isLog {
		delete(h.logs, b.inode)
	}
	return true
}

func overwritten(name string) error {
	return fmt.Errorf("%s %w", detect.Shown(name), commit.ErrOverwritten)
}

// sizeOf returns how much can be read of held bytes. A log that has been rewritten is taken as it is now, since it must hold nothing back.
func (h *holder) sizeOf(handle journal.Handle, size int64) int64 {
	b := h.find(handle)
	if b == nil || !b.isLog {
		return size
	}
	b.reading.RLock()
	defer b.reading.RUnlock()
	if b.source == nil {
		return size
	}
	if now, err := stampOfOpen(b.source.file); err == nil && (now.Size < size || fingerprintOf(b.source.file, size) != b.log) {
		return now.Size
	}
	return size
}

// read fills a buffer from held bytes.
func (h *holder) read(handle journal.Handle, name string, buffer []byte, offset int64) error {
	b := h.find(handle)
	if b == nil {
		return overwritten(name)
	}
	b.reading.RLock()
	defer b.reading.RUnlock()
	if b.source == nil {
		return overwritten(name)
	}
	return readUnchanged(b.source.file, name, buffer, b.offset+offset, b.unguarded)
}

// readUnchanged fills a buffer from a file. If a stamp is given, the file must still have its size and time afterwards.
func readUnchanged(file *os.File, name string, buffer []byte, offset int64, stamp *journal.Stamp) error {
	_, err := file.ReadAt(buffer, offset)
	if errors.Is(err, io.EOF) {
		return overwritten(name)
	}
	if err != nil || stamp == nil {
		return err
	}
	now, err := stampOfOpen(file)
	if err == nil && (now.Inode != stamp.Inode || now.Size != stamp.Size || now.Modified != stamp.Modified) {
		return overwritten(name)
	}
	return err
}
