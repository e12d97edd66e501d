// Package store reads and writes object stores and volumes through one small interface.
// CONTRIBUTING.md says how to add one.
package store

import (
	"context"
	"fmt"
	"io"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/retry"
)

var openers = map[string]func(context.Context, location.Location) (Store, error){
	location.S3:     openS3,
	location.GCS:    openGCS,
	location.Azure:  openAzure,
	location.Volume: openClaim,
}

// Store is a bucket or a volume. Errors that no retry can cure are marked with retry.Permanent.
type Store interface {
	// Put returns once the object is durable. Readers see all of it or none.
	Put(ctx context.Context, key string, content *io.SectionReader) error
	// Get fails with fs.ErrNotExist if the store exists and the object does not.
	Get(ctx context.Context, key string) (io.ReadCloser, error)
	// Delete succeeds if the object is absent.
	Delete(ctx context.Context, key string) error
	// List returns the objects whose keys start with prefix.
	List(ctx context.Context, prefix string) ([]Object, error)
	Close() error
}

// Object is an entry of a listing.
type Object struct {
	Key  string
	Size int64
	// Version changes when the content does.
	Version string
}

// Open returns the store that holds a location, with the credentials that this process has now.
func Open(ctx context.Context, at location.Location) (Store, error) {
	open, known := openers[at.Scheme]
	if !known {
		return nil, retry.Permanent(fmt.Errorf("%s:// is not a store of files", at.Scheme))
	}
	return open(ctx, at)
}
