package controller

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"reflect"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/protocol"
)

// applyObjects makes, changes and deletes the job's objects. Each write is under the object's resourceVersion.
func (r *reconciler) applyObjects(ctx context.Context, seen *observe.Observation, writes *writes) error {
	var group errgroup.Group
	owners := ownersOf(seen)
	for _, have := range seen.Existing {
		switch {
		case seen.Abandoned || (len(seen.Plan.Objects) > 0 && observe.Find(seen.Plan.Objects, have) == nil):
			group.Go(func() error {
				err := r.client.Delete(ctx, have.DeepCopyObject().(client.Object), client.Preconditions{UID: new(have.GetUID())})
				if err == nil {
					logWrite(ctx, "deleted", have, "the job has no more use for it")
				}
				return client.IgnoreNotFound(err)
			})
		case len(seen.Plan.Objects) == 0:
			group.Go(func() error { return r.update(ctx, have, have, owners, writes) })
		}
	}
	for _, want := range seen.Plan.Objects {
		switch have := observe.Find(seen.Existing, want); {
		case seen.Abandoned:
		case have != nil:
			group.Go(func() error { return r.update(ctx, have, want, owners, writes) })
		// Without pods nothing is created, since the garbage collector may just have removed it.
		case len(seen.Pods) > 0:
			group.Go(func() error { return r.create(ctx, want, seen.ID, owners, writes) })
		}
	}
	return group.Wait()
}

func (r *reconciler) create(ctx context.Context, want client.Object, id string, owners owners, writes *writes) error {
	if secret, ok := want.(*corev1.Secret); ok {
		secret.Data = map[string][]byte{protocol.KeyFile: []byte(rand.Text() + rand.Text())}
	}
	want.SetOwnerReferences(owners.addedTo(nil))
	err := r.client.Create(ctx, want)
	if apierrors.IsAlreadyExists(err) {
		// Either someone else has the name, or the cache has yet to see our own object and the plan must be made again.
		if _, err := r.observer.Fetch(ctx, want, id); err != nil {
			return err
		}
		return apierrors.NewConflict(corev1.Resource("objects"), want.GetName(), err)
	} else if err != nil {
		return fmt.Errorf("creating %s: %w", want.GetName(), err)
	}
	writes.add(want, true)
	logWrite(ctx, "created", want, "the job needs it")
	return nil
}

func (r *reconciler) update(ctx context.Context, have, want client.Object, owners owners, writes *writes) error {
	next := have.DeepCopyObject().(client.Object)
	why := "its content was out of date"
	if changed := copyContent(next, want); !changed && owners.satisfiedBy(have.GetOwnerReferences()) {
		return nil
	} else if !changed {
		why = "its owners were out of date"
	}
	next.SetOwnerReferences(owners.addedTo(have.GetOwnerReferences()))
	if err := r.client.Update(ctx, next); err != nil {
		return fmt.Errorf("updating %s: %w", next.GetName(), err)
	}
	writes.add(next, false)
	logWrite(ctx, "updated", next, why)
	return nil
}

func logWrite(ctx context.Context, verb string, object client.Object, why string) {
	log.FromContext(ctx).Info(verb+" an object", "object", reflect.TypeOf(object).Elem().Name()+" "+object.GetName(), "because", why)
}

// copyContent sets the fields that a plan decides, and reports whether any differed. A Secret keeps its key.
func copyContent(to, from client.Object) (changed bool) {
	switch to := to.(type) {
	case *corev1.ConfigMap:
		want := from.(*corev1.ConfigMap).Data
		changed = !maps.Equal(to.Data, want)
		to.Data = want
	case *networkingv1.NetworkPolicy:
		want := from.(*networkingv1.NetworkPolicy).Spec
		changed = !equality.Semantic.DeepEqual(to.Spec, want)
		to.Spec = want
	case *corev1.Service:
		want := from.(*corev1.Service).Spec
		spec := &to.Spec
		changed = spec.PublishNotReadyAddresses != want.PublishNotReadyAddresses ||
			!maps.Equal(spec.Selector, want.Selector) || !equality.Semantic.DeepEqual(spec.Ports, want.Ports)
		spec.PublishNotReadyAddresses = want.PublishNotReadyAddresses
		spec.Selector = want.Selector
		spec.Ports = want.Ports
	}
	return changed
}
