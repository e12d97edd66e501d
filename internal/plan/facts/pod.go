package facts

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

// Pod is a labelled pod, with jobwire's state on it parsed.
type Pod struct {
	*corev1.Pod
	Settings *protocol.PodSettings
	// Unreadable is the error from parsing the pod's settings. Settings is then empty.
	Unreadable error
	// Owner is the UID of its workload, or empty.
	Owner types.UID
	Role  string
	// Told says that Index and Rank have been written to the pod. They never change after that.
	Told        bool
	Index, Rank int
	// Interrupted says that it was told to stop before it had finished, whatever its phase says.
	Interrupted bool
	// Held and GaveUp are set only in a roster's copy, which also has the Index of a pod that is yet to be told.
	// GaveUp says that the members it waits for have not been created in time.
	Held, GaveUp bool

	signal *protocol.Signal
}

// NewPod reads the state on a pod.
func NewPod(pod *corev1.Pod, settings *protocol.PodSettings, owner types.UID) *Pod {
	p := &Pod{Pod: pod, Settings: settings, Owner: owner, Role: pod.Labels[protocol.CanonicalRoleLabel]}
	p.Interrupted = p.showsInterruption()
	if text := pod.Annotations[protocol.RankAnnotation]; text != "" {
		// That is a few times job.MaxMembers. A larger index would have the plan make as many seats.
		const bits = 18
		rank, badRank := strconv.ParseUint(text, 10, bits)
		index, badIndex := strconv.ParseUint(pod.Annotations[protocol.IndexAnnotation], 10, bits)
		p.Told = badRank == nil && badIndex == nil
		p.Index = int(index)
		p.Rank = int(rank)
	}
	return p
}

// Stopped reports whether the pod has ended.
func (p *Pod) Stopped() bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// Active reports whether the pod has neither ended nor been deleted.
func (p *Pod) Active() bool { return p.DeletionTimestamp == nil && !p.Stopped() }

// Succeeded reports whether the pod has done its work.
func (p *Pod) Succeeded() bool { return p.Status.Phase == corev1.PodSucceeded && !p.Interrupted }

// Created returns when the pod was created.
func (p *Pod) Created() time.Time { return p.CreationTimestamp.Time }

// OverdueAt returns when a deleted pod that is still there is presumed to be on a lost node. It is zero for any other.
func (p *Pod) OverdueAt() time.Time {
	const slack = 30 * time.Second
	if p.DeletionTimestamp == nil {
		return time.Time{}
	}
	return p.DeletionTimestamp.Add(slack)
}

// Condition returns one of the pod's conditions, which is empty if it has none of that type.
func (p *Pod) Condition(kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// Container returns the status of a container or init container, which is empty if there is none yet.
func (p *Pod) Container(name string) corev1.ContainerStatus {
	for _, list := range [2][]corev1.ContainerStatus{p.Status.ContainerStatuses, p.Status.InitContainerStatuses} {
		if i := slices.IndexFunc(list, func(s corev1.ContainerStatus) bool { return s.Name == name }); i >= 0 {
			return list[i]
		}
	}
	return corev1.ContainerStatus{}
}

// Signal returns what the pod has been told, which must not be changed.
func (p *Pod) Signal() *protocol.Signal {
	if p.signal == nil {
		p.signal = protocol.ParseSignal(p.Annotations[protocol.SignalAnnotation])
	}
	return p.signal
}

// MayStart reports whether the pod has no barrier, or has been signalled to pass it.
func (p *Pod) MayStart() bool {
	return p.Settings.Wait == nil || (p.Signal().Start != nil && p.Signal().Start.Refusal == "")
}

// pullFailures are the kubelet's reasons for a container whose image it cannot get.
var pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed"}

// Unpulled returns the first container whose image the kubelet has failed to pull, or nil.
func (p *Pod) Unpulled() *corev1.ContainerStatus {
	for _, list := range [2][]corev1.ContainerStatus{p.Status.InitContainerStatuses, p.Status.ContainerStatuses} {
		for i, s := range list {
			if s.State.Waiting != nil && slices.Contains(pullFailures, s.State.Waiting.Reason) {
				return &list[i]
			}
		}
	}
	return nil
}

// showsInterruption reports whether a pod was told to stop before it had finished. Many programs exit 0 then.
func (p *Pod) showsInterruption() bool {
	if !p.Stopped() {
		return p.DeletionTimestamp != nil
	}
	if disruption := p.Condition(corev1.DisruptionTarget); disruption.Status == corev1.ConditionTrue {
		return !disruption.LastTransitionTime.After(p.FinishedAt())
	}
	if p.DeletionTimestamp == nil {
		return false
	}
	// Times are whole seconds. Only a pod that was still running gets a grace period, which its kubelet then takes back.
	grace := time.Duration(*cmp.Or(p.DeletionGracePeriodSeconds, new(int64))) * time.Second
	return grace > 0 || p.DeletionTimestamp.Time.Before(p.FinishedAt())
}

// HasRun reports whether a container has ever started.
func (p *Pod) HasRun(container string) bool {
	s := p.Container(container)
	return s.State.Running != nil || cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated) != nil
}

// Wires reports whether a container has the job's variables. It needs a pod that is not trimmed.
func (p *Pod) Wires(c corev1.Container) bool {
	return slices.ContainsFunc(c.EnvFrom, func(from corev1.EnvFromSource) bool {
		return from.ConfigMapRef != nil && job.IsEnv(from.ConfigMapRef.Name, p.Labels[job.IDLabel])
	})
}

// MayMove reports whether a pod has jobwire.io/move-after, at less cost than parsing its settings.
func MayMove(pod *corev1.Pod) bool {
	return strings.Contains(pod.Annotations[protocol.SettingsAnnotation], `"moveAfter":`)
}

// Run returns the ID of the run that the pod was given with its rank, or "".
func (p *Pod) Run() string { return p.Annotations[protocol.RunAnnotation] }

// MemberName returns the name of a pod that has its index, such as worker-0.
func (p *Pod) MemberName() string { return p.Role + "-" + strconv.Itoa(p.Index) }

// DoNotDisrupt is the annotation that keeps Karpenter from removing a pod's node.
const DoNotDisrupt = "karpenter.sh/do-not-disrupt"

// Trim cuts a pod down to what a plan reads, so that a cache of members stays small whatever their size.
func Trim(pod *corev1.Pod) {
	spec := pod.Spec
	status := pod.Status
	annotations := map[string]string{}
	for key, value := range pod.Annotations {
		if strings.HasPrefix(key, protocol.StatusPrefix) || key == DoNotDisrupt {
			annotations[key] = value
		}
	}
	pod.Labels = shared(pod.Labels)
	pod.Annotations = shared(annotations)
	pod.ManagedFields = nil
	for i, finalizer := range pod.Finalizers {
		pod.Finalizers[i] = interned(finalizer)
	}
	pod.GenerateName = ""
	for i := range pod.OwnerReferences {
		owner := &pod.OwnerReferences[i]
		owner.APIVersion = interned(owner.APIVersion)
		owner.Kind = interned(owner.Kind)
		owner.Name = interned(owner.Name)
		owner.UID = interned(owner.UID)
	}

	pod.Spec = corev1.PodSpec{
		Hostname: spec.Hostname, Subdomain: spec.Subdomain, NodeName: spec.NodeName, RestartPolicy: spec.RestartPolicy,
		SchedulingGates: spec.SchedulingGates, ActiveDeadlineSeconds: spec.ActiveDeadlineSeconds,
	}
	if annotations[protocol.RankAnnotation] == "" {
		pod.Spec.Containers = []corev1.Container{needsOf(&spec).asContainer()}
		if MayMove(pod) {
			pod.Spec.Affinity = spec.Affinity
		}
	}
	pod.Status = corev1.PodStatus{
		Phase: status.Phase, PodIP: status.PodIP, Reason: status.Reason, Message: status.Message,
		Conditions: slices.Clone(slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type != corev1.PodReady && c.Type != corev1.PodScheduled && c.Type != corev1.DisruptionTarget
		})),
		ContainerStatuses: trimStatuses(status.ContainerStatuses), InitContainerStatuses: trimStatuses(status.InitContainerStatuses),
	}
}

// shared interns the strings that members have in common, to save memory.
func shared(values map[string]string) map[string]string {
	small := make(map[string]string, len(values))
	for key, value := range values {
		if len(value) > len("100000") {
			value = interned(value)
		}
		small[interned(key)] = value
	}
	return small
}

func interned[T ~string](text T) T { return unique.Make(text).Value() }

func trimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	for i, s := range statuses {
		statuses[i] = corev1.ContainerStatus{Name: s.Name, State: s.State, LastTerminationState: s.LastTerminationState, RestartCount: s.RestartCount}
	}
	return statuses
}
