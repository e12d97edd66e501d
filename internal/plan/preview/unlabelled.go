package preview

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
)

// Unlabelled says why jobwire ignores the pods of an object that was meant for it, with the fix, or returns "".
func Unlabelled(object workload.Object) string {
	var pods []metav1.Object
	if pod, isPod := object.(*corev1.Pod); isPod {
		pods = append(pods, pod)
	}
	for _, template := range Templates(object) {
		pods = append(pods, &template.ObjectMeta)
	}
	for _, pod := range pods {
		if why := whyIgnored(pod); why != "" {
			return why
		}
	}
	return ""
}

func whyIgnored(pod metav1.Object) string {
	if _, labelled := pod.GetLabels()[job.NameLabel]; labelled {
		return ""
	}
	const ignored = "jobwire ignores its pods, since "
	labels := slices.Sorted(maps.Keys(pod.GetLabels()))
	annotations := slices.Sorted(maps.Keys(pod.GetAnnotations()))
	if i := slices.IndexFunc(labels, job.ResemblesNameLabel); i >= 0 {
		return fmt.Sprintf("%sthey have the label %s; write %s", ignored, labels[i], job.NameLabel)
	}
	if i := slices.IndexFunc(annotations, job.ResemblesNameLabel); i >= 0 {
		return fmt.Sprintf("%s%s is an annotation; write it as the label %s", ignored, annotations[i], job.NameLabel)
	}
	if keys := slices.DeleteFunc(slices.Concat(labels, annotations), func(key string) bool { return !job.MeantForJobwire(key) }); len(keys) > 0 {
		return fmt.Sprintf("%sthey have %s and no label %s; add \"%[3]s: auto\" to the labels of the pod template", ignored, strings.Join(keys, ", "), job.NameLabel)
	}
	return ""
}
