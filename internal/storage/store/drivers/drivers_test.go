package drivers_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/bucket"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

func put(t *testing.T, s store.Store, key string, data []byte) error {
	return s.Put(t.Context(), key, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), store.Unconditional)
}

func get(t *testing.T, s store.Store, key string) (string, store.Version) {
	t.Helper()
	r, err := s.Get(t.Context(), key, store.Span{})
	if errors.Is(err, fs.ErrNotExist) {
		return "", store.IfNotExists
	} else if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	data, _ := io.ReadAll(r)
	return string(data), r.Version
}

func TestABucketInAnotherRegionIsFound(t *testing.T) {
	t.Setenv("MINIO_SITE_REGION", "eu-north-1")
	minio := servers.S3(t, "127.0.0.1")
	minio.Env["AWS_REGION"] = "us-west-2"
	s := minio.Open(t)
	if err := put(t, s, "key", []byte("found")); err != nil {
		t.Fatal(err)
	}
	if got, _ := get(t, s, "key"); got != "found" {
		t.Errorf("got %q", got)
	}
}

func TestDataLakeFoldersAreListedAsFolders(t *testing.T) {
	azurite := servers.Azure(t, "127.0.0.1")
	api, err := azblob.NewClientFromConnectionString(azurite.Env["AZURE_STORAGE_CONNECTION_STRING"], nil)
	for key, metadata := range map[string]map[string]*string{"m/folder": {"hdi_isfolder": new("true")}, "m/zero": nil} {
		if err == nil {
			_, err = api.UploadBuffer(t.Context(), servers.Bucket, key, nil, &azblob.UploadBufferOptions{Metadata: metadata})
		}
	}
	listed, listErr := store.WithRetry(azurite.Open(t), 0).List(t.Context(), "m/")
	want := []store.Object{{Key: "m/folder/"}, {Key: "m/zero"}}
	if diff := cmp.Diff(want, listed, cmpopts.IgnoreFields(store.Object{}, "Version")); err != nil || listErr != nil || diff != "" {
		t.Error(err, listErr, diff)
	}
}

func TestAFullPieceCostsOneRequest(t *testing.T) {
	for _, start := range []func(testing.TB, string) *servers.Store{servers.S3, servers.GCS, servers.Azure} {
		var requests atomic.Int64
		counted := start(t, "127.0.0.1").Behind(t, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			requests.Add(1)
			store.ServeHTTP(w, r)
		})
		s := counted.Open(t)
		requests.Store(0)
		if err := put(t, s, "piece", make([]byte, protocol.MaxPieceSize)); err != nil || requests.Load() != 1 {
			t.Errorf("%s: %d requests, %v", counted.Scheme, requests.Load(), err)
		}
	}
}

func TestOnS3(t *testing.T) {
	minio := servers.S3(t, "127.0.0.1")

	t.Run("a thousand objects are deleted in one request", func(t *testing.T) {
		var requests atomic.Int64
		s := minio.Behind(t, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			requests.Add(1)
			store.ServeHTTP(w, r)
		}).Open(t)
		requests.Store(0)
		expect.Error(t, store.WithRetry(s, 0).DeleteAll(t.Context(), names("batch/", 2*store.BatchSize)), "")
		expect.Equal(t, requests.Load(), 2)
	})

	t.Run("a store that refuses path style gets the parameter named", func(t *testing.T) {
		s := minio.Behind(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			servers.Refuse(w, r, http.StatusForbidden, "PathStyleRequestNotAllowed", "")
		}).Open(t)
		err := put(t, s, "key", nil)
		if !strings.Contains(fmt.Sprint(err), "add ?use_path_style=false to the URL") || errors.Is(err, store.ErrRefused) {
			t.Error(err)
		}
	})

	t.Run("a listing that never gets past a page ends", func(t *testing.T) {
		s := minio.Behind(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			fmt.Fprint(w, "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>same</NextContinuationToken></ListBucketResult>")
		}).Open(t)
		_, err := store.WithRetry(s, time.Minute).List(t.Context(), "a/")
		expect.Error(t, err, bucket.ErrEndlessListing.Error())
	})

	t.Run("a page with no token for the next is not taken for the last", func(t *testing.T) {
		s := store.WithRetry(minio.Behind(t, servers.EditsListings(`<NextContinuationToken>.*</NextContinuationToken>`, servers.GivesShortPages)).Open(t), time.Minute)
		for _, key := range names("paged/", 3) {
			expect.Error(t, s.PutBytes(t.Context(), key, nil, store.Unconditional), "")
		}
		_, err := s.List(t.Context(), "paged/")
		expect.Error(t, err, bucket.ErrEndlessListing.Error())
	})

	t.Run("a late listing is found by the probe", func(t *testing.T) {
		var guard store.Guard
		s := minio.Behind(t, servers.EditsListings(`<Contents>.*</Contents>`, servers.NoQuirk)).Open(t)
		expect.Must(guard.Probe(t.Context(), store.WithRetry(s, 0), "late/probe"))
		if warnings := guard.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], "cannot promise that a reader gets the newest") {
			t.Error(warnings)
		}
	})

	t.Run("the probe does not blame the store for an earlier write that lands late", func(t *testing.T) {
		var guard store.Guard
		var landing sync.Once
		direct := minio.Open(t)
		s := minio.Behind(t, func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
			if r.Header.Get("If-Match") != "" {
				landing.Do(func() { expect.Error(t, put(t, direct, "slow/probe", []byte("earlier")), "") })
			}
			sound.ServeHTTP(w, r)
		}).Open(t)
		expect.Must(guard.Probe(t.Context(), store.WithRetry(s, 0), "slow/probe"))
		expect.Equal(t, guard.Warnings(), nil)
	})

	t.Run("an upload that is cancelled leaves no parts", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		s := minio.Behind(t, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			store.ServeHTTP(w, r)
			if r.URL.Query().Has("partNumber") {
				cancel()
			}
		}).Open(t)
		data := make([]byte, 2*bucket.OneRequest+1)
		err := s.Put(ctx, "cancelled", io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), store.Unconditional)
		expect.Equal(t, errors.Is(err, context.Canceled), true)
		left := expect.Must(minio.S3API().ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: new(servers.Bucket), Prefix: new("cancelled")}))
		expect.Equal(t, len(left.Uploads), 0)
	})
}
