package kube

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/test/expect"
)

func TestSettingsBecomeAnnotationsAndTheRoleALabel(t *testing.T) {
	pod := Script("train", "true", "role=chief", "roles=chief=1").Pod("p")
	expect.Equal(t, pod.Labels, map[string]string{"jobwire.io/job": "train", "jobwire.io/role": "chief"})
	expect.Equal(t, pod.Annotations, map[string]string{"jobwire.io/roles": "chief=1"})
}

func TestWhatIsBuiltFromATemplateLeavesItAlone(t *testing.T) {
	template := Script("train", "true")
	template.With(OnFailure).Labels["changed"] = "true"
	template.StatefulSet("serve", 1)
	template.Job("train", 1).Spec.Template.Spec.Containers[0].Image = "changed"
	expect.Equal(t, template, Script("train", "true"))
}

func TestOnlyAnIndexedJobsPodHasAnIndex(t *testing.T) {
	describe := func(pod *corev1.Pod) string {
		return pod.Spec.Hostname + "," + pod.Annotations[batchv1.JobCompletionIndexAnnotation]
	}
	expect.Equal(t, describe(PodOf(Script("a", "").IndexedJob("a", 3), 2)), "a-2,2")
	expect.Equal(t, describe(PodOf(Script("a", "").Job("a", 3), 2)), ",")
}
