package s3

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/bucket"
)

const (
	// partSize costs no memory, since parts are read straight from the file.
	partSize, maxParts = 32 << 20, 10000
	// PartsAtOnce is how many parts of one file are under way.
	PartsAtOnce = 4
	// AbortTimeout is how long an upload that has failed or been cancelled may take to remove its parts.
	AbortTimeout = 5 * time.Second
)

func (b *driver) Put(ctx context.Context, key string, content *io.SectionReader, expected store.Version) error {
	if content.Size() <= bucket.OneRequest {
		return b.expecting(ctx, key, expected, func(c condition) error {
			return b.withMD5IfNeeded(func(option requestOption) error {
				_, err := b.client.PutObject(ctx, &s3.PutObjectInput{
					Bucket: &b.Name, Key: escapeKey(key), Body: io.NewSectionReader(content, 0, content.Size()), ContentLength: new(content.Size()), ContentType: new(bucket.ContentType),
					ServerSideEncryption: b.encryption, SSEKMSKeyId: b.key, IfMatch: c.ifMatch, IfNoneMatch: c.ifNoneMatch,
				}, option)
				return err
			})
		})
	}
	return b.inParts(ctx, key, content.Size(), expected, func(ctx context.Context, p part) (done types.CompletedPart, err error) {
		err = b.withMD5IfNeeded(func(option requestOption) error {
			sent, err := b.client.UploadPart(ctx, &s3.UploadPartInput{
				Bucket: &b.Name, Key: escapeKey(key), UploadId: p.upload, PartNumber: &p.number, Body: io.NewSectionReader(content, p.offset, p.size), ContentLength: &p.size,
			}, option)
			if err == nil {
				done = types.CompletedPart{ETag: sent.ETag, ChecksumCRC32: sent.ChecksumCRC32}
			}
			return err
		})
		return done, err
	})
}

func (b *driver) Move(ctx context.Context, from store.Object, key string) error {
	if err := b.Copy(ctx, from, key); err != nil {
		return err
	}
	return b.Delete(ctx, from.Key, store.Unconditional)
}

func (b *driver) Copy(ctx context.Context, from store.Object, key string) error {
	err := b.sendCopy(ctx, from, key)
	// SeaweedFS calls a source that is missing a wrong argument.
	if retry.IsPermanent(err) && b.compare(ctx, from.Key, store.IfNotExists) == nil {
		return retry.Permanent(fs.ErrNotExist)
	}
	return err
}

func (b *driver) sendCopy(ctx context.Context, from store.Object, key string) error {
	source := new(httpbinding.EscapePath(b.Name+"/"+*escapeKey(from.Key), false))
	if from.Size <= bucket.OneRequest {
		_, err := b.client.CopyObject(ctx, &s3.CopyObjectInput{Bucket: &b.Name, Key: escapeKey(key), CopySource: source, ServerSideEncryption: b.encryption, SSEKMSKeyId: b.key})
		return b.Classify(err, false)
	}
	return b.inParts(ctx, key, from.Size, store.Unconditional, func(ctx context.Context, p part) (types.CompletedPart, error) {
		copied, err := b.client.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
			Bucket: &b.Name, Key: escapeKey(key), UploadId: p.upload, PartNumber: &p.number,
			CopySource: source, CopySourceRange: new(fmt.Sprintf("bytes=%d-%d", p.offset, p.offset+p.size-1)),
		})
		if err != nil {
			return types.CompletedPart{}, err
		}
		retry.Progress(ctx, p.size)
		return types.CompletedPart{ETag: copied.CopyPartResult.ETag, ChecksumCRC32: copied.CopyPartResult.ChecksumCRC32}, nil
	})
}

type part struct {
	upload       *string
	number       int32
	offset, size int64
}

// inParts makes an object of parts, each of which send stores.
func (b *driver) inParts(ctx context.Context, key string, total int64, expected store.Version, send func(context.Context, part) (types.CompletedPart, error)) (err error) {
	upload, err := b.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
		Bucket: &b.Name, Key: escapeKey(key), ContentType: new(bucket.ContentType), ServerSideEncryption: b.encryption, SSEKMSKeyId: b.key,
	})
	if err != nil {
		return b.Classify(err, true)
	}
	defer func() {
		if err != nil {
			b.abort(ctx, key, upload.UploadId)
		}
	}()
	size := max(partSize, total/maxParts+1)
	parts := make([]types.CompletedPart, (total+size-1)/size)
	if err := store.InParallel(ctx, PartsAtOnce, len(parts), func(ctx context.Context, i int) (err error) {
		offset := int64(i) * size
		p := part{upload: upload.UploadId, number: int32(i + 1), offset: offset, size: min(size, total-offset)}
		parts[i], err = send(ctx, p)
		parts[i].PartNumber = &p.number
		// The SDK gives an upload to a directory bucket a checksum, which each part must then repeat. No other upload takes one.
		if upload.ChecksumAlgorithm == "" {
			parts[i].ChecksumCRC32 = nil
		}
		return b.Classify(err, false)
	}); err != nil {
		return err
	}
	// MinIO ignores a condition on the last step.
	if err := b.compare(ctx, key, expected); err != nil {
		return err
	}
	return b.expecting(ctx, key, expected, func(c condition) error {
		_, err := b.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &b.Name, Key: escapeKey(key), UploadId: upload.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
			IfMatch: c.ifMatch, IfNoneMatch: c.ifNoneMatch,
		})
		return err
	})
}

// abort removes an upload's parts, which are billed until then. If this fails too, the bucket's lifecycle rules remain.
func (b *driver) abort(ctx context.Context, key string, upload *string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), AbortTimeout)
	defer cancel()
	_, _ = b.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &b.Name, Key: escapeKey(key), UploadId: upload})
}
