package poll

import (
	"slices"
	"time"
)

// Pace spaces scans by their cost.
type Pace struct {
	Next time.Time
	// costs are those of the last few. A scan that waits for a busy node seems dearer than it is, so the cheapest counts.
	costs [4]time.Duration
	count int
}

// Note takes a scan. The pause after it is some times its cost, within bounds.
func (p *Pace) Note(began, ended time.Time, times int, shortest, longest time.Duration) {
	p.costs[p.count%len(p.costs)] = ended.Sub(began)
	p.count++
	cost := slices.Min(p.costs[:min(p.count, len(p.costs))])
	p.Next = ended.Add(min(max(cost*time.Duration(times), shortest), longest))
}
