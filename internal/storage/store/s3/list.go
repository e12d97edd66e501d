package s3

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/bucket"
)

var (
	unsafeInKeys = regexp.MustCompile(`[\x00-\x1f]|\.\./`)
	escaped      = regexp.MustCompile(`__0x[0-9a-f]{1,2}__`)
)

func escapeKey(key string) *string { return new(bucket.EscapeKey(key, unsafeInKeys)) }

func unescapeKey(key string) string {
	return escaped.ReplaceAllStringFunc(key, func(match string) string {
		code, _ := strconv.ParseUint(strings.Trim(match, "_"), 0, 8) // the pattern has checked it
		return string(rune(code))
	})
}

func (b *driver) Scan(ctx context.Context, prefix string, visit func(store.Object)) error {
	prefix = *escapeKey(prefix)
	folder := prefix[:strings.LastIndexByte(prefix, '/')+1]
	if folder == prefix || !b.listsOnlyFolders.Load() {
		_, err := b.list(ctx, s3.ListObjectsV2Input{Prefix: &prefix}, prefix, visit)
		// A directory bucket lists only a prefix that ends in a slash.
		if status, _ := b.Explain(err); status != http.StatusBadRequest || folder == prefix {
			return b.Classify(err, true)
		}
	}
	below, err := b.list(ctx, s3.ListObjectsV2Input{Prefix: &folder, Delimiter: new("/")}, prefix, visit)
	for i := 0; i < len(below) && err == nil; i++ {
		_, err = b.list(ctx, s3.ListObjectsV2Input{Prefix: &below[i]}, prefix, visit)
	}
	if err == nil {
		b.listsOnlyFolders.Store(true)
	}
	return b.Classify(err, true)
}

// maxEmptyPages is far more than a bucket gives whose deleted objects have left markers.
const maxEmptyPages = 10_000

// list visits the objects of every page that have a prefix, and returns the folders that have it. A page may be short, or empty.
func (b *driver) list(ctx context.Context, request s3.ListObjectsV2Input, prefix string, visit func(store.Object)) (folders []string, err error) {
	request.Bucket = &b.Name
	for emptyPages := 0; emptyPages < maxEmptyPages; emptyPages++ {
		page, err := b.client.ListObjectsV2(ctx, &request)
		if err != nil {
			return nil, err
		}
		for _, o := range page.Contents {
			if key := aws.ToString(o.Key); strings.HasPrefix(key, prefix) {
				visit(store.Object{Key: unescapeKey(key), Size: aws.ToInt64(o.Size), Version: versionOf(o.ETag)})
			}
			emptyPages = 0
		}
		for _, common := range page.CommonPrefixes {
			if folder := aws.ToString(common.Prefix); strings.HasPrefix(folder, prefix) {
				folders = append(folders, folder)
			}
		}
		retry.Progress(ctx, int64(len(page.Contents)+1))
		switch token := aws.ToString(page.NextContinuationToken); {
		case token == "" && !aws.ToBool(page.IsTruncated):
			return folders, nil
		case token != "" && token != aws.ToString(request.ContinuationToken):
			request.ContinuationToken = &token
		// To go on after the last key would miss objects in silence, since not all stores list in order.
		default:
			return nil, bucket.ErrEndlessListing
		}
	}
	return nil, bucket.ErrEndlessListing
}
