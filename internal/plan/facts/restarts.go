package facts

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
)

// The reasons of the condition DisruptionTarget on a pod that jobwire removes.
const (
	LostReason     = "LostByJobwire"
	MovedReason    = "MovedByJobwire"
	UpgradedReason = "UpgradedByJobwire"
)

// Lost returns the pods that another member has not heard for so long that their programs must have stopped.
func (j *Job) Lost() (lost []*Pod) {
	if len(j.Attempts.Lost) == 0 || j.Now.Sub(j.Attempts.LostAt) > protocol.LostFor {
		return nil
	}
	for _, pod := range j.Pods {
		// A member that has lost the coordinator cannot hear any other member either.
		g := pod.Signal().Group
		mayRun := g != nil && pod.Spec.NodeName != "" && !pod.Stopped()
		if mayRun && (slices.Contains(j.Attempts.Lost, pod.Rank) || slices.Contains(j.Attempts.Lost, g.CoordinatorRank)) {
			lost = append(lost, pod)
		}
	}
	return lost
}

// taintEviction is the reason with which Kubernetes deletes the pods of a lost node.
const taintEviction = "DeletionByTaintManager"

// Unwitnessed returns all of the group's pods on nodes, if none is Ready and Kubernetes has begun to delete one.
// That is how a group looks whose every node is lost, and of which no member is left to say so.
func (j *Job) Unwitnessed() (pods []*Pod) {
	deleting := false
	for _, pod := range j.Pods {
		if pod.Settings.Restarts == nil || pod.Spec.NodeName == "" || pod.Stopped() {
			continue
		}
		if pod.Condition(corev1.PodReady).Status == corev1.ConditionTrue {
			return nil
		}
		// Asking for the nodes whenever a job is deleted would cost a request for each.
		if pod.DeletionTimestamp != nil {
			isOverdue := !j.Now.Before(pod.DeletionTimestamp.Time)
			deleting = deleting || isOverdue || pod.Condition(corev1.DisruptionTarget).Reason == taintEviction
		}
		pods = append(pods, pod)
	}
	if !deleting {
		return nil
	}
	return pods
}

// Programs counts the containers that restart together with others: those that the kubelet has seen end, and all.
func (p *Pod) Programs() (ended, all int) {
	if p.Settings.Restarts == nil {
		return 0, 0
	}
	for _, name := range p.Settings.Restarts.Containers {
		if end := p.Container(name).State.Terminated; end != nil && end.Reason != "ContainerStatusUnknown" {
			ended++
		}
	}
	return ended, len(p.Settings.Restarts.Containers)
}

// Death returns the first of those containers that ended with no termination message from the wrapper, as on OOM, and how it ended.
func (p *Pod) Death() (string, *corev1.ContainerStateTerminated) {
	if p.Settings.Restarts == nil || p.Interrupted {
		return "", nil
	}
	for _, name := range p.Settings.Restarts.Containers {
		status := p.Container(name)
		end := status.State.Terminated
		wasSeenToFail := end != nil && end.ExitCode != 0 && end.Reason != "ContainerStatusUnknown"
		if wasSeenToFail && AgentEnd(status) == nil {
			return name, end
		}
	}
	return "", nil
}

// Terminating reports whether the pod has been deleted, and has not ended yet.
func (p *Pod) Terminating() bool { return p.DeletionTimestamp != nil && !p.Stopped() }
