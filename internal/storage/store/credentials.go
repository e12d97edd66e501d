package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"jobwire.io/jobwire/internal/storage/retry"
)

// Opening the store again may cure these, since each opening reads the credentials anew.
var (
	ErrNoCredentials = errors.New("no usable credentials")
	ErrRefused       = errors.New("the store refused the credentials")
)

// credentialsTime is for a cloud identity that is slow to appear. After that, there is none.
const credentialsTime = 15 * time.Second

// awaitCredentials gets them before any request, in which their lack would look like a store that is away.
func awaitCredentials(ctx context.Context, keys string, get func(retry.Attempt) error) error {
	if err := retry.Do(ctx, credentialsTime, get); err != nil {
		return fmt.Errorf("%w; name a Secret with %s in jobwire.io/storage-secret, or give the pod a cloud identity: %w", ErrNoCredentials, keys, err)
	}
	return nil
}
