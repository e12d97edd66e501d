// Package meter counts the bytes of the transfers that are under way, for whoever shows them.
package meter

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// Meter sums transfers that overlap, and starts from zero once all have ended.
type Meter struct {
	// Begun is ready once a transfer has begun.
	Begun       chan struct{}
	done, total atomic.Int64

	mutex sync.Mutex
	open  int
	since time.Time
}

type key struct{}

// New returns a context whose transfers are counted.
func New(ctx context.Context) (context.Context, *Meter) {
	m := &Meter{Begun: make(chan struct{}, 1)}
	return context.WithValue(ctx, key{}, m), m
}

func of(ctx context.Context) *Meter {
	if m, found := ctx.Value(key{}).(*Meter); found {
		return m
	}
	return &Meter{}
}

// Begin announces a transfer of some bytes, as far as they are known.
func Begin(ctx context.Context, total int64) (end func()) {
	m := of(ctx)
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.open++
	if m.open == 1 {
		m.since = time.Now()
		m.done.Store(0)
		m.total.Store(0)
	}
	m.total.Add(total)
	select {
	case m.Begun <- struct{}{}:
	default:
	}
	return func() {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		m.open--
	}
}

// Expect adds to the total of a transfer that has begun.
func Expect(ctx context.Context, bytes int64) { of(ctx).total.Add(bytes) }

// Add counts bytes that have moved. They are negative for a file that begins again.
func Add(ctx context.Context, bytes int64) { of(ctx).done.Add(bytes) }

// Read returns nil unless a transfer has been under way for some time.
func (m *Meter) Read(least time.Duration) *protocol.Progress {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	took := time.Since(m.since)
	done := m.done.Load()
	if m.open == 0 || took <= least {
		return nil
	}
	return &protocol.Progress{Bytes: done, Total: m.total.Load(), Rate: int64(float64(done) / took.Seconds())}
}

// Read is Meter.Read for the meter of a context.
func Read(ctx context.Context) *protocol.Progress { return of(ctx).Read(0) }

// TimeLeft estimates how long the transfers that are under way will take. It is zero if that is unknown.
func TimeLeft(ctx context.Context) time.Duration {
	p := Read(ctx)
	if p == nil || p.Rate <= 0 {
		return 0
	}
	return time.Duration(float64(max(p.Total-p.Bytes, 0)) / float64(p.Rate) * float64(time.Second))
}

// block is how finely a Source counts.
const block = 1 << 20

// Source counts each stretch of a file once, though an upload may read it to sign it, and again after a failure.
func Source(ctx context.Context, file io.ReaderAt, size int64) io.ReaderAt {
	return &source{of(ctx), file, size, make([]atomic.Bool, size/block+1)}
}

type source struct {
	meter *Meter
	file  io.ReaderAt
	size  int64
	seen  []atomic.Bool
}

func (s *source) ReadAt(p []byte, offset int64) (int, error) {
	for i := offset / block; i*block < min(offset+int64(len(p)), s.size); i++ {
		if !s.seen[i].Swap(true) {
			s.meter.done.Add(min(block, s.size-i*block))
		}
	}
	return s.file.ReadAt(p, offset)
}
