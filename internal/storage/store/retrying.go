package store

import (
	"bytes"
	"context"
	"io"
	"time"

	"jobwire.io/jobwire/internal/storage/retry"
)

// Retrying is a store whose failing requests are retried.
type Retrying struct {
	Store Store
	// Timeout is how long a request may fail without getting any further.
	Timeout time.Duration
}

// WithRetry decorates a store.
func WithRetry(s Store, timeout time.Duration) Retrying { return Retrying{Store: s, Timeout: timeout} }

// List is Store.List.
func (r Retrying) List(ctx context.Context, prefix string) (objects []Object, err error) {
	err = retry.Do(ctx, r.Timeout, func(attempt retry.Attempt) error {
		objects, err = r.Store.List(attempt, prefix)
		return err
	})
	return objects, err
}

// Delete is Store.Delete.
func (r Retrying) Delete(ctx context.Context, key string, expected Version) error {
	return retry.Do(ctx, r.Timeout, func(attempt retry.Attempt) error { return r.Store.Delete(attempt, key, expected) })
}

// Move is Store.Move.
func (r Retrying) Move(ctx context.Context, from Object, key string) error {
	return retry.Do(ctx, r.Timeout, func(attempt retry.Attempt) error { return r.Store.Move(attempt, from, key) })
}

// Put is Store.Put.
func (r Retrying) Put(ctx context.Context, key string, content io.ReaderAt, size int64, expected Version) error {
	return retry.Do(ctx, r.Timeout, func(attempt retry.Attempt) error {
		return r.Store.Put(attempt, key, io.NewSectionReader(attempt.Watch(content), 0, size), expected)
	})
}

// PutBytes is Put for what is in memory.
func (r Retrying) PutBytes(ctx context.Context, key string, data []byte, expected Version) error {
	return r.Put(ctx, key, bytes.NewReader(data), int64(len(data)), expected)
}

// GetBytes reads a whole object.
func (r Retrying) GetBytes(ctx context.Context, key string) (data []byte, version Version, err error) {
	err = retry.Do(ctx, r.Timeout, func(attempt retry.Attempt) error {
		content, err := r.Store.Get(attempt, key, Span{})
		if err != nil {
			return err
		}
		defer content.Close()
		version = content.Version
		data, err = io.ReadAll(io.TeeReader(content, attempt))
		return err
	})
	return data, version, err
}

// Source returns the means to read an object in spans.
func (r Retrying) Source(key string) Source {
	return func(ctx context.Context, span Span) (Content, error) { return r.Store.Get(ctx, key, span) }
}
