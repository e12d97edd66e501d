package manager

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	crwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"jobwire.io/jobwire/certs"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/manager/metrics"
	"jobwire.io/jobwire/internal/manager/podapi"
	"jobwire.io/jobwire/internal/manager/profiles"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/mutate"
	"jobwire.io/jobwire/webhook"
)

// server is the manager's one TLS port.
type server struct {
	crwebhook.Server
	mux     *http.ServeMux
	options Options
	keeper  *certs.Keeper
	// draining returns an error once the process has been told to stop.
	draining func() error
}

func newServer(ctx context.Context, options Options, keeper *certs.Keeper) *server {
	mux := http.NewServeMux()
	return &server{mux: mux, options: options, keeper: keeper, draining: ctx.Err, Server: crwebhook.NewServer(crwebhook.Options{
		Host: options.Host, Port: options.Port, WebhookMux: mux,
		TLSOpts: []func(*tls.Config){func(c *tls.Config) {
			// An API server calls a Service by HTTP/1.1 anyway, and HTTP/2 is more to attack.
			c.GetCertificate = keeper.GetCertificate
			c.NextProtos = []string{"http/1.1"}
		}},
	})}
}

func (s *server) route(ctx context.Context, mgr manager.Manager, observer *observe.Observer, events record.EventRecorder, measures *metrics.Metrics) error {
	store := &profiles.Store{Home: s.options.Certificates.Namespace, Live: mgr.GetAPIReader(), Events: events}
	if err := s.watchProfiles(ctx, mgr, store); err != nil {
		return fmt.Errorf("watching profiles: %w", err)
	}
	if _, err := mgr.GetCache().GetInformer(ctx, &corev1.LimitRange{}); err != nil {
		return fmt.Errorf("watching LimitRanges: %w", err)
	}
	options := webhook.Options{Options: s.options.Pods, Namespace: func(ctx context.Context, namespace string) mutate.Namespace {
		return mutate.Namespace{
			Profile: func(name string) (*mutate.Profile, error) { return store.Find(ctx, namespace, name) },
			LimitRanges: func() []corev1.LimitRange {
				var list corev1.LimitRangeList
				// Without them, the worst is that the API server refuses the pod and says why.
				if err := mgr.GetCache().List(ctx, &list, client.InNamespace(namespace)); err != nil {
					log.FromContext(ctx).Error(err, "listing LimitRanges", "namespace", namespace)
				}
				return list.Items
			},
		}
	}}
	options.Pass = s.pass
	s.handle("/pods", webhook.Pods(observed(options, measures, "pods")))
	s.handleSecretly(passesWebhook, webhook.Passes(observed(options, measures, "passes")))
	s.handleSecretly(workloadsWebhook, webhook.Workloads(observed(options, measures, "workloads")))
	// At the path that anyone can call, it knows nothing of any namespace.
	s.handle("/workloads", webhook.Workloads(observed(webhook.Options{Options: s.options.Pods}, measures, "workloads")))

	live, err := client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	s.handle(protocol.ReportPath, podapi.Reports(live, mgr.GetCache()))
	s.handle(protocol.CommitsPath, podapi.Commits(live, mgr.GetCache()))
	s.handle(protocol.ClaimsPath, podapi.Claims(live, mgr.GetCache(), observer, s.options.Namespaces))
	s.handle(protocol.RecordPath, podapi.Record(live, mgr.GetCache(), observer))
	if !s.options.Pods.NoSecrets {
		s.handle(protocol.AttemptsPath, podapi.Attempts(live, mgr.GetCache()))
		s.handle(protocol.LineupsPath, podapi.Lineups(live, mgr.GetCache()))
		s.handle(protocol.PublishPath, podapi.New(live, mgr.GetCache()))
	}
	return errors.Join(mgr.Add(s.Server), mgr.AddReadyzCheck("serving", s.ready))
}

func observed(options webhook.Options, measures *metrics.Metrics, name string) webhook.Options {
	options.Observe = measures.Admission(name)
	return options
}

// The webhooks that the API server calls at a secret path.
const passesWebhook, workloadsWebhook = "passes.jobwire.io", "workloads-with-profiles.jobwire.io"

// pass is empty, and so matches nothing, until there is a secret to derive it from.
func (s *server) pass(namespace string) string {
	if secret := s.keeper.Path(passesWebhook); secret != "" {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(namespace+secret)))
	}
	return ""
}

func (s *server) handleSecretly(name string, handler http.Handler) {
	s.handle("/"+name+"/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(s.keeper.Path(name))) == 1 {
			handler.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	}))
}

// watchProfiles uses a cache of its own, since the manager's holds only the ConfigMaps of jobs.
func (s *server) watchProfiles(ctx context.Context, mgr manager.Manager, store *profiles.Store) error {
	labelled, _ := labels.Parse(job.ProfileLabel) // a constant
	watched := namespaces(s.options.Namespaces)
	if watched != nil {
		watched[store.Home] = cache.Config{}
	}
	profileCache, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper(),
		DefaultNamespaces: watched, DefaultLabelSelector: labelled, DefaultTransform: cache.TransformStripManagedFields(),
	})
	if err != nil {
		return err
	}
	informer, err := profileCache.GetInformer(ctx, &corev1.ConfigMap{})
	if err != nil {
		return err
	}
	if _, err := informer.AddEventHandler(store); err != nil {
		return err
	}
	return mgr.Add(everyReplica(profileCache.Start))
}

// handle closes each connection during the drain, because the API server would keep using it to the last moment.
func (s *server) handle(path string, handler http.Handler) {
	s.mux.Handle(path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.draining() != nil {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	}))
}

// ready implies full caches too, since the keeper starts after them.
func (s *server) ready(r *http.Request) error {
	if s.draining() != nil {
		return errors.New("stopping")
	}
	if _, err := s.keeper.GetCertificate(nil); err != nil {
		return err
	}
	return s.StartedChecker()(r)
}
