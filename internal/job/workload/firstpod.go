package workload

import (
	"cmp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/job"
)

// randomSuffix stands in for the part of a name that only a cluster can choose.
const randomSuffix = "xxxxx"

// FirstPod returns the first pod that an object leads to, as its controller would send it
// to the API server, or nil if the object makes no pods.
func FirstPod(object Object) *corev1.Pod {
	pod, isPod := object.(*corev1.Pod)
	if isPod {
		pod = pod.DeepCopy()
	} else if w := Of(object); w != nil {
		pod = w.firstPod(object)
	} else {
		return nil
	}
	pod.APIVersion = "v1"
	pod.Kind = "Pod"
	if pod.Name == "" && pod.GenerateName != "" {
		pod.Name = job.GeneratedName(pod.GenerateName, randomSuffix)
	}
	pod.Spec.RestartPolicy = cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	return pod
}

func (w *Workload) firstPod(object Object) *corev1.Pod {
	template := w.Template.DeepCopy()
	name := cmp.Or(w.Name, object.GetGenerateName()+randomSuffix)
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		GenerateName: name + "-", Namespace: object.GetNamespace(), Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: w.APIVersion, Kind: w.Kind, Name: name, UID: w.UID, Controller: new(true)}},
	}}
	if w.Indexed {
		pod.Spec.Hostname = name + "-" + strconv.Itoa(w.FirstOrdinal)
	}
	if set, ok := object.(*appsv1.StatefulSet); ok {
		pod.Name = pod.Spec.Hostname
		pod.Spec.Subdomain = set.Spec.ServiceName
	} else if w.Indexed {
		pod.GenerateName = pod.Spec.Hostname + "-"
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, "0")
	}
	return pod
}

// LongestHostname returns a stand-in for the longest hostname that the workload's pods will get, given its first pod's.
func (w *Workload) LongestHostname(first string) string {
	// The hash in the name of a Deployment's ReplicaSet has up to ten characters.
	const revision = "-xxxxxxxxxx"
	switch {
	case w.Stem != "":
		return w.Hostname(max(w.Size-1, 0))
	case w.Indexed:
		return strings.TrimSuffix(first, strconv.Itoa(w.FirstOrdinal)) + strconv.Itoa(w.FirstOrdinal+max(w.Size-1, 0))
	case w.Kind == "Deployment" && w.Template.Spec.Hostname == "":
		return job.Hostname(first + revision)
	}
	return first
}
