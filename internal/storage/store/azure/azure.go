// Package azure is the driver for Azure Blob Storage.
package azure

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	azureblobs "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob/azureblob"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/bucket"
)

// A large blob is sent in blocks, of which it may have maxBlocks.
const blockSize, maxBlocks = 4 << 20, 50000

// Open makes its own opener, because gocloud's keeps the first credentials for ever.
func Open(ctx context.Context, at location.Location) (store.Store, error) {
	opener := azureblob.URLOpener{MakeClient: azureblob.NewDefaultClient, ServiceURLOptions: *azureblob.NewDefaultServiceURLOptions()}
	// gocloud insists on an account, which the portal leaves out of a connection string with a token, and which is then not used.
	if os.Getenv("AZURE_STORAGE_CONNECTION_STRING") != "" {
		opener.ServiceURLOptions.AccountName = cmp.Or(opener.ServiceURLOptions.AccountName, "unused")
	}
	opened, err := opener.OpenBucketURL(ctx, &url.URL{Host: at.Bucket, RawQuery: at.Query})
	if err != nil {
		return nil, bucket.OpenError(err)
	}
	d := driver{ReadWriter: &bucket.ReadWriter{
		Reader:     bucket.Reader{Bucket: opened, Name: at.Bucket, Dialect: dialect{}, Folders: folders},
		Require:    requireETag,
		BufferSize: func(size int64) int64 { return max(blockSize, size/maxBlocks+1) },
	}}
	opened.As(&d.client)
	return d, checkIdentity(ctx)
}

func checkIdentity(ctx context.Context) error {
	if cmp.Or(os.Getenv("AZURE_STORAGE_KEY"), os.Getenv("AZURE_STORAGE_SAS_TOKEN"),
		os.Getenv("AZURE_STORAGE_CONNECTION_STRING"), os.Getenv("AZURE_STORAGEBLOB_CONNECTIONSTRING")) != "" {
		return nil
	}
	return bucket.AwaitCredentials(ctx, "AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN", func(attempt retry.Attempt) error {
		identity, err := azidentity.NewDefaultAzureCredential(nil)
		if err == nil {
			_, err = identity.GetToken(attempt, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
		}
		return err
	})
}

type driver struct {
	*bucket.ReadWriter
	client *container.Client
}

var unsafeInKeys = regexp.MustCompile(`[\x00-\x1f"#%?\\\x7f]|\.\./|/$`)

// Put sends a small blob with the SDK's own call, which unlike gocloud's needs no buffer.
func (c driver) Put(ctx context.Context, key string, content *io.SectionReader, expected store.Version) error {
	if content.Size() > bucket.OneRequest {
		return c.ReadWriter.Put(ctx, key, content, expected)
	}
	_, err := c.client.NewBlockBlobClient(bucket.EscapeKey(key, unsafeInKeys)).Upload(ctx, streaming.NopCloser(content), &blockblob.UploadOptions{
		HTTPHeaders:      &azureblobs.HTTPHeaders{BlobContentType: new(bucket.ContentType)},
		AccessConditions: conditionsFor(expected),
	})
	return c.ClassifyWrite(err, expected)
}

// Holds knows that Azure drops a dot at the end of a segment, and counts the segments.
func (c driver) Holds(key string) bool {
	const maxSegments = 61
	return c.ReadWriter.Holds(key) && !strings.Contains(key+"/", "./") && strings.Count(key, "/") < maxSegments
}

// folders knows the blobs by which Data Lake Storage and BlobFuse mark a folder.
var folders = bucket.Folders{
	Request: func(request bucket.SDKValue) error {
		if options := (*container.ListBlobsHierarchyOptions)(nil); request(&options) {
			options.Include.Metadata = true
		}
		return nil
	},
	Is: func(object bucket.SDKValue) bool {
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

type dialect struct{}

func (dialect) Explain(err error) (status int, noBucket bool) {
	answer, ok := errors.AsType[*azcore.ResponseError](err)
	switch {
	case !ok:
		return 0, false
	case answer.ErrorCode == "BlobAlreadyExists":
		return http.StatusPreconditionFailed, false
	}
	return answer.StatusCode, answer.ErrorCode == "ContainerNotFound"
}

// Version drops the quotes, which a listing does not have.
func (dialect) Version(object bucket.SDKValue) store.Version {
	var listed container.BlobItem
	var opened azureblobs.DownloadStreamResponse
	if object(&listed) {
		opened.ETag = listed.Properties.ETag
	} else {
		object(&opened)
	}
	return store.Version(strings.Trim(string(*cmp.Or(opened.ETag, new(azcore.ETag))), `"`))
}

func conditionsFor(expected store.Version) *azureblobs.AccessConditions {
	conditions := &azureblobs.ModifiedAccessConditions{}
	switch expected {
	case store.Unconditional:
	case store.IfNotExists:
		conditions.IfNoneMatch = new(azcore.ETagAny)
	default:
		conditions.IfMatch = new(azcore.ETag(`"` + expected + `"`))
	}
	return &azureblobs.AccessConditions{ModifiedAccessConditions: conditions}
}

func requireETag(request bucket.SDKValue, expected store.Version) {
	conditions := conditionsFor(expected)
	var upload *azblob.UploadStreamOptions
	var deletion *azureblobs.DeleteOptions
	if request(&upload) {
		upload.AccessConditions = conditions
	} else if request(&deletion) {
		deletion.AccessConditions = conditions
	}
}
