package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/storage/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/bucket"
)

const (
	// partSize costs no memory, since parts are read straight from the file.
	partSize, maxParts = 32 << 20, 10000
	// PartsAtOnce is how many parts of one file are under way.
	PartsAtOnce = 4
)

var escapes = regexp.MustCompile(`[\x00-\x1f]|\.\./`)

// escapeKey escapes a key as gocloud does, which reads it back.
func escapeKey(key string) *string {
	return new(escapes.ReplaceAllStringFunc(key, func(match string) string {
		last := len(match) - 1
		return fmt.Sprintf("%s__%#x__", match[:last], match[last])
	}))
}

func (b *driver) Put(ctx context.Context, key string, content *io.SectionReader, expected store.Version) error {
	if content.Size() <= partSize {
		return b.expecting(ctx, key, expected, func(ifMatch, ifNoneMatch *string) error {
			_, err := b.client.PutObject(ctx, &s3.PutObjectInput{
				Bucket: &b.Name, Key: escapeKey(key), Body: io.NewSectionReader(content, 0, content.Size()), ContentLength: new(content.Size()), ContentType: new(bucket.ContentType),
				ServerSideEncryption: b.encryption, SSEKMSKeyId: b.key, IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
			})
			return err
		})
	}
	return b.inParts(ctx, key, content.Size(), expected, func(ctx context.Context, p part) (*string, error) {
		sent, err := b.client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: &b.Name, Key: escapeKey(key), UploadId: p.upload, PartNumber: &p.number, Body: io.NewSectionReader(content, p.offset, p.size), ContentLength: &p.size,
		})
		if err != nil {
			return nil, err
		}
		return sent.ETag, nil
	})
}

func (b *driver) Move(ctx context.Context, from store.Object, key string) (err error) {
	source := new(httpbinding.EscapePath(b.Name+"/"+*escapeKey(from.Key), false))
	if from.Size <= partSize {
		_, err = b.client.CopyObject(ctx, &s3.CopyObjectInput{Bucket: &b.Name, Key: escapeKey(key), CopySource: source, ServerSideEncryption: b.encryption, SSEKMSKeyId: b.key})
		err = b.Classify(err, false)
	} else {
		err = b.inParts(ctx, key, from.Size, store.Unconditional, func(ctx context.Context, p part) (*string, error) {
			copied, err := b.client.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
				Bucket: &b.Name, Key: escapeKey(key), UploadId: p.upload, PartNumber: &p.number,
				CopySource: source, CopySourceRange: new(fmt.Sprintf("bytes=%d-%d", p.offset, p.offset+p.size-1)),
			})
			if err != nil {
				return nil, err
			}
			retry.Progress(ctx, p.size)
			return copied.CopyPartResult.ETag, nil
		})
	}
	if err != nil {
		return err
	}
	return b.Delete(ctx, from.Key, store.Unconditional)
}

func (b *driver) Delete(ctx context.Context, key string, expected store.Version) error {
	// Many stores ignore a condition on a deletion.
	if err := b.compare(ctx, key, expected); err != nil {
		return bucket.IgnoreAbsent(err)
	}
	return bucket.IgnoreAbsent(b.expecting(ctx, key, expected, func(ifMatch, _ *string) error {
		_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.Name, Key: escapeKey(key), IfMatch: ifMatch})
		return err
	}))
}

// expecting sends a request with its condition. For a store that takes none, it looks first.
func (b *driver) expecting(ctx context.Context, key string, expected store.Version, send func(ifMatch, ifNoneMatch *string) error) error {
	if expected != store.Unconditional && !b.unconditional.Load() {
		ifMatch := new(string(expected))
		ifNoneMatch := (*string)(nil)
		if expected == store.IfNotExists {
			ifMatch = nil
			ifNoneMatch = new("*")
		}
		err := send(ifMatch, ifNoneMatch)
		if status, noBucket := b.Explain(err); status == http.StatusNotFound && !noBucket {
			return store.ErrVanished
		} else if status != http.StatusNotImplemented {
			return b.Classify(err, false)
		}
	}
	if err := b.compare(ctx, key, expected); err != nil {
		return err
	}
	err := send(nil, nil)
	if err == nil && expected != store.Unconditional {
		b.unconditional.Store(true)
	}
	return b.Classify(err, false)
}

func (b *driver) compare(ctx context.Context, key string, expected store.Version) error {
	if expected == store.Unconditional {
		return nil
	}
	found, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.Name, Key: escapeKey(key)})
	err = b.Classify(err, false)
	switch {
	case errors.Is(err, fs.ErrNotExist) && expected == store.IfNotExists:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return store.ErrVanished
	case err == nil && store.Version(aws.ToString(found.ETag)) != expected:
		return retry.Permanent(store.ErrChanged)
	}
	return err
}

type part struct {
	upload       *string
	number       int32
	offset, size int64
}

// inParts makes an object of parts, for each of which send returns the ETag.
func (b *driver) inParts(ctx context.Context, key string, total int64, expected store.Version, send func(context.Context, part) (*string, error)) error {
	upload, err := b.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
		Bucket: &b.Name, Key: escapeKey(key), ContentType: new(bucket.ContentType), ServerSideEncryption: b.encryption, SSEKMSKeyId: b.key,
	})
	if err != nil {
		return b.Classify(err, true)
	}
	size := max(partSize, total/maxParts+1)
	parts := make([]types.CompletedPart, (total+size-1)/size)
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(PartsAtOnce)
	for i := range parts {
		group.Go(func() (err error) {
			offset := int64(i) * size
			p := part{upload: upload.UploadId, number: int32(i + 1), offset: offset, size: min(size, total-offset)}
			parts[i].PartNumber = &p.number
			parts[i].ETag, err = send(sending, p)
			return b.Classify(err, false)
		})
	}
	// MinIO ignores a condition on the last step.
	err = cmp.Or(group.Wait(), b.compare(ctx, key, expected))
	if err == nil {
		err = b.expecting(ctx, key, expected, func(ifMatch, ifNoneMatch *string) error {
			_, err := b.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
				Bucket: &b.Name, Key: escapeKey(key), UploadId: upload.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
				IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
			})
			return err
		})
	}
	if err != nil {
		// Parts are billed until they are removed. If this fails too, the bucket's lifecycle rules remain.
		tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_, _ = b.client.AbortMultipartUpload(tidying, &s3.AbortMultipartUploadInput{Bucket: &b.Name, Key: escapeKey(key), UploadId: upload.UploadId})
	}
	return err
}
