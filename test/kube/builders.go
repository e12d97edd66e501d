// Package kube builds workloads for tests, and watches what becomes of them on an API server.
package kube

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/protocol"
)

// Image is on every test cluster.
const Image = "busybox:1.37"

// Linger keeps a script running, and lets it stop at once.
const Linger = "\ntrap 'exit 0' TERM; sleep 3600 & wait"

// Template is a pod template with small helpers.
type Template struct{ corev1.PodTemplateSpec }

// Script returns a member of a job that runs a shell script.
// Settings are key=value without jobwire.io/, and "role" is the label.
func Script(job, script string, settings ...string) Template {
	t := Template{corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"jobwire.io/job": job}, Annotations: map[string]string{}},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{Container("main", script)},
		},
	}}
	for _, setting := range settings {
		if key, value, _ := strings.Cut(setting, "="); key == "role" {
			t.Labels["jobwire.io/role"] = value
		} else {
			t.Annotations["jobwire.io/"+key] = value
		}
	}
	return t
}

// Container returns a container that runs a shell script and stops at its first error.
func Container(name, script string) corev1.Container {
	return corev1.Container{Name: name, Image: Image, Command: []string{"sh", "-ec", script}}
}

// With returns a changed copy. main is the first container.
func (t Template) With(change func(spec *corev1.PodSpec, main *corev1.Container)) Template {
	changed := Template{*t.DeepCopy()}
	change(&changed.Spec, &changed.Spec.Containers[0])
	return changed
}

// Restricted makes a pod pass Pod Security "restricted", as user 1000.
func Restricted(spec *corev1.PodSpec, main *corev1.Container) {
	spec.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsUser: new(int64(1000)), FSGroup: new(int64(2000)),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	main.SecurityContext = &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}
}

// OnFailure sets that restart policy.
func OnFailure(spec *corev1.PodSpec, _ *corev1.Container) {
	spec.RestartPolicy = corev1.RestartPolicyOnFailure
}

// Resources returns a list of CPU and memory.
func Resources(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

// Named returns metadata with a name.
func Named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// Pod returns a pod with no owner.
func (t Template) Pod(name string) *corev1.Pod {
	own := t.DeepCopy()
	own.Name = name
	return &corev1.Pod{ObjectMeta: own.ObjectMeta, Spec: own.Spec}
}

// Job returns a Job that is not retried.
func (t Template) Job(name string, size int32) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: Named(name), Spec: batchv1.JobSpec{
		Completions: new(size), Parallelism: new(size), BackoffLimit: new(int32(0)), Template: *t.DeepCopy(),
	}}
}

// IndexedJob returns an Indexed Job that is not retried.
func (t Template) IndexedJob(name string, size int32) *batchv1.Job {
	j := t.Job(name, size)
	j.Spec.CompletionMode = new(batchv1.IndexedCompletion)
	return j
}

// Serving returns the template and selector of a workload that runs for ever.
func (t Template) Serving(name string) (corev1.PodTemplateSpec, *metav1.LabelSelector) {
	own := t.DeepCopy()
	own.Labels["app"] = name
	own.Spec.RestartPolicy = corev1.RestartPolicyAlways
	return *own, &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// Deployment returns one.
func (t Template) Deployment(name string, size int32) *appsv1.Deployment {
	template, selector := t.Serving(name)
	return &appsv1.Deployment{ObjectMeta: Named(name), Spec: appsv1.DeploymentSpec{Replicas: &size, Selector: selector, Template: template}}
}

// StatefulSet returns one whose pods are created together.
func (t Template) StatefulSet(name string, size int32) *appsv1.StatefulSet {
	template, selector := t.Serving(name)
	return &appsv1.StatefulSet{ObjectMeta: Named(name), Spec: appsv1.StatefulSetSpec{
		Replicas: &size, Selector: selector, Template: template, PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
}

// Secret returns a Secret with keys and values in turn.
func Secret(name string, pairs ...string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: Named(name), StringData: map[string]string{}}
	for i := 0; i < len(pairs); i += 2 {
		secret.StringData[pairs[i]] = pairs[i+1]
	}
	return secret
}

// Profile returns a profile.
func Profile(name, text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"jobwire.io/profile": "true"}},
		Data:       map[string]string{"pod.yaml": text},
	}
}

// FailurePolicy returns the docs' rules for a Job with jobwire.io/max-restarts.
func FailurePolicy() *batchv1.PodFailurePolicy {
	return &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{
		{Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}}},
		{Action: batchv1.PodFailurePolicyActionFailJob, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{
			Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{protocol.ExitPeerFailed},
		}},
	}}
}
