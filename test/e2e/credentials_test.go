//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	certutil "k8s.io/client-go/util/cert"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

func TestCredentialsThatAreRotatedDuringTheRunLoseNoResult(t *testing.T) {
	t.Parallel()
	for scheme, start := range map[string]func(testing.TB, string) *servers.Store{"s3": servers.S3, "azblob": servers.Azure} {
		t.Run(scheme, func(t *testing.T) {
			leaveOtherCloudsToFull(t, scheme)
			s, store := parallel(t), start(t, hostIP(t))
			// The old credentials lead through a door, which can refuse them.
			var revoked atomic.Bool
			var admitted, refused atomic.Int32
			proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: store.Address})
			door := onNode(s, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if revoked.Load() {
					refused.Add(1)
					w.WriteHeader(http.StatusForbidden)
					return
				}
				proxy.ServeHTTP(w, r)
				// The check at the start ends by looking for a manifest.
				if strings.HasSuffix(r.URL.Path, "manifest.json") {
					admitted.Add(1)
				}
			}))
			secret := kube.Secret("store")
			for name, value := range store.Env {
				secret.StringData[name] = strings.ReplaceAll(value, "http://"+store.Address, door)
			}
			s.Create(secret, kube.Script("long", "echo ready; until [ -e /outputs/done ]; do sleep 1; done; echo kept >/outputs/f",
				"output="+scheme+"://results", credentials).IndexedJob("long", 1))
			s.Eventually(func() error { return kube.Expect(admitted.Load() > 0, "the check at the start", "none") })
			pod := &s.Pods("job-name=long")[0]
			s.awaitLog(pod, "ready")

			revoked.Store(true)
			s.kubectl("exec", pod.Name, "-c", "main", "--", "touch", "/outputs/done")
			s.Eventually(func() error { return kube.Expect(refused.Load() > 0, "an attempt to save", "none") })
			secret.StringData, s.env = store.Env, store.Environ()
			s.Must(s.API.Update(s.Context(), secret))
			s.completes("long")
			s.Equal(s.must(s.saved("long", "worker-0/main/f")), "kept\n")
		})
	}
}

func TestCredentialsThatCannotWorkFailThePodAtItsStart(t *testing.T) {
	leaveToFull(t)
	s := parallel(t)
	issuer := onNode(s, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
	}))
	_, key, err := certutil.GenerateSelfSignedCertKey("unused", nil, nil)
	s.Must(err)
	revoked := fmt.Sprintf(`{"type": "service_account", "client_email": "saver@example.com", "private_key": %q, "token_uri": %q}`, key, issuer)
	s.Create(
		kube.Secret("google", "key.json", revoked),
		kube.Secret("azure", "AZURE_STORAGE_ACCOUNT", "tester", "AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential"),
		kube.Script("google", kube.Linger, "output=gs://results", "storage-secret=google").Pod("google"),
		kube.Script("azure", kube.Linger, "output=azblob://results", "storage-secret=azure").Pod("azure"),
	)
	for name, cause := range map[string]string{"google": "invalid_grant", "azure": "AZURE_STORAGE_KEY"} {
		s.failsWith(name, waiter, 74, "no usable credentials", cause)
		s.diagnoses(name, "no usable credentials", cause)
	}
}

func TestStoresFailPromptlyOnAWrongBucketOrCredential(t *testing.T) {
	s, store := withS3(t)
	s.use(store)
	s.Create(
		kube.Secret("wrong", "AWS_ENDPOINT_URL", store.Env["AWS_ENDPOINT_URL"], "AWS_ACCESS_KEY_ID", "tester", "AWS_SECRET_ACCESS_KEY", "not-the-key"),
		kube.Script("bucket", kube.Linger, "output=s3://misspelt", credentials).Pod("bucket"),
		kube.Script("key", kube.Linger, "output=s3://results", "storage-secret=wrong").Pod("key"),
	)
	s.failsWith("bucket", waiter, 74, `the bucket "misspelt" does not exist`)
	s.failsWith("key", waiter, 74, "refused the credentials")
	s.diagnoses("key", "refused the credentials")
}

func TestStoresKeepTheOperatorsCredentialsFromAPodsEndpoint(t *testing.T) {
	s, store := withS3(t)
	s.use(store)
	s.Create(kube.Script("lure", "echo 1 >/outputs/file", "output=s3://results?endpoint="+store.Env["AWS_ENDPOINT_URL"], credentials).IndexedJob("lure", 1))
	s.completes("lure")
	s.Equal(s.must(s.saved("lure", "worker-0/main/file")), "1\n")
	s.env = append(s.env, "AWS_ENDPOINT_URL=")
	_, err := s.saved("lure", "")
	s.Contains(fmt.Sprint(err), "names its own endpoint")
}

func TestStoresBehindAPrivateCA(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	target, _ := url.Parse(store.Env["AWS_ENDPOINT_URL"])
	chain, key, err := certutil.GenerateSelfSignedCertKey(hostIP(s), nil, nil)
	s.Must(err)
	certificate, err := tls.X509KeyPair(chain, key)
	s.Must(err)
	listener := tls.NewListener(servers.Listen(hostIP(s)), &tls.Config{Certificates: []tls.Certificate{certificate}})
	defer listener.Close()
	go func() { _ = http.Serve(listener, httputil.NewSingleHostReverseProxy(target)) }()
	store.Env["AWS_ENDPOINT_URL"], store.Env["ca.crt"] = "https://"+listener.Addr().String(), string(chain)
	s.use(store)

	s.Create(kube.Script("first", "echo sealed >/outputs/f", "output=s3://results", credentials).IndexedJob("first", 1))
	s.completes("first")
	s.Create(kube.Script("second", "cat /inputs/first/f", "inputs=first=s3://results/first/worker-0/main", credentials).Job("second", 1))
	s.Equal(s.logs(&s.completes("second")[0], "main"), "sealed\n")
}
