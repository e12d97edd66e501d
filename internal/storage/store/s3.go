package store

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
)

// s3Bucket writes with the SDK's own calls, because gocloud's uploader holds 60 MiB for each large file.
type s3Bucket struct {
	bucket
	client     *s3.Client
	encryption types.ServerSideEncryption
	key        *string
	// renews says that the SDK gets new credentials when its own expire.
	renews bool
	// unconditional is set once the store has turned out not to take conditions.
	unconditional atomic.Bool
}

func openS3(ctx context.Context, at location.Location) (Store, error) {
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
func (b *s3Bucket) region(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	found, err := b.client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &b.name})
	if answer, ok := errors.AsType[*awshttp.ResponseError](err); ok && answer.Response != nil && answer.Response.Response != nil {
		return answer.Response.Header.Get("X-Amz-Bucket-Region")
	} else if err != nil {
		return ""
	}
	return aws.ToString(found.BucketRegion)
}

func openRegion(ctx context.Context, at location.Location, parameters url.Values) (*s3Bucket, error) {
	at.Path, at.Query = "", parameters.Encode()
	opened, err := blob.OpenBucket(ctx, at.String())
	if err != nil {
		return nil, unopened(err)
	}

	b := &s3Bucket{bucket: bucket{Bucket: opened, name: at.Bucket}}
	b.dialect = b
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

func (b *s3Bucket) check(ctx context.Context) error {
	options := b.client.Options()
	if options.Region == "" {
		return retry.Permanent(errors.New("no region is known; add ?region=… to the URL, or AWS_REGION to the credentials"))
	}
	if options.Credentials == nil || aws.IsCredentialsProvider(options.Credentials, aws.AnonymousCredentials{}) {
		return nil
	}
	return awaitCredentials(ctx, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", func(attempt retry.Attempt) error {
		found, err := options.Credentials.Retrieve(attempt)
		b.renews = found.CanExpire
		return err
	})
}

func (b *s3Bucket) explain(err error) (status int, noBucket bool) {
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

func (*s3Bucket) version(object sdkValue) Version {
	var listed types.Object
	if opened := (s3.GetObjectOutput{}); !object(&listed) && object(&opened) {
		listed.ETag = opened.ETag
	}
	return Version(aws.ToString(listed.ETag))
}
