package tasks

import (
	"context"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/drivers"
)

// credentialsLifetime is how long a store is used before its credentials are read again, since they may be rotated.
const credentialsLifetime = time.Minute

// storeOpener opens a store again now and then. The one that it replaces may still be in use, and holds nothing that lasts.
type storeOpener struct {
	to    location.Location
	guard store.Guard

	mutex    sync.Mutex
	opened   store.Store
	openedAt time.Time
}

func (o *storeOpener) openStore(ctx context.Context) (store.Store, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if time.Since(o.openedAt) > credentialsLifetime {
		if err := loadCredentials(); err != nil {
			return nil, err
		}
		opened, err := drivers.Open(context.WithoutCancel(ctx), o.to)
		if err != nil {
			return nil, err
		}
		o.opened = o.guard.Around(opened)
		o.openedAt = time.Now()
	}
	return o.opened, nil
}
