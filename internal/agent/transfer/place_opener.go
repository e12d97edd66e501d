package transfer

import (
	"context"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/drivers"
)

const (
	// checkpointRetryTimeout is short, since the committer tries again, and takes newer snapshots meanwhile.
	checkpointRetryTimeout = 10 * time.Second
	// credentialsLifetime is how long a store is used before its credentials are read again, since they may be rotated.
	credentialsLifetime = time.Minute
)

// placeOpener opens a checkpoint's store again now and then. The one that it replaces may still be in use, and holds nothing that lasts.
type placeOpener struct {
	to     location.Location
	memory protocol.Memory
	holder string
	guard  store.Guard
	recent checkpoint.Recent

	probing sync.Mutex
	probed  bool

	mutex    sync.Mutex
	opened   store.Store
	openedAt time.Time
}

func (p *placeOpener) open(ctx context.Context) (checkpoint.Place, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if time.Since(p.openedAt) > credentialsLifetime {
		if err := loadCredentials(); err != nil {
			return checkpoint.Place{}, err
		}
		opened, err := drivers.Open(context.WithoutCancel(ctx), p.to)
		if err != nil {
			return checkpoint.Place{}, err
		}
		p.opened = p.guard.Around(opened)
		p.openedAt = time.Now()
	}
	return checkpoint.Place{Retrying: store.WithRetry(p.opened, checkpointRetryTimeout), Path: p.to.Path, Memory: p.memory, Recent: &p.recent}, nil
}

// openProbed is open for the committer, which alone relies on conditions. It probes the store until that has worked once.
func (p *placeOpener) openProbed(ctx context.Context) (checkpoint.Place, error) {
	place, err := p.open(ctx)
	if err != nil {
		return place, err
	}
	p.probing.Lock()
	defer p.probing.Unlock()
	if !p.probed {
		err = place.Probe(ctx, p.holder, &p.guard)
		p.probed = err == nil
	}
	return place, err
}

// openSource opens the checkpoint that a job starts from.
func (p *placeOpener) openSource(ctx context.Context, at location.Location) (checkpoint.Place, error) {
	place, err := p.open(ctx)
	place.Path = at.Path
	place.Recent = nil
	place.Foreign = at.Scheme != p.to.Scheme || at.Bucket != p.to.Bucket || at.Query != p.to.Query
	if err == nil && place.Foreign {
		place.Store, err = drivers.Open(ctx, at)
	}
	return place, err
}
