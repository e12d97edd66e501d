// Package s3 is the driver for Amazon S3 and the stores that speak its protocol.
package s3

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/retry"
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

	// Each of these is set once the store has refused the usual form of a request.
	needsBareETags, needsMD5, listsOnlyFolders, deletesSingly atomic.Bool
}

// Open opens a bucket in the region where it is.
func Open(ctx context.Context, at location.Location) (store.Store, error) {
	parameters := at.Parameters()
	chosenRegion := cmp.Or(parameters.Get("region"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
	orElse := func(name, value string) { parameters.Set(name, cmp.Or(parameters.Get(name), value)) }
	// What other makers' stores have in common: no bucket in the host name, no regions and no trailing checksums.
	endpoint := cmp.Or(parameters.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	if endpoint != "" {
		orElse("use_path_style", strconv.FormatBool(!refusesPathStyle.MatchString(endpoint) && !directoryBucket.MatchString(at.Bucket)))
		orElse("region", cmp.Or(chosenRegion, "us-east-1"))
	}
	orElse("request_checksum_calculation", "when_required")
	parameters.Set("response_checksum_validation", "when_required")
	b, err := openRegion(ctx, at, parameters)
	if err != nil {
		return nil, err
	}
	// Some stores report a place that is no region to sign for, as Cloudflare R2 does, so only a refusal overrules the user.
	region, refused := b.findRegion(ctx)
	if !refused || region == "" || region == b.client.Options().Region {
		return b, nil
	}
	parameters.Set("region", region)
	there, err := openRegion(ctx, at, parameters)
	if err != nil || endpoint == "" || chosenRegion == "" {
		return there, err
	}
	if _, refused := there.findRegion(ctx); refused {
		return b, nil
	}
	return there, nil
}

var (
	// refusesPathStyle matches the endpoints of CoreWeave and Alibaba Cloud.
	refusesPathStyle = regexp.MustCompile(`(?i)[/.](cwobject\.com|cwlota\.com|aliyuncs\.com)(:\d+)?/?$`)
	directoryBucket  = regexp.MustCompile(`--xa?-s3$`)
)

// findRegion returns where the store says that the bucket is, if it has refused a request for it.
func (b *driver) findRegion(ctx context.Context) (region string, refused bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := b.client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &b.Name})
	if answer, ok := errors.AsType[*awshttp.ResponseError](err); ok && answer.Response != nil && answer.Response.Response != nil {
		return answer.Response.Header.Get("X-Amz-Bucket-Region"), true
	}
	return "", false
}

func openRegion(ctx context.Context, at location.Location, parameters url.Values) (*driver, error) {
	at.Path = ""
	at.Query = parameters.Encode()
	// gocloud reads the URL's parameters, and then gets a client with our own additions.
	configured, err := blob.OpenBucket(ctx, at.String())
	if err != nil {
		return nil, bucket.OpenError(err)
	}
	defer configured.Close()
	b := &driver{}
	configured.As(&b.client)
	b.client = s3.New(b.client.Options(), tune)
	opened, err := s3blob.OpenBucket(ctx, b.client, at.Bucket, nil)
	if err != nil {
		return nil, bucket.OpenError(err)
	}
	b.Reader = bucket.Reader{Bucket: opened, Name: at.Bucket, Dialect: b}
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

func (*driver) Version(object bucket.SDKValue) store.Version {
	var opened s3.GetObjectOutput
	object(&opened)
	return versionOf(opened.ETag)
}

// versionOf always has the quotes, which some stores leave out of a listing.
func versionOf(etag *string) store.Version {
	return store.Version(`"` + strings.Trim(aws.ToString(etag), `"`) + `"`)
}
