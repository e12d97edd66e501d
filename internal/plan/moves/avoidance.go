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
	// maxWeight is Kubernetes' limit for one term.
	maxWeight = 100
	// outweigh is how many times the avoidance weighs as much as the pod's own preferences, which may well be for the bad node.
	outweigh  = 4
	maxCopies = 32

	// strandedAfter is how long a pod that avoids a node may be unschedulable. Karpenter adds no node for a pod that names any.
	strandedAfter = 30 * time.Second
	// newNodeTimeout takes its place while an autoscaler is given the time to add a node.
	newNodeTimeout = 10 * time.Minute
)

// Avoided are the nodes that a job's new pods keep off. Barred are those of them that a pod must not take, so that an autoscaler adds another.
type Avoided struct{ Nodes, Barred []string }

// Affinity returns a pod's own, with a stronger preference for any other node, and a requirement against those that are barred.
func (a Avoided) Affinity(pod *corev1.Pod) *corev1.NodeAffinity {
	affinity := cmp.Or(cmp.Or(pod.Spec.Affinity, &corev1.Affinity{}).NodeAffinity, &corev1.NodeAffinity{}).DeepCopy()
	own := affinity.PreferredDuringSchedulingIgnoredDuringExecution
	weight := 0
	for _, term := range own {
		weight += int(term.Weight)
	}
	avoidance := corev1.PreferredSchedulingTerm{Weight: maxWeight, Preference: corev1.NodeSelectorTerm{MatchFields: notOn(a.Nodes)}}
	affinity.PreferredDuringSchedulingIgnoredDuringExecution = slices.Concat(own, slices.Repeat([]corev1.PreferredSchedulingTerm{avoidance}, min(1+outweigh*weight/maxWeight, maxCopies)))
	if len(a.Barred) == 0 {
		return affinity
	}
	required := cmp.Or(affinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}})
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		term.MatchFields = append(term.MatchFields, notOn(a.Barred)...)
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
		if !s.isAvoided(m) {
			continue
		}
		if !slices.Contains(a.Nodes, m.Node) {
			a.Nodes = append(a.Nodes, m.Node)
		}
		if s.isBarred(m) {
			a.Barred = append(a.Barred, m.Node)
		}
	}
	return a
}

func (s *step) isAvoided(m protocol.Move) bool {
	isMarked := m.Mark != "" && !m.Over
	isBlamed := m.Mark == "" && m.Followed == nil && s.Job.Now.Before(m.At.Add(avoidFor))
	return m.Obstacle == "" && !m.Lifted && (isMarked || isBlamed)
}

func (s *step) isBarred(m protocol.Move) bool {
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
		awaitsNewNode := slices.ContainsFunc(s.moves, func(m protocol.Move) bool { return slices.Contains(nodes, m.Node) && s.isAvoided(m) && s.isBarred(m) })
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
