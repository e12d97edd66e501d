package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/s3blob" // s3://
	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/retry"
)

const (
	// partSize costs no memory, since parts are read straight from the file.
	partSize, maxParts = 32 << 20, 10000
	// PartsAtOnce is how many parts of one file are under way.
	PartsAtOnce = 4
)

// s3Bucket uploads with the SDK's own calls, because gocloud's uploader holds 60 MiB for each large file.
type s3Bucket struct {
	bucket
	client     *s3.Client
	encryption types.ServerSideEncryption
	key        *string
	// renews says that the SDK gets new credentials when its own expire.
	renews bool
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
	at.Path, at.Query = "", parameters.Encode()
	opened, err := blob.OpenBucket(ctx, at.String())
	if err != nil {
		return nil, unopened(err)
	}

	b := &s3Bucket{bucket: bucket{Bucket: opened, name: at.Bucket, chunk: func(int64) int64 { return 0 }}}
	b.explain = b.explainS3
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

func (b *s3Bucket) explainS3(err error) (status int, noBucket bool) {
	if answer, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		status = answer.HTTPStatusCode()
	}
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		switch answer.ErrorCode() {
		case "NoSuchBucket":
			return status, true
		case "ExpiredToken":
			if b.renews {
				return http.StatusServiceUnavailable, false
			}
			return http.StatusUnauthorized, false
		// These blame the request, and yet a new attempt cures them.
		case "RequestTimeout", "IncompleteBody", "NoSuchUpload", "InvalidPart", "OperationAborted":
			return http.StatusServiceUnavailable, false
		}
	}
	return status, false
}

func (b *s3Bucket) Put(ctx context.Context, key string, content *io.SectionReader) error {
	// gocloud escapes such keys, and must read them back.
	if strings.Contains(key, "../") || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' }) {
		return b.bucket.Put(ctx, key, content)
	}
	if content.Size() > partSize {
		return b.classify(b.putParts(ctx, key, content), true)
	}
	_, err := b.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: &b.name, Key: &key, Body: content, ContentLength: new(content.Size()), ContentType: new(contentType),
		ServerSideEncryption: b.encryption, SSEKMSKeyId: b.key,
	})
	return b.classify(err, true)
}

func (b *s3Bucket) putParts(ctx context.Context, key string, content *io.SectionReader) error {
	upload, err := b.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
		Bucket: &b.name, Key: &key, ContentType: new(contentType), ServerSideEncryption: b.encryption, SSEKMSKeyId: b.key,
	})
	if err != nil {
		return err
	}
	size := max(partSize, content.Size()/maxParts+1)
	parts := make([]types.CompletedPart, (content.Size()+size-1)/size)
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(PartsAtOnce)
	for i := range parts {
		group.Go(func() error {
			offset, number := int64(i)*size, int32(i+1)
			part := io.NewSectionReader(content, offset, min(size, content.Size()-offset))
			sent, err := b.client.UploadPart(sending, &s3.UploadPartInput{
				Bucket: &b.name, Key: &key, UploadId: upload.UploadId, PartNumber: &number, Body: part, ContentLength: new(part.Size()),
			})
			if err == nil {
				parts[i] = types.CompletedPart{PartNumber: &number, ETag: sent.ETag}
			}
			return err
		})
	}
	if err = group.Wait(); err == nil {
		_, err = b.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &b.name, Key: &key, UploadId: upload.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
	}
	if err != nil {
		// Parts are billed until they are removed. If this fails too, the bucket's lifecycle rules remain.
		tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_, _ = b.client.AbortMultipartUpload(tidying, &s3.AbortMultipartUploadInput{Bucket: &b.name, Key: &key, UploadId: upload.UploadId})
	}
	return err
}
