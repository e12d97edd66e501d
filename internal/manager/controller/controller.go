// Package controller keeps each job's objects and pods as its plan says they should be.
package controller

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"jobwire.io/jobwire/internal/manager/metrics"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan/note"
)

const (
	// retryRefused is for a clash or a quota, whose end sends no event.
	retryRefused = 3 * time.Second
	// retryUpdate is for a write to a pod that has failed.
	retryUpdate = time.Second
	// retryStale gives the cache time to hear of the write that won.
	retryStale = 20 * time.Millisecond
)

type reconciler struct {
	observer *observe.Observer
	client   client.Client
	reporter *reporter
	metrics  *metrics.Metrics
	pace     pace
	// writing is a semaphore that limits the writes to pods.
	writing chan struct{}
}

var _ reconcile.Reconciler = (*reconciler)(nil)

// Reconcile takes a job's namespace and ID.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	seen, err := r.observer.Observe(ctx, req.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	r.pace.record(req, len(seen.Pods))

	writes := &writes{}
	defer writes.await(ctx, r.client)
	recheck := seen.Plan.Recheck
	err = r.applyObjects(ctx, seen, writes)
	_, clash := errors.AsType[*observe.ClashError](err)
	switch {
	case clash:
		seen.Plan.HoldAll(note.NameClash, err)
		recheck = seen.Now.Add(retryRefused)
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err):
		seen.Plan.HoldAll(note.ObjectRefused, err)
		recheck = seen.Now.Add(retryRefused)
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return reconcile.Result{RequeueAfter: retryStale}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	// Once our cache has the objects, so has the API server's, from which a ungated pod's kubelet reads them.
	writes.await(ctx, r.client)
	if failed := r.applyUpdates(ctx, seen, writes); failed {
		recheck = note.Earlier(recheck, seen.Now.Add(retryUpdate))
	}
	recheck = note.Earlier(recheck, r.reporter.report(ctx, seen))
	if recheck.IsZero() {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(recheck.Sub(r.observer.Clock.Now()), r.pace.delay(req), time.Millisecond)}, nil
}
