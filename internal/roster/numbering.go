package roster

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/job/workload"
)

// keepNumbering sees to it that no program of a numbered framework starts with a rank beyond the size,
// or with a leader that is about to go. Only owners that roll out and scale down lead to that.
func (p *planner) keepNumbering(r *role, lost map[int]bool) {
	name := framework.Numbered(r.Settings.Frameworks)
	if name == "" || r.owner.Opaque || r.owner.Kind == "Job" || r.size == 0 {
		return
	}
	free := 0
	var running *Pod
	for i, pod := range r.occupants {
		switch {
		case pod == nil && i < r.size && !lost[i]:
			free++
		case pod == nil:
		case !pod.Told && i >= r.size:
			r.occupants[i], r.unseated = nil, append(r.unseated, pod)
		// A rank lasts for a pod's life, so only a new pod can take the free one.
		case i >= r.size && free > 0:
			p.fail(pod, "its rank is beyond the size")
			p.noteOn(pod, Note{Reason: FixedRanks, Message: fmt.Sprintf(
				"pod %s is being replaced: %s has shrunk to %d, and %s cannot run with the index %d; %s", pod.Name, r.owner, r.size, name, i, workload.FixedRanksAdvice)})
		default:
			running = pod
		}
	}
	r.unseated = slices.DeleteFunc(r.unseated, func(pod *Pod) bool {
		switch {
		case running != nil && revision(running) != revision(pod):
			p.hold(pod, FixedRanks, fmt.Sprintf("%s would start among the pods of another revision, with a size and a leader that will not last; %s", name, workload.FixedRanksAdvice))
		case free == 0:
			p.hold(pod, FixedRanks, fmt.Sprintf("%s has no rank for a pod beyond the %d of %s; %s", name, r.size, r.owner, workload.FixedRanksAdvice))
		default:
			free--
			running = cmp.Or(running, pod)
		}
		return pod.held
	})
}

func revision(pod *Pod) types.UID {
	return cmp.Or(metav1.GetControllerOfNoCopy(pod.Pod), &metav1.OwnerReference{}).UID
}

// vacanciesFor names the empty seats that keep a pod of a numbered framework from starting.
func (p *planner) vacanciesFor(pod *Pod) (missing []string) {
	if len(p.vacancies) == 0 {
		return nil
	}
	name := framework.Numbered(pod.Settings.Frameworks)
	for _, m := range p.vacancies {
		if slices.Contains(m.settings().Frameworks, name) {
			missing = append(missing, fmt.Sprintf("rank %d has no pod", m.Rank))
		}
	}
	return missing
}
