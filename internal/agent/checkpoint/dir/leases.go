package dir

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
)

const (
	// maxDelay is how long a writer is held back to secure a save. The kernel lets it go on by itself after 45 s.
	maxDelay = 30 * time.Second
	// briefDelay is how long it is for a file that may be no save. Such delays take at most half of the time.
	briefDelay = 2 * time.Second
	// copyChunk is how much is copied between two looks at whether the copy is still needed.
	copyChunk = 16 << 20
)

// hasLeases is false for the file systems that refuse a lease as if a file had a writer, unless their server has delegated it.
func hasLeases(folder string) bool {
	var system unix.Statfs_t
	_ = unix.Statfs(folder, &system) // the folder has just been opened
	return !slices.Contains([]uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}, uint32(system.Type))
}

// takeLease asks the kernel to hold back any process that opens the file for writing, until the file is closed.
// The kernel refuses if one has it open or mapped for writing already. Only the file's owner gets a lease.
func (d *disk) takeLease(file *os.File, owner uint32) track.Writers {
	if !d.hasLeases {
		return track.UnknownWriters
	}
	if os.Geteuid() == 0 && owner != 0 {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer unix.Setfsuid(0)        //nolint:errcheck // root may always return
		_ = unix.Setfsuid(int(owner)) // without the right, the lease is refused
	}
	switch _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); {
	case err == nil:
		return track.NoWriters
	case errors.Is(err, unix.EAGAIN):
		return track.SomeWriters
	}
	return track.UnknownWriters
}

// isLeaseWanted reports whether a writer waits for a lease to be given up.
func isLeaseWanted(file *os.File) bool {
	state, err := unix.FcntlInt(file.Fd(), unix.F_GETLEASE, 0)
	return err == nil && state != unix.F_RDLCK
}

func wakeLeaseHolders() { _ = syscall.Kill(os.Getpid(), syscall.SIGIO) } // a process may always signal itself

// answerLeaseBreaks secures each leased file that a writer wants, and then lets the writer go on.
// The kernel's signal does not say which file that is.
func (h *holder) answerLeaseBreaks(ctx context.Context) {
	breaks := make(chan os.Signal, 1)
	signal.Notify(breaks, syscall.SIGIO)
	go func() {
		defer signal.Stop(breaks)
		budget := briefDelay
		for lastEnded := time.Now(); ; {
			select {
			case <-ctx.Done():
				h.free(h.handles())
				return
			case <-breaks:
			}
			wanted := h.wanted()
			if len(wanted) == 0 {
				continue
			}
			began := time.Now()
			budget = min(budget+began.Sub(lastEnded), briefDelay)
			for _, b := range wanted {
				h.release(b, began, budget)
			}
			lastEnded = time.Now()
			budget = max(budget-lastEnded.Sub(began), 0)
			h.mutex.Lock()
			h.heldBack += lastEnded.Sub(began)
			h.mutex.Unlock()
		}
	}()
}

func (h *holder) handles() []track.Handle {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.Collect(maps.Keys(h.held))
}

// wanted returns the held files that a writer is waiting for.
func (h *holder) wanted() []*heldBytes {
	h.mutex.Lock()
	leased := slices.Collect(maps.Keys(h.leased))
	h.mutex.Unlock()
	return slices.DeleteFunc(leased, func(b *heldBytes) bool {
		b.reading.RLock()
		defer b.reading.RUnlock()
		return b.source == nil || !isLeaseWanted(b.source.file)
	})
}

// release ends a lease that a writer has waited for since some time. The bytes are lost unless they are copied or uploaded in time.
func (h *holder) release(b *heldBytes, since time.Time, patience time.Duration) {
	h.mutex.Lock()
	h.contested[detect.Name(b.name)] = true
	if b.secured {
		patience = maxDelay
	}
	// With no room for a copy only the upload can save it, which is worth waiting for once a save has been lost.
	awaitsUpload := b.secured && h.room.needed > 0 && !h.uploadsAreTooSlow
	h.mutex.Unlock()

	deadline := time.NewTimer(time.Until(since.Add(patience)))
	defer deadline.Stop()
	failed := make(chan struct{})
	go func() {
		if !h.copyOnce(b) && !awaitsUpload {
			close(failed)
		}
	}()
	select {
	case <-b.unleased:
		return
	case <-failed:
	case <-deadline.C:
		h.mutex.Lock()
		h.uploadsAreTooSlow = h.uploadsAreTooSlow || awaitsUpload
		h.mutex.Unlock()
	}
	h.lose(b)
}

// copyOnce moves leased bytes to a copy, or waits for the copying that is under way. It reports whether there is one.
func (h *holder) copyOnce(b *heldBytes) bool {
	b.copying.Lock()
	defer b.copying.Unlock()
	b.reading.RLock()
	original := b.source
	b.reading.RUnlock()
	if original == nil || original.size > 0 {
		return original != nil
	}
	copied, err := h.copyFile(original.file, b.stamp, b.unleased)
	if err != nil {
		slog.Debug("a file could not be copied", "file", b.name, "error", err)
		return false
	}
	h.replaceSource(b, &source{file: copied, users: 1, size: b.size})
	return true
}

var errNoRoom = errors.New("there is no room for a copy")

// copyFile copies a file that must keep a stamp into the folder of copies, until stop is closed. The kernel shares the blocks where the file system can.
func (h *holder) copyFile(from *os.File, stamp track.Stamp, stop <-chan struct{}) (*os.File, error) {
	if !h.hasRoomFor(stamp.Size) {
		h.noteShortage(stamp.Size)
		return nil, errNoRoom
	}
	to, err := h.newCopyFile()
	if err != nil {
		return nil, err
	}
	_, err = from.Seek(0, io.SeekStart)
	for done := int64(0); done < stamp.Size && err == nil; done += copyChunk {
		select {
		case <-stop:
			err = track.ErrChanged
		default:
			_, err = io.CopyN(to, from, min(copyChunk, stamp.Size-done))
		}
		if now, _ := stampOfOpen(from); !now.SameBytes(stamp) {
			err = track.ErrChanged
		}
	}
	if err != nil {
		to.Close()
		return nil, err
	}
	return to, nil
}
