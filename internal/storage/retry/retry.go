// Package retry repeats a transfer for as long as its failure may pass.
package retry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"jobwire.io/jobwire/internal/job/location"
)

// stall is how long an attempt may move no bytes. A store can take a minute to join a large upload's parts.
const stall = 2 * time.Minute

var errStalled = errors.New("the other side stopped answering")

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that no retry can cure. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// IsPermanent reports whether an error has been so marked.
func IsPermanent(err error) bool {
	_, permanent := errors.AsType[permanentError](err)
	return permanent
}

// ForStatus marks an error as permanent if its HTTP status says that the request itself is wrong.
func ForStatus(status int, err error) error {
	if status >= 300 && status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests {
		return Permanent(err)
	}
	return err
}

// Attempt is one try. It is cancelled if no bytes move for too long.
type Attempt struct{ context.Context }

type progressKey struct{}

// Progress tells the attempt that a context belongs to, if any, that it is getting on.
func Progress(ctx context.Context) {
	if note, ok := ctx.Value(progressKey{}).(func()); ok {
		note()
	}
}

type watcherKey struct{}

// Watched returns a context under which Do tells watcher of each failure that it will retry, and of nil when that is over.
func Watched(ctx context.Context, watcher func(error)) context.Context {
	return context.WithValue(ctx, watcherKey{}, watcher)
}

// Do calls try until it succeeds, fails for good, or has been failing for limit.
// A transfer that makes progress may take any time.
func Do(ctx context.Context, limit time.Duration, try func(Attempt) error) (err error) {
	delays := &backoff.ExponentialBackOff{InitialInterval: 200 * time.Millisecond, Multiplier: 1.6, RandomizationFactor: 0.3, MaxInterval: 5 * time.Second}
	watcher, watched := ctx.Value(watcherKey{}).(func(error))
	// The library's own limit would count from the start, and not from the first failure.
	var failingSince time.Time
	_, _ = backoff.Retry(ctx, func() (none struct{}, _ error) {
		err = once(ctx, min(stall, max(limit, 10*time.Second)), try)
		if over := err == nil || IsPermanent(err) || ctx.Err() != nil; over {
			return none, nil
		}
		if failingSince = cmp.Or(failingSince, time.Now()); time.Since(failingSince) >= limit {
			err = Permanent(fmt.Errorf("gave up after %s: %w", limit, err))
			return none, nil
		}
		if slog.Warn("trying again", "error", location.Redact(err.Error())); watched {
			watcher(err)
		}
		return none, err
	}, backoff.WithBackOff(delays), backoff.WithMaxElapsedTime(0))
	if watched && !failingSince.IsZero() {
		watcher(nil)
	}
	return err
}

func once(ctx context.Context, patience time.Duration, try func(Attempt) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(patience, func() { cancel(errStalled) })
	defer watchdog.Stop()
	err := try(Attempt{context.WithValue(ctx, progressKey{}, func() { watchdog.Reset(patience) })})
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		return errStalled
	}
	return err
}

// Write takes any bytes as a sign of life.
func (a Attempt) Write(p []byte) (int, error) {
	Progress(a)
	return len(p), nil
}

// Watch returns a source whose reads are signs of life.
func (a Attempt) Watch(source io.ReaderAt) io.ReaderAt { return watchedSource{a, source} }

type watchedSource struct {
	attempt Attempt
	source  io.ReaderAt
}

func (w watchedSource) ReadAt(p []byte, offset int64) (int, error) {
	Progress(w.attempt)
	return w.source.ReadAt(p, offset)
}
