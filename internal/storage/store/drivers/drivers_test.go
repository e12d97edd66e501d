package drivers_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/servers"
)

func put(t *testing.T, s store.Store, key string, data []byte, expected store.Version) error {
	return s.Put(t.Context(), key, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), expected)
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

func TestOfTwoWritersOneWins(t *testing.T) {
	servers.EachStore(t, testConditions)
	t.Run("an S3 that takes no conditions", func(t *testing.T) {
		minio := servers.S3(t, "127.0.0.1")
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: minio.Address})
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("If-Match")+r.Header.Get("If-None-Match") != "" {
				w.WriteHeader(http.StatusNotImplemented)
				return
			}
			proxy.ServeHTTP(w, r)
		}))
		defer front.Close()
		minio.Env["AWS_ENDPOINT_URL"] = front.URL
		testConditions(t, minio.Open(t))
	})
}

func testConditions(t *testing.T, s store.Store) {
	// The large one is sent, and on S3 copied, in parts.
	for _, padding := range []int{0, 33 << 20} {
		key := fmt.Sprint("a../b c+\n/", padding)
		content := func(word string) []byte { return append([]byte(word), make([]byte, padding)...) }
		step := func(what string, err, wantErr error, want string) store.Version {
			t.Helper()
			got, version := get(t, s, key)
			got = strings.TrimRight(got, "\x00")
			if !errors.Is(err, wantErr) || got != want {
				t.Fatalf("%s, with %d bytes more: got %q and %v, want %q and %v", what, padding, got, err, want, wantErr)
			}
			return version
		}
		first := step("creating", put(t, s, key, content("one"), store.IfNotExists), nil, "one")
		step("creating again", put(t, s, key, content("two"), store.IfNotExists), store.ErrChanged, "one")
		second := step("replacing", put(t, s, key, content("two"), first), nil, "two")
		step("replacing again", put(t, s, key, content("three"), first), store.ErrChanged, "two")
		listed, err := s.List(t.Context(), key)
		if diff := cmp.Diff([]store.Object{{Key: key, Size: int64(3 + padding), Version: second}}, listed); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
		// The emulator of Cloud Storage ignores a condition on a deletion.
		if !strings.HasSuffix(t.Name(), "/gs") {
			step("deleting another version", s.Delete(t.Context(), key, first), store.ErrChanged, "two")
		}

		from := store.Object{Key: "a../staged +%", Size: int64(4 + padding)}
		last := step("moving", errors.Join(put(t, s, from.Key, content("four"), store.Unconditional), s.Move(t.Context(), from, key)), nil, "four")
		step("moving again", s.Move(t.Context(), from, key), fs.ErrNotExist, "four")
		step("deleting", s.Delete(t.Context(), key, last), nil, "")
		step("deleting again", s.Delete(t.Context(), key, store.Unconditional), nil, "")
	}
}

func TestABucketInAnotherRegionIsFound(t *testing.T) {
	t.Setenv("MINIO_SITE_REGION", "eu-north-1")
	minio := servers.S3(t, "127.0.0.1")
	minio.Env["AWS_REGION"] = "us-west-2"
	s := minio.Open(t)
	if err := put(t, s, "key", []byte("found"), store.Unconditional); err != nil {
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
	listed, listErr := azurite.Open(t).List(t.Context(), "m/")
	want := []store.Object{{Key: "m/folder/"}, {Key: "m/zero"}}
	if diff := cmp.Diff(want, listed, cmpopts.IgnoreFields(store.Object{}, "Version")); err != nil || listErr != nil || diff != "" {
		t.Error(err, listErr, diff)
	}
}
