package observe

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
)

// owners finds the workloads of one job.
type owners struct {
	*Observer
	job       types.NamespacedName
	workloads map[types.UID]*workload.Workload
	// tops maps a pod's owner to its workload: a ReplicaSet to its Deployment.
	tops map[types.UID]types.UID
}

func (o *owners) of(ctx context.Context, pod *corev1.Pod) (types.UID, error) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return "", nil
	}
	if top, known := o.tops[owner.UID]; known {
		return top, nil
	}
	w, parent, err := o.read(ctx, workload.RefTo(owner))
	if err == nil && parent != nil && slices.Contains([]string{"ReplicaSet", "ReplicationController"}, w.Kind) {
		w, _, err = o.read(ctx, workload.RefTo(parent))
	}
	if err != nil {
		return "", err
	}
	o.tops[owner.UID] = w.UID
	o.workloads[w.UID] = w
	return w.UID, nil
}

// read returns a workload and its own owner.
func (o *owners) read(ctx context.Context, ref workload.Ref) (*workload.Workload, *metav1.OwnerReference, error) {
	if ref.Empty() == nil {
		return &workload.Workload{Ref: ref, Opaque: true}, nil, nil
	}
	// A workload that the cache lacks may be gone or just new, so the API server is asked too.
	for _, reader := range []client.Reader{o.Cached, o.Live} {
		object := ref.Empty()
		err := reader.Get(ctx, types.NamespacedName{Namespace: o.job.Namespace, Name: ref.Name}, object)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, nil, fmt.Errorf("reading %s: %w", ref, err)
		}
		if err == nil && object.GetUID() == ref.UID {
			return workload.Of(object), metav1.GetControllerOfNoCopy(object), nil
		}
	}
	return &workload.Workload{Ref: ref, Gone: true}, nil, nil
}

// addIdle adds the workloads that have no pods just now, and finds out whether any is left.
func (o *owners) addIdle(ctx context.Context, seen *Observation) error {
	var refs []workload.Ref
	for _, role := range seen.State.Roles {
		refs = append(refs, role.Workload)
	}
	// So far, a job with no pods has only the parts of its sets.
	seen.Abandoned = len(seen.Pods) == 0 && len(o.workloads) == 0
	if seen.Abandoned {
		for _, object := range seen.Existing {
			for _, owner := range object.GetOwnerReferences() {
				refs = append(refs, workload.RefTo(&owner))
			}
		}
	}
	for _, ref := range refs {
		if ref.Kind == "" || ref.Kind == "Pod" || o.workloads[ref.UID] != nil {
			continue
		}
		if workload.SetKindOf(ref.Kind) != nil {
			o.workloads[ref.UID] = &workload.Workload{Ref: ref, Gone: true}
			continue
		}
		w, _, err := o.read(ctx, ref)
		if err != nil {
			return err
		}
		w.Gone = w.Gone || (!w.Opaque && JobOf(w) != o.job.Name)
		o.workloads[w.UID] = w
		// An owner that cannot be read is left to the garbage collector, which knows of it from the object.
		isLeftToCollector := w.Opaque && !seen.ownedBy(w.UID)
		seen.Abandoned = seen.Abandoned && (w.Gone || isLeftToCollector)
	}
	return nil
}

func (o *Observation) ownedBy(uid types.UID) bool {
	return slices.ContainsFunc(o.Existing, func(object client.Object) bool {
		return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == uid })
	})
}

// JobOf returns the ID of the job that a workload's template names, or "". It is empty for a workload whose pods are of several.
func JobOf(w *workload.Workload) string {
	label, labelled := w.Template.Labels[job.NameLabel]
	if !labelled {
		return ""
	} else if !job.IsGrouped(w.Template.Annotations) {
		return job.ID(label, w.Name)
	} else if m, found := workload.Locate(&w.Template.ObjectMeta); found {
		return job.DefaultsFor(m).ID(label)
	}
	return ""
}
