package tasks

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

// checkpointRetryTimeout is short, since the committer tries again, and takes newer snapshots meanwhile.
const checkpointRetryTimeout = 10 * time.Second

// placeOpener opens a checkpoint's place.
type placeOpener struct {
	storeOpener
	memory protocol.MemoryLimit
	holder string
	recent checkpoint.Recent

	probing sync.Mutex
	probed  bool
}

func (p *placeOpener) open(ctx context.Context) (checkpoint.Place, error) {
	opened, err := p.openStore(ctx)
	if err != nil {
		return checkpoint.Place{}, err
	}
	return checkpoint.Place{Retrying: store.WithRetry(opened, checkpointRetryTimeout), Path: p.to.Path, Memory: p.memory, Recent: &p.recent}, nil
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
