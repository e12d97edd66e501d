package status

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/observe"
)

// owner is a labelled workload, which may have been unable to create any pod.
type owner struct {
	*workload.Workload
	// refusal is its latest FailedCreate Event, if it has one.
	refusal *corev1.Event
}

func findWorkloads(ctx context.Context, c client.Client, namespace string) (map[types.NamespacedName][]*owner, error) {
	var events corev1.EventList
	if err := c.List(ctx, &events, client.InNamespace(namespace), client.MatchingFields{"reason": "FailedCreate"}); err != nil {
		return nil, err
	}
	slices.SortFunc(events.Items, byTime)

	jobs := map[types.NamespacedName][]*owner{}
	byUID := map[types.UID]*owner{}
	for _, kind := range workload.Kinds {
		list := kind.List().(client.ObjectList)
		if err := c.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			object := item.(workload.Object)
			w := workload.Of(object)
			if parent := metav1.GetControllerOfNoCopy(object); parent != nil && w.Kind == "ReplicaSet" {
				byUID[w.UID] = byUID[parent.UID]
			} else if id := observe.JobOf(w); id != "" {
				key := types.NamespacedName{Namespace: object.GetNamespace(), Name: id}
				byUID[w.UID] = &owner{Workload: w}
				jobs[key] = append(jobs[key], byUID[w.UID])
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	for i, event := range events.Items {
		if o := byUID[event.InvolvedObject.UID]; o != nil {
			o.refusal = &events.Items[i]
		}
	}
	return jobs, nil
}

// refused reports whether the workload is short of pods, and has created none since it was last refused.
func (o *owner) refused(seen *observe.Observation) bool {
	if o.refusal == nil || !o.Finished.IsZero() || o.Suspended {
		return false
	}
	active := 0
	newer := false
	for _, pod := range seen.Pods {
		maker := metav1.GetControllerOfNoCopy(pod.Pod)
		isOwn := pod.Owner == o.UID || (maker != nil && maker.UID == o.UID)
		if isOwn && pod.Active() {
			active++
			newer = newer || pod.CreationTimestamp.After(o.refusal.LastTimestamp.Time)
		}
	}
	return !newer && active+o.Succeeded < min(o.Size, o.Parallelism)
}

// current leaves out a finished workload whose role a later one has taken, as when a job is run again under another name.
func current(owners []*owner) []*owner {
	role := func(o *owner) string {
		set, _ := workload.Locate(&o.Template.ObjectMeta)
		return job.Role(o.Template.Labels[job.RoleLabel]) + "/" + set.Name
	}
	return slices.DeleteFunc(slices.Clone(owners), func(old *owner) bool {
		return !old.Finished.IsZero() && !job.IsGrouped(old.Template.Annotations) &&
			slices.ContainsFunc(owners, func(o *owner) bool { return o.Created.After(old.Created) && role(o) == role(old) })
	})
}
