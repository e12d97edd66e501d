// Package bucket is what the drivers of the three clouds share: reading and listing through gocloud.dev/blob, and the meaning of errors.
package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"jobwire.io/jobwire/internal/storage/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

// ContentType is given to every object, so that no store guesses one.
const ContentType = "application/octet-stream"

// Reader reads and lists a bucket.
type Reader struct {
	*blob.Bucket
	Name    string
	Dialect Dialect
	// Folders is set for a store that lists a folder as it does an empty file.
	Folders Folders
}

// Dialect is what gocloud leaves to each SDK.
type Dialect interface {
	// Explain returns the HTTP status in one of the SDK's errors, or zero, and whether the error says that the bucket is missing.
	Explain(error) (status int, noBucket bool)
	// Version finds the version in a listed or an opened object.
	Version(SDKValue) store.Version
}

// Folders tells folders from files in a listing.
type Folders struct {
	// Request adds to a listing's request whatever Is needs.
	Request func(request SDKValue) error
	Is      func(object SDKValue) bool
}

// SDKValue is gocloud's way to the SDK's own types: it fills in a pointer to one, and reports whether it could.
type SDKValue = func(any) bool

// ReadWriter is a bucket that is also written through gocloud.
type ReadWriter struct {
	Reader
	// BufferSize returns how much of a file of this size the SDK may buffer.
	BufferSize func(size int64) int64
	// Require makes a write or a deletion depend on a version.
	Require func(SDKValue, store.Version)
}

var _ store.Store = (*ReadWriter)(nil)

// OpenError explains a failure to open a bucket.
func OpenError(err error) error {
	return retry.Permanent(fmt.Errorf("opening the bucket, for which jobwire.io/storage-secret or the pod's cloud identity gives the credentials: %w", err))
}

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
	return b.Classify(errors.Join(err, w.Close()), true)
}

func (b *ReadWriter) expecting(expected store.Version) func(SDKValue) error {
	return func(request SDKValue) error {
		if expected != store.Unconditional && expected != store.IfNotExists {
			b.Require(request, expected)
		}
		return nil
	}
}

// Move implements store.Store.
func (b *ReadWriter) Move(ctx context.Context, from store.Object, key string) error {
	if err := b.Copy(ctx, key, from.Key, nil); err != nil {
		return b.Classify(err, false)
	}
	return b.Delete(ctx, from.Key, store.Unconditional)
}

// Get implements store.Store.
func (b *Reader) Get(ctx context.Context, key string, span store.Span) (store.Content, error) {
	r, err := b.NewRangeReader(ctx, key, span.Offset, cmp.Or(span.Length, -1), nil)
	if err != nil {
		return store.Content{}, b.Classify(err, false)
	}
	// Cloud Storage unzips some objects as it sends them, and then knows no size and takes no ranges.
	return store.Content{ReadCloser: r, Version: b.Dialect.Version(r.As), Size: r.Size(), Spans: r.Size() > 0}, nil
}

// maxKey is the least of the stores' limits, in bytes, after gocloud has escaped the key.
const maxKey = 1024

// Holds leaves out what some store refuses or confuses: gocloud's own escapes, dots that MinIO takes
// for a way out, and signs that XML listings or Azure's URLs cannot carry.
func (*Reader) Holds(key string) bool {
	// An escape takes at most seven bytes more than its sign.
	length := len(key) + 7*strings.Count(key, "../")
	for _, r := range key {
		if r == utf8.RuneError || (r >= 0x80 && r < 0xa0) || (r >= 0xfdd0 && r <= 0xfdef) || r&0xfff0 == 0xfff0 {
			return false
		}
		if r < ' ' || strings.ContainsRune("\"#%?\\\x7f", r) {
			length += 7
		}
	}
	return length <= maxKey && !strings.Contains(key, "__0x") && !dots.MatchString(key)
}

var dots = regexp.MustCompile(`(^|[/\\])[\s\pZ\v]*\.\.?[\s\pZ\v]*([/\\]|$)`)

// Delete implements store.Store.
func (b *ReadWriter) Delete(ctx context.Context, key string, expected store.Version) error {
	return IgnoreAbsent(b.Classify(b.DeleteWithOptions(ctx, key, &blob.DeleteOptions{BeforeDelete: b.expecting(expected)}), false))
}

// IgnoreAbsent returns nil for an error that says that the object does not exist.
func IgnoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// List implements store.Store.
func (b *Reader) List(ctx context.Context, prefix string) ([]store.Object, error) {
	var objects []store.Object
	for entries := b.Bucket.List(&blob.ListOptions{Prefix: prefix, BeforeList: b.Folders.Request}); ; {
		entry, err := entries.Next(ctx)
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, b.Classify(err, true)
		}
		retry.Progress(ctx, 1)
		if b.Folders.Is != nil && b.Folders.Is(entry.As) && !strings.HasSuffix(entry.Key, "/") {
			entry.Key += "/"
		}
		objects = append(objects, store.Object{Key: entry.Key, Size: entry.Size, Version: b.Dialect.Version(entry.As)})
	}
}

// Classify says what is wrong in the user's terms. wholeBucket is for a request that only a missing bucket can make "not found".
func (b *Reader) Classify(err error, wholeBucket bool) error {
	if err == nil {
		return nil
	}
	status, noBucket := b.Dialect.Explain(err)
	missing := status == http.StatusNotFound || (status == 0 && gcerrors.Code(err) == gcerrors.NotFound)
	switch {
	case noBucket || (missing && wholeBucket):
		return retry.Permanent(fmt.Errorf("the bucket %q does not exist", b.Name))
	case missing:
		return retry.Permanent(fs.ErrNotExist)
	case status == http.StatusPreconditionFailed:
		return retry.Permanent(store.ErrChanged)
	case status == http.StatusNotImplemented:
		return retry.Permanent(err)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return retry.Permanent(fmt.Errorf("%w for the bucket %q: %w", store.ErrRefused, b.Name, err))
	}
	return retry.ForStatus(status, err)
}
