// Package manager puts the webhooks, the controller and the certificates together in one process.
package manager

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"jobwire.io/jobwire/certs"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/manager/controller"
	"jobwire.io/jobwire/internal/manager/metrics"
	"jobwire.io/jobwire/internal/plan/moves"
	"jobwire.io/jobwire/mutate"
)

// Options are the manager's flags.
type Options struct {
	Pods         mutate.Options
	Certificates certs.Options
	// Namespaces limits what is watched. Empty means all.
	Namespaces []string
	// RemoveLostPods needs the rights to read nodes, and to fail and delete pods.
	RemoveLostPods bool
	// SkipBackoff needs the right to remove a Job's finalizer from a disrupted pod.
	SkipBackoff bool
	// MoveMembers needs those of RemoveLostPods, and the rights to watch nodes, to list disruption budgets, and to add to a gated pod's node affinity.
	MoveMembers bool
	Marks       moves.Marks

	Host                          string
	Port                          int
	MetricsAddress, HealthAddress string
	// ProfilingAddress serves pprof, unless it is empty.
	ProfilingAddress string
	// Drain is how long to go on serving after SIGTERM, while the cluster stops sending requests.
	Drain time.Duration
	// Lease is how long a dead active replica keeps pods waiting.
	Lease time.Duration
}

// Run serves until ctx is done and the drain is over.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	// The API server's own fairness limits us better than a fixed rate can.
	config.QPS = -1
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	var marks *moves.Marks
	if options.MoveMembers {
		marks = &options.Marks
	}
	options.Pods.NoMoves = !options.MoveMembers
	options.Certificates.SecretPaths = []string{passesWebhook, workloadsWebhook}
	keeper := certs.New(clientset, options.Certificates)
	server := newServer(ctx, options, keeper)
	mgr, err := manager.New(config, manager.Options{
		Cache: cache.Options{
			ByObject: controller.Cached(marks), DefaultNamespaces: namespaces(options.Namespaces), ReaderFailOnMissingInformer: true,
			NewInformer: controller.NewInformer(marks),
		},
		Metrics:                       metricsserver.Options{BindAddress: options.MetricsAddress},
		HealthProbeBindAddress:        options.HealthAddress,
		PprofBindAddress:              options.ProfilingAddress,
		LeaderElection:                true,
		LeaderElectionID:              job.Manager,
		LeaderElectionNamespace:       options.Certificates.Namespace,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &options.Lease,
		RenewDeadline:                 new(options.Lease * 2 / 3),
		RetryPeriod:                   new(options.Lease / 15),
	})
	if err != nil {
		return fmt.Errorf("setting up: %w", err)
	}

	broadcaster := record.NewBroadcaster()
	defer broadcaster.Shutdown()
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: clientset.CoreV1().Events("")})
	events := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: job.Manager})
	measures := metrics.New(crmetrics.Registry, keeper.Expiry)

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(options.Drain, stop) })

	controlling := controller.Options{
		ClusterDomain: options.Pods.ClusterDomain, NoSecrets: options.Pods.NoSecrets, RemoveLostPods: options.RemoveLostPods, SkipBackoff: options.SkipBackoff,
		Marks: marks, CA: keeper.Bundle, Events: events, Metrics: measures,
	}
	if err := controller.Setup(running, mgr, controlling); err != nil {
		return err
	}
	if err := errors.Join(server.route(running, mgr, controller.Observer(mgr, controlling), events, measures), mgr.Add(everyReplica(keeper.Run)), mgr.AddHealthzCheck("alive", healthz.Ping)); err != nil {
		return err
	}
	return mgr.Start(running)
}

func namespaces(names []string) map[string]cache.Config {
	if len(names) == 0 {
		return nil
	}
	configs := map[string]cache.Config{}
	for _, name := range names {
		configs[name] = cache.Config{}
	}
	return configs
}

// everyReplica is work that does not wait to be the active replica. It starts once the caches are full.
type everyReplica func(context.Context) error

func (f everyReplica) Start(ctx context.Context) error { return f(ctx) }
func (everyReplica) NeedLeaderElection() bool          { return false }
