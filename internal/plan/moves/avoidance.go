package moves

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	// strandedAfter is how long a pod that avoids a node may be unschedulable.
	strandedAfter = 30 * time.Second
	// newNodeTimeout takes its place while an autoscaler is given the time to add a node.
	newNodeTimeout = 10 * time.Minute
)

// Avoided are the nodes that a job's new pods keep off.
type Avoided []string

// Affinity returns a pod's own, with a requirement against the nodes.
// A preference would not do: whatever its weight, the scheduler's scores for spreading pods can outweigh it.
func (a Avoided) Affinity(pod *corev1.Pod) *corev1.NodeAffinity {
	affinity := cmp.Or(cmp.Or(pod.Spec.Affinity, &corev1.Affinity{}).NodeAffinity, &corev1.NodeAffinity{}).DeepCopy()
	required := cmp.Or(affinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}})
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		term.MatchFields = append(term.MatchFields, notOn(a)...)
	}
	affinity.RequiredDuringSchedulingIgnoredDuringExecution = required
	return affinity
}

func notOn(nodes []string) (fields []corev1.NodeSelectorRequirement) {
	for _, node := range nodes {
		fields = append(fields, corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{node}})
	}
	return fields
}

func (s *step) avoided() (a Avoided) {
	for _, m := range s.moves {
		if s.isAvoided(m) && !slices.Contains(a, m.Node) {
			a = append(a, m.Node)
		}
	}
	return a
}

func (s *step) isAvoided(m protocol.Move) bool {
	isMarked := m.Mark != "" && !m.Over
	isBlamed := m.Mark == "" && m.Followed == nil && s.Job.Now.Before(m.At.Add(avoidFor))
	return m.Obstacle == "" && !m.Lifted && (isMarked || isBlamed)
}

func (s *step) awaitsNewNode(m protocol.Move) bool {
	isGoing := s.Job.Marks[m.Node] != "" || s.Job.Deleted[m.Node]
	return m.NeedsNewNode && !isGoing && !s.Passed(m.At.Add(newNodeTimeout))
}

// stranded returns the pods that find no node while they avoid some. Those nodes are avoided no longer, and the pods must be replaced.
func (s *step) stranded() (pods []*facts.Pod) {
	for _, pod := range s.Job.Pods {
		nodes := strings.Fields(pod.Annotations[protocol.AvoidsAnnotation])
		scheduled := pod.Condition(corev1.PodScheduled)
		if len(nodes) == 0 || !pod.Active() || scheduled.Reason != corev1.PodReasonUnschedulable {
			continue
		}
		awaitsNewNode := slices.ContainsFunc(s.moves, func(m protocol.Move) bool {
			return slices.Contains(nodes, m.Node) && s.isAvoided(m) && s.awaitsNewNode(m)
		})
		if awaitsNewNode || !s.Passed(scheduled.LastTransitionTime.Add(strandedAfter)) {
			continue
		}
		for i, m := range s.moves {
			s.moves[i].Lifted = m.Lifted || (m.Obstacle == "" && slices.Contains(nodes, m.Node))
		}
		pods = append(pods, pod)
	}
	return pods
}
