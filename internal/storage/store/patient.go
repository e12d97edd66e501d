package store

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/storage/retry"
)

// ObjectsAtOnce hides the round trips of small objects.
const ObjectsAtOnce = 8

// Patient is a store whose failing requests are retried, for as long as Patience.
type Patient struct {
	Store    Store
	Patience time.Duration
}

// List is Store.List.
func (p Patient) List(ctx context.Context, prefix string) (objects []Object, err error) {
	err = retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error {
		objects, err = p.Store.List(attempt, prefix)
		return err
	})
	return objects, err
}

// Remove is Store.Delete.
func (p Patient) Remove(ctx context.Context, key string, expected Version) error {
	return retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error { return p.Store.Delete(attempt, key, expected) })
}

// Move is Store.Move.
func (p Patient) Move(ctx context.Context, from Object, key string) error {
	return retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error { return p.Store.Move(attempt, from, key) })
}

// Put is Store.Put.
func (p Patient) Put(ctx context.Context, key string, content io.ReaderAt, size int64, expected Version) error {
	return retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error {
		return p.Store.Put(attempt, key, io.NewSectionReader(attempt.Watch(content), 0, size), expected)
	})
}

// PutBytes is Put for what is in memory.
func (p Patient) PutBytes(ctx context.Context, key string, data []byte, expected Version) error {
	return p.Put(ctx, key, bytes.NewReader(data), int64(len(data)), expected)
}

// GetBytes reads a whole object.
func (p Patient) GetBytes(ctx context.Context, key string) (data []byte, version Version, err error) {
	err = retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error {
		content, err := p.Store.Get(attempt, key, Span{})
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
func (p Patient) Source(key string) Source {
	return func(ctx context.Context, span Span) (Content, error) { return p.Store.Get(ctx, key, span) }
}

// Each works on ObjectsAtOnce items at a time, and stops at the first error.
func Each[T any](ctx context.Context, items []T, do func(ctx context.Context, i int) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(ObjectsAtOnce)
	for i := 0; i < len(items) && working.Err() == nil; i++ {
		group.Go(func() error { return do(working, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
