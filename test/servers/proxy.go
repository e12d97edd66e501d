package servers

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/test/expect"
)

// Quirk stands between a driver and its store. It may change a request before it passes that on, or answer it itself.
type Quirk func(w http.ResponseWriter, r *http.Request, store http.Handler)

// Behind returns the same store, behind a proxy that plays a quirk.
func (s *Store) Behind(tb testing.TB, quirk Quirk) *Store {
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme = "http"
		r.Out.URL.Host = s.address()
		// Azurite copies only from a URL with its own host.
		if s.Scheme != location.Azure {
			r.Out.Host = ""
		}
		if s.Scheme == location.S3 {
			signAgain(r.Out)
		}
	}}
	front := Serve(tb, "127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { quirk(w, r, proxy) }))
	return s.At(strings.TrimPrefix(front, "http://"))
}

func (s *Store) address() string {
	if s.Process == nil {
		return s.Env["STORAGE_EMULATOR_HOST"]
	}
	return s.Address
}

// At returns the same store, reached at another address.
func (s *Store) At(address string) *Store {
	there := *s
	there.Env = maps.Clone(s.Env)
	switch s.Scheme {
	case location.S3:
		there.Env["AWS_ENDPOINT_URL"] = "http://" + address
	case location.GCS:
		there.Env["STORAGE_EMULATOR_HOST"] = address
	case location.Azure:
		// Unlike a key's signature, a token lets a proxy change the headers.
		all := sas.AccountPermissions{Read: true, Write: true, Delete: true, List: true, Add: true, Create: true}
		token := expect.Must(sas.AccountSignatureValues{ExpiryTime: time.Now().Add(time.Hour).UTC(), Permissions: all.String(), ResourceTypes: "sco"}.
			SignWithSharedKey(expect.Must(azblob.NewSharedKeyCredential(user, azureKey))))
		there.Env["AZURE_STORAGE_CONNECTION_STRING"] = fmt.Sprintf("BlobEndpoint=http://%s/%s;SharedAccessSignature=%s", address, user, token.Encode())
	}
	return &there
}

// signAgain makes up for a quirk's changes, since S3's signature covers the headers and the query.
func signAgain(r *http.Request) {
	for _, name := range []string{"Authorization", "Accept-Encoding"} {
		r.Header.Del(name)
	}
	r.Host = r.URL.Host
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	identity := aws.Credentials{AccessKeyID: user, SecretAccessKey: password}
	expect.Must(0, signer.SignHTTP(r.Context(), identity, r, r.Header.Get("X-Amz-Content-Sha256"), "s3", "us-east-1", time.Now()))
}
