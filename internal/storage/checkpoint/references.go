package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/storage/store"
)

// Pins and rollbacks refer to the objects of an original, which may be pruned or unpinned at any moment. No lock is needed:
//
//   - Whoever writes such a manifest then looks for the original's, and takes its own back if that has gone.
//   - Whoever deletes objects has deleted the original's manifest before, and in between reads the pins and then the generations.

// original is the manifest whose objects another refers to.
type original struct {
	at     Place
	number int
}

// commitReferring makes a manifest exist for as long as its original did. With no original, its objects are its own copies.
func (p Place) commitReferring(ctx context.Context, g *Generation, to *original) error {
	if err := p.commitOnce(ctx, g); err != nil || to == nil {
		return err
	}
	numbers, err := to.at.Numbers(ctx)
	if err != nil || slices.Contains(numbers, to.number) {
		return err
	}
	return errors.Join(fmt.Errorf("%w, or has just been pruned or unpinned", ErrDamaged), p.Delete(ctx, p.manifestKey(g.Number), store.Unconditional))
}

// noteReferences adds to needed the objects of the pins, and of the generations after some number. It returns the highest number.
func (p Place) noteReferences(ctx context.Context, after int, needed map[string]int64) (newest int, err error) {
	// A manifest that goes while they are read may have passed its objects on to one that was not listed.
	const maxTries = 8
	for range maxTries {
		newest, err = p.tryNotingReferences(ctx, after, needed)
		if !errors.Is(err, errGone) {
			return newest, err
		}
	}
	return 0, errors.New("its pins and generations keep changing while they are read; try again")
}

func (p Place) tryNotingReferences(ctx context.Context, after int, needed map[string]int64) (newest int, err error) {
	var pinned []original
	if err := p.Scan(ctx, p.key(pins), func(o store.Object) {
		name, _, _ := strings.Cut(strings.TrimPrefix(o.Key, p.key(pins)), "/")
		if number := p.pin(name).numberOf(o.Key); number > 0 {
			pinned = append(pinned, original{p.pin(name), number})
		}
	}); err != nil {
		return 0, err
	}
	for _, pin := range pinned {
		if err := pin.noteObjects(ctx, needed); err != nil {
			return 0, err
		}
	}
	numbers, err := p.Numbers(ctx)
	for i := 0; err == nil && i < len(numbers) && numbers[i] > after; i++ {
		err = original{p, numbers[i]}.noteObjects(ctx, needed)
	}
	return Newest(numbers), err
}

// noteObjects passes over a manifest that is damaged, since nobody can use its objects.
func (o original) noteObjects(ctx context.Context, needed map[string]int64) error {
	_, _, err := o.at.scanManifest(ctx, o.number, func(string) {}, func(e Entry) { noteObjects(needed, e.Pieces) })
	if errors.Is(err, ErrDamaged) && !errors.Is(err, errGone) {
		return nil
	}
	return err
}
