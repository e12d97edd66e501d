// Package world plays the cluster for tests of plans: a job on which each plan takes effect at once.
package world

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// World is a job, and the last plan for it.
type World struct {
	facts.Job
	Plan *plan.Plan
	// Unpublished keeps the pods' addresses out of DNS.
	Unpublished bool
	created     int
}

// New returns the job "j", which has nothing yet.
func New() *World {
	return &World{Job: facts.Job{Namespace: "n", ID: "j", ClusterDomain: "c", Now: time.Unix(1e9, 0), Workloads: map[types.UID]*workload.Workload{}}}
}

// Workload adds a Job.
func (w *World) Workload(name string, size int, indexed bool) *workload.Workload {
	w.created++
	o := &workload.Workload{Ref: workload.Ref{Kind: "Job", Name: name, UID: types.UID(fmt.Sprint(name, w.created))}, Size: size, Parallelism: size, Indexed: indexed, Created: w.Now}
	w.Workloads[o.UID] = o
	return o
}

// Pod adds a pod, which is named as its host is, in the role that has its workload's name. Its address is "ip" and a count.
func (w *World) Pod(o *workload.Workload, index int, settings protocol.PodSettings) *corev1.Pod {
	w.created++
	pod := &corev1.Pod{Spec: corev1.PodSpec{Hostname: fmt.Sprint(o.Name, "-", index), Subdomain: "j-peers", NodeName: "node", RestartPolicy: corev1.RestartPolicyNever}}
	pod.Name = pod.Spec.Hostname
	pod.UID = types.UID(fmt.Sprint(w.created))
	pod.CreationTimestamp.Time = w.Now
	pod.Status.PodIP = fmt.Sprint("ip", w.created)
	pod.Labels = map[string]string{protocol.CanonicalRoleLabel: o.Name}
	pod.Annotations = map[string]string{}
	w.Pods = append(w.Pods, facts.NewPod(pod, &settings, o.UID))
	return pod
}

// Pass plans once. Unless it is to tell the pods, it stops where a controller might crash.
func (w *World) Pass(tell bool) {
	w.reread()
	w.Published = map[string]map[string][]string{}
	for _, service := range w.Questions().Published {
		w.Published[service] = map[string][]string{}
		for _, pod := range w.Pods {
			if !w.Unpublished {
				w.Published[service][pod.Spec.Hostname] = append(w.Published[service][pod.Spec.Hostname], pod.Status.PodIP)
			}
		}
	}
	w.Plan = plan.For(&w.Job)
	if len(w.Plan.Objects) > 0 {
		w.State, _ = facts.ParseState(w.Plan.Objects[0].(*corev1.ConfigMap))
		w.Attempts = protocol.ParseAttempts(w.Data(job.Attempts(w.ID))[protocol.AttemptsKey])
	}
	for _, u := range w.Plan.Updates {
		if !tell {
			break
		}
		maps.Copy(u.Pod.Annotations, u.Annotations)
		if u.Fail {
			u.Pod.Spec.ActiveDeadlineSeconds = new(int64(1))
		}
	}
	w.reread()
}

func (w *World) reread() {
	for i, pod := range w.Pods {
		w.Pods[i] = facts.NewPod(pod.Pod, pod.Settings, pod.Owner)
		w.Pods[i].Unreadable = pod.Unreadable
	}
}

// After lets time pass, and the plans settle.
func (w *World) After(d time.Duration) {
	w.Now = w.Now.Add(d)
	for range 3 {
		w.Pass(true)
	}
}

// Delete begins to delete a pod.
func (w *World) Delete(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{Time: w.Now} }

// Remove takes a pod away.
func (w *World) Remove(pod *corev1.Pod) {
	w.Pods = slices.DeleteFunc(w.Pods, func(p *facts.Pod) bool { return p.Pod == pod })
}

// Run starts a container.
func (w *World) Run(pod *corev1.Pod, container string) {
	Set(pod, container, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(w.Now)}})
}

// Exit ends a container.
func (w *World) Exit(pod *corev1.Pod, container string, code int32, message string) {
	Set(pod, container, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Message: message, FinishedAt: metav1.NewTime(w.Now)}})
}

// Set gives a container a state.
func Set(pod *corev1.Pod, container string, state corev1.ContainerState) {
	others := slices.DeleteFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == container })
	pod.Status.ContainerStatuses = append(others, corev1.ContainerStatus{Name: container, State: state})
}

// Notes returns the last plan's, each once, as "Reason: message".
func (w *World) Notes() (notes []string) {
	for _, n := range w.Plan.Notes {
		if text := fmt.Sprint(n.Reason, ": ", n.Message); !slices.Contains(notes, text) {
			notes = append(notes, text)
		}
	}
	return notes
}

// Data returns the content of a ConfigMap of the last plan's.
func (w *World) Data(name string) map[string]string {
	for _, object := range w.Plan.Objects {
		if configMap, ok := object.(*corev1.ConfigMap); ok && configMap.Name == name {
			return configMap.Data
		}
	}
	return nil
}

// Ranks returns the pods' ranks with spaces between, and "-" for a pod that has none.
func Ranks(pods ...*corev1.Pod) string {
	var ranks []string
	for _, pod := range pods {
		ranks = append(ranks, cmp.Or(pod.Annotations[protocol.RankAnnotation], "-"))
	}
	return strings.Join(ranks, " ")
}

// Signal returns what a pod has been told.
func Signal(pod *corev1.Pod) *protocol.Signal {
	return protocol.ParseSignal(pod.Annotations[protocol.SignalAnnotation])
}

// Report records what a member tells the manager of its group's attempts.
func (w *World) Report(report protocol.AttemptsReport) {
	report.Epoch = w.Attempts.Epoch
	w.Attempts = w.Attempts.With(report, w.Now)
}
