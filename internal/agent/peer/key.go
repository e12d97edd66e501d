package peer

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// keyName is the name in the certificate.
const keyName = "jobwire"

// Key lets the holders of a job's secret, and nobody else, talk to each other.
type Key struct{ config *tls.Config }

// NewKey derives one certificate from the secret, which both ends show and trust.
// It differs for each protocol, so that agents which would misread each other never connect.
func NewKey(secret []byte) (*Key, error) { return newKey(secret, protocol.PeerProtocol) }

func newKey(secret []byte, peerProtocol int) (*Key, error) {
	if len(secret) < ed25519.SeedSize {
		return nil, errors.New("the job's key is too short")
	}
	seed, err := hkdf.Key(sha256.New, secret, nil, fmt.Sprint("jobwire group v", peerProtocol), ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), DNSNames: []string{keyName}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	template.Subject.CommonName = keyName
	der, err := x509.CreateCertificate(nil, template, template, private.Public(), private)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &Key{&tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		RootCAs:      trusted,
		ServerName:   keyName,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
		// The smallest handshake leaves the smallest buffers, of which a coordinator has thousands.
		MinVersion:             tls.VersionTLS13,
		CurvePreferences:       []tls.CurveID{tls.X25519},
		SessionTicketsDisabled: true,
	}}, nil
}
