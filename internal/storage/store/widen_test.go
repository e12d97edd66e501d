package store

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"jobwire.io/jobwire/test/expect"
)

func TestStreamsGrowWithTheLink(t *testing.T) {
	const mebibyte, size = 1 << 20, 4 << 20
	for name, c := range map[string]struct {
		// The rates are in MiB a second.
		connection, link float64
		want             int64
	}{
		"each connection is capped":   {2, 1000, MaxStreams},
		"the link fills up":           {2, 60, 64},
		"the link is full from start": {100, 20, 32},
		"the link is narrow":          {100, 4, FirstStreams},
		"the store is near":           {100, 1000, FirstStreams},
	} {
		synctest.Test(t, func(t *testing.T) {
			var underWay, most atomic.Int64
			expect.Error(t, Transfer(t.Context(), slices.Repeat([]int64{size}, 1000), func(context.Context, int) error {
				underWay.Add(1)
				defer underWay.Add(-1)
				const tick = 10 * time.Millisecond
				for left := float64(size); left > 0; left -= min(c.connection, c.link/float64(underWay.Load())) * mebibyte * tick.Seconds() {
					time.Sleep(tick)
					most.Store(max(most.Load(), underWay.Load()))
				}
				return nil
			}), "")
			if most.Load() != c.want {
				t.Errorf("%s: %d streams, want %d", name, most.Load(), c.want)
			}
		})
	}
}
