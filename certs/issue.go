package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The Secret has these beside tls.crt and tls.key.
const caCertKey, caKeyKey = "ca.crt", "ca.key"

// skew is how far certificates are dated back, for clocks that lag.
const skew = 5 * time.Minute

// material is a certificate and the CA that vouches for it.
type material struct {
	certificate tls.Certificate
	caPEM       []byte
	ca          *x509.Certificate
}

// load reads a Secret's data, and checks it as a client would.
func load(data map[string][]byte, host string) (*material, error) {
	certificate, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	intermediates := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(data[caCertKey]) {
		return nil, errors.New("it has no ca.crt; use an issuer that supplies one")
	}
	intermediates.AppendCertsFromPEM(data[corev1.TLSCertKey])
	chains, err := certificate.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: intermediates})
	if err != nil {
		return nil, err
	}
	return &material{certificate: certificate, caPEM: data[caCertKey], ca: chains[0][len(chains[0])-1]}, nil
}

func (m *material) renewal() time.Time {
	if own := renewal(m.certificate.Leaf); own.Before(renewal(m.ca)) {
		return own
	}
	return renewal(m.ca)
}

func renewal(c *x509.Certificate) time.Time {
	return c.NotAfter.Add(-c.NotAfter.Sub(c.NotBefore.Add(skew)) / 3)
}

// issue returns a Secret's data with a new certificate, under the old CA if that is sound and young enough.
func issue(old map[string][]byte, hosts []string, options Options) (map[string][]byte, error) {
	caPEM := old[caCertKey]
	caKey := old[caKeyKey]
	ca, err := tls.X509KeyPair(caPEM, caKey)
	if err != nil || !ca.Leaf.IsCA || time.Now().After(renewal(ca.Leaf)) {
		authority := &x509.Certificate{Subject: pkix.Name{CommonName: "jobwire CA"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
		caPEM, caKey, err = sign(authority, options.CALifetime, nil)
		if err != nil {
			return nil, err
		}
		ca, err = tls.X509KeyPair(caPEM, caKey)
		if err != nil {
			return nil, err
		}
	}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "jobwire"}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	certificate, key, err := sign(leaf, options.Lifetime, &ca)
	return map[string][]byte{caCertKey: caPEM, caKeyKey: caKey, corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key}, err
}

// sign makes a key and its certificate, which signs itself if ca is nil.
func sign(template *x509.Certificate, lifetime time.Duration, ca *tls.Certificate) (certificatePEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template.NotBefore = time.Now().Add(-skew)
	template.NotAfter = time.Now().Add(lifetime)
	parent := template
	signer := crypto.PrivateKey(key)
	if ca != nil {
		parent = ca.Leaf
		signer = ca.PrivateKey
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der}), keyPEM, err
}
