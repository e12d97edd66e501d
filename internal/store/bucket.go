package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"jobwire.io/jobwire/internal/retry"
)

const contentType = "application/octet-stream"

// bucket is a store behind gocloud.dev/blob.
type bucket struct {
	*blob.Bucket
	name string
	// explain returns the HTTP status in one of the SDK's errors, or zero, and whether it says that the bucket is missing.
	explain func(error) (status int, noBucket bool)
	// chunk returns how much of a file of this size the SDK may buffer.
	chunk func(size int64) int64
}

var _ Store = (*bucket)(nil)

func unopened(err error) error {
	return retry.Permanent(fmt.Errorf("opening the bucket, for which jobwire.io/storage-secret or the pod's cloud identity gives the credentials: %w", err))
}

func (b *bucket) Put(ctx context.Context, key string, content *io.SectionReader) error {
	// Only a cancelled context keeps a failed upload from being committed.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w, err := b.NewWriter(ctx, key, &blob.WriterOptions{ContentType: contentType, BufferSize: int(b.chunk(content.Size())), MaxConcurrency: 1})
	if err != nil {
		return b.classify(err, true)
	}
	if _, err = io.Copy(w, content); err != nil {
		cancel()
	}
	return b.classify(errors.Join(err, w.Close()), true)
}

func (b *bucket) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	r, err := b.NewReader(ctx, key, nil)
	if err != nil {
		return nil, b.classify(err, false)
	}
	return r, nil
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	if err := b.classify(b.Bucket.Delete(ctx, key), false); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (b *bucket) List(ctx context.Context, prefix string) ([]Object, error) {
	var objects []Object
	for entries := b.Bucket.List(&blob.ListOptions{Prefix: prefix}); ; {
		entry, err := entries.Next(ctx)
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, b.classify(err, true)
		}
		objects = append(objects, Object{Key: entry.Key, Size: entry.Size, Version: fmt.Sprintf("%d-%x", entry.ModTime.UnixNano(), entry.MD5)})
	}
}

// classify says what is wrong in the user's terms. wholeBucket is for a request that only a missing bucket can make "not found".
func (b *bucket) classify(err error, wholeBucket bool) error {
	if err == nil {
		return nil
	}
	status, noBucket := b.explain(err)
	missing := status == http.StatusNotFound || (status == 0 && gcerrors.Code(err) == gcerrors.NotFound)
	switch {
	case noBucket || (missing && wholeBucket):
		return retry.Permanent(fmt.Errorf("the bucket %q does not exist", b.name))
	case missing:
		return retry.Permanent(fs.ErrNotExist)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return retry.Permanent(fmt.Errorf("%w for the bucket %q: %w", ErrRefused, b.name, err))
	}
	return retry.ForStatus(status, err)
}
