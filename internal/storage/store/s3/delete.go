package s3

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/bucket"
)

func (b *driver) Delete(ctx context.Context, key string, expected store.Version) error {
	// Many stores ignore a condition on a deletion, and some that take one on a write refuse it here.
	if err := b.compare(ctx, key, expected); err != nil {
		return bucket.IgnoreAbsent(err)
	}
	send := func(c condition) error {
		_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.Name, Key: escapeKey(key), IfMatch: c.ifMatch})
		return err
	}
	err := b.expecting(ctx, key, expected, send)
	if errors.Is(err, store.ErrNoConditions) {
		err = b.expecting(ctx, key, store.Unconditional, send)
	}
	return bucket.IgnoreAbsent(err)
}

func (b *driver) DeleteAll(ctx context.Context, keys []string) error {
	if len(keys) < 2 || b.deletesSingly.Load() {
		return store.DeleteEach(ctx, b, keys)
	}
	batch := &types.Delete{Quiet: new(true)}
	for _, key := range keys {
		batch.Objects = append(batch.Objects, types.ObjectIdentifier{Key: escapeKey(key)})
	}
	var answer *s3.DeleteObjectsOutput
	err := b.Classify(b.withMD5IfNeeded(func(option requestOption) (err error) {
		answer, err = b.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &b.Name, Delete: batch}, option)
		return err
	}), true)
	switch {
	case retry.IsPermanent(err):
		b.deletesSingly.Store(true)
	case err != nil || len(answer.Errors) == 0:
		return err
	}
	// The store has no batches, or has kept some objects. A request for each then either works or says why not.
	return store.DeleteEach(ctx, b, keys)
}
