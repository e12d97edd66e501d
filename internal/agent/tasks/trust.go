package tasks

import (
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"path"
	"sync"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"jobwire.io/jobwire/internal/protocol"
)

// privateCA is the key of jobwire.io/storage-secret that adds to the trusted CAs.
const privateCA = "ca.crt"

// loadTrust sets the CAs of every client in the process, the SDKs' included. Go allows that once.
var loadTrust = sync.OnceValue(func() error {
	pool, err := trusted(path.Join(protocol.CredentialsDir, privateCA))
	if err == nil {
		x509.SetFallbackRoots(pool)
	}
	return err
})

// trusted returns the image's CAs, the public ones, since the agent's own image has none, and those in a file, if it exists.
func trusted(file string) (*x509.CertPool, error) {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool() // the image's are unreadable to this user
	}
	for root := range bundle.Roots() {
		certificate, err := x509.ParseCertificate(root.Certificate)
		if err != nil {
			return nil, err
		}
		pool.AddCertWithConstraint(certificate, root.Constraint)
	}
	switch private, err := os.ReadFile(file); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case !pool.AppendCertsFromPEM(private):
		return nil, errors.New("the key " + privateCA + " of jobwire.io/storage-secret holds no certificate in PEM")
	}
	return pool, nil
}
