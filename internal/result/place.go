package result

import (
	"bytes"
	"context"
	"io"
	"path"
	"time"

	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/store"
)

// Place is a folder in a store.
type Place struct {
	Store store.Store
	Path  string
	// Patience is how long a failing request is retried.
	Patience time.Duration
}

func (p Place) key(name string) string { return path.Join(p.Path, name) }

func (p Place) list(ctx context.Context, start string) (objects []store.Object, err error) {
	if p.Path != "" {
		start = p.Path + "/" + start
	}
	err = retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error {
		objects, err = p.Store.List(attempt, start)
		return err
	})
	return objects, err
}

func (p Place) remove(ctx context.Context, key string) error {
	return retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error { return p.Store.Delete(attempt, key) })
}

func (p Place) put(ctx context.Context, key string, content io.ReaderAt, size int64) error {
	return retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error {
		return p.Store.Put(attempt, key, io.NewSectionReader(attempt.Watch(content), 0, size))
	})
}

func (p Place) putBytes(ctx context.Context, key string, data []byte) error {
	return p.put(ctx, key, bytes.NewReader(data), int64(len(data)))
}

func (p Place) getBytes(ctx context.Context, key string) (data []byte, err error) {
	err = retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error {
		r, err := p.Store.Get(attempt, key)
		if err != nil {
			return err
		}
		defer r.Close()
		data, err = io.ReadAll(io.TeeReader(r, attempt))
		return err
	})
	return data, err
}
