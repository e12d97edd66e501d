package store

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"gocloud.dev/blob/azureblob"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/retry"
)

// azureBlocks is the most that a blob may have.
const azureBlocks = 50000

// openAzure makes its own opener, because gocloud's keeps the first credentials for ever.
func openAzure(ctx context.Context, at location.Location) (Store, error) {
	opener := azureblob.URLOpener{MakeClient: azureblob.NewDefaultClient, ServiceURLOptions: *azureblob.NewDefaultServiceURLOptions()}
	opened, err := opener.OpenBucketURL(ctx, &url.URL{Host: at.Bucket, RawQuery: at.Query})
	if err != nil {
		return nil, unopened(err)
	}
	return &bucket{
		Bucket: opened, name: at.Bucket, explain: explainAzure,
		chunk: func(size int64) int64 { return max(min(size+1, 4<<20), size/azureBlocks+1) },
	}, checkAzureIdentity(ctx)
}

func checkAzureIdentity(ctx context.Context) error {
	if cmp.Or(os.Getenv("AZURE_STORAGE_KEY"), os.Getenv("AZURE_STORAGE_SAS_TOKEN"),
		os.Getenv("AZURE_STORAGE_CONNECTION_STRING"), os.Getenv("AZURE_STORAGEBLOB_CONNECTIONSTRING")) != "" {
		return nil
	}
	return awaitCredentials(ctx, "AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN", func(attempt retry.Attempt) error {
		identity, err := azidentity.NewDefaultAzureCredential(nil)
		if err == nil {
			_, err = identity.GetToken(attempt, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
		}
		return err
	})
}

func explainAzure(err error) (status int, noBucket bool) {
	if answer, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return answer.StatusCode, answer.ErrorCode == "ContainerNotFound"
	}
	return 0, false
}
