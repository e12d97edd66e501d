package group

import (
	"bufio"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

const (
	// maxMessage is several times the largest, a Start with all its addresses.
	maxMessage = 32 << 10
	// writeTime can be short, since a write waits only for a peer that has read nothing for hours.
	writeTime = time.Second
	// keyName is the name in the certificate.
	keyName = "jobwire"
)

// Key lets the holders of a job's secret, and nobody else, talk to each other.
type Key struct{ config *tls.Config }

// NewKey derives one certificate from the secret, which both ends show and trust.
func NewKey(secret []byte) (Key, error) {
	if len(secret) < ed25519.SeedSize {
		return Key{}, errors.New("the job's key is too short")
	}
	seed, err := hkdf.Key(sha256.New, secret, nil, "jobwire group v1", ed25519.SeedSize)
	if err != nil {
		return Key{}, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), DNSNames: []string{keyName}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	template.Subject.CommonName = keyName
	der, err := x509.CreateCertificate(nil, template, template, private.Public(), private)
	if err != nil {
		return Key{}, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return Key{}, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return Key{&tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		RootCAs:      trusted, ServerName: keyName, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
		// The smallest handshake leaves the smallest buffers, of which a coordinator has thousands.
		MinVersion: tls.VersionTLS13, CurvePreferences: []tls.CurveID{tls.X25519}, SessionTicketsDisabled: true,
	}}, nil
}

// Config is for either end of a connection.
func (k Key) Config() *tls.Config { return k.config }

// write sends one line. If it cannot, it breaks the connection, and the reader tells of that.
func write[T any](to *tls.Conn, message T) {
	_ = to.SetWriteDeadline(time.Now().Add(writeTime)) // the write fails too
	if _, err := to.Write([]byte(protocol.Encode(message) + "\n")); err != nil {
		to.NetConn().Close()
	}
}

// lines ends with the connection, or at a line that is too long.
func lines(from *tls.Conn) *bufio.Scanner {
	scanner := bufio.NewScanner(from)
	scanner.Buffer(make([]byte, 512), maxMessage)
	return scanner
}
