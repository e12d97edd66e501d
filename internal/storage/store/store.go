// Package store reads and writes object stores and volumes through one small interface.
// Each kind of store has a driver in a folder below. CONTRIBUTING.md says how to add one.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"jobwire.io/jobwire/internal/retry"
)

// Store is a bucket or a volume. Errors that no retry can cure are marked with retry.Permanent.
type Store interface {
	// Put returns once the object is durable. Readers see all of it or none.
	// It fails with ErrChanged unless the object has the version expected, or with ErrNoConditions if the store cannot tell.
	Put(ctx context.Context, key string, content *io.SectionReader, expected Version) error
	// Get fails with fs.ErrNotExist if the store exists and the object does not.
	Get(ctx context.Context, key string, span Span) (Content, error)
	// Copy replaces the object at key with a copy of another, which does not leave the store. It fails with fs.ErrNotExist if that is gone.
	Copy(ctx context.Context, from Object, key string) error
	// Move replaces the object at key with another, within the store. It fails with fs.ErrNotExist if that is gone.
	Move(ctx context.Context, from Object, key string) error
	// Delete succeeds if the object is absent, and fails with ErrChanged if it has another version than expected.
	Delete(ctx context.Context, key string, expected Version) error
	// DeleteAll deletes up to BatchSize objects, whatever their versions, in as few requests as the store allows.
	DeleteAll(ctx context.Context, keys []string) error
	// Scan visits the objects whose keys start with prefix, in any order. A key that ends in a slash marks a folder.
	Scan(ctx context.Context, prefix string, visit func(Object)) error
	// Holds reports whether an object can have this key.
	Holds(key string) bool
	Close() error
}

// BatchSize is the most keys that S3 deletes in one request.
const BatchSize = 1000

// Span is a stretch of an object. With no Length, it is all from Offset on.
type Span struct {
	Offset, Length int64
	// Opening asks for the whole object, of which a source may send only the start. It then sets Content.Partial.
	Opening bool
}

// Source opens one object, in a store or on the web.
type Source func(context.Context, Span) (Content, error)

// Content is an object, or a span of it, that is being read.
type Content struct {
	io.ReadCloser
	Version Version
	// Size is the whole object's, or negative if that is unknown.
	Size int64
	// Spans says that a request for a span gets that span.
	Spans bool
	// Partial says that an opening has only the object's start.
	Partial bool
}

// Version is a store's own mark of an object's content.
type Version string

// The conditions of a write, other than a version that has been read.
const (
	Unconditional Version = ""
	IfNotExists   Version = "absent"
)

// ErrChanged says that another writer was first.
var ErrChanged = errors.New("another writer has changed it")

// ErrNoConditions says that a write was refused because it had a condition. Guard makes up for that.
var ErrNoConditions = retry.Permanent(errors.New("the store refuses conditional writes"))

// ErrNoBucket ends the error for a bucket that is missing.
var ErrNoBucket = errors.New("does not exist")

// ErrVanished is for an object that was expected in some version.
var ErrVanished = retry.Permanent(fmt.Errorf("%w: %w", ErrChanged, fs.ErrNotExist))

// Object is an entry of a listing.
type Object struct {
	Key     string
	Size    int64
	Version Version
}

// Opening the store again may cure these, since each opening reads the credentials anew.
var (
	ErrNoCredentials = errors.New("no usable credentials")
	ErrRefused       = errors.New("the store refused the credentials")
)
