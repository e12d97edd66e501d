package store

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
)

// ObjectsAtOnce hides the round trips of small objects.
const ObjectsAtOnce = 8

// Each works on ObjectsAtOnce items at a time, and stops at the first error.
func Each[T any](ctx context.Context, items []T, do func(ctx context.Context, i int) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(ObjectsAtOnce)
	for i := 0; i < len(items) && working.Err() == nil; i++ {
		group.Go(func() error { return do(working, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
