package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/retry"
)

// Retrying is a store whose failing requests are retried.
type Retrying struct {
	Store Store
	// Timeout is how long a request may fail without getting any further.
	Timeout time.Duration
}

// WithRetry decorates a store.
func WithRetry(s Store, timeout time.Duration) Retrying { return Retrying{Store: s, Timeout: timeout} }

// Scan is Store.Scan. After a failure it begins again, and so may visit an object twice.
func (r Retrying) Scan(ctx context.Context, prefix string, visit func(Object)) error {
	return retry.Do(ctx, r.Timeout, func(attempt retry.Attempt) error { return r.Store.Scan(attempt, prefix, visit) })
}

// List returns the objects whose keys start with prefix, in order of key.
func (r Retrying) List(ctx context.Context, prefix string) (objects []Object, err error) {
	err = retry.Do(ctx, r.Timeout, func(attempt retry.Attempt) error {
		objects = nil
		return r.Store.Scan(attempt, prefix, func(o Object) { objects = append(objects, o) })
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
	return objects, nil
}

// DeleteAll deletes any number of objects, a batch at a time.
func (r Retrying) DeleteAll(ctx context.Context, keys []string) error {
	for batch := range slices.Chunk(keys, BatchSize) {
		if err := retry.Do(ctx, r.Timeout, func(attempt retry.Attempt) error { return r.Store.DeleteAll(attempt, batch) }); err != nil {
			return err
		}
	}
	return nil
}

// Delete is Store.Delete.
func (r Retrying) Delete(ctx context.Context, key string, expected Version) error {
	return retry.Do(ctx, r.Timeout, func(attempt retry.Attempt) error { return r.Store.Delete(attempt, key, expected) })
}

// Move is Store.Move.
func (r Retrying) Move(ctx context.Context, from Object, key string) error {
	return retry.Do(ctx, r.Timeout, func(attempt retry.Attempt) error { return r.Store.Move(attempt, from, key) })
}

// Copy is Store.Copy.
func (r Retrying) Copy(ctx context.Context, from Object, key string) error {
	return retry.Do(ctx, r.Timeout, func(attempt retry.Attempt) error { return r.Store.Copy(attempt, from, key) })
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

// Read passes an object to use. It begins again if the transfer fails, and takes any other error of use for permanent.
func (r Retrying) Read(ctx context.Context, key string, use func(io.Reader) error) error {
	return retry.Do(ctx, r.Timeout, func(attempt retry.Attempt) error {
		content, err := r.Store.Get(attempt, key, Span{})
		if err != nil {
			return err
		}
		defer content.Close()
		transfer := &failureNoter{Reader: io.TeeReader(content, attempt)}
		if err := use(transfer); err != nil {
			return cmp.Or(transfer.failure, retry.Permanent(err))
		}
		return nil
	})
}

type failureNoter struct {
	io.Reader
	failure error
}

func (f *failureNoter) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		f.failure = err
	}
	return n, err
}

// Source returns the means to read an object in spans.
func (r Retrying) Source(key string) Source {
	return func(ctx context.Context, span Span) (Content, error) { return r.Store.Get(ctx, key, span) }
}
