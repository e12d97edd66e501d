package certs

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"jobwire.io/jobwire/internal/job"
)

// sync takes one step towards a valid, trusted and served certificate, and returns when to take the next.
func (k *Keeper) sync(ctx context.Context) (time.Duration, error) {
	const retry = time.Second
	// The configurations are read first. Were it the Secret, a CA that another replica
	// added in between would be taken for an old one, and dropped.
	configurations, err := k.configurations(ctx)
	if err != nil {
		return retry, err
	}
	current, err := k.material(ctx)
	if err == nil {
		err = k.publish(ctx, configurations, current)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return retry, nil // another replica was first
	} else if err != nil {
		return retry, err
	}

	if serving := k.serving.Load(); serving != nil && !bytes.Equal(serving.caPEM, current.caPEM) {
		if k.pending != string(current.caPEM) {
			k.pending, k.pendingSince = string(current.caPEM), time.Now()
		}
		if wait := time.Until(k.pendingSince.Add(settle)); wait > 0 {
			return wait, nil
		}
	}
	k.serving.Store(current)
	return min(max(time.Until(current.renewal()), retry), time.Minute), nil
}

// material returns what the Secret holds, after renewing or replacing it if that is ours to do.
func (k *Keeper) material(ctx context.Context) (*material, error) {
	secrets := k.client.CoreV1().Secrets(k.options.Namespace)
	secret, err := secrets.Get(ctx, k.options.Secret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && !k.options.External {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: k.options.Secret, Labels: map[string]string{job.ManagedByLabel: job.Manager}}}
	} else if err != nil {
		return nil, err
	}
	host := k.options.Service + "." + k.options.Namespace + ".svc"
	current, err := load(secret.Data, host)
	if k.options.External && err != nil {
		return nil, fmt.Errorf("the Secret %s: %w", secret.Name, err)
	}
	if k.options.External || (err == nil && time.Now().Before(current.renewal())) {
		return current, nil
	}

	if secret.Data, err = issue(secret.Data, append([]string{host}, k.options.Hosts...), k.options); err != nil {
		return nil, err
	}
	if secret.UID == "" {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, err
	}
	return load(secret.Data, host)
}

// configuration is a mutating or a validating one.
type configuration struct {
	clients []*admissionv1.WebhookClientConfig
	save    func(context.Context) error
}

// configurations leaves out one that is absent: deleting it is the way out in an emergency.
func (k *Keeper) configurations(ctx context.Context) ([]configuration, error) {
	var found []configuration
	api, name := k.client.AdmissionregistrationV1(), k.options.Configuration
	if mutating, err := api.MutatingWebhookConfigurations().Get(ctx, name, metav1.GetOptions{}); err == nil {
		c := configuration{save: func(ctx context.Context) error {
			_, err := api.MutatingWebhookConfigurations().Update(ctx, mutating, metav1.UpdateOptions{})
			return err
		}}
		for i := range mutating.Webhooks {
			c.clients = append(c.clients, &mutating.Webhooks[i].ClientConfig)
		}
		found = append(found, c)
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	if validating, err := api.ValidatingWebhookConfigurations().Get(ctx, name, metav1.GetOptions{}); err == nil {
		c := configuration{save: func(ctx context.Context) error {
			_, err := api.ValidatingWebhookConfigurations().Update(ctx, validating, metav1.UpdateOptions{})
			return err
		}}
		for i := range validating.Webhooks {
			c.clients = append(c.clients, &validating.Webhooks[i].ClientConfig)
		}
		found = append(found, c)
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	return found, nil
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
		stale := false
		for _, client := range c.clients {
			stale, client.CABundle = stale || !bytes.Equal(client.CABundle, bundle), bundle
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
