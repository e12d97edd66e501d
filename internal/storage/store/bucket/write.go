package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"

	"gocloud.dev/blob"

	"jobwire.io/jobwire/internal/storage/store"
)

// OneRequest is the size up to which an object is sent in one request, straight from its source. A larger one is sent in parts.
const OneRequest = 64 << 20

// ReadWriter is a bucket that is also written through gocloud.
type ReadWriter struct {
	Reader
	// BufferSize returns how much of a file of this size the SDK may buffer, as blob.WriterOptions takes it.
	BufferSize func(size int64) int64
	// Require makes a write or a deletion depend on a version.
	Require func(SDKValue, store.Version)
}

var _ store.Store = (*ReadWriter)(nil)

// Put implements store.Store.
func (b *ReadWriter) Put(ctx context.Context, key string, content *io.SectionReader, expected store.Version) error {
	// Only a cancelled context keeps a failed upload from being committed.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w, err := b.NewWriter(ctx, key, &blob.WriterOptions{
		ContentType: ContentType, BufferSize: int(b.BufferSize(content.Size())), MaxConcurrency: 1,
		IfNotExist: expected == store.IfNotExists, BeforeWrite: b.expecting(expected),
	})
	if err != nil {
		return b.Classify(err, true)
	}
	_, err = io.Copy(w, content)
	if err != nil {
		cancel()
	}
	return b.ClassifyWrite(errors.Join(err, w.Close()), expected)
}

// ClassifyWrite is Classify for a write, which may have been refused for its condition.
func (b *Reader) ClassifyWrite(err error, expected store.Version) error {
	if b.refusesCondition(err, expected) {
		return store.ErrNoConditions
	}
	return b.Classify(err, true)
}

func (b *Reader) refusesCondition(err error, expected store.Version) bool {
	status, _ := b.Dialect.Explain(err)
	return status == http.StatusNotImplemented && expected != store.Unconditional
}

func (b *ReadWriter) expecting(expected store.Version) func(SDKValue) error {
	return func(request SDKValue) error {
		if expected != store.Unconditional && expected != store.IfNotExists {
			b.Require(request, expected)
		}
		return nil
	}
}

// Copy implements store.Store.
func (b *ReadWriter) Copy(ctx context.Context, from store.Object, key string) error {
	return b.Classify(b.Bucket.Copy(ctx, key, from.Key, nil), false)
}

// Move implements store.Store.
func (b *ReadWriter) Move(ctx context.Context, from store.Object, key string) error {
	if err := b.Copy(ctx, from, key); err != nil {
		return err
	}
	return b.Delete(ctx, from.Key, store.Unconditional)
}

// Delete implements store.Store.
func (b *ReadWriter) Delete(ctx context.Context, key string, expected store.Version) error {
	err := b.DeleteWithOptions(ctx, key, &blob.DeleteOptions{BeforeDelete: b.expecting(expected)})
	if b.refusesCondition(err, expected) {
		return store.ErrNoConditions
	}
	return IgnoreAbsent(b.Classify(err, false))
}

// DeleteAll implements store.Store.
func (b *ReadWriter) DeleteAll(ctx context.Context, keys []string) error {
	return store.DeleteEach(ctx, b, keys)
}

// EscapeKey escapes the last byte of each match as gocloud does, which reads it back.
func EscapeKey(key string, unsafe *regexp.Regexp) string {
	return unsafe.ReplaceAllStringFunc(key, func(match string) string {
		last := len(match) - 1
		return fmt.Sprintf("%s__%#x__", match[:last], match[last])
	})
}
