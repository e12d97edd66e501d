package roster

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
)

const releaseWhy = "take a rank, since all that it needs exists"

// release tells each seated pod its rank, once nothing is in its way.
func (p *planner) release() {
	holders := map[string]*Pod{}
	for _, pod := range p.leaving {
		holders[strconv.Itoa(pod.Rank)], holders[pod.Role+"/"+strconv.Itoa(pod.Index)] = pod, pod
	}
	frameworkRanks := map[string][]int{}
	for i := range p.Members {
		m := &p.Members[i]
		pod := m.Pod
		if pod == nil || pod.Told || pod.held || !pod.Active() {
			continue
		}
		rank, index := strconv.Itoa(m.Rank), strconv.Itoa(m.Index)
		if holder := cmp.Or(holders[rank], holders[m.Role+"/"+index]); holder != nil {
			p.waitForHolder(pod, holder)
			continue
		}
		if missing := p.missing(pod); len(missing) > 0 {
			p.hold(pod, MissingReference, "waiting for "+some(missing)+": create what is missing, or correct the name")
			p.poll(pod.created(), 500*time.Millisecond)
			continue
		}

		u := p.update(pod, releaseWhy)
		u.Release, pod.Rank = true, m.Rank
		u.Annotations[protocol.RankAnnotation], u.Annotations[protocol.IndexAnnotation], u.Annotations[protocol.FilesAnnotation] = rank, index, p.next.Files
		for _, name := range pod.Settings.Frameworks {
			if frameworkRanks[name] == nil {
				frameworkRanks[name] = p.frameworkRanks(name)
			}
			place, _ := slices.BinarySearch(frameworkRanks[name], m.Rank)
			u.Annotations[protocol.FrameworkRankAnnotation(name)] = strconv.Itoa(place)
		}
		if len(pod.Settings.Saved) > 0 {
			p.tell(pod, releaseWhy).Writer = p.writer(m.role, pod, p.Now)
		}
	}
}

// released reports whether a pod has its rank, or gets it in this pass.
func (p *planner) released(pod *Pod) bool {
	return pod.Told || (p.updates[pod] != nil && p.updates[pod].Release)
}

// LostNodeAdvice says how to free a lost node's pods without letting a member run twice.
func LostNodeAdvice(node string) string {
	return fmt.Sprintf("its pods may still be running, so first make sure that the machine is off; "+
		"then run: kubectl taint node %s node.kubernetes.io/out-of-service=nodeshutdown:NoExecute", node)
}

func (p *planner) waitForHolder(pod, holder *Pod) {
	message := fmt.Sprintf("waiting for pod %s, which holds this rank, to stop", holder.Name)
	if p.overdue(holder) {
		message += "; it is past its grace period, so its node may be lost: " + LostNodeAdvice(holder.Spec.NodeName)
	}
	p.hold(pod, WaitingForRank, message)
}

func (p *planner) missing(pod *Pod) []string {
	var missing []string
	for _, need := range needsOf(&pod.Spec) {
		if !p.provides(need) && !p.Facts.Exists(need) {
			missing = append(missing, need.Kind+" "+need.Name)
		}
	}
	return missing
}

func (p *planner) provides(need Need) bool {
	for _, object := range p.Objects {
		switch object.(type) {
		case *corev1.ConfigMap:
			if need == (Need{"ConfigMap", object.GetName()}) {
				return true
			}
		case *corev1.Secret:
			if need == (Need{"Secret", object.GetName()}) {
				return true
			}
		}
	}
	return false
}

// refreshFiles touches the pods whose files are old. It waits for the roster to settle, longer in a
// larger job, so that many changes cost one write for each pod and reach the kubelet before the touch does.
func (p *planner) refreshFiles() {
	settled := p.next.FilesAt.Add(150*time.Millisecond + time.Duration(len(p.Members))*time.Millisecond)
	for _, r := range p.live() {
		for _, pod := range r.occupants {
			if pod != nil && pod.Told && pod.Spec.NodeName != "" && pod.Annotations[protocol.FilesAnnotation] != p.next.Files && p.passed(settled) {
				p.update(pod, "refresh the hosts files, which have changed").Annotations[protocol.FilesAnnotation] = p.next.Files
			}
		}
	}
}
