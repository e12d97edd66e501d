// Package certmanager tests the chart's cert-manager mode against cert-manager's own controllers.
// It is a module of its own, to keep their dependencies out of jobwire's.
package certmanager

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"io"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/plane"
	"jobwire.io/jobwire/test/servers"
)

const enabled = "certificates.certManager.enabled=true"

type cluster struct {
	*kube.Namespace
	plane   *plane.Plane
	program string
}

func TestNoAdmissionFailsWhileCertManagerChangesTheCertificate(t *testing.T) {
	c := start(t)
	selfManaging := c.startManager()
	c.installCRDs()
	c.Must(c.plane.ApplyChart(enabled))
	// This API server calls an address, where a cluster's calls the Service's name.
	c.Patch(certificate("jobwire"), `{"spec":{"ipAddresses":["127.0.0.1"]}}`)
	c.through("the switch from a self-managed certificate", otherCA, c.runCertManager)
	selfManaging.Stop()
	c.startManager("--external-certificate")

	c.through("a renewal", sameCA, func() { c.renew("jobwire") })
	c.through("the loss of the Secret", sameCA, func() { c.Delete(&corev1.Secret{ObjectMeta: atHome("jobwire-tls")}) })
	c.through("a new CA", otherCA, func() { c.renew("jobwire-ca"); c.renew("jobwire") })
	c.through("the switch to the user's issuer", otherCA, func() {
		c.Create(
			&cmapi.Certificate{ObjectMeta: atHome("company"), Spec: cmapi.CertificateSpec{
				IsCA: true, CommonName: "company", SecretName: "company", IssuerRef: cmmeta.IssuerReference{Name: "jobwire-self-signed"},
			}},
			&cmapi.Issuer{ObjectMeta: atHome("company"), Spec: cmapi.IssuerSpec{IssuerConfig: cmapi.IssuerConfig{CA: &cmapi.CAIssuer{SecretName: "company"}}}},
		)
		c.Must(c.plane.ApplyChart(enabled, "certificates.certManager.issuerRef.name=company"))
	})

	// Some platforms ask for injection on every webhook. The two writers must then agree.
	const inject = `{"metadata":{"annotations":{"cert-manager.io/inject-ca-from":"` + plane.Home + `/jobwire"}}}`
	witness := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: kube.Named("witness"), Webhooks: c.configuration().Webhooks}
	witness.Webhooks[0].Rules, witness.Webhooks[0].ClientConfig.CABundle = nil, nil
	c.Create(witness)
	c.Patch(witness, inject)
	c.Patch(c.configuration(), inject)
	c.through("a new CA beside cainjector", otherCA, func() { c.renew("company"); c.renew("jobwire") })
	c.Must(c.Get("witness", witness))
	if _, err := c.handshake(witness); err != nil {
		t.Fatal("cainjector did not inject the CA that is served:", err)
	}
	settled := c.configuration().Generation
	time.Sleep(time.Second)
	if now := c.configuration().Generation; now != settled {
		t.Errorf("the manager and cainjector keep rewriting the caBundle: generation %d, then %d", settled, now)
	}
}

func start(t *testing.T) *cluster {
	crlog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	program := filepath.Join(t.TempDir(), "jobwire-manager")
	if out, err := exec.Command("go", "build", "-C", servers.Root(), "-o", program, "./cmd/jobwire-manager").CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	p, err := plane.Start("1.34.3")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Stop() })
	c := &cluster{Namespace: kube.New(t, p.Config), plane: p, program: program}
	c.API = p.API
	return c
}

func (c *cluster) startManager(flags ...string) *plane.Manager {
	m, err := c.plane.StartManager(c.program, c.plane.Address, io.Discard, flags...)
	c.Must(err)
	c.Cleanup(m.Stop)
	c.Eventually(func() error { _, err := c.admit(); return err })
	return m
}

func atHome(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: plane.Home, Name: name}
}

func certificate(name string) *cmapi.Certificate { return &cmapi.Certificate{ObjectMeta: atHome(name)} }

// renew asks for a new certificate as cmctl does, and waits for it.
func (c *cluster) renew(name string) {
	crt := certificate(name)
	idle := func() error {
		err := c.API.Get(c.Context(), client.ObjectKeyFromObject(crt), crt)
		conditions := crt.Status.Conditions
		return cmp.Or(err, kube.Expect(len(conditions) == 1 && conditions[0].Status == cmmeta.ConditionTrue && conditions[0].Type == cmapi.CertificateConditionReady, "Ready alone", conditions))
	}
	c.Eventually(func() error {
		if err := idle(); err != nil {
			return err
		}
		crt.Status.Conditions = append(crt.Status.Conditions, cmapi.CertificateCondition{Type: cmapi.CertificateConditionIssuing, Status: cmmeta.ConditionTrue})
		return c.API.Status().Update(c.Context(), crt)
	})
	c.Eventually(idle)
}

func (c *cluster) configuration() *admissionv1.MutatingWebhookConfiguration {
	configuration := &admissionv1.MutatingWebhookConfiguration{}
	if err := c.Get("00-jobwire", configuration); err != nil {
		c.Error(err)
	}
	return configuration
}

// handshake returns the served certificate, if a client with the configuration's caBundle trusts it.
func (c *cluster) handshake(configuration *admissionv1.MutatingWebhookConfiguration) (*x509.Certificate, error) {
	roots := x509.NewCertPool()
	for _, webhook := range configuration.Webhooks {
		roots.AppendCertsFromPEM(webhook.ClientConfig.CABundle)
	}
	connection, err := tls.Dial("tcp", c.plane.Address, &tls.Config{RootCAs: roots, ServerName: "jobwire." + plane.Home + ".svc"})
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	return connection.ConnectionState().VerifiedChains[0][0], nil
}

// admit sends a pod through the webhook. It also connects afresh, as the API server's old connection would hide a fault.
func (c *cluster) admit() (*x509.Certificate, error) {
	if err := c.Probe(); err != nil {
		return nil, err
	}
	return c.handshake(c.configuration())
}

const sameCA, otherCA = true, false

// through admits pods from before a change until a new certificate is served.
func (c *cluster) through(what string, wantSameCA bool, change func()) {
	before, err := c.admit()
	c.Must(err)
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		for count, deadline := 1, time.Now().Add(kube.Patience); time.Now().Before(deadline); count++ {
			served, err := c.admit()
			if err != nil {
				c.Errorf("during %s: %v", what, err)
				return
			}
			if !served.Equal(before) && bytes.Equal(served.AuthorityKeyId, before.AuthorityKeyId) == wantSameCA {
				c.Logf("%s: %d admissions, and none failed", what, count)
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
		c.Errorf("after %s, the new certificate was not served", what)
	}()
	change()
}
