package mutate

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/protocol"
)

// addName names the pod now if something must be derived from its name. The API server
// then refuses a second pod of that name, which keeps hostnames unique, and the pod's controller tries again.
func addName(w *wiring) {
	pod := w.pod
	nameIsGenerated := pod.Name == "" && pod.GenerateName != ""
	if nameIsGenerated && (pod.Spec.Hostname == "" || workloadName(pod) == "") {
		set(&w.patch, "/metadata/name", &pod.Name, job.GeneratedName(pod.GenerateName, rand.String(generatedSuffix)))
	}
}

// generatedSuffix is the API server's own length.
const generatedSuffix = 5

func addHostname(w *wiring) {
	spec := &w.pod.Spec
	if spec.Hostname == "" {
		set(&w.patch, "/spec/hostname", &spec.Hostname, job.Hostname(w.pod.Name))
		w.annotate(protocol.HostnameAnnotation, spec.Hostname)
	}
	if spec.Subdomain == "" {
		set(&w.patch, "/spec/subdomain", &spec.Subdomain, framework.Subdomain(w.settings.ID, w.frameworks))
	}
}

// workloadName returns the name that jobwire.io/job: auto stands for.
func workloadName(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case owner == nil:
		return pod.Name
	case owner.Kind == "ReplicaSet" && pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != "":
		return strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	}
	return owner.Name
}

// isIndexed reports whether the pod's hostname survives its replacement.
func isIndexed(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return false
	}
	_, numbered := pod.Annotations[batchv1.JobCompletionIndexAnnotation]
	isStatefulSet := owner.Kind == "StatefulSet" && owner.APIVersion == "apps/v1"
	return isStatefulSet || (owner.APIVersion == "batch/v1" && numbered)
}

func isOfJob(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.APIVersion == "batch/v1" && owner.Kind == "Job"
}
