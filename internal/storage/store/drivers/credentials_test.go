package drivers

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/util/keyutil"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

// cloud is a server that lists an empty bucket for the holder of one key.
// The emulators will not do: they cannot revoke a key, and that of Cloud Storage asks for none.
type cloud struct {
	*httptest.Server
	key atomic.Value
}

func newCloud(t *testing.T, start func(http.Handler) *httptest.Server, emptyList string) *cloud {
	t.Helper()
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
	// Whoever runs the test may have credentials of their own.
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AZURE_TENANT_ID", "AZURE_STORAGE_KEY", "AZURE_STORAGE_CONNECTION_STRING"} {
		t.Setenv(name, "")
	}
	c := &cloud{}
	c.Server = start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := c.key.Load().(string)
		switch {
		case r.URL.Path == "/token/"+key:
			fmt.Fprintf(w, `{"access_token": %q, "expires_in": 3600}`, key)
		case strings.HasPrefix(r.URL.Path, "/token/"):
			http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		case r.Header.Get("X-Amz-Security-Token") == "expired":
			http.Error(w, "<Error><Code>ExpiredToken</Code></Error>", http.StatusBadRequest)
		case strings.Contains(r.Header.Get("Authorization")+r.URL.RawQuery, key):
			fmt.Fprint(w, emptyList)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(c.Close)
	t.Setenv("GCE_METADATA_HOST", c.Listener.Addr().String())
	return c
}

func amazon(t *testing.T) (c *cloud, url string, hold func(key string)) {
	t.Helper()
	c = newCloud(t, httptest.NewServer, "<ListBucketResult/>")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	return c, "s3://results?endpoint=" + c.URL, func(key string) { t.Setenv("AWS_ACCESS_KEY_ID", key) }
}

func microsoft(t *testing.T) (c *cloud, url string, hold func(key string)) {
	t.Helper()
	c = newCloud(t, httptest.NewServer, "<EnumerationResults><Blobs/></EnumerationResults>")
	url = "azblob://results?storage_account=tester&protocol=http&localemu=true&domain=" + c.Listener.Addr().String()
	return c, url, func(key string) { t.Setenv("AZURE_STORAGE_SAS_TOKEN", "sig="+key) }
}

// google has no setting for its address, so every connection is led to the server.
func google(t *testing.T) (c *cloud, url string, hold func(key string)) {
	t.Helper()
	c = newCloud(t, httptest.NewTLSServer, "{}")
	usual, transport := http.DefaultTransport, c.Client().Transport.(*http.Transport)
	transport.TLSClientConfig.ServerName = "example.com"
	transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, c.Listener.Addr().String())
	}
	http.DefaultTransport = transport
	t.Cleanup(func() { http.DefaultTransport = usual })

	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	text, _ := keyutil.MarshalPrivateKeyToPEM(private)
	file := filepath.Join(t.TempDir(), "key.json")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	return c, "gs://results", func(key string) {
		account := map[string]string{"type": "service_account", "client_email": "saver@example.com", "private_key": string(text), "token_uri": c.URL + "/token/" + key}
		if err := os.WriteFile(file, []byte(protocol.Encode(account)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func list(ctx context.Context, url string) error {
	at, err := location.Parse(url)
	if err != nil {
		return err
	}
	opened, err := Open(ctx, at)
	if err != nil {
		return err
	}
	defer opened.Close()
	_, err = store.WithRetry(opened, 0).List(ctx, "")
	return err
}

func TestARevokedKeyIsNamedAndItsSuccessorIsUsed(t *testing.T) {
	for name, start := range map[string]func(*testing.T) (*cloud, string, func(string)){"s3": amazon, "azblob": microsoft, "gs": google} {
		t.Run(name, func(t *testing.T) {
			c, url, hold := start(t)
			c.key.Store("first")
			hold("first")
			if err := list(t.Context(), url); err != nil {
				t.Fatal(err)
			}
			c.key.Store("second")
			if err := list(t.Context(), url); !retry.IsPermanent(err) || (!errors.Is(err, store.ErrRefused) && !errors.Is(err, store.ErrNoCredentials)) {
				t.Errorf("with the revoked key: %v", err)
			}
			hold("second")
			if err := list(t.Context(), url); err != nil {
				t.Errorf("with its successor: %v", err)
			}
		})
	}
}

func TestMissingCredentialsAreNotTakenForAnOutage(t *testing.T) {
	for want, start := range map[string]func(*testing.T) (*cloud, string, func(string)){"AWS_ACCESS_KEY_ID": amazon, "AZURE_STORAGE_KEY": microsoft, "key.json": google} {
		t.Run(want, func(t *testing.T) {
			_, url, _ := start(t)
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer cancel()
			if err := list(ctx, url); !errors.Is(err, store.ErrNoCredentials) || !strings.Contains(err.Error(), want) {
				t.Error(err)
			}
		})
	}
}

func TestAnExpiredTokenThatTheSDKCannotRenewIsRefused(t *testing.T) {
	c, url, hold := amazon(t)
	c.key.Store("first")
	hold("first")
	t.Setenv("AWS_SESSION_TOKEN", "expired")
	if err := list(t.Context(), url); !retry.IsPermanent(err) || !errors.Is(err, store.ErrRefused) {
		t.Error(err)
	}
}

func TestAnonymousCloudStorageNeedsNoKey(t *testing.T) {
	c, url, _ := google(t)
	c.key.Store("")
	if err := list(t.Context(), url+"?anonymous=true"); err != nil {
		t.Error(err)
	}
}
