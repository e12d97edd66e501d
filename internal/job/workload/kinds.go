package workload

import (
	"maps"
	"reflect"
	"slices"

	"jobwire.io/jobwire/internal/job"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Kinds are the owners of pods that jobwire can read.
var Kinds = []Kind{
	kind[batchv1.JobList]("batch/v1", describeJob),
	kind[appsv1.StatefulSetList]("apps/v1", describeStatefulSet),
	kind[appsv1.DeploymentList]("apps/v1", describeDeployment),
	kind[appsv1.ReplicaSetList]("apps/v1", describeReplicaSet),
	kind[appsv1.DaemonSetList]("apps/v1", describeDaemonSet),
	kind[corev1.ReplicationControllerList]("v1", describeReplicationController),
}

// Kind is a kind of workload.
type Kind struct {
	Ref
	object, list reflect.Type
	describe     func(*Workload, Object)
}

func kind[List any, T Object](apiVersion string, describe func(*Workload, T)) Kind {
	object := reflect.TypeFor[T]().Elem()
	return Kind{Ref{APIVersion: apiVersion, Kind: object.Name()}, object, reflect.TypeFor[List](), func(w *Workload, o Object) { describe(w, o.(T)) }}
}

// List returns an empty list of the kind.
func (k Kind) List() runtime.Object { return reflect.New(k.list).Interface().(runtime.Object) }

// Empty returns an object to read the workload into, or nil if its kind is unknown.
func (r Ref) Empty() Object {
	if i := slices.IndexFunc(Kinds, func(k Kind) bool { return k.APIVersion == r.APIVersion && k.Kind == r.Kind }); i >= 0 {
		return reflect.New(Kinds[i].object).Interface().(Object)
	}
	return nil
}

// Of describes an object, or returns nil if it is of no known kind. A CronJob owns no pods, and is described by its next Job.
func Of(object Object) *Workload {
	if o, ok := object.(*batchv1.CronJob); ok {
		object = &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: o.Name + "-00000000", UID: o.UID}, Spec: o.Spec.JobTemplate.Spec}
	}
	i := slices.IndexFunc(Kinds, func(k Kind) bool { return k.object == reflect.TypeOf(object).Elem() })
	if i < 0 {
		return nil
	}
	w := &Workload{Ref: Kinds[i].Ref, Created: object.GetCreationTimestamp().Time, Gone: object.GetDeletionTimestamp() != nil}
	w.Name = object.GetName()
	w.UID = object.GetUID()
	Kinds[i].describe(w, object)
	return w
}

// Trim cuts an object down to what Of reads, since a cache holds every workload in the cluster.
func Trim(object Object) {
	if w := Of(object); w != nil {
		maps.DeleteFunc(w.Template.Annotations, func(key, _ string) bool { return key != job.ScopeAnnotation })
		*w.Template = corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: w.Template.Labels, Annotations: w.Template.Annotations},
			Spec:       corev1.PodSpec{RestartPolicy: w.Template.Spec.RestartPolicy},
		}
		object.SetAnnotations(nil)
		object.SetLabels(nil)
	}
	if set, ok := object.(*appsv1.StatefulSet); ok {
		set.Spec.VolumeClaimTemplates = nil
	}
}
