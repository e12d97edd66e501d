package store

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	// FirstStreams is how many objects of a transfer are under way at its start.
	FirstStreams = 16
	// MaxStreams is how many may be later.
	MaxStreams = 128
	// shortestRound is too short to tell of the link. One that is so fast has enough streams.
	shortestRound = 500 * time.Millisecond
	// leastStreamRate is in bytes a second. Slower streams share a link that is full, and more of them would only time out.
	leastStreamRate = 1 << 20
	// leastGain is how much faster twice the streams must have been for yet more to be tried.
	leastGain = 1.4
)

// Transfer calls move for each object, given their sizes. It doubles the number that are under way for as long as that pays,
// as it does on a long link, or one that caps each connection. It stops at the first error.
func Transfer(ctx context.Context, sizes []int64, move func(ctx context.Context, i int) error) error {
	group, working := errgroup.WithContext(ctx)
	streams := semaphore.NewWeighted(MaxStreams)
	streams.TryAcquire(MaxStreams - FirstStreams)
	w := &widening{streams: FirstStreams, began: time.Now()}
	for i := 0; i < len(sizes) && streams.Acquire(working, 1) == nil; i++ {
		group.Go(func() error {
			if err := move(working, i); err != nil {
				return err
			}
			streams.Release(1 + w.moved(time.Now(), sizes[i]))
			return nil
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// widening measures a transfer in rounds, of one object for each stream.
type widening struct {
	mutex   sync.Mutex
	streams int64
	// began, objects and bytes are of the present round.
	began          time.Time
	objects, bytes int64
	// rateBefore is the rate with half as many streams.
	rateBefore float64
}

// moved counts an object, and returns how many streams to add.
func (w *widening) moved(now time.Time, bytes int64) (added int64) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.objects++
	w.bytes += bytes
	if w.objects < w.streams {
		return 0
	}
	took := now.Sub(w.began)
	rate := float64(w.bytes) / took.Seconds()
	w.began = now
	w.objects = 0
	w.bytes = 0
	isWorthIt := took >= shortestRound && rate >= leastGain*w.rateBefore && rate >= float64(w.streams*leastStreamRate)
	if !isWorthIt {
		return 0
	}
	added = min(w.streams, MaxStreams-w.streams)
	w.streams += added
	w.rateBefore = rate
	return added
}
