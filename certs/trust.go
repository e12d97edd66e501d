package certs

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	certutil "k8s.io/client-go/util/cert"
)

// configuration is a mutating or a validating one.
type configuration struct {
	// clients is by the webhook's name.
	clients map[string]*admissionv1.WebhookClientConfig
	save    func(context.Context) error
}

// configurations takes one that is absent as having no webhooks: deleting it is the way out in an emergency.
func (k *Keeper) configurations(ctx context.Context) ([]configuration, error) {
	api := k.client.AdmissionregistrationV1()
	mutating, mutatingErr := api.MutatingWebhookConfigurations().Get(ctx, k.options.Configuration, metav1.GetOptions{})
	validating, validatingErr := api.ValidatingWebhookConfigurations().Get(ctx, k.options.Configuration, metav1.GetOptions{})
	if err := utilerrors.FilterOut(utilerrors.NewAggregate([]error{mutatingErr, validatingErr}), apierrors.IsNotFound); err != nil {
		return nil, err
	}
	found := []configuration{
		{clients: map[string]*admissionv1.WebhookClientConfig{}, save: saving(api.MutatingWebhookConfigurations().Update, mutating)},
		{clients: map[string]*admissionv1.WebhookClientConfig{}, save: saving(api.ValidatingWebhookConfigurations().Update, validating)},
	}
	for i := range mutating.Webhooks {
		found[0].clients[mutating.Webhooks[i].Name] = &mutating.Webhooks[i].ClientConfig
	}
	for i := range validating.Webhooks {
		found[1].clients[validating.Webhooks[i].Name] = &validating.Webhooks[i].ClientConfig
	}
	return found, nil
}

func saving[T metav1.Object](update func(context.Context, T, metav1.UpdateOptions) (T, error), object T) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := update(ctx, object, metav1.UpdateOptions{})
		return err
	}
}

// publish makes the configurations trust the current CA, the served one, and during the overlap the earlier ones.
func (k *Keeper) publish(ctx context.Context, configurations []configuration, current *material) error {
	trusted := slices.Clone(current.caPEM)
	if serving := k.serving.Load(); serving != nil {
		trusted = slices.Concat(trusted, []byte("\n"), serving.caPEM)
	}
	for _, c := range configurations {
		for _, client := range c.clients {
			if time.Since(current.certificate.Leaf.NotBefore) < overlap {
				trusted = slices.Concat(trusted, []byte("\n"), client.CABundle)
			}
		}
	}
	bundle, err := canonical(trusted)
	if err != nil {
		return err
	}
	k.bundle.Store(new(string(bundle)))
	for _, c := range configurations {
		stale := k.fillPaths(c)
		for _, client := range c.clients {
			stale = stale || !bytes.Equal(client.CABundle, bundle)
			client.CABundle = bundle
		}
		if !stale {
			continue
		}
		if err := c.save(ctx); err != nil {
			return err
		}
	}
	return nil
}

// fillPaths gives each webhook that needs a secret path a new one, unless it has one, and reports whether any did.
func (k *Keeper) fillPaths(c configuration) (filled bool) {
	for _, name := range k.options.SecretPaths {
		client := c.clients[name]
		if client == nil || client.Service == nil {
			continue
		}
		if client.Service.Path == nil {
			client.Service.Path = new("/" + name + "/" + strings.ToLower(rand.Text()))
			filled = true
		}
		k.paths.Store(name, *client.Service.Path)
	}
	return filled
}

// canonical returns each valid certificate once and in a fixed order, so that replicas agree to the byte.
func canonical(bundle []byte) ([]byte, error) {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && time.Now().Before(c.NotAfter) {
			certificates = append(certificates, c)
		}
	}
	slices.SortFunc(certificates, func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
	return certutil.EncodeCertificates(slices.CompactFunc(certificates, (*x509.Certificate).Equal)...)
}
