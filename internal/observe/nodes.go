package observe

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/moves"
)

const (
	// nodesInPage keeps whole nodes, which no cache holds, from filling the memory.
	nodesInPage = 100
	// maxExamined bounds the requests for one move. Among more nodes that a pod may use, one is taken to have room.
	maxExamined = 200
)

// readNodes reads the marks on the job's nodes. Only when a move is due does it ask the API server for anything.
func (o *Observer) readNodes(ctx context.Context, seen *Observation) error {
	if o.Marks == nil {
		return nil
	}
	seen.MovesMembers = true
	seen.Marks = map[string]string{}
	seen.Deleted = map[string]bool{}
	seen.Room = map[string]facts.Room{}
	for name, pods := range nodesOf(seen.Job) {
		var node corev1.Node
		err := o.Cached.Get(ctx, types.NamespacedName{Name: name}, &node)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		seen.Deleted[name] = err != nil
		if mark := o.Marks.For(pods).On(&node); mark != "" {
			seen.Marks[name] = mark
		}
	}
	due, avoided := moves.Due(seen.Job)
	for _, proposal := range due {
		room, err := o.roomFor(ctx, seen.Job, proposal, avoided)
		if err != nil {
			return fmt.Errorf("looking for another node than %s: %w", proposal.Node, err)
		}
		seen.Room[proposal.Node] = room
	}
	return nil
}

// nodesOf returns the nodes whose marks matter to a job, with its pods that run there.
func nodesOf(j *facts.Job) map[string][]*facts.Pod {
	nodes := map[string][]*facts.Pod{}
	for _, move := range j.State.Moves {
		nodes[move.Node] = nil
	}
	for _, pod := range j.Pods {
		if pod.Settings.MoveAfter > 0 && pod.Spec.NodeName != "" && !pod.Stopped() {
			nodes[pod.Spec.NodeName] = append(nodes[pod.Spec.NodeName], pod)
		}
	}
	return nodes
}

func (o *Observer) roomFor(ctx context.Context, j *facts.Job, proposal moves.Proposal, avoided []string) (facts.Room, error) {
	placement := &moves.Placement{Shunned: append([]string{proposal.Node}, avoided...), Marks: *o.Marks, Home: &corev1.Node{}}
	if err := o.Live.Get(ctx, types.NamespacedName{Name: proposal.Node}, placement.Home); client.IgnoreNotFound(err) != nil {
		return facts.Room{}, err
	}
	var running []*corev1.Pod
	for _, leaver := range proposal.Leavers {
		if owner := j.Workloads[leaver.Owner]; owner == nil || !owner.ReplacesDisrupted() {
			return facts.Room{Obstacle: fmt.Sprintf("pod %s has no owner that is known to replace it", leaver.Name)}, nil
		}
		pod := &corev1.Pod{}
		if err := o.Live.Get(ctx, client.ObjectKeyFromObject(leaver.Pod), pod); err != nil {
			return facts.Room{}, err
		}
		placement.Unplaced = append(placement.Unplaced, pod)
		if leaver.Active() {
			running = append(running, pod)
		}
	}
	var budgets policyv1.PodDisruptionBudgetList
	if err := o.Live.List(ctx, &budgets, client.InNamespace(j.Namespace)); err != nil {
		return facts.Room{}, err
	}
	if obstacle := facts.Protection(budgets.Items, running); obstacle != "" {
		return facts.Room{Obstacle: obstacle}, nil
	}
	obstacle, err := o.place(ctx, j.Namespace, placement)
	return facts.Room{Obstacle: obstacle, MayGrow: o.Marks.MayGrow(placement.Home)}, err
}

func (o *Observer) place(ctx context.Context, namespace string, placement *moves.Placement) (obstacle string, err error) {
	examined := 0
	next := ""
	for more := true; more && len(placement.Unplaced) > 0; more = next != "" {
		var page corev1.NodeList
		if err := o.Live.List(ctx, &page, client.Limit(nodesInPage), client.Continue(next)); err != nil {
			return "", err
		}
		next = page.Continue
		for i := range page.Items {
			node := &page.Items[i]
			if !placement.Considers(node) {
				continue
			}
			examined++
			if examined > maxExamined {
				return "", nil
			}
			residents, err := o.podsOn(ctx, node.Name, namespace)
			if err != nil {
				return "", err
			}
			placement.Offer(node, residents)
		}
	}
	return placement.Obstacle(), nil
}

// podsOn returns the pods that take up room on a node. A manager that serves only some namespaces sees only the job's own.
func (o *Observer) podsOn(ctx context.Context, node, namespace string) (pods []*corev1.Pod, err error) {
	var list corev1.PodList
	// The API server answers this from its cache, which has an index by node.
	onNode := []client.ListOption{&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}, client.MatchingFields{"spec.nodeName": node}}
	err = o.Live.List(ctx, &list, onNode...)
	if apierrors.IsForbidden(err) {
		err = o.Live.List(ctx, &list, append(onNode, client.InNamespace(namespace))...)
	}
	for i := range list.Items {
		if pod := &list.Items[i]; !facts.NewPod(pod, nil, "").Stopped() {
			pods = append(pods, pod)
		}
	}
	return pods, err
}
