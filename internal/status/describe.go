package status

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/roster"
)

// The states of a member, beside a pod's phases.
const (
	held        = "Held"
	atBarrier   = "Waiting"
	saving      = "Saving"
	terminating = "Terminating"
	noPod       = "NoPod"
)

// usualWait is how long a job may be starting before it counts as stuck.
const usualWait = 15 * time.Second

// problems are candidates for a job's first line. A cause goes before its effects.
type problems struct{ causes, effects []string }

func describe(seen *observe.Observation, owners []*owner) Job {
	j := Job{Namespace: seen.Namespace, Name: seen.ID, Created: seen.Now.Truncate(time.Second), Members: []Member{}}
	var found problems
	for _, o := range owners {
		if j.Workloads = append(j.Workloads, o.String()); o.Created.Before(j.Created) {
			j.Created = o.Created
		}
		if o.refused(seen) {
			found.causes = append(found.causes, fmt.Sprintf("%s cannot create its pods: %s", o, strings.Join(strings.Fields(o.refusal.Message), " ")))
		}
	}
	waits := j.takeNotes(seen, &found)
	for _, pod := range seen.Pods {
		if j.Members = append(j.Members, describePod(pod, waits[pod], &found)); pod.CreationTimestamp.Time.Before(j.Created) {
			j.Created = pod.CreationTimestamp.Time
		}
	}
	for _, m := range seen.Plan.Members {
		if m.Pod == nil && !m.Done {
			j.Members = append(j.Members, Member{Role: m.Role, Rank: &m.Rank, Host: m.Host(), State: noPod})
		}
	}
	slices.SortStableFunc(j.Members, func(a, b Member) int {
		return cmp.Compare(*cmp.Or(a.Rank, new(math.MaxInt)), *cmp.Or(b.Rank, new(math.MaxInt)))
	})
	j.conclude(owners, slices.Concat(found.causes, found.effects))
	return j
}

// takeNotes sorts the plan's notes into problems and warnings, and returns what each pod waits for.
func (j *Job) takeNotes(seen *observe.Observation, found *problems) map[*roster.Pod]string {
	waits := map[*roster.Pod]string{}
	for _, note := range seen.Plan.Notes {
		if note.Waiting {
			waits[note.Pod] = cmp.Or(waits[note.Pod], note.Message)
		}
		switch {
		case note.Waiting && !note.Usual:
			found.causes = append(found.causes, note.Message)
		case note.Waiting && seen.Now.Sub(note.Pod.CreationTimestamp.Time) > usualWait:
			found.effects = append(found.effects, note.Message)
		case note.Usual:
		case note.Reason.IsDoubt() && slices.Contains(j.Warnings, note.Message):
		case note.Reason.IsDoubt():
			j.Warnings = append(j.Warnings, note.Message)
		case !note.At.IsZero() && !retried(seen, note.Pod):
			found.causes = append(found.causes, fmt.Sprintf("pod %s: %s", note.Pod.Name, note.Message))
		case note.At.IsZero() && !slices.Contains(j.Warnings, note.Message):
			j.Warnings = append(j.Warnings, note.Message)
		}
	}
	return waits
}

// retried reports whether a later pod in the same place is running well or has succeeded.
func retried(seen *observe.Observation, failed *roster.Pod) bool {
	return slices.ContainsFunc(seen.Pods, func(pod *roster.Pod) bool {
		later := pod.Role == failed.Role && pod.Index == failed.Index && pod.CreationTimestamp.After(failed.CreationTimestamp.Time)
		return later && (pod.Status.Phase == corev1.PodSucceeded || (pod.Status.Phase == corev1.PodRunning && seen.Now.Sub(pod.CreationTimestamp.Time) > usualWait))
	})
}

func describePod(pod *roster.Pod, waitingFor string, found *problems) Member {
	m := Member{
		Role: pod.Role, Host: pod.Spec.Hostname + "." + pod.Spec.Subdomain, Pod: pod.Name, Node: pod.Spec.NodeName, IP: pod.Status.PodIP,
		State: string(pod.Status.Phase), WaitingFor: waitingFor, Outputs: map[string]string{},
	}
	if pod.Told {
		m.Rank = &pod.Rank
	}
	for container, place := range roster.Destinations(pod.Pod) {
		m.Outputs[container] = place.String()
	}
	if end := pod.Outcome(); end != nil {
		m.Outcome = end.Sentence
	}
	switch obstacle := obstacle(pod); {
	case pod.Stopped():
		if start := pod.Signal().Start; start != nil && start.Refusal != "" && pod.Status.Phase == corev1.PodFailed {
			found.effects = append(found.effects, start.Refusal)
		}
	case pod.DeletionTimestamp != nil:
		m.State = terminating
	case !pod.Told:
		m.State = held
	case obstacle != "":
		m.WaitingFor = obstacle
		found.causes = append(found.causes, fmt.Sprintf("pod %s %s", pod.Name, obstacle))
	case waitingFor != "":
		m.State = atBarrier
	case pod.Signal().Save != nil && m.Outcome == "":
		m.State = saving
	}
	if m.WaitingFor != "" {
		m.Since = pod.CreationTimestamp.Time
	}
	return m
}

// obstacle returns what Kubernetes itself cannot do for a pod, or "".
func obstacle(pod *roster.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return "cannot be scheduled; change its requests or constraints, or add a node: " + c.Message
		}
	}
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := s.State.Waiting; w != nil && w.Message != "" {
			return fmt.Sprintf("cannot start the container %s: %s: %s", s.Name, w.Reason, w.Message)
		}
	}
	return ""
}

func (j *Job) conclude(owners []*owner, problems []string) {
	count := map[string]int{}
	for _, m := range j.Members {
		count[m.State]++
	}
	unfinished := slices.ContainsFunc(owners, func(o *owner) bool { return o.Finished.IsZero() })
	over := !unfinished && count[string(corev1.PodSucceeded)]+count[string(corev1.PodFailed)] == len(j.Members)
	switch failed := slices.ContainsFunc(owners, func(o *owner) bool { return o.Failed }); {
	case failed || (over && len(owners) == 0 && count[string(corev1.PodFailed)] > 0):
		j.State = Failed
	case over:
		j.State, problems = Succeeded, nil
	case len(problems) > 0:
		j.State = Stuck
	case count[held]+count[atBarrier]+count[string(corev1.PodPending)] > 0:
		j.State = Starting
	case count[string(corev1.PodRunning)]+count[saving]+count[terminating] > 0:
		j.State = Running
	default:
		j.State = Idle
	}
	j.Problem = cmp.Or(problems...)
}
