// Package workload reduces the kinds that own pods to the few facts that a job needs.
package workload

import (
	"cmp"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Object is any Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Ref names a workload. An empty Kind stands for pods with no owner.
type Ref struct {
	APIVersion string    `json:"apiVersion,omitempty"`
	Kind       string    `json:"kind,omitempty"`
	Name       string    `json:"name,omitempty"`
	UID        types.UID `json:"uid,omitempty"`
}

// RefTo returns the workload that an owner reference names.
func RefTo(owner *metav1.OwnerReference) Ref {
	return Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID}
}

func (r Ref) String() string {
	if r.Kind == "" {
		return "pods with no owner"
	}
	return r.Kind + " " + r.Name
}

// Workload is the owner of some of a job's pods.
type Workload struct {
	Ref
	// Opaque says that nothing is known of it but its pods.
	Opaque bool
	// Gone says that it has been deleted, or has left the job.
	Gone    bool
	Created time.Time
	// Template is nil if the workload is opaque.
	Template *corev1.PodTemplateSpec

	// Size is the number of members, or Uncounted.
	Size int
	// Indexed says that the hostnames are <Name>-<FirstOrdinal+index>.
	Indexed      bool
	FirstOrdinal int
	// Parallelism is the number of pods that run together.
	Parallelism int
	// Ordered says that each pod is created only once the one before is Ready.
	Ordered bool
	// Rolls says that two revisions may run together, and Surges that there may then be more pods than Size.
	Rolls, Surges bool
	Suspended     bool

	// Completions is the number of successes that finish it, or zero.
	Completions int
	// EndsEarly says that a successPolicy may finish it with fewer.
	EndsEarly        bool
	Succeeded        int
	CompletedIndexes string
	// Finished is when it completed or failed for good.
	Finished time.Time
	Failed   bool
	// Failure is the controller's own word on why.
	Failure string
	// FailurePolicy is a Job's.
	FailurePolicy *batchv1.PodFailurePolicy
}

// Uncounted is the Size of a DaemonSet that has not yet counted its nodes.
const Uncounted = -1

// kinds are the owners that jobwire can read. A CronJob owns no pods: each of its Jobs is a workload.
var kinds = map[Ref]func() Object{
	{APIVersion: "batch/v1", Kind: "Job"}:             func() Object { return &batchv1.Job{} },
	{APIVersion: "apps/v1", Kind: "StatefulSet"}:      func() Object { return &appsv1.StatefulSet{} },
	{APIVersion: "apps/v1", Kind: "Deployment"}:       func() Object { return &appsv1.Deployment{} },
	{APIVersion: "apps/v1", Kind: "ReplicaSet"}:       func() Object { return &appsv1.ReplicaSet{} },
	{APIVersion: "apps/v1", Kind: "DaemonSet"}:        func() Object { return &appsv1.DaemonSet{} },
	{APIVersion: "v1", Kind: "ReplicationController"}: func() Object { return &corev1.ReplicationController{} },
}

// Kinds returns an empty object of each kind that jobwire can read.
func Kinds() []Object {
	var objects []Object
	for _, empty := range kinds {
		objects = append(objects, empty())
	}
	return objects
}

// Empty returns an object to read the workload into, or nil if its kind is unknown.
func (r Ref) Empty() Object {
	if empty := kinds[Ref{APIVersion: r.APIVersion, Kind: r.Kind}]; empty != nil {
		return empty()
	}
	return nil
}

// Of describes an object, or returns nil if it is of no known kind. A CronJob is described by its next Job.
func Of(object Object) *Workload {
	w := &Workload{
		Ref:     Ref{APIVersion: "apps/v1", Name: object.GetName(), UID: object.GetUID()},
		Created: object.GetCreationTimestamp().Time,
		Gone:    object.GetDeletionTimestamp() != nil,
	}
	switch o := object.(type) {
	case *batchv1.CronJob:
		next := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: o.Name + "-00000000", UID: o.UID}, Spec: o.Spec.JobTemplate.Spec}
		return Of(next)
	case *batchv1.Job:
		w.describeJob(o)
		return w
	case *appsv1.StatefulSet:
		w.Kind, w.Template, w.Size, w.Indexed = "StatefulSet", &o.Spec.Template, orOne(o.Spec.Replicas), true
		w.Ordered = o.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
		w.FirstOrdinal = int(cmp.Or(o.Spec.Ordinals, &appsv1.StatefulSetOrdinals{}).Start)
	case *appsv1.Deployment:
		w.Kind, w.Template, w.Size, w.Surges = "Deployment", &o.Spec.Template, orOne(o.Spec.Replicas), surges(o.Spec.Strategy)
		w.Rolls = o.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType
	case *appsv1.ReplicaSet:
		w.Kind, w.Template, w.Size = "ReplicaSet", &o.Spec.Template, orOne(o.Spec.Replicas)
	case *appsv1.DaemonSet:
		w.Kind, w.Template, w.Size = "DaemonSet", &o.Spec.Template, int(o.Status.DesiredNumberScheduled)
		if o.Status.ObservedGeneration == 0 {
			w.Size = Uncounted
		}
	case *corev1.ReplicationController:
		w.APIVersion, w.Kind, w.Size = "v1", "ReplicationController", orOne(o.Spec.Replicas)
		w.Template = cmp.Or(o.Spec.Template, &corev1.PodTemplateSpec{})
	default:
		return nil
	}
	w.Parallelism = w.Size
	return w
}

func (w *Workload) describeJob(j *batchv1.Job) {
	w.APIVersion, w.Kind, w.Template = "batch/v1", "Job", &j.Spec.Template
	w.Indexed = j.Spec.CompletionMode != nil && *j.Spec.CompletionMode == batchv1.IndexedCompletion
	w.Parallelism, w.Suspended = orOne(j.Spec.Parallelism), j.Spec.Suspend != nil && *j.Spec.Suspend
	w.Succeeded, w.CompletedIndexes, w.FailurePolicy = int(j.Status.Succeeded), j.Status.CompletedIndexes, j.Spec.PodFailurePolicy
	w.Size, w.EndsEarly = w.Parallelism, j.Spec.SuccessPolicy != nil
	if j.Spec.Completions != nil {
		w.Completions = int(*j.Spec.Completions)
		if w.Size = min(w.Parallelism, w.Completions); w.Indexed {
			w.Size = w.Completions
		}
	}
	for _, c := range j.Status.Conditions {
		failed := c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget
		if c.Status == corev1.ConditionTrue && (failed || c.Type == batchv1.JobComplete || c.Type == batchv1.JobSuccessCriteriaMet) {
			w.Finished, w.Failed, w.Failure = c.LastTransitionTime.Time, failed, c.Message
			return
		}
	}
}

func orOne(count *int32) int {
	if count == nil {
		return 1
	}
	return int(*count)
}

func surges(strategy appsv1.DeploymentStrategy) bool {
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return false
	}
	rolling := strategy.RollingUpdate
	return rolling == nil || rolling.MaxSurge == nil || (rolling.MaxSurge.String() != "0" && rolling.MaxSurge.String() != "0%")
}

// Trim cuts an object down to what Of reads, since a cache holds every workload in the cluster.
func Trim(object Object) {
	w := Of(object)
	if w == nil {
		return
	}
	*w.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: w.Template.Labels}}
	object.SetManagedFields(nil)
	object.SetAnnotations(nil)
	object.SetLabels(nil)
	if set, ok := object.(*appsv1.StatefulSet); ok {
		set.Spec.VolumeClaimTemplates = nil
	}
}
