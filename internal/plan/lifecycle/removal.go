package lifecycle

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
)

// nodeInterval is how often the node of a pod that may be lost is asked for.
const nodeInterval = 2 * time.Second

// removeLost removes the pods that will not end by themselves, so that their owners replace them.
func (p *step) removeLost() {
	for _, pod := range p.Job.Lost() {
		if p.Job.NotReady[pod.Spec.NodeName] {
			p.remove(pod, "Kubernetes and the other members have lost its node "+pod.Spec.NodeName)
		} else {
			p.Passed(p.Job.Now.Add(nodeInterval))
		}
	}
	p.removeUnwitnessed()
	for _, pod := range p.Job.Pods {
		for _, u := range p.Job.Attempts.Unkillable {
			mayRemove := p.Job.RemovesLostPods && pod.Settings.Restarts != nil
			if mayRemove && u.PodUID == string(pod.UID) && !pod.Stopped() {
				p.remove(pod, fmt.Sprintf("its process %s has outlived SIGKILL on node %s", u.Process, pod.Spec.NodeName))
			}
		}
		// A removal is several writes, of which a later one may have failed.
		graceful := pod.DeletionGracePeriodSeconds == nil || *pod.DeletionGracePeriodSeconds > 0
		if pod.Condition(corev1.DisruptionTarget).Reason == facts.LostReason && (graceful || !pod.Stopped()) {
			p.update(pod, removeWhy).Remove = true
			p.byPod[pod].Uncount = p.isUncountable(pod)
		}
	}
}

// removeUnwitnessed removes the pods that Kubernetes is deleting, if every member's node is lost.
func (p *step) removeUnwitnessed() {
	for _, pod := range p.Job.Pods {
		if pod.Settings.Restarts != nil && pod.Terminating() && p.Passed(pod.DeletionTimestamp.Time) {
			p.Poll(pod.DeletionTimestamp.Time, nodeInterval)
		}
	}
	pods := p.Job.Unwitnessed()
	if slices.ContainsFunc(pods, func(pod *facts.Pod) bool { return !p.Job.NotReady[pod.Spec.NodeName] }) {
		return
	}
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			p.remove(pod, "Kubernetes has lost the node of every member, and has begun to delete it")
		}
	}
}

const removeWhy = "go, since it is lost"

func (p *step) remove(pod *facts.Pod, why string) {
	if u := p.byPod[pod]; u != nil && u.Remove {
		return
	}
	u := p.update(pod, removeWhy)
	u.Remove = true
	u.Uncount = p.isUncountable(pod)
	p.On(pod, note.Note{Reason: note.LostPodRemoved, At: p.Job.Now, Message: fmt.Sprintf("removed pod %s, since %s", pod.Name, why)})
}

// uncountDisrupted spares the replacement of an evicted pod the back-off, which a Job takes even for a failure that it ignores.
func (p *step) uncountDisrupted() {
	for _, pod := range p.Job.Pods {
		if pod.DeletionTimestamp != nil && pod.Condition(corev1.DisruptionTarget).Status == corev1.ConditionTrue && p.isUncountable(pod) {
			p.update(pod, "be replaced with no back-off, since its Job ignores a disruption").Uncount = true
		}
	}
}

// isUncountable reports whether a pod's Job would learn nothing from its disruption. It must learn of a success.
func (p *step) isUncountable(pod *facts.Pod) bool {
	owner := p.Job.Workloads[pod.Owner]
	// The chart's policy allows no more.
	if !p.Job.SkipsBackoff || pod.Settings.Restarts == nil {
		return false
	}
	if owner == nil || !owner.NeverCountsDisruptions() {
		return false
	}
	// Once the job has ended, no replacement is in a hurry.
	if pod.Status.Phase == corev1.PodSucceeded || p.Group.Attempts.Verdict != nil {
		return false
	}
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}
