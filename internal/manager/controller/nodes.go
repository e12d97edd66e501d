package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/moves"
)

// movableIndex holds the pods that have jobwire.io/move-after, all under this one key.
const movableIndex = "movable"

// watchNodes plans again for the jobs that may move, whenever a node gains or loses a mark. That is rare.
// It includes the jobs that have left the node, and now have a mark to forget.
func watchNodes(ctx context.Context, mgr manager.Manager, watcher *builder.Builder, marks moves.Marks) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, movableIndex, func(pod client.Object) []string {
		if facts.MayMove(pod.(*corev1.Pod)) {
			return []string{movableIndex}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if _, err := mgr.GetCache().GetInformer(ctx, &corev1.Node{}); err != nil {
		return err
	}
	markOn := func(node client.Object) string { return marks.On(node.(*corev1.Node)) }
	changed := predicate.NewPredicateFuncs(func(node client.Object) bool { return markOn(node) != "" })
	changed.UpdateFunc = func(e event.UpdateEvent) bool { return markOn(e.ObjectOld) != markOn(e.ObjectNew) }
	watcher.Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
		return movableJobs(ctx, mgr.GetCache())
	}), builder.WithPredicates(changed))
	return nil
}

func movableJobs(ctx context.Context, cache client.Reader) (requests []reconcile.Request) {
	var pods corev1.PodList
	if err := cache.List(ctx, &pods, client.MatchingFields{movableIndex: movableIndex}, client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "cannot list the pods that may move")
	}
	// The handler drops the repetitions.
	for i := range pods.Items {
		pod := &pods.Items[i]
		requests = append(requests, reconcile.Request{NamespacedName: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Labels[job.IDLabel]}})
	}
	return requests
}
