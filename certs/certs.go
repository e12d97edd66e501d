// Package certs keeps a webhook's serving certificate valid, and the API server's trust in step with it.
//
// The certificate lives in a Secret that all replicas share. A new CA is added to the webhook
// configurations first, served only once it has been there a while, and the old one is dropped last.
package certs

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// Options say where the certificate lives and who must trust it.
type Options struct {
	// Namespace holds the Secret and the Service.
	Namespace string
	// Secret defaults to jobwire-tls.
	Secret string
	// Service defaults to jobwire.
	Service string
	// Configuration names the mutating and the validating webhook configuration. Default: 00-jobwire.
	Configuration string
	// Hosts are further names or addresses to certify. Default: none.
	Hosts []string
	// External leaves the Secret to someone else, such as cert-manager, who must supply ca.crt.
	External bool
	// SecretPaths names webhooks whose Service's path the manifests leave out. Each gets a random one,
	// which only the API server and readers of the configuration know. Default: none.
	SecretPaths []string
	// Lifetime and CALifetime default to 90 days and 5 years. Each is renewed after two thirds.
	Lifetime, CALifetime time.Duration
}

const (
	// spreading is how long a new CA is published before it is used, for every API server to hear of it.
	spreading = 3 * time.Second
	// overlap is how long old CAs stay trusted, for every replica to move on.
	overlap = time.Hour
)

// Keeper serves the certificate. Every replica runs one.
type Keeper struct {
	client  kubernetes.Interface
	options Options

	serving atomic.Pointer[material]
	bundle  atomic.Pointer[string]
	paths   sync.Map
	// pending is the CA that has been published since pendingSince, and is not yet served.
	pending      string
	pendingSince time.Time
}

// New returns a Keeper, which has no certificate until it runs.
func New(client kubernetes.Interface, options Options) *Keeper {
	options.Secret = cmp.Or(options.Secret, "jobwire-tls")
	options.Service = cmp.Or(options.Service, "jobwire")
	options.Configuration = cmp.Or(options.Configuration, "00-jobwire")
	options.Lifetime = cmp.Or(options.Lifetime, 90*24*time.Hour)
	options.CALifetime = cmp.Or(options.CALifetime, 5*365*24*time.Hour)
	return &Keeper{client: client, options: options}
}

// GetCertificate is for tls.Config.
func (k *Keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if m := k.serving.Load(); m != nil {
		return &m.certificate, nil
	}
	return nil, errors.New("there is no certificate yet")
}

// Bundle returns, in PEM, the CAs that clients should trust.
func (k *Keeper) Bundle() string { return *cmp.Or(k.bundle.Load(), new("")) }

// Path returns the path at which the API server calls one of Options.SecretPaths, or "".
// It is /NAME/SECRET.
func (k *Keeper) Path(webhook string) string {
	stored, _ := k.paths.Load(webhook)
	path, _ := stored.(string)
	return path
}

// Expiry returns when the served certificate expires, or zero if there is none.
func (k *Keeper) Expiry() time.Time {
	if m := k.serving.Load(); m != nil {
		return m.certificate.Leaf.NotAfter
	}
	return time.Time{}
}

// Run works until ctx is done. It logs its errors, to the context's logger, and tries again.
func (k *Keeper) Run(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	stop, err := k.watch(ctx, changed)
	if err != nil {
		return err
	}
	defer stop()
	for {
		next, err := k.sync(ctx)
		if err != nil && ctx.Err() == nil {
			logr.FromContextOrDiscard(ctx).Error(err, "keeping the certificate")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-time.After(next):
		}
	}
}

// watch reports changes at once, since a wiped caBundle fails every admission until it is mended.
func (k *Keeper) watch(ctx context.Context, changed chan<- struct{}) (stop func(), err error) {
	ring := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	named := func(name string) informers.SharedInformerFactory {
		return informers.NewSharedInformerFactoryWithOptions(k.client, 0, informers.WithNamespace(k.options.Namespace),
			informers.WithTweakListOptions(func(o *metav1.ListOptions) {
				o.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
			}))
	}
	secrets := named(k.options.Secret)
	configurations := named(k.options.Configuration)
	for _, informer := range []cache.SharedIndexInformer{
		secrets.Core().V1().Secrets().Informer(),
		configurations.Admissionregistration().V1().MutatingWebhookConfigurations().Informer(),
		configurations.Admissionregistration().V1().ValidatingWebhookConfigurations().Informer(),
	} {
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: ring, DeleteFunc: ring, UpdateFunc: func(_, now any) { ring(now) }}); err != nil {
			return nil, err
		}
	}
	secrets.Start(ctx.Done())
	configurations.Start(ctx.Done())
	return func() { secrets.Shutdown(); configurations.Shutdown() }, nil
}
