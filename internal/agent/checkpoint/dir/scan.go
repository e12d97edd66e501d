package dir

import (
	"slices"
	"time"
)

// scanPace spaces the scans by their cost.
type scanPace struct {
	next, lastBegan time.Time
	// costs are those of the last few. A scan that waits for a busy node seems dearer than it is, so the cheapest counts.
	costs [4]time.Duration
	count int
}

func (p *scanPace) note(began time.Time, polling bool) {
	// With events, a scan only finds what is written through a mapping.
	const shortest, shortestPolling, longest, share, sharePolling = 5 * time.Second, 200 * time.Millisecond, time.Minute, 1000, 50
	p.lastBegan = began
	p.costs[p.count%len(p.costs)] = time.Since(began)
	p.count++
	cost := slices.Min(p.costs[:min(p.count, len(p.costs))])
	pause := max(cost*share, shortest)
	if polling {
		pause = max(cost*sharePolling, shortestPolling)
	}
	p.next = time.Now().Add(min(pause, longest))
}
