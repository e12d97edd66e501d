package checkpoint

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/storage/store"
)

// Prune keeps a generation and its ancestors, up to keep saves in all, and removes the earlier ones.
// It leaves alone whatever is later than that generation, so that a committer which has been replaced can do no harm.
// Manifests go first, so that none outlasts its objects.
func (p Place) Prune(ctx context.Context, newest *Generation, keep int) error {
	kept, needed, err := p.retained(ctx, newest, keep)
	if err != nil {
		return err
	}
	numbers, err := p.Numbers(ctx)
	if err != nil {
		return err
	}
	for _, number := range slices.Backward(numbers) {
		if number >= newest.Number || kept[number] {
			continue
		}
		if err := p.Delete(ctx, p.manifestKey(number), store.Unconditional); err != nil {
			return err
		}
	}
	objects, err := p.List(ctx, p.key(data))
	if err != nil {
		return err
	}
	return store.Each(ctx, objects, func(ctx context.Context, i int) error {
		name := strings.TrimPrefix(objects[i].Key, p.key(data))
		digits, _, _ := strings.Cut(name, "-")
		number, _ := strconv.Atoi(digits)
		if needed[name] || !objectName.MatchString(name) || number > newest.Number {
			return nil
		}
		return p.Delete(ctx, objects[i].Key, store.Unconditional)
	})
}

// retained returns the generations that stay, and the objects that they need. One with only newer logs does not count towards keep.
func (p Place) retained(ctx context.Context, newest *Generation, keep int) (kept map[int]bool, needed map[string]bool, err error) {
	kept = map[int]bool{}
	needed = map[string]bool{}
	saves := 0
	for g := newest; g.Number > 0 && !kept[g.Number]; {
		kept[g.Number] = true
		for _, e := range g.Entries {
			for _, piece := range e.Pieces {
				needed[piece.Object] = true
			}
		}
		if !g.LogsOnly() {
			saves++
		}
		if saves == keep {
			break
		}
		g, err = p.Generation(ctx, g.Parent)
		if errors.Is(err, ErrDamaged) {
			break
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return kept, needed, nil
}

// Clear removes all that a place of unverified files holds.
func (p Place) Clear(ctx context.Context) error {
	for _, folder := range []string{generations, data} {
		objects, err := p.List(ctx, p.key(folder))
		if err != nil {
			return err
		}
		if err := store.Each(ctx, objects, func(ctx context.Context, i int) error { return p.Delete(ctx, objects[i].Key, store.Unconditional) }); err != nil {
			return err
		}
	}
	return nil
}
