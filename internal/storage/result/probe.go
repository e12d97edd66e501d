package result

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

// Probe does to a small file all that saving will do, and so finds a wrong bucket, right, key or volume before the work is done.
// What the store lacks is noted in guard. It returns the origin of the result that is there now, if there is one.
// Once it has begun to write, only limit ends it, so that a pod which is told to stop leaves nothing behind.
func (p Place) Probe(ctx context.Context, author protocol.Author, guard *store.Guard, limit time.Duration) (*Origin, error) {
	// A pod's replacement uses the same names, and so clears up after it.
	name := p.key(fmt.Sprintf("%sprobe-%.8x", protocol.ReservedPrefix, sha256.Sum256([]byte(protocol.Encode(author)))))
	if _, err := p.list(ctx, markerPrefix); err != nil {
		return nil, fmt.Errorf("listing: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	written, err := guard.Probe(ctx, p.retrying(), name+"-new")
	if err != nil {
		return nil, err
	}
	// If it is gone, it has been moved by a request whose reply was lost.
	if err := p.retrying().Move(ctx, written, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("moving a probe, which takes the rights to copy and delete, or to rename: %w", err)
	}
	if read, _, err := p.retrying().GetBytes(ctx, name); err != nil {
		return nil, fmt.Errorf("reading a probe: %w", err)
	} else if int64(len(read)) != written.Size {
		return nil, retry.Permanent(errors.New("a probe came back changed"))
	}
	if err := p.retrying().Delete(ctx, name, store.Unconditional); err != nil {
		return nil, fmt.Errorf("deleting a probe: %w", err)
	}
	// Saving deals with a manifest that cannot be read.
	if present, _, _ := p.readManifest(ctx, p.key(ManifestName)); present != nil {
		return &present.Origin, nil
	}
	return nil, nil
}
