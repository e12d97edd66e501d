package kube

import (
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job/workload"
)

// PodOf returns the pod that a workload's controller would create, for an API server that has none.
// The index counts only under an indexed workload.
func PodOf(owner client.Object, index int) *corev1.Pod {
	w := workload.Of(owner)
	pod := workload.FirstPod(owner)
	pod.Name = ""
	pod.OwnerReferences[0].UID = owner.GetUID()
	if w.Indexed {
		pod.Spec.Hostname = w.Name + "-" + strconv.Itoa(index)
		pod.GenerateName = pod.Spec.Hostname + "-"
	}
	if w.Indexed && w.Kind == "Job" {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, strconv.Itoa(index))
	}
	return pod
}

// Bind plays the scheduler. A pod that is bound lingers when it is deleted.
func (n *Namespace) Bind(pod *corev1.Pod) error {
	return n.API.SubResource("binding").Create(n.Context(), pod, &corev1.Binding{ObjectMeta: Named(pod.Name), Target: corev1.ObjectReference{Kind: "Node", Name: "node"}})
}

// AwaitBinding waits until the API server's cache has a pod's node. Until then, deleting the pod may remove it with no grace period.
func (n *Namespace) AwaitBinding(pod *corev1.Pod) {
	n.Helper()
	n.Eventually(func() error {
		var cached corev1.Pod
		err := n.API.Get(n.Context(), client.ObjectKeyFromObject(pod), &cached, &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: "0"}})
		return Expect(err == nil && cached.Spec.NodeName != "", "pod "+pod.Name+" to be bound", err)
	})
}
