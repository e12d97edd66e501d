package roster

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/protocol"
)

// Pod is a labelled pod, with jobwire's state on it parsed. It serves one plan.
type Pod struct {
	*corev1.Pod
	Settings *protocol.PodSettings
	// Unreadable is why Settings is empty, if it is.
	Unreadable error
	// Owner is the UID of its workload, or empty.
	Owner types.UID
	Role  string
	// Told says that the pod has its Index and Rank, for life.
	Told        bool
	Index, Rank int

	signal       *protocol.Signal
	signalled    bool
	held, gaveUp bool
	// interrupted says that it was told to stop before it had finished, whatever its phase says.
	interrupted bool
}

// NewPod reads the state on a pod.
func NewPod(pod *corev1.Pod, settings *protocol.PodSettings, owner types.UID) *Pod {
	p := &Pod{Pod: pod, Settings: settings, Owner: owner, Role: pod.Labels[protocol.CanonicalRoleLabel]}
	p.interrupted = p.showsInterruption()
	if text := pod.Annotations[protocol.RankAnnotation]; text != "" {
		rank, badRank := strconv.ParseUint(text, 10, 16)
		index, badIndex := strconv.ParseUint(pod.Annotations[protocol.IndexAnnotation], 10, 16)
		p.Told, p.Index, p.Rank = badRank == nil && badIndex == nil, int(index), int(rank)
	}
	return p
}

// Stopped reports whether the pod has ended.
func (p *Pod) Stopped() bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// Active reports whether the pod has neither ended nor been deleted.
func (p *Pod) Active() bool { return p.DeletionTimestamp == nil && !p.Stopped() }

func (p *Pod) succeeded() bool { return p.Status.Phase == corev1.PodSucceeded && !p.interrupted }

func (p *Pod) created() time.Time { return p.CreationTimestamp.Time }

// overdueAfter is how long past its grace period a pod may linger before its node is presumed lost.
const overdueAfter = 30 * time.Second

func (p *planner) overdue(pod *Pod) bool {
	return pod.DeletionTimestamp != nil && p.passed(pod.DeletionTimestamp.Add(overdueAfter))
}

// Overdue reports whether the pod should long have stopped.
func (p *Pod) Overdue(now time.Time) bool {
	return p.DeletionTimestamp != nil && !now.Before(p.DeletionTimestamp.Add(overdueAfter))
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

// exitCode returns why a failed pod failed, preferring the user's containers to jobwire's.
func (p *Pod) exitCode() int32 {
	for _, s := range slices.Concat(p.Status.ContainerStatuses, p.Status.InitContainerStatuses) {
		if end := s.State.Terminated; end != nil && end.ExitCode != 0 && s.Name != protocol.WaiterContainer {
			return end.ExitCode
		}
	}
	return 1
}

// Signal returns what the pod has been told.
func (p *Pod) Signal() *protocol.Signal {
	if p.signal == nil {
		p.signal = &protocol.Signal{}
		if text := p.Annotations[protocol.SignalAnnotation]; text != "" && json.Unmarshal([]byte(text), p.signal) != nil {
			p.signal = &protocol.Signal{} // a damaged signal is sent again
		}
	}
	return p.signal
}

// AsStored returns the pod with the signal that it has, and not the one that a plan is about to give it.
func (p *Pod) AsStored() *Pod {
	stored := *p
	stored.signal = nil
	return &stored
}

// tell returns the pod's signal, to be changed and sent.
func (p *planner) tell(pod *Pod, why string) *protocol.Signal {
	p.update(pod, why)
	signal := pod.Signal()
	pod.signalled, signal.Sent, signal.Repeats = true, p.Now.UnixMilli(), 0
	return signal
}

func (p *Pod) encodeSignal(annotations map[string]string) {
	if p.signalled {
		p.signal.Version = protocol.Version
		annotations[protocol.SignalAnnotation] = protocol.Encode(p.signal)
	}
}
