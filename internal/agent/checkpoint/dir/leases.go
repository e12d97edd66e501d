package dir

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
)

const (
	// maxDelay is how long a program is held back while the save that it is about to overwrite is copied.
	// It leaves some of the promised 2 s for the sidecar to be scheduled.
	maxDelay = 1800 * time.Millisecond
	// delayRefill is the share of the time between copies that may be spent on more, so that a save of many files is not delayed many times.
	delayRefill = 0.5
	// copyChunk is how much is copied between two looks at the clock.
	copyChunk = 16 << 20
)

func wakeLeaseHolders() { _ = syscall.Kill(os.Getpid(), syscall.SIGIO) } // a process may always signal itself

// answerLeaseBreaks copies each leased file that a writer wants, and then lets the writer go on.
// The kernel's signal does not say which file that is.
func (h *holder) answerLeaseBreaks(ctx context.Context) {
	breaks := make(chan os.Signal, 1)
	signal.Notify(breaks, syscall.SIGIO)
	go func() {
		defer signal.Stop(breaks)
		budget := maxDelay
		lastCopy := time.Now()
		for {
			select {
			case <-ctx.Done():
				h.free(h.handles())
				return
			case <-breaks:
			}
			for _, b := range h.wanted() {
				began := time.Now()
				budget = min(budget+time.Duration(delayRefill*float64(began.Sub(lastCopy))), maxDelay)
				h.replaceSource(b, h.copyOf(b, began.Add(budget)))
				lastCopy = time.Now()
				budget = max(budget-lastCopy.Sub(began), 0)
			}
		}
	}()
}

func (h *holder) handles() []journal.Handle {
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

// copyOf returns a copy of held bytes, or nil if there is no room or time for one.
func (h *holder) copyOf(b *heldBytes, deadline time.Time) *source {
	b.reading.RLock()
	defer b.reading.RUnlock()
	if b.source == nil {
		return nil
	}
	copied, err := h.copyFile(b.source.file, b.size, deadline)
	if err != nil {
		slog.Debug("a save is skipped", "file", b.name, "error", err)
		return nil
	}
	return &source{file: copied, users: 1, size: b.size}
}

var (
	errNoRoom = errors.New("there is no room for a copy")
	errNoTime = errors.New("a copy would take too long")
)

// copyFile copies a file into the folder of copies, and gives up as soon as it is clear that this would not end by a deadline.
// The kernel shares the blocks where the file system can.
func (h *holder) copyFile(from *os.File, size int64, deadline time.Time) (*os.File, error) {
	if !h.hasRoomFor(size) {
		h.noteShortage(size)
		return nil, errNoRoom
	}
	to, err := h.newCopyFile()
	if err != nil {
		return nil, err
	}
	_, err = from.Seek(0, io.SeekStart)
	began := time.Now()
	for done := int64(0); done < size && err == nil; {
		var n int64
		n, err = io.CopyN(to, from, min(copyChunk, size-done))
		done += n
		// The first chunks say little about the speed.
		elapsed := time.Since(began)
		hopeless := elapsed > maxDelay/8 && began.Add(time.Duration(float64(elapsed)*float64(size)/float64(max(done, 1)))).After(deadline.Add(maxDelay))
		if err == nil && done < size && (time.Now().After(deadline) || hopeless) {
			err = errNoTime
		}
	}
	if err != nil {
		to.Close()
		return nil, err
	}
	return to, nil
}
