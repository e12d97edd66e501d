// Package retry repeats a transfer for as long as its failure may pass.
package retry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"jobwire.io/jobwire/internal/location"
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

// waitError is from a server that has said when to come back.
type waitError struct {
	error
	wait time.Duration
}

func (e waitError) Unwrap() error { return e.error }

// After marks an error that a retry can cure only after some time, which does not count against the limit.
func After(wait time.Duration, err error) error { return waitError{err, min(wait, maxWait)} }

// The Hugging Face Hub counts requests over five minutes. A server that asks for more, again and again, is away.
const maxWait, maxWaits = 5 * time.Minute, 6

// ForStatus marks an error as permanent if its HTTP status says that the request itself is wrong.
func ForStatus(status int, err error) error {
	// The wrapper links this package, and must not link net/http for two numbers.
	const requestTimeout, tooManyRequests = 408, 429
	mayPass := status == requestTimeout || status == tooManyRequests
	if status >= 300 && status < 500 && !mayPass {
		return Permanent(err)
	}
	return err
}

// Attempt is one try. It is cancelled if no bytes move for too long.
type Attempt struct{ context.Context }

type progressKey struct{}

// Progress tells the attempt that a context belongs to, if any, that it has got some way further: by bytes, or by entries.
func Progress(ctx context.Context, by int64) {
	if note, ok := ctx.Value(progressKey{}).(func(int64)); ok {
		note(by)
	}
}

// WithProgress returns a context under which every attempt's progress is also told to a function.
func WithProgress(ctx context.Context, progressed func()) context.Context {
	return context.WithValue(ctx, progressKey{}, func(int64) { progressed() })
}

type watcherKey struct{}

// Watched returns a context under which Do tells watcher of each failure that it will retry, and of nil when that is over.
func Watched(ctx context.Context, watcher func(error)) context.Context {
	return context.WithValue(ctx, watcherKey{}, watcher)
}

// Do calls try until it succeeds, fails for good, or has got no further for limit.
// An attempt that begins again from the start has got further only once it has passed the best one so far.
func Do(ctx context.Context, limit time.Duration, try func(Attempt) error) (err error) {
	delays := NewBackoff(200*time.Millisecond, 5*time.Second)
	watcher, watched := ctx.Value(watcherKey{}).(func(error))
	// The library's own limit would count from the start.
	var failingSince time.Time
	var best, waits int64
	_, _ = backoff.Retry(ctx, func() (none struct{}, _ error) {
		var reached atomic.Int64
		mark := best
		reported := watched && !failingSince.IsZero()
		err = once(ctx, min(stall, max(limit, 10*time.Second)), try, func(by int64) {
			if now := reached.Add(by); reported && now > mark && now-by <= mark {
				watcher(nil)
			}
		})
		if over := err == nil || IsPermanent(err) || ctx.Err() != nil; over {
			return none, nil
		}
		if failingSince.IsZero() || reached.Load() > best {
			failingSince = time.Now()
			best = reached.Load()
			delays.Reset()
		}
		asked, told := errors.AsType[waitError](err)
		told = told && waits < maxWaits
		if !told && time.Since(failingSince) >= limit {
			err = Permanent(fmt.Errorf("gave up after %s: %w", limit, err))
			return none, nil
		}
		slog.Warn("trying again", "error", location.Redact(err.Error()))
		if watched {
			watcher(err)
		}
		if told {
			failingSince = time.Now().Add(asked.wait)
			waits = waits + 1
			return none, &backoff.RetryAfterError{Duration: asked.wait}
		}
		return none, err
	}, backoff.WithBackOff(delays), backoff.WithMaxElapsedTime(0))
	if watched && !failingSince.IsZero() {
		watcher(nil)
	}
	return err
}

func once(ctx context.Context, timeout time.Duration, try func(Attempt) error, progress func(int64)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(timeout, func() { cancel(errStalled) })
	defer watchdog.Stop()
	err := try(Attempt{context.WithValue(ctx, progressKey{}, func(by int64) {
		watchdog.Reset(timeout)
		progress(by)
		Progress(ctx, by)
	})})
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		return errStalled
	}
	return err
}

// Write takes any bytes as a sign of life.
func (a Attempt) Write(p []byte) (int, error) {
	Progress(a, int64(len(p)))
	return len(p), nil
}

// Watch returns a source whose reads are signs of life.
func (a Attempt) Watch(source io.ReaderAt) io.ReaderAt { return watchedSource{a, source} }

type watchedSource struct {
	attempt Attempt
	source  io.ReaderAt
}

func (w watchedSource) ReadAt(p []byte, offset int64) (int, error) {
	Progress(w.attempt, int64(len(p)))
	return w.source.ReadAt(p, offset)
}
