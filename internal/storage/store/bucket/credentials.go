package bucket

import (
	"context"
	"fmt"
	"time"

	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

// credentialsTimeout allows for a cloud identity that is slow to appear.
const credentialsTimeout = 15 * time.Second

// AwaitCredentials gets credentials before the first request, where their lack would look like an outage of the store.
// keys names what a Secret would have to hold.
func AwaitCredentials(ctx context.Context, keys string, get func(retry.Attempt) error) error {
	if err := retry.Do(ctx, credentialsTimeout, get); err != nil {
		return fmt.Errorf("%w; name a Secret with %s in jobwire.io/storage-secret, or give the pod a cloud identity: %w", store.ErrNoCredentials, keys, err)
	}
	return nil
}
