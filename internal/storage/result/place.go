package result

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/storage/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

// Place is a folder in a store.
type Place struct {
	Store store.Store
	Path  string
	// Patience is how long a failing request is retried.
	Patience time.Duration
}

// inFolder is path.Join without the cleaning, since a key is literal text.
func inFolder(folder, name string) string {
	if folder == "" || name == "" {
		return folder + name
	}
	return folder + "/" + name
}

// split is the reverse of inFolder.
func split(key string) (folder, name string) {
	i := strings.LastIndexByte(key, '/')
	return key[:max(i, 0)], key[i+1:]
}

func (p Place) key(name string) string { return inFolder(p.Path, name) }

// relative is the reverse of key.
func (p Place) relative(key string) string {
	if p.Path == "" {
		return key
	}
	return key[min(len(p.Path)+1, len(key)):]
}

func (p Place) at(folder string) Place {
	p.Path = folder
	return p
}

// list returns the objects in the folder whose names start so.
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

func (p Place) remove(ctx context.Context, key string, expected store.Version) error {
	return retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error { return p.Store.Delete(attempt, key, expected) })
}

func (p Place) move(ctx context.Context, from store.Object, key string) error {
	return retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error { return p.Store.Move(attempt, from, key) })
}

func (p Place) put(ctx context.Context, key string, content io.ReaderAt, size int64, expected store.Version) error {
	return retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error {
		return p.Store.Put(attempt, key, io.NewSectionReader(attempt.Watch(content), 0, size), expected)
	})
}

func (p Place) putBytes(ctx context.Context, key string, data []byte, expected store.Version) error {
	return p.put(ctx, key, bytes.NewReader(data), int64(len(data)), expected)
}

func (p Place) getBytes(ctx context.Context, key string) (data []byte, version store.Version, err error) {
	err = retry.Do(ctx, p.Patience, func(attempt retry.Attempt) error {
		var r io.ReadCloser
		if r, version, err = p.Store.Get(attempt, key); err != nil {
			return err
		}
		defer r.Close()
		data, err = io.ReadAll(io.TeeReader(r, attempt))
		return err
	})
	return data, version, err
}

// each works on FilesAtOnce items at a time, and stops at the first error.
func each[T any](ctx context.Context, items []T, do func(ctx context.Context, i int) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(FilesAtOnce)
	for i := 0; i < len(items) && working.Err() == nil; i++ {
		group.Go(func() error { return do(working, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
