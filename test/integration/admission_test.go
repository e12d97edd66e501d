//go:build integration

package integration

import (
	"fmt"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/plane"
)

func TestApplyShowsFaults(t *testing.T) {
	n := parallel(t)
	typo := kube.Script("j", "", "secret=a", "wait=soon")
	n.Refused(typo.Pod("p"), `did you mean "jobwire.io/secrets"?`, `jobwire.io/wait: "soon"`)
	n.Refused(typo.Deployment("d", 1), `did you mean "jobwire.io/secrets"?`)
	n.Refused(&batchv1.CronJob{ObjectMeta: kube.Named("c"), Spec: batchv1.CronJobSpec{
		Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: typo.Job("", 1).Spec},
	}}, "2 faults")

	ordered, narrow := kube.Script("j", "", "wait=peers").StatefulSet("s", 2), kube.Script("j", "", "framework=jax").IndexedJob("n", 4)
	ordered.Spec.PodManagementPolicy, narrow.Spec.Parallelism = "", new(int32(2))
	n.Refused(ordered, "set its podManagementPolicy to Parallel")
	n.Refused(narrow, "set its parallelism to 4")
}

func TestApplyShowsWarnings(t *testing.T) {
	n := parallel(t)
	strict := kube.Script("j", "", "output=s3://b").Job("strict", 1)
	strict.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action: "FailJob", OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: "NotIn", Values: []int32{42}},
	}}}
	n.Create(strict, kube.Script("j", "", "framework=pytorch").With(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.Ports = []corev1.ContainerPort{{ContainerPort: 8080}}
	}).Deployment("web", 2))
	n.Contains(n.Warnings(), "closes port 8080", "gaps among the ranks of pytorch", "podFailurePolicy.rules[0]")
}

func TestApplyNeverBlocksWhatItDoesNotChange(t *testing.T) {
	n := parallel(t)
	unrelated := kube.Script("", "").Job("", 1)
	unrelated.Spec.Template.Labels = nil
	n.Create(&batchv1.CronJob{ObjectMeta: kube.Named("c"), Spec: batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: unrelated.Spec}}})

	// The profile makes the template wrong only after it has been accepted.
	d := kube.Script("j", "", "profile=p").Deployment("d", 1)
	n.Create(d, kube.Profile("p", `metadata: {annotations: {jobwire.io/output: "s3://b"}}`))
	n.Patch(d, `{"spec":{"replicas":3}}`)
	n.Refused(kube.Script("j", "", "profile=p").Deployment("e", 1), "never finish")
	n.Delete(d)
}

func TestProfiles(t *testing.T) {
	n := parallel(t)
	common := kube.Profile(n.ID, `spec: {nodeSelector: {pool: shared, zone: a}}`)
	common.Namespace = plane.Home
	n.Must(shared.API.Create(t.Context(), common))
	pod := kube.Script("j", "", "profile=cluster/"+n.ID+",own").Pod("p")
	n.Create(kube.Profile("broken", `spec: {hostNetwork: true}`), kube.Profile("own", `spec: {nodeSelector: {pool: own}}`), pod)
	n.Equal(fmt.Sprint(pod.Spec.NodeSelector), "map[pool:own zone:a]")
	n.Refused(kube.Script("j", "", "profile=broken").Pod("q"), "spec.hostNetwork", "move it")
	n.Event("InvalidProfile", "spec.hostNetwork")
}

func TestACopiedPodGetsARankOfItsOwn(t *testing.T) {
	n := parallel(t)
	n.Create(kube.Script("j", "", "output=secret://out").Pod("a"))
	original := n.AwaitPods(members, 1, kube.Ungated)[0]
	copied := original.DeepCopy()
	copied.Name = "b"
	copied.UID = ""
	copied.ResourceVersion = ""
	n.Create(copied)
	got := n.AwaitPods(members, 2, kube.Ungated)[1]
	n.Equal(fmt.Sprint(got.Spec.Hostname, kube.Rank(&got), len(got.Spec.Containers), len(got.Spec.Volumes)), fmt.Sprint("b", 1, 2, len(original.Spec.Volumes)))
}

// This test runs alone, because it breaks admission for a moment.
func TestAWipedCABundleIsRestored(t *testing.T) {
	n := shared.namespace(t)
	var configuration admissionv1.MutatingWebhookConfiguration
	n.Must(n.Get("00-jobwire", &configuration))
	bundle := string(configuration.Webhooks[0].ClientConfig.CABundle)
	configuration.Webhooks[0].ClientConfig.CABundle = nil
	n.Must(n.API.Update(t.Context(), &configuration))
	n.Eventually(func() error {
		n.Must(n.Get("00-jobwire", &configuration))
		return kube.Expect(string(configuration.Webhooks[0].ClientConfig.CABundle) == bundle, "the bundle", "another")
	})
	n.Eventually(n.Probe)
}

func TestAHostnameThatWouldBeTooLongIsRefusedWithItsWorkload(t *testing.T) {
	n := parallel(t)
	qualified := kube.Script("auto", "hostname").With(func(spec *corev1.PodSpec, _ *corev1.Container) { spec.SetHostnameAsFQDN = new(true) })
	n.Refused(qualified.IndexedJob("twenty-three-characters", 2), "spec.setHostnameAsFQDN", "shorten the names")
}

func TestOnlyANewWorkloadIsRefusedForACheckpointWithNoSharedVolume(t *testing.T) {
	n := parallel(t)
	unshared := func(name string, size int32) *appsv1.StatefulSet {
		return kube.Script(name, "", "checkpoint=s3://b").StatefulSet(name, size)
	}
	n.Refused(unshared("pair", 2), "pvc://CLAIM", "per-pod")

	grown := unshared("grown", 1)
	n.Create(grown)
	n.Patch(grown, `{"spec":{"replicas":2,"template":{"metadata":{"annotations":{"jobwire.io/max-restarts":"1"}}}}}`)
	owned := unshared("owned", 2)
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: grown.Name, UID: grown.UID, Controller: new(true)}}
	n.Create(owned)
}
