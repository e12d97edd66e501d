package controller

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/manager/metrics"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/moves"
)

// workers is how many jobs are worked on at once, so that a large one delays no other and many small ones form no queue.
const workers = 128

// Options are the controller's dependencies.
type Options struct {
	ClusterDomain  string
	NoSecrets      bool
	RemoveLostPods bool
	SkipBackoff    bool
	// Marks is nil unless the controller may move members.
	Marks   *moves.Marks
	CA      func() string
	Events  record.EventRecorder
	Metrics *metrics.Metrics
}

// Setup adds the controller to a manager. Its caches fill on every replica, so that one which becomes active starts at once.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	r := &reconciler{
		client: mgr.GetClient(), metrics: options.Metrics,
		reporter: &reporter{events: options.Events, metrics: options.Metrics, started: time.Now(), jobs: map[types.NamespacedName]report{}},
		writing:  make(chan struct{}, allPodWriters),
		observer: Observer(mgr, options),
	}
	watcher := builder.ControllerManagedBy(mgr).Named("jobs").WithOptions(controller.Options{
		MaxConcurrentReconciles: workers,
		LogConstructor: func(req *reconcile.Request) logr.Logger {
			if req == nil {
				return mgr.GetLogger()
			}
			return mgr.GetLogger().WithValues("job", req.String())
		},
		// Pods wait on every retry, so the back-off stays short.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 5*time.Second),
	})

	byLabel := func(object client.Object) string { return object.GetLabels()[job.IDLabel] }
	labelled := []client.Object{&corev1.Pod{}}
	for _, kind := range observe.Kinds() {
		labelled = append(labelled, kind.Object)
	}
	for _, object := range labelled {
		if err := mgr.GetFieldIndexer().IndexField(ctx, object, job.IDLabel, func(o client.Object) []string { return []string{byLabel(o)} }); err != nil {
			return fmt.Errorf("indexing %T: %w", object, err)
		}
		watcher.Watches(object, r.pace.handler(byLabel))
	}
	for _, kind := range workload.Kinds {
		object := kind.Empty()
		if _, err := mgr.GetCache().GetInformer(ctx, object); err != nil {
			return fmt.Errorf("watching %T: %w", object, err)
		}
		watcher.Watches(object, r.pace.handler(func(o client.Object) string { return observe.JobOf(workload.Of(o)) }))
	}
	if options.Marks != nil {
		if err := watchNodes(ctx, mgr, watcher, *options.Marks); err != nil {
			return fmt.Errorf("watching nodes: %w", err)
		}
	}
	return watcher.Complete(r)
}

// Observer returns a reader of jobs from the manager's cache. It needs the indexes that Setup adds.
func Observer(mgr manager.Manager, options Options) *observe.Observer {
	return &observe.Observer{
		Cached: mgr.GetCache(), Live: mgr.GetAPIReader(), ClusterDomain: options.ClusterDomain, NoSecrets: options.NoSecrets, SeesNodes: options.RemoveLostPods,
		SkipsBackoff: options.SkipBackoff, Marks: options.Marks,
		CA: options.CA, Clock: clock.RealClock{},
		Select: func(id string) client.ListOption { return client.MatchingFields{job.IDLabel: id} },
	}
}

// Cached returns what the manager's cache must hold: labelled objects, and a trimmed copy of every workload. With marks, it holds those of every node.
func Cached(marks *moves.Marks) map[client.Object]cache.ByObject {
	labelled, _ := labels.Parse(job.IDLabel) // a constant
	trimmed := cache.ByObject{Label: labelled, Transform: trim}
	byObject := map[client.Object]cache.ByObject{&corev1.Pod{}: trimmed}
	for _, kind := range observe.Kinds() {
		byObject[kind.Object] = trimmed
	}
	for _, kind := range workload.Kinds {
		byObject[kind.Empty()] = cache.ByObject{Transform: trim}
	}
	if marks != nil {
		byObject[&corev1.Node{}] = cache.ByObject{Transform: trimNode(*marks)}
	}
	return byObject
}

func trim(item any) (any, error) {
	switch object := item.(type) {
	case *corev1.Pod:
		facts.Trim(object)
	case client.Object:
		object.SetManagedFields(nil)
		workload.Trim(object)
	}
	return item, nil
}
