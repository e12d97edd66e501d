package store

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
)

const contentType = "application/octet-stream"

// bucket is a store behind gocloud.dev/blob.
type bucket struct {
	*blob.Bucket
	name string
	dialect
	// folders is for a store that lists a folder as it does an empty file.
	folders folders
}

// dialect is what gocloud leaves to each SDK.
type dialect interface {
	// explain returns the HTTP status in one of the SDK's errors, or zero, and whether it says that the bucket is missing.
	explain(error) (status int, noBucket bool)
	// version finds the version in a listed or an opened object.
	version(sdkValue) Version
}

// folders has a listing's request ask for what tells folders from files, and tells them.
type folders struct {
	ask func(request sdkValue) error
	is  func(object sdkValue) bool
}

// sdkValue is gocloud's way to the SDK's own types: it fills in a pointer to one, and reports whether it could.
type sdkValue = func(any) bool

// streamed is a bucket that gocloud writes to as well.
type streamed struct {
	bucket
	// chunk returns how much of a file of this size the SDK may buffer.
	chunk func(size int64) int64
	// require makes a write or a deletion depend on a version.
	require func(sdkValue, Version)
}

var _ Store = (*streamed)(nil)

func unopened(err error) error {
	return retry.Permanent(fmt.Errorf("opening the bucket, for which jobwire.io/storage-secret or the pod's cloud identity gives the credentials: %w", err))
}

func (b *streamed) Put(ctx context.Context, key string, content *io.SectionReader, expected Version) error {
	// Only a cancelled context keeps a failed upload from being committed.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w, err := b.NewWriter(ctx, key, &blob.WriterOptions{
		ContentType: contentType, BufferSize: int(b.chunk(content.Size())), MaxConcurrency: 1,
		IfNotExist: expected == Absent, BeforeWrite: b.expecting(expected),
	})
	if err != nil {
		return b.classify(err, true)
	}
	if _, err = io.Copy(w, content); err != nil {
		cancel()
	}
	return b.classify(errors.Join(err, w.Close()), true)
}

func (b *streamed) expecting(expected Version) func(sdkValue) error {
	return func(request sdkValue) error {
		if expected != Whatever && expected != Absent {
			b.require(request, expected)
		}
		return nil
	}
}

func (b *streamed) Move(ctx context.Context, from Object, key string) error {
	if err := b.Copy(ctx, key, from.Key, nil); err != nil {
		return b.classify(err, false)
	}
	return b.Delete(ctx, from.Key, Whatever)
}

func (b *bucket) Get(ctx context.Context, key string, span Span) (Content, error) {
	r, err := b.NewRangeReader(ctx, key, span.Offset, cmp.Or(span.Length, -1), nil)
	if err != nil {
		return Content{}, b.classify(err, false)
	}
	// Cloud Storage unzips some objects as it sends them, and then knows no size and takes no ranges.
	return Content{r, b.version(r.As), r.Size(), r.Size() > 0}, nil
}

// maxKey is the least of the stores' limits, in bytes, after gocloud has escaped the key.
const maxKey = 1024

// Holds leaves out what some store refuses or confuses: gocloud's own escapes, dots that MinIO takes
// for a way out, and signs that XML listings or Azure's URLs cannot carry.
func (*bucket) Holds(key string) bool {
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

func (b *streamed) Delete(ctx context.Context, key string, expected Version) error {
	return ignoreAbsent(b.classify(b.DeleteWithOptions(ctx, key, &blob.DeleteOptions{BeforeDelete: b.expecting(expected)}), false))
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (b *bucket) List(ctx context.Context, prefix string) ([]Object, error) {
	var objects []Object
	for entries := b.Bucket.List(&blob.ListOptions{Prefix: prefix, BeforeList: b.folders.ask}); ; {
		entry, err := entries.Next(ctx)
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, b.classify(err, true)
		}
		if retry.Progress(ctx, 1); b.folders.is != nil && b.folders.is(entry.As) && !strings.HasSuffix(entry.Key, "/") {
			entry.Key += "/"
		}
		objects = append(objects, Object{Key: entry.Key, Size: entry.Size, Version: b.version(entry.As)})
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
	case status == http.StatusPreconditionFailed:
		return retry.Permanent(ErrChanged)
	case status == http.StatusNotImplemented:
		return retry.Permanent(err)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return retry.Permanent(fmt.Errorf("%w for the bucket %q: %w", ErrRefused, b.name, err))
	}
	return retry.ForStatus(status, err)
}
