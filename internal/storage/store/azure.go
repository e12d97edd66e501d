package store

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	azureblobs "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob/azureblob"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/retry"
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
	return azureContainer{&streamed{
		bucket: bucket{Bucket: opened, name: at.Bucket, dialect: azureDialect{}, folders: azureFolders}, require: requireETag,
		chunk: func(size int64) int64 { return max(min(size+1, 4<<20), size/azureBlocks+1) },
	}}, checkAzureIdentity(ctx)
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

type azureContainer struct{ *streamed }

// Holds knows that Azure drops a dot at the end of a segment, and counts the segments.
func (c azureContainer) Holds(key string) bool {
	const maxSegments = 61
	return c.streamed.Holds(key) && !strings.Contains(key+"/", "./") && strings.Count(key, "/") < maxSegments
}

// azureFolders knows the blobs by which Data Lake Storage and BlobFuse mark a folder.
var azureFolders = folders{
	ask: func(request sdkValue) error {
		if options := (*container.ListBlobsHierarchyOptions)(nil); request(&options) {
			options.Include.Metadata = true
		}
		return nil
	},
	is: func(object sdkValue) bool {
		var listed container.BlobItem
		object(&listed)
		for name, value := range listed.Metadata {
			if strings.EqualFold(name, "hdi_isfolder") && value != nil {
				return strings.EqualFold(*value, "true")
			}
		}
		return false
	},
}

type azureDialect struct{}

func (azureDialect) explain(err error) (status int, noBucket bool) {
	answer, ok := errors.AsType[*azcore.ResponseError](err)
	switch {
	case !ok:
		return 0, false
	case answer.ErrorCode == "BlobAlreadyExists":
		return http.StatusPreconditionFailed, false
	}
	return answer.StatusCode, answer.ErrorCode == "ContainerNotFound"
}

// version drops the quotes, which a listing does not have.
func (azureDialect) version(object sdkValue) Version {
	var listed container.BlobItem
	var opened azureblobs.DownloadStreamResponse
	if object(&listed) {
		opened.ETag = listed.Properties.ETag
	} else {
		object(&opened)
	}
	return Version(strings.Trim(string(*cmp.Or(opened.ETag, new(azcore.ETag))), `"`))
}

func requireETag(request sdkValue, expected Version) {
	conditions := &azureblobs.AccessConditions{ModifiedAccessConditions: &azureblobs.ModifiedAccessConditions{IfMatch: new(azcore.ETag(`"` + expected + `"`))}}
	var upload *azblob.UploadStreamOptions
	var deletion *azureblobs.DeleteOptions
	if request(&upload) {
		upload.AccessConditions = conditions
	} else if request(&deletion) {
		deletion.AccessConditions = conditions
	}
}
