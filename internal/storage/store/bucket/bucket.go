// Package bucket is what the drivers of the three clouds share: reading and listing through gocloud.dev/blob, and the meaning of errors.
package bucket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"jobwire.io/jobwire/internal/retry"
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

// Adviser is a Dialect that knows which of a URL's parameters cures some errors. It returns "" for the others.
type Adviser interface{ Advise(error) string }

// Folders tells folders from files in a listing.
type Folders struct {
	// Request adds to a listing's request whatever Is needs.
	Request func(request SDKValue) error
	Is      func(object SDKValue) bool
}

// SDKValue is gocloud's way to the SDK's own types: it fills in a pointer to one, and reports whether it could.
type SDKValue = func(any) bool

// OpenError explains a failure to open a bucket.
func OpenError(err error) error {
	return retry.Permanent(fmt.Errorf("opening the bucket, for which jobwire.io/storage-secret or the pod's cloud identity gives the credentials: %w", err))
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
		isControl := r >= 0x80 && r < 0xa0
		isNoCharacter := (r >= 0xfdd0 && r <= 0xfdef) || r&0xfff0 == 0xfff0
		if r == utf8.RuneError || isControl || isNoCharacter {
			return false
		}
		if r < ' ' || strings.ContainsRune("\"#%?\\\x7f", r) {
			length += 7
		}
	}
	return length <= maxKey && !strings.Contains(key, "__0x") && !dots.MatchString(key)
}

var dots = regexp.MustCompile(`(^|[/\\])[\s\pZ\v]*\.\.?[\s\pZ\v]*([/\\]|$)`)

// IgnoreAbsent returns nil for an error that says that the object does not exist.
func IgnoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Scan implements store.Store.
func (b *Reader) Scan(ctx context.Context, prefix string, visit func(store.Object)) error {
	const pageSize = 1000
	options := &blob.ListOptions{Prefix: prefix, BeforeList: b.Folders.Request}
	for token := blob.FirstPageToken; len(token) > 0; {
		page, next, err := b.ListPage(ctx, token, pageSize, options)
		if err != nil {
			return b.Classify(err, true)
		}
		if bytes.Equal(next, token) {
			return ErrEndlessListing
		}
		for _, entry := range page {
			if b.Folders.Is != nil && b.Folders.Is(entry.As) && !strings.HasSuffix(entry.Key, "/") {
				entry.Key += "/"
			}
			visit(store.Object{Key: entry.Key, Size: entry.Size, Version: b.Dialect.Version(entry.As)})
		}
		retry.Progress(ctx, int64(len(page)))
		token = next
	}
	return nil
}

// ErrEndlessListing is for a store that does not get past one page.
var ErrEndlessListing = retry.Permanent(errors.New("the store does not get past one page of a listing: it repeats the page, or gives no token for the next"))

// Classify says what is wrong in the user's terms. wholeBucket is for a request that only a missing bucket can make "not found".
func (b *Reader) Classify(err error, wholeBucket bool) error {
	if err == nil {
		return nil
	}
	if adviser, ok := b.Dialect.(Adviser); ok {
		if advice := adviser.Advise(err); advice != "" {
			return retry.Permanent(fmt.Errorf("%s: %w", advice, err))
		}
	}
	status, noBucket := b.Dialect.Explain(err)
	missing := status == http.StatusNotFound || (status == 0 && gcerrors.Code(err) == gcerrors.NotFound)
	switch {
	case noBucket || (missing && wholeBucket):
		return retry.Permanent(fmt.Errorf("the bucket %q %w", b.Name, store.ErrNoBucket))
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
