package container

import (
	"context"
	"time"
)

// Every calls do at intervals, until ctx ends.
func Every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			do()
		}
	}
}

// Wakeup tells one goroutine that it has something to do. Signals that come before it has looked count as one.
type Wakeup chan struct{}

// NewWakeup returns one that has not been signalled.
func NewWakeup() Wakeup { return make(Wakeup, 1) }

// Signal never waits.
func (w Wakeup) Signal() {
	select {
	case w <- struct{}{}:
	default:
	}
}
