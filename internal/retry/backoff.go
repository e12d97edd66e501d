package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Backoff paces a loop with pauses that grow. They have jitter, so that the pods of a job do not all try at the same moment.
type Backoff struct{ backoff.ExponentialBackOff }

// NewBackoff returns pauses that grow from about first to about longest.
func NewBackoff(first, longest time.Duration) *Backoff {
	return &Backoff{backoff.ExponentialBackOff{InitialInterval: first, Multiplier: 1.6, RandomizationFactor: 0.3, MaxInterval: longest}}
}

// Wait takes the next pause. It reports false if ctx ends first.
func (b *Backoff) Wait(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(b.NextBackOff()):
		return true
	}
}
