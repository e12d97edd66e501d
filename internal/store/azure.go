package store

import (
	"context"
	"errors"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	_ "gocloud.dev/blob/azureblob" // azblob://

	"jobwire.io/jobwire/internal/location"
)

// azureBlocks is the most that a blob may have.
const azureBlocks = 50000

func openAzure(ctx context.Context, at location.Location) (Store, error) {
	opened, err := openURL(ctx, at)
	if err != nil {
		return nil, err
	}
	return &bucket{
		Bucket: opened, name: at.Bucket,
		chunk: func(size int64) int64 { return max(min(size+1, 4<<20), size/azureBlocks+1) },
		explain: func(err error) (int, bool) {
			if answer, ok := errors.AsType[*azcore.ResponseError](err); ok {
				return answer.StatusCode, answer.ErrorCode == "ContainerNotFound"
			}
			return 0, false
		},
	}, nil
}
