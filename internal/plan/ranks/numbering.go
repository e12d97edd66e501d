package ranks

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
)

// keepNumbering ensures that no program of a numbered framework starts with a rank beyond the size,
// or with a leader that is about to go. Only owners that roll out and scale down lead to that.
func (p *step) keepNumbering(r *Role, lost map[int]bool) {
	name := framework.Numbered(r.Settings.Frameworks)
	mayRollOut := !r.Owner.Opaque && r.Owner.Kind != "Job"
	if name == "" || !mayRollOut || r.Size == 0 {
		return
	}
	free := 0
	var running *facts.Pod
	for i, pod := range r.Occupants {
		switch {
		case pod == nil && i < r.Size && !lost[i]:
			free++
		case pod == nil:
		case !pod.Told && i >= r.Size:
			r.Occupants[i] = nil
			r.unseated = append(r.unseated, pod)
		// A rank lasts for a pod's life, so only a new pod can take the free one.
		case i >= r.Size && free > 0:
			p.Misnumbered = append(p.Misnumbered, pod)
			p.On(pod, note.Note{Reason: note.FixedRanks, Message: fmt.Sprintf(
				"pod %s is being replaced: %s has shrunk to %d, and %s cannot run with the index %d; %s", pod.Name, r.Owner, r.Size, name, i, workload.FixedRanksAdvice)})
		default:
			running = pod
		}
	}
	r.unseated = slices.DeleteFunc(r.unseated, func(pod *facts.Pod) bool {
		switch {
		case running != nil && revision(running) != revision(pod):
			p.hold(pod, note.FixedRanks, fmt.Sprintf("%s would start among the pods of another revision, with a size and a leader that will not last; %s", name, workload.FixedRanksAdvice))
		case free == 0:
			p.hold(pod, note.FixedRanks, fmt.Sprintf("%s has no rank for a pod beyond the %d of %s; %s", name, r.Size, r.Owner, workload.FixedRanksAdvice))
		default:
			free--
			running = cmp.Or(running, pod)
		}
		return pod.Held
	})
}

func revision(pod *facts.Pod) types.UID {
	return cmp.Or(metav1.GetControllerOfNoCopy(pod.Pod), &metav1.OwnerReference{}).UID
}

// VacanciesFor names the empty seats that keep a pod of a numbered framework from starting.
func (p *Roster) VacanciesFor(pod *facts.Pod) (missing []string) {
	if len(p.Vacancies) == 0 {
		return nil
	}
	name := framework.Numbered(pod.Settings.Frameworks)
	for _, m := range p.Vacancies {
		if slices.Contains(m.Settings().Frameworks, name) {
			missing = append(missing, fmt.Sprintf("rank %d has no pod", m.Rank))
		}
	}
	return missing
}
