package store

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/retry"
)

// ObjectsAtOnce hides the round trips of small objects.
const ObjectsAtOnce = 8

// Each works on ObjectsAtOnce items at a time, and stops at the first error.
func Each[T any](ctx context.Context, items []T, do func(ctx context.Context, i int) error) error {
	return InParallel(ctx, ObjectsAtOnce, len(items), do)
}

// InParallel calls do for each number below count, with atOnce calls under way. It stops at the first error.
func InParallel(ctx context.Context, atOnce, count int, do func(ctx context.Context, i int) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < count && working.Err() == nil; i++ {
		group.Go(func() error { return do(working, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// DeleteEach is DeleteAll for a store that deletes one object in a request.
func DeleteEach(ctx context.Context, s Store, keys []string) error {
	return Each(ctx, keys, func(ctx context.Context, i int) error {
		err := s.Delete(ctx, keys[i], Unconditional)
		if err == nil {
			retry.Progress(ctx, 1)
		}
		return err
	})
}
