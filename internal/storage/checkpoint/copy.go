package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/store"
)

// foreignBytes is how much is held in memory on its way from another store, unless one object is larger.
const foreignBytes = 4 * protocol.PieceSize

// copyOf copies the objects of some entries into the place, for the generation with a number, and returns the entries that use the copies.
// A copy's name follows from its original's, so a repeated call copies only what is missing.
func (p Place) copyOf(ctx context.Context, from Place, entries []Entry, number int) ([]Entry, error) {
	sizes := (&Generation{Entries: entries}).objects()
	copies := make(map[string]string, len(sizes))
	needed := make(map[string]int64, len(sizes))
	total, largest := int64(0), int64(protocol.PieceSize)
	for name, size := range sizes {
		copies[name] = fmt.Sprintf("%08d-%.26s", number, checksum([]byte(name)))
		needed[copies[name]] = size
		total += size
		largest = max(largest, size)
	}
	missing, err := p.lost(ctx, needed)
	if err != nil {
		return nil, err
	}
	defer meter.Begin(ctx, total)()
	streams := store.FirstStreams
	if from.Foreign {
		streams = int(max(foreignBytes/largest, 1))
	}
	names := slices.Sorted(maps.Keys(sizes))
	if err := store.InParallel(ctx, streams, len(names), func(ctx context.Context, i int) error {
		if name := names[i]; missing[copies[name]] {
			if err := p.copyObject(ctx, from, name, copies[name]); err != nil {
				return err
			}
		}
		meter.Add(ctx, sizes[names[i]])
		retry.Progress(ctx, 1)
		return nil
	}); err != nil {
		return nil, err
	}
	if err := p.checkWhole(ctx, needed); err != nil {
		return nil, err
	}
	return withObjectsRenamed(entries, copies), nil
}

func (p Place) copyObject(ctx context.Context, from Place, name, copyName string) (err error) {
	if from.Foreign {
		var content []byte
		content, _, err = from.GetBytes(ctx, from.objectKey(name))
		if err == nil {
			err = p.PutBytes(ctx, p.objectKey(copyName), content, store.Unconditional)
		}
	} else {
		err = p.Copy(ctx, store.Object{Key: from.objectKey(name), Size: protocol.MaxPieceSize}, p.objectKey(copyName))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w, or has just been pruned: the object %s has gone", ErrDamaged, name)
	}
	return err
}

func (p Place) checkWhole(ctx context.Context, needed map[string]int64) error {
	lost, err := p.lost(ctx, needed)
	if err == nil && len(lost) > 0 {
		err = fmt.Errorf("%w: %d of its objects have gone, or been cut short", ErrDamaged, len(lost))
	}
	return err
}

func withObjectsRenamed(entries []Entry, names map[string]string) []Entry {
	entries = slices.Clone(entries)
	for i := range entries {
		pieces := slices.Clone(entries[i].Pieces)
		for j := range pieces {
			pieces[j].Object = names[pieces[j].Object]
		}
		entries[i].Pieces = pieces
	}
	return entries
}

// savedAs returns a header with what a generation says of its save, and nothing of its place among others.
func (g *Generation) savedAs(number int) *Generation {
	return &Generation{
		Number: number, Taken: g.Taken, Namespace: g.Namespace, Job: g.Job, Run: g.Run, Attempt: g.Attempt, Members: g.Members,
		Evidence: g.Evidence, SaveEnded: g.SaveEnded, NothingToResume: g.NothingToResume,
	}
}
