// Package drivers opens the store that a URL names. It links every cloud's SDK.
package drivers

import (
	"context"
	"fmt"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/azure"
	"jobwire.io/jobwire/internal/storage/store/gcs"
	"jobwire.io/jobwire/internal/storage/store/s3"
	"jobwire.io/jobwire/internal/storage/store/volume"
)

var openers = map[string]func(context.Context, location.Location) (store.Store, error){
	location.S3:     s3.Open,
	location.GCS:    gcs.Open,
	location.Azure:  azure.Open,
	location.Volume: volume.Open,
}

// Open returns the store that holds a location, with the credentials that this process has now.
func Open(ctx context.Context, at location.Location) (store.Store, error) {
	open, known := openers[at.Scheme]
	if !known {
		return nil, retry.Permanent(fmt.Errorf("%s:// is not a store of files", at.Scheme))
	}
	return open(ctx, at)
}
