package s3

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

// condition has the headers If-Match and If-None-Match, each of which may be absent.
type condition struct{ ifMatch, ifNoneMatch *string }

// expecting sends a request with its condition.
func (b *driver) expecting(ctx context.Context, key string, expected store.Version, send func(condition) error) error {
	switch expected {
	case store.Unconditional:
		return b.Classify(send(condition{}), false)
	case store.IfNotExists:
		return b.classifyConditional(send(condition{ifNoneMatch: new("*")}))
	}
	// Older versions of Ceph, and so DigitalOcean Spaces, never match an ETag that has its quotes.
	forms := []string{string(expected), strings.Trim(string(expected), `"`)}
	if b.needsBareETags.Load() {
		forms = forms[1:]
	}
	for _, etag := range forms {
		err := b.classifyConditional(send(condition{ifMatch: &etag}))
		if err == nil && etag != string(expected) {
			b.needsBareETags.Store(true)
		}
		if !errors.Is(err, store.ErrChanged) {
			return err
		}
		if err := b.compare(ctx, key, expected); err != nil {
			return err
		}
	}
	return store.ErrNoConditions
}

func (b *driver) classifyConditional(err error) error {
	if status, noBucket := b.Explain(err); status == http.StatusNotFound && !noBucket {
		return store.ErrVanished
	}
	if b.refusesCondition(err) {
		return store.ErrNoConditions
	}
	return b.Classify(err, false)
}

// compare looks whether an object has the version expected.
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
	case err == nil && versionOf(found.ETag) != expected:
		return retry.Permanent(store.ErrChanged)
	}
	return err
}
