package dir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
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
// which holds a writer back until the bytes have been copied. One that grows at its end is only kept open.
type holder struct {
	copies string

	mutex      sync.Mutex
	held       map[track.Handle]*heldBytes
	lastHandle track.Handle
	// leased has those that are under a lease.
	leased map[*heldBytes]bool
	// contested has the names of files that a writer has had to wait for. The next ones are copied as soon as they are held.
	contested map[string]bool
	// lost has the handles whose bytes have gone since the last news. heldBack is how long writers have waited in all.
	lost     []track.Handle
	heldBack time.Duration
	// uploadsAreTooSlow says that a writer has waited for one in vain.
	uploadsAreTooSlow bool
	// logs has the growing files, by inode. segment is the part of the folder of copies that small files are added to.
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
	name   string
	handle track.Handle
	stamp  track.Stamp
	// copying keeps two copies from being made. unleased is closed when a lease has ended. secured is as for Directory.Secure.
	copying  sync.Mutex
	unleased chan struct{}
	secured  bool
	// reading keeps the source from being changed or closed during a read.
	reading sync.RWMutex
	// source is nil if the bytes have been lost.
	source       *source
	offset, size int64
	// unguarded is set for a file that has no lease. It must still have its stamp when it is read.
	unguarded bool
	isLog     bool
	log       track.Fingerprint
}

func newHolder(ctx context.Context, copies string) *holder {
	h := &holder{copies: copies, held: map[track.Handle]*heldBytes{}, leased: map[*heldBytes]bool{}, logs: map[uint64]*source{}, contested: map[string]bool{}}
	h.answerLeaseBreaks(ctx)
	return h
}

func (h *holder) add(b *heldBytes) track.Handle {
	b.source.users++
	h.lastHandle++
	h.held[h.lastHandle] = b
	b.handle = h.lastHandle
	return h.lastHandle
}

// hold takes over a file that has been closed by its writer.
func (h *holder) hold(name string, file *os.File, stamp track.Stamp, leased bool) track.Handle {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	b := &heldBytes{name: name, stamp: stamp, size: stamp.Size}
	if stamp.Size <= smallFile && h.copyToSegment(b, file) == nil {
		file.Close()
		return h.add(b)
	}
	b.source = &source{file: file}
	b.unguarded = !leased
	if leased {
		h.leased[b] = true
		b.unleased = make(chan struct{})
		// A writer may have come before the lease was on the list.
		if isLeaseWanted(file) {
			wakeLeaseHolders()
		}
	}
	if h.contested[detect.Name(name)] {
		go h.copyOnce(b)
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
	data := make([]byte, b.size)
	if _, err := file.ReadAt(data, 0); err != nil {
		return err
	}
	if _, err := h.segment.file.WriteAt(data, h.segment.size); err != nil {
		return err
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

// holdGrowing takes over a file that grows at its end, and holds as much of it as a stamp has.
func (h *holder) holdGrowing(name string, file *os.File, stamp track.Stamp) track.Handle {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	b := &heldBytes{name: name, stamp: stamp, size: stamp.Size}
	if stamp.Size <= smallFile && h.copyToSegment(b, file) == nil {
		file.Close()
		return h.add(b)
	}
	b.isLog = true
	b.log = track.FingerprintOf(file, stamp.Size)
	if h.logs[stamp.Inode] == nil {
		h.logs[stamp.Inode] = &source{file: file}
	} else {
		file.Close()
	}
	b.source = h.logs[stamp.Inode]
	return h.add(b)
}

// holdCopy holds a copy of a file, if that keeps its stamp meanwhile.
func (h *holder) holdCopy(name string, file *os.File, stamp track.Stamp) (track.Handle, error) {
	copied, err := h.copyFile(file, stamp, nil)
	if err != nil {
		return 0, track.ErrChanged
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.add(&heldBytes{name: name, stamp: stamp, source: &source{file: copied, size: stamp.Size}, size: stamp.Size}), nil
}

func (h *holder) secure(handles []track.Handle) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, handle := range handles {
		if b := h.held[handle]; b != nil {
			b.secured = true
		}
	}
}

// news returns how long writers have been held back in all, and the handles that have been lost since the last call.
func (h *holder) news() (heldBack time.Duration, lost []track.Handle) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	lost = h.lost
	h.lost = nil
	return h.heldBack, lost
}

// lose gives up bytes that are still needed.
func (h *holder) lose(b *heldBytes) {
	h.replaceSource(b, nil)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.lost = append(h.lost, b.handle)
}

// checkUnguarded finds the files with no lease that have been overwritten. The next ones of their names are copied at once.
func (h *holder) checkUnguarded() {
	for _, b := range h.large() {
		b.reading.RLock()
		isOverwritten := b.unguarded && b.source != nil && !hasStamp(b.source.file, b.stamp)
		b.reading.RUnlock()
		if isOverwritten {
			h.lose(b)
			h.mutex.Lock()
			h.contested[detect.Name(b.name)] = true
			h.mutex.Unlock()
		}
	}
}

func hasStamp(file *os.File, stamp track.Stamp) bool {
	now, err := stampOfOpen(file)
	return err == nil && now.SameBytes(stamp)
}

func (h *holder) find(handle track.Handle) *heldBytes {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.held[handle]
}

func (h *holder) free(handles []track.Handle) {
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
	b.unguarded = false
	if before != nil && h.leave(b, before) {
		before.file.Close()
	}
}

// leave reports whether a source has lost its last user.
func (h *holder) leave(b *heldBytes, s *source) bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.leased[b] {
		delete(h.leased, b)
		close(b.unleased)
	}
	s.users--
	if s.users > 0 {
		return false
	}
	if h.segment == s {
		h.segment = nil
	}
	if b.isLog {
		delete(h.logs, b.stamp.Inode)
	}
	return true
}

func overwritten(name string) error {
	return fmt.Errorf("%s %w", detect.Shown(name), commit.ErrOverwritten)
}

// sizeOf returns how much can be read of held bytes. A log that has been rewritten is taken as it is now, since it must hold nothing back.
func (h *holder) sizeOf(handle track.Handle, size int64) int64 {
	b := h.find(handle)
	if b == nil || !b.isLog {
		return size
	}
	b.reading.RLock()
	defer b.reading.RUnlock()
	if b.source == nil {
		return size
	}
	if now, err := stampOfOpen(b.source.file); err == nil && (now.Size < size || track.FingerprintOf(b.source.file, size) != b.log) {
		return now.Size
	}
	return size
}

// read fills a buffer from held bytes.
func (h *holder) read(handle track.Handle, name string, buffer []byte, offset int64) error {
	b := h.find(handle)
	if b == nil {
		return overwritten(name)
	}
	b.reading.RLock()
	defer b.reading.RUnlock()
	if b.source == nil {
		return overwritten(name)
	}
	_, err := b.source.file.ReadAt(buffer, b.offset+offset)
	if errors.Is(err, io.EOF) || (b.unguarded && !hasStamp(b.source.file, b.stamp)) {
		return overwritten(name)
	}
	return err
}
