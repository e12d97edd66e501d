// Package s3 is the driver for Amazon S3 and the stores that speak its protocol.
package s3

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/s3blob" // s3://

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/bucket"
)

// driver writes with the SDK's own calls, because gocloud's uploader holds 60 MiB for each large file.
type driver struct {
	bucket.Reader
	client     *s3.Client
	encryption types.ServerSideEncryption
	key        *string
	// renews says that the SDK gets new credentials when its own expire.
	renews bool
	// unconditional is set once the store has turned out not to take conditions.
	unconditional atomic.Bool
}

// Open opens a bucket in the region where it is.
func Open(ctx context.Context, at location.Location) (store.Store, error) {
	parameters := at.Parameters()
	orElse := func(name, value string) { parameters.Set(name, cmp.Or(parameters.Get(name), value)) }
	// What other makers' stores have in common: no bucket in the host name, no regions and no trailing checksums.
	if parameters.Has("endpoint") || os.Getenv("AWS_ENDPOINT_URL") != "" || os.Getenv("AWS_ENDPOINT_URL_S3") != "" {
		orElse("use_path_style", "true")
		orElse("region", cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "us-east-1"))
	}
	orElse("request_checksum_calculation", "when_required")
	parameters.Set("response_checksum_validation", "when_required")
	b, err := openRegion(ctx, at, parameters)
	if err != nil {
		return nil, err
	}
	if region := b.region(ctx); region != "" && region != b.client.Options().Region {
		b.Close()
		parameters.Set("region", region)
		return openRegion(ctx, at, parameters)
	}
	return b, nil
}

// region returns where the bucket is, which the answer says even if it is a refusal. It returns "" if the store does not say.
func (b *driver) region(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	found, err := b.client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &b.Name})
	if answer, ok := errors.AsType[*awshttp.ResponseError](err); ok && answer.Response != nil && answer.Response.Response != nil {
		return answer.Response.Header.Get("X-Amz-Bucket-Region")
	} else if err != nil {
		return ""
	}
	return aws.ToString(found.BucketRegion)
}

func openRegion(ctx context.Context, at location.Location, parameters url.Values) (*driver, error) {
	at.Path = ""
	at.Query = parameters.Encode()
	opened, err := blob.OpenBucket(ctx, at.String())
	if err != nil {
		return nil, bucket.OpenError(err)
	}

	b := &driver{Reader: bucket.Reader{Bucket: opened, Name: at.Bucket}}
	b.Dialect = b
	opened.As(&b.client)
	for _, known := range b.encryption.Values() {
		if strings.EqualFold(string(known), parameters.Get("ssetype")) {
			b.encryption = known
		}
	}
	if parameters.Has("kmskeyid") {
		b.key = new(parameters.Get("kmskeyid"))
	}
	return b, b.check(ctx)
}

func (b *driver) check(ctx context.Context) error {
	options := b.client.Options()
	if options.Region == "" {
		return retry.Permanent(errors.New("no region is known; add ?region=… to the URL, or AWS_REGION to the credentials"))
	}
	if options.Credentials == nil || aws.IsCredentialsProvider(options.Credentials, aws.AnonymousCredentials{}) {
		return nil
	}
	return bucket.AwaitCredentials(ctx, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", func(attempt retry.Attempt) error {
		found, err := options.Credentials.Retrieve(attempt)
		b.renews = found.CanExpire
		return err
	})
}

func (b *driver) Explain(err error) (status int, noBucket bool) {
	if answer, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		status = answer.HTTPStatusCode()
	}
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		switch answer.ErrorCode() {
		case "NoSuchBucket":
			return status, true
		case "NotImplemented":
			return http.StatusNotImplemented, false
		case "ExpiredToken":
			if b.renews {
				return http.StatusServiceUnavailable, false
			}
			return http.StatusUnauthorized, false
		// S3 gives these a 4xx status, although a new attempt cures them.
		case "RequestTimeout", "IncompleteBody", "NoSuchUpload", "InvalidPart", "OperationAborted", "ConditionalRequestConflict":
			return http.StatusServiceUnavailable, false
		}
	}
	return status, false
}

func (*driver) Version(object bucket.SDKValue) store.Version {
	var listed types.Object
	if opened := (s3.GetObjectOutput{}); !object(&listed) && object(&opened) {
		listed.ETag = opened.ETag
	}
	return store.Version(aws.ToString(listed.ETag))
}
