package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/lifecycle"
	"jobwire.io/jobwire/internal/protocol"
)

// remove does what a lost pod's kubelet cannot. A Job replaces a pod once it has failed or gone, and a StatefulSet once it has gone.
func (r *reconciler) remove(ctx context.Context, u *lifecycle.Update) error {
	lost := u.Pod
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: lost.Namespace, Name: lost.Name}}
	// A Job that sees the pod fail starts its back-off, so one that is not to be counted keeps its phase.
	phase := corev1.PodFailed
	if u.Uncount {
		phase = ""
	}
	if !lost.Stopped() {
		if err := r.client.Status().Patch(ctx, pod, disruptionPatch(lost.UID, phase, facts.LostReason)); err != nil {
			return err
		}
	}
	if err := r.client.Delete(ctx, pod, client.Preconditions{UID: &lost.UID}, client.GracePeriodSeconds(0)); err != nil || !u.Uncount {
		return err
	}
	return r.client.Patch(ctx, pod, patchFor(&lifecycle.Update{Pod: lost, Uncount: true}))
}

// disruptionMessages are by reason.
var disruptionMessages = map[string]string{
	facts.LostReason:     "the pod is lost; its Event LostPodRemoved says why",
	facts.MovedReason:    "the pod leaves its node; its workload's Event Moved says why",
	facts.UpgradedReason: "the pod is replaced, since its job has a new pod with the agent of another version of jobwire",
}

// disrupt does what an eviction does. No admission policy could confine the right to evict to labelled pods.
func (r *reconciler) disrupt(ctx context.Context, leaver *facts.Pod, reason string) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: leaver.Namespace, Name: leaver.Name}}
	if err := r.client.Status().Patch(ctx, pod, disruptionPatch(leaver.UID, "", reason)); err != nil {
		return err
	}
	return r.client.Delete(ctx, pod, client.Preconditions{UID: &leaver.UID})
}

func disruptionPatch(uid types.UID, phase corev1.PodPhase, reason string) client.Patch {
	var patch struct {
		Metadata struct {
			UID types.UID `json:"uid"`
		} `json:"metadata"`
		Status corev1.PodStatus `json:"status"`
	}
	patch.Metadata.UID = uid
	patch.Status = corev1.PodStatus{Phase: phase, Conditions: []corev1.PodCondition{{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: disruptionMessages[reason], LastTransitionTime: metav1.Now(),
	}}}
	return client.RawPatch(types.StrategicMergePatchType, []byte(protocol.Encode(patch)))
}
