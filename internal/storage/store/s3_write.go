package store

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
)

const (
	// partSize costs no memory, since parts are read straight from the file.
	partSize, maxParts = 32 << 20, 10000
	// PartsAtOnce is how many parts of one file are under way.
	PartsAtOnce = 4
)

var s3Escapes = regexp.MustCompile(`[\x00-\x1f]|\.\./`)

// s3Key escapes a key as gocloud does, which reads it back.
func s3Key(key string) *string {
	return new(s3Escapes.ReplaceAllStringFunc(key, func(match string) string {
		last := len(match) - 1
		return fmt.Sprintf("%s__%#x__", match[:last], match[last])
	}))
}

func (b *s3Bucket) Put(ctx context.Context, key string, content *io.SectionReader, expected Version) error {
	if content.Size() <= partSize {
		return b.expecting(ctx, key, expected, func(ifMatch, ifNoneMatch *string) error {
			_, err := b.client.PutObject(ctx, &s3.PutObjectInput{
				Bucket: &b.name, Key: s3Key(key), Body: io.NewSectionReader(content, 0, content.Size()), ContentLength: new(content.Size()), ContentType: new(contentType),
				ServerSideEncryption: b.encryption, SSEKMSKeyId: b.key, IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
			})
			return err
		})
	}
	return b.inParts(ctx, key, content.Size(), expected, func(ctx context.Context, p part) (*string, error) {
		sent, err := b.client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: &b.name, Key: s3Key(key), UploadId: p.upload, PartNumber: &p.number, Body: io.NewSectionReader(content, p.offset, p.size), ContentLength: &p.size,
		})
		if err != nil {
			return nil, err
		}
		return sent.ETag, nil
	})
}

func (b *s3Bucket) Move(ctx context.Context, from Object, key string) (err error) {
	source := new(httpbinding.EscapePath(b.name+"/"+*s3Key(from.Key), false))
	if from.Size <= partSize {
		_, err = b.client.CopyObject(ctx, &s3.CopyObjectInput{Bucket: &b.name, Key: s3Key(key), CopySource: source, ServerSideEncryption: b.encryption, SSEKMSKeyId: b.key})
		err = b.classify(err, false)
	} else {
		err = b.inParts(ctx, key, from.Size, Whatever, func(ctx context.Context, p part) (*string, error) {
			copied, err := b.client.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
				Bucket: &b.name, Key: s3Key(key), UploadId: p.upload, PartNumber: &p.number,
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
	return b.Delete(ctx, from.Key, Whatever)
}

func (b *s3Bucket) Delete(ctx context.Context, key string, expected Version) error {
	// Many stores ignore a condition on a deletion.
	if err := b.compare(ctx, key, expected); err != nil {
		return ignoreAbsent(err)
	}
	return ignoreAbsent(b.expecting(ctx, key, expected, func(ifMatch, _ *string) error {
		_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: s3Key(key), IfMatch: ifMatch})
		return err
	}))
}

// expecting sends a request with its condition. For a store that takes none, it looks first.
func (b *s3Bucket) expecting(ctx context.Context, key string, expected Version, send func(ifMatch, ifNoneMatch *string) error) error {
	if expected != Whatever && !b.unconditional.Load() {
		ifMatch, ifNoneMatch := new(string(expected)), (*string)(nil)
		if expected == Absent {
			ifMatch, ifNoneMatch = nil, new("*")
		}
		err := send(ifMatch, ifNoneMatch)
		if status, noBucket := b.explain(err); status == http.StatusNotFound && !noBucket {
			return errVanished
		} else if status != http.StatusNotImplemented {
			return b.classify(err, false)
		}
	}
	if err := b.compare(ctx, key, expected); err != nil {
		return err
	}
	err := send(nil, nil)
	if err == nil && expected != Whatever {
		b.unconditional.Store(true)
	}
	return b.classify(err, false)
}

func (b *s3Bucket) compare(ctx context.Context, key string, expected Version) error {
	if expected == Whatever {
		return nil
	}
	found, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: s3Key(key)})
	switch err = b.classify(err, false); {
	case errors.Is(err, fs.ErrNotExist) && expected == Absent:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return errVanished
	case err == nil && Version(aws.ToString(found.ETag)) != expected:
		return retry.Permanent(ErrChanged)
	}
	return err
}

type part struct {
	upload       *string
	number       int32
	offset, size int64
}

// inParts makes an object of parts, for each of which send returns the ETag.
func (b *s3Bucket) inParts(ctx context.Context, key string, total int64, expected Version, send func(context.Context, part) (*string, error)) error {
	upload, err := b.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
		Bucket: &b.name, Key: s3Key(key), ContentType: new(contentType), ServerSideEncryption: b.encryption, SSEKMSKeyId: b.key,
	})
	if err != nil {
		return b.classify(err, true)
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
			return b.classify(err, false)
		})
	}
	// MinIO ignores a condition on the last step.
	if err = cmp.Or(group.Wait(), b.compare(ctx, key, expected)); err == nil {
		err = b.expecting(ctx, key, expected, func(ifMatch, ifNoneMatch *string) error {
			_, err := b.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
				Bucket: &b.name, Key: s3Key(key), UploadId: upload.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
				IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
			})
			return err
		})
	}
	if err != nil {
		// Parts are billed until they are removed. If this fails too, the bucket's lifecycle rules remain.
		tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_, _ = b.client.AbortMultipartUpload(tidying, &s3.AbortMultipartUploadInput{Bucket: &b.name, Key: s3Key(key), UploadId: upload.UploadId})
	}
	return err
}
