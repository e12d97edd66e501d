package dir

import (
	"log/slog"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// roomShare is how full the disk, or the pod's storage limit, may get before held bytes give way.
	roomShare = 0.8
	// evictionShare is how little of its disk may be free before a kubelet evicts pods, by default.
	evictionShare = 0.15
	// negligibleBytes never give way, since they would free next to nothing.
	negligibleBytes = 64 << 20
)

// room is the holder's share of the disk.
type room struct {
	// free is how many more bytes may be copied, as of checkedAt.
	free      int64
	checkedAt time.Time
	// left is how much the disk has before the kubelet would evict pods, or zero if that is unknown.
	left int64
	// needed is the size of what was last lost for lack of room. It is zero once that much is free again.
	needed int64
}

func (h *holder) hasRoomFor(bytes int64) bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return bytes <= max(h.room.free, negligibleBytes)
}

// roomFor returns how much a folder may hold in all that now has some bytes, or zero if that is unknown.
func (h *holder) roomFor(bytes int64) int64 {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.room.left == 0 {
		return 0
	}
	return h.room.left + bytes
}

// leftBeforeEviction takes a disk's free bytes and its size. A kubelet that runs pods past the default threshold has been given another.
func leftBeforeEviction(free, size int64) int64 {
	if reserve := int64(evictionShare * float64(size)); free > reserve {
		return free - reserve
	}
	return max(free, 1)
}

func (h *holder) noteShortage(bytes int64) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.room.needed = bytes
}

// isShortOfRoom reports whether bytes have been lost for lack of room, and would be again.
func (h *holder) isShortOfRoom() bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.room.needed > 0
}

// checkRoom gives up the bytes that only the holder keeps, if the disk or the pod's limit is nearly full.
// visible is the size of the program's own files.
func (h *holder) checkRoom(limit, visible int64) {
	if time.Since(h.room.checkedAt) < maxWait/2 {
		return
	}
	h.room.checkedAt = time.Now()
	var disk unix.Statfs_t
	if unix.Statfs(h.copies, &disk) != nil {
		return
	}
	extra, bytes := h.extra()
	free := int64(float64(disk.Bavail)-(1-roomShare)*float64(disk.Blocks)) * disk.Bsize
	if limit > 0 {
		free = min(free, int64(roomShare*float64(limit))-visible-bytes)
	}
	if free < 0 && (bytes > negligibleBytes || limit > 0) && len(extra) > 0 {
		slog.Warn("the disk or the pod's storage limit is nearly full, so files that were held for an upload or set aside are given up", "bytes", bytes)
		h.giveUp(extra)
		h.noteShortage(bytes)
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.room.free = free
	h.room.left = leftBeforeEviction(int64(disk.Bavail)*disk.Bsize, int64(disk.Blocks)*disk.Bsize)
	if free >= h.room.needed {
		h.room.needed = 0
		h.uploadsAreTooSlow = false
	}
}

// extra returns the large held files that take room of their own: copies, and files that the program has removed.
func (h *holder) extra() (extra []*heldBytes, bytes int64) {
	for _, b := range h.large() {
		var s unix.Stat_t
		b.reading.RLock()
		if b.source != nil && unix.Fstat(int(b.source.file.Fd()), &s) == nil && s.Nlink == 0 {
			extra = append(extra, b)
			bytes += b.size
		}
		b.reading.RUnlock()
	}
	return extra, bytes
}

// large returns the held files that are not copied at once, and do not grow.
func (h *holder) large() (large []*heldBytes) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, b := range h.held {
		if b.size > smallFile && !b.isLog {
			large = append(large, b)
		}
	}
	return large
}

func (h *holder) giveUp(all []*heldBytes) {
	for _, b := range all {
		h.lose(b)
	}
}
