package tasks

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

func TestAPrivateCAIsTrustedBesideThePublicOnes(t *testing.T) {
	t.Setenv("SSL_CERT_FILE", os.DevNull)
	t.Setenv("SSL_CERT_DIR", t.TempDir())
	server, file := httptest.NewTLSServer(nil), filepath.Join(t.TempDir(), "ca.crt")
	defer server.Close()
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	if err := os.WriteFile(file, []byte(strings.ReplaceAll(text, "\n", "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	pool, err := trusted(file)
	if err != nil {
		t.Fatal(err)
	}
	authorities := []*x509.Certificate{server.Certificate()}
	for root := range bundle.Roots() {
		if public, err := x509.ParseCertificate(root.Certificate); err == nil && root.Constraint == nil {
			authorities = append(authorities, public)
		}
	}
	for _, ca := range authorities {
		if _, err := ca.Verify(x509.VerifyOptions{Roots: pool, CurrentTime: ca.NotBefore, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}); err != nil {
			t.Error(ca.Subject, err)
		}
	}
}

func TestAPrivateCAThatIsNoCertificateIsNamed(t *testing.T) {
	if _, err := trusted(os.DevNull); !strings.Contains(fmt.Sprint(err), "ca.crt of jobwire.io/storage-secret holds no certificate") {
		t.Errorf("got %v", err)
	}
}
