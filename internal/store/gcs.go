package store

import (
	"context"
	"errors"

	"cloud.google.com/go/storage"
	_ "gocloud.dev/blob/gcsblob" // gs://
	"google.golang.org/api/googleapi"

	"jobwire.io/jobwire/internal/location"
)

func openGCS(ctx context.Context, at location.Location) (Store, error) {
	opened, err := openURL(ctx, at)
	if err != nil {
		return nil, err
	}
	// The SDK would otherwise retry for ever, and in silence.
	var client *storage.Client
	if opened.As(&client) {
		client.SetRetry(storage.WithMaxAttempts(2))
	}
	return &bucket{
		Bucket: opened, name: at.Bucket,
		chunk: func(size int64) int64 { return min(size+1, 4<<20) },
		explain: func(err error) (int, bool) {
			if answer, ok := errors.AsType[*googleapi.Error](err); ok {
				return answer.Code, errors.Is(err, storage.ErrBucketNotExist)
			}
			return 0, errors.Is(err, storage.ErrBucketNotExist)
		},
	}, nil
}
