// Package gcs is the driver for Google Cloud Storage.
package gcs

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strconv"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	"cloud.google.com/go/storage"
	"gocloud.dev/blob/gcsblob"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/bucket"
)

// Open makes its own client, because gocloud's opener keeps the first credentials for ever.
func Open(ctx context.Context, at location.Location) (store.Store, error) {
	identity, err := findIdentity(ctx, at)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	bucket.Tune(transport)
	web, err := httptransport.NewClient(&httptransport.Options{Credentials: identity, DisableAuthentication: identity == nil, BaseRoundTripper: transport, DisableTelemetry: true})
	if err != nil {
		return nil, bucket.OpenError(err)
	}
	client, err := storage.NewClient(ctx, option.WithHTTPClient(web))
	if err != nil {
		return nil, bucket.OpenError(err)
	}
	// The SDK would otherwise retry for ever, and in silence.
	client.SetRetry(storage.WithMaxAttempts(2))
	opened, err := gcsblob.OpenBucket(ctx, nil, at.Bucket, &gcsblob.Options{Client: client})
	if err != nil {
		return nil, bucket.OpenError(err)
	}
	return &bucket.ReadWriter{
		Reader:     bucket.Reader{Bucket: opened, Name: at.Bucket, Dialect: dialect{}},
		Require:    requireGeneration,
		BufferSize: bufferSize,
	}, nil
}

func bufferSize(size int64) int64 {
	const unbuffered, chunk = -1, 4 << 20
	if size <= bucket.OneRequest {
		return unbuffered
	}
	return chunk
}

// findIdentity returns nil if none is needed.
func findIdentity(ctx context.Context, at location.Location) (*auth.Credentials, error) {
	if anonymous, _ := strconv.ParseBool(at.Parameters().Get("anonymous")); anonymous || os.Getenv("STORAGE_EMULATOR_HOST") != "" {
		return nil, nil
	}
	var found *auth.Credentials
	err := bucket.AwaitCredentials(ctx, "a service account's key.json", func(attempt retry.Attempt) (err error) {
		found, err = credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{"https://www.googleapis.com/auth/cloud-platform"}})
		if err != nil {
			return retry.Permanent(err)
		}
		_, err = found.Token(attempt)
		status, _ := dialect{}.Explain(err)
		return retry.ForStatus(status, err)
	})
	return found, err
}

type dialect struct{}

func (dialect) Version(object bucket.SDKValue) store.Version {
	var listed storage.ObjectAttrs
	if opened := (*storage.Reader)(nil); !object(&listed) && object(&opened) {
		listed.Generation = opened.Attrs.Generation
	}
	return store.Version(strconv.FormatInt(listed.Generation, 10))
}

func requireGeneration(request bucket.SDKValue, expected store.Version) {
	generation, _ := strconv.ParseInt(string(expected), 10, 64) // Version wrote it
	if object := (**storage.ObjectHandle)(nil); request(&object) {
		*object = (*object).If(storage.Conditions{GenerationMatch: generation})
	}
}

func (dialect) Explain(err error) (status int, noBucket bool) {
	if answer, ok := errors.AsType[*googleapi.Error](err); ok {
		status = answer.Code
	}
	// The issuer of tokens answers 400 for a key that has been revoked.
	if answer, ok := errors.AsType[*auth.Error](err); ok && answer.Response != nil && answer.Response.StatusCode == http.StatusBadRequest {
		status = http.StatusUnauthorized
	}
	return status, errors.Is(err, storage.ErrBucketNotExist)
}
