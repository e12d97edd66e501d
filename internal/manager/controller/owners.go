package controller

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan/facts"
)

// maxAnchors keeps the list of owners short in a job of any size.
const maxAnchors = 8

// owners keeps a job's objects from the garbage collector, which removes them even while jobwire is down.
// A deleted workload is gone before its pods are, so a few pods own the objects too, as anchors.
type owners struct {
	required []metav1.OwnerReference
	anchors  []metav1.OwnerReference
	// holding are the pods that can serve as anchors.
	holding map[types.UID]bool
}

func ownersOf(seen *observe.Observation) owners {
	o := owners{holding: map[types.UID]bool{}}
	for _, w := range seen.Plan.Owners {
		// A reference to an owner that is gone would get the objects collected. For an unknown kind, only a new pod shows that it exists.
		if !w.Opaque || slices.ContainsFunc(seen.Pods, func(pod *facts.Pod) bool { return pod.Owner == w.UID && !pod.Told }) {
			o.required = append(o.required, metav1.OwnerReference{APIVersion: w.APIVersion, Kind: w.Kind, Name: w.Name, UID: w.ObjectUID()})
		}
	}
	active := func(pod *facts.Pod) bool { return pod.Active() && !gone(seen, pod) }
	running := func(pod *facts.Pod) bool { return !pod.Stopped() }
	for i, serves := range []func(*facts.Pod) bool{active, running, func(*facts.Pod) bool { return len(seen.Workloads) == 0 }} {
		for _, pod := range seen.Pods {
			if !serves(pod) {
				continue
			}
			o.holding[pod.UID] = true
			if len(o.anchors) < maxAnchors {
				o.anchors = append(o.anchors, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID})
			}
		}
		// All pods are terminating, and any of them may be the last to go, so each of the anchors is needed.
		if i == 1 {
			o.required = append(o.required, o.anchors...)
		}
		if len(o.anchors) > 0 {
			break
		}
	}
	return o
}

func gone(seen *observe.Observation, pod *facts.Pod) bool {
	owner := seen.Workloads[pod.Owner]
	return owner != nil && owner.Gone
}

func (o owners) satisfiedBy(have []metav1.OwnerReference) bool {
	anchored := len(o.anchors) == 0 || slices.ContainsFunc(have, func(ref metav1.OwnerReference) bool { return o.holding[ref.UID] })
	isMissing := func(ref metav1.OwnerReference) bool { return !slices.Contains(have, ref) }
	return anchored && !slices.ContainsFunc(o.required, isMissing)
}

// addedTo keeps the workloads that are listed, since a finished one still counts until it is deleted.
func (o owners) addedTo(have []metav1.OwnerReference) []metav1.OwnerReference {
	refs := slices.DeleteFunc(slices.Clone(have), func(ref metav1.OwnerReference) bool { return ref.Kind == "Pod" && len(o.anchors) > 0 })
	for _, ref := range slices.Concat(o.required, o.anchors) {
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs
}
