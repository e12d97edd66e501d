// Package observe reads all that a plan needs to know about a job. The controller
// and "jobwire status" share it, so they never disagree on why a pod waits.
package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/moves"
	"jobwire.io/jobwire/internal/protocol"
)

// Observer reads jobs.
type Observer struct {
	// Cached reads the cache, which may lag and holds only labelled objects. Live reads the API server.
	Cached, Live client.Reader
	// Select narrows a list from Cached to one job's objects.
	Select        func(id string) client.ListOption
	ClusterDomain string
	// NoSecrets assumes that every Secret exists, for a reader with no right to read them.
	NoSecrets bool
	// SeesNodes says that it may read nodes. Without that, no node counts as lost and no pod is removed.
	SeesNodes bool
	// SkipsBackoff says that it may remove a Job's finalizer from a disrupted pod.
	SkipsBackoff bool
	// Marks is set if it may move members. Cached then holds the nodes.
	Marks *moves.Marks
	CA    func() string
	Clock clock.PassiveClock
}

// Observation is a job, its plan, and the objects that it has now. The objects are the cache's own, and must not be changed.
type Observation struct {
	*facts.Job
	Plan     *plan.Plan
	Existing []client.Object
	// Abandoned says that the job's last workload and pod have gone.
	Abandoned bool
}

// Kind is a kind of object that jobwire makes for a job.
type Kind struct {
	Object client.Object
	List   client.ObjectList
}

// Kinds returns an empty object and list of each. A job's key is not among them: listing Secrets would show them all.
func Kinds() []Kind {
	return []Kind{
		{&corev1.ConfigMap{}, &corev1.ConfigMapList{}},
		{&corev1.Service{}, &corev1.ServiceList{}},
		{&networkingv1.NetworkPolicy{}, &networkingv1.NetworkPolicyList{}},
	}
}

// Observe reads a job, by namespace and ID, and plans for it.
func (o *Observer) Observe(ctx context.Context, key types.NamespacedName) (*Observation, error) {
	seen := &Observation{Job: &facts.Job{
		Namespace: key.Namespace, ID: key.Name, ClusterDomain: o.ClusterDomain, Now: o.Clock.Now(), CA: o.CA(), RemovesLostPods: o.SeesNodes, SkipsBackoff: o.SkipsBackoff,
	}}
	owners := &owners{Observer: o, job: key, workloads: map[types.UID]*workload.Workload{}, tops: map[types.UID]types.UID{}}
	seen.Workloads = owners.workloads
	for _, read := range []func(context.Context, *Observation) error{o.readObjects, owners.readPods, owners.readSets, owners.addIdle, o.answer, o.readNodes} {
		if err := read(ctx, seen); err != nil {
			return nil, err
		}
	}
	seen.Plan = plan.For(seen.Job)
	return seen, o.readKey(ctx, seen)
}

// readKey reads the Secret with the job's key, if the job needs one or once did.
func (o *Observer) readKey(ctx context.Context, seen *Observation) error {
	key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: seen.Namespace, Name: job.Key(seen.ID)}}
	if o.NoSecrets || (!seen.State.Keyed() && Find(seen.Plan.Objects, key) == nil) {
		return nil
	}
	err := o.Live.Get(ctx, client.ObjectKeyFromObject(key), key)
	if err == nil && isOurs(key, seen.ID) {
		seen.Existing = append(seen.Existing, key)
	}
	return client.IgnoreNotFound(err)
}

func (o *Observer) list(ctx context.Context, j *facts.Job, list client.ObjectList) error {
	if err := o.Cached.List(ctx, list, client.InNamespace(j.Namespace), o.Select(j.ID), client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing the objects of job %s: %w", j.ID, err)
	}
	return nil
}

func (o *Observer) readObjects(ctx context.Context, seen *Observation) error {
	for _, kind := range Kinds() {
		if err := o.list(ctx, seen.Job, kind.List); err != nil {
			return err
		}
		err := meta.EachListItem(kind.List, func(item runtime.Object) (err error) {
			object := item.(client.Object)
			if !isOurs(object, seen.ID) {
				return nil
			}
			seen.Existing = append(seen.Existing, object)
			if configMap, ok := object.(*corev1.ConfigMap); ok && configMap.Name == facts.StateName(seen.ID) {
				seen.State, err = facts.ParseState(configMap)
			} else if ok && configMap.Name == job.Attempts(seen.ID) {
				seen.Attempts = protocol.ParseAttempts(configMap.Data[protocol.AttemptsKey])
				seen.Stacks = protocol.StacksIn(configMap.Data)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// isOurs reports whether jobwire made an object for this job.
func isOurs(object client.Object, id string) bool {
	labels := object.GetLabels()
	return labels[job.ManagedByLabel] == job.Manager && labels[job.IDLabel] == id
}

func (o *owners) readPods(ctx context.Context, seen *Observation) error {
	var pods corev1.PodList
	if err := o.list(ctx, seen.Job, &pods); err != nil {
		return err
	}
	parsed := map[string]*protocol.PodSettings{}
	faults := map[string]error{}
	for i := range pods.Items {
		pod := &pods.Items[i]
		text, admitted := pod.Annotations[protocol.SettingsAnnotation]
		if !admitted {
			continue
		}
		if parsed[text] == nil {
			// A pod whose settings cannot be read must still keep its rank.
			settings, err := protocol.ParsePodSettings(text)
			parsed[text] = cmp.Or(settings, &protocol.PodSettings{})
			faults[text] = err
		}
		read := facts.NewPod(pod, parsed[text], "")
		if read.Settings.Membership.Kind == "" {
			var err error
			read.Owner, err = o.of(ctx, pod)
			if err != nil {
				return err
			}
		}
		read.Unreadable = faults[text]
		seen.Pods = append(seen.Pods, read)
	}
	slices.SortFunc(seen.Pods, func(a, b *facts.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return nil
}
