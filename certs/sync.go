package certs

import (
	"bytes"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
			k.pending = string(current.caPEM)
			k.pendingSince = time.Now()
		}
		if wait := time.Until(k.pendingSince.Add(spreading)); wait > 0 {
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

	secret.Data, err = issue(secret.Data, append([]string{host}, k.options.Hosts...), k.options)
	if err != nil {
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
