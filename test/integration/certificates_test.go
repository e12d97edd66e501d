//go:build integration

package integration

import (
	"net"
	"testing"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/plane"
)

// TestAnIssuersCertificateIsReloaded writes the Secret as cert-manager does, each time under a new CA.
func TestAnIssuersCertificateIsReloaded(t *testing.T) {
	i := own(t)
	n, secret := kube.New(t, i.Config), &corev1.Secret{ObjectMeta: kube.Named("jobwire-tls"), Type: corev1.SecretTypeTLS}
	issue := func() (expiry float64) {
		chain, key, err := certutil.GenerateSelfSignedCertKey("jobwire."+plane.Home+".svc", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
		n.Must(err)
		certificates, err := certutil.ParseCertsPEM(chain)
		n.Must(err)
		ca, err := certutil.EncodeCertificates(certificates[1])
		n.Must(err)
		secret.Namespace, secret.Data = plane.Home, map[string][]byte{"tls.crt": chain, "tls.key": key, "ca.crt": ca}
		return float64(certificates[0].NotAfter.Unix())
	}
	first := issue()
	n.Must(i.API.Create(t.Context(), secret))
	m := i.start(t, i.Address, "--external-certificate")
	n.Eventually(n.Probe)

	var second float64
	n.Eventually(func() error { second = issue(); return kube.Expect(second != first, "a later expiry", second) })
	n.Must(i.API.Update(t.Context(), secret))
	n.Eventually(func() error {
		served := m.Metric("jobwire_certificate_expiry_timestamp_seconds")
		n.Must(n.API.Create(t.Context(), kube.Script("j", "").Pod("p"), client.DryRunAll))
		return kube.Expect(served == second, "the new certificate", served)
	})
}
