package ranks

import (
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
)

// seat gives pods their indexes.
func (p *step) seat() {
	for _, r := range p.Live() {
		for _, pod := range r.Pods {
			if pod.Told && pod.Terminating() {
				p.Leaving = append(p.Leaving, pod)
			}
		}
	}
	for _, r := range p.Roles {
		if r.Size > job.MaxMembers {
			p.holdAll(r.Pods, note.RosterTooLarge, fmt.Sprintf("%s has %d members, and a job has at most %d", r.Workload, r.Size, job.MaxMembers))
			r.Size = len(r.Seats)
		}
		r.grow(max(r.Size, len(r.Seats)))
		switch {
		case r.Owner == nil:
		case r.Owner.Indexed:
			p.seatByOrdinal(r)
		default:
			vacating, lost := p.vacating(r)
			r.keepSeats(lost)
			p.keepNumbering(r, lost)
			r.seatByArrival(vacating, lost)
		}
		for n := len(r.Seats); n > r.Size && r.Occupants[n-1] == nil; n-- {
			r.Seats = r.Seats[:n-1]
			r.Occupants = r.Occupants[:n-1]
		}
	}
}

func (r *Role) grow(seats int) {
	for len(r.Seats) < seats {
		r.Seats = append(r.Seats, facts.Seat{Rank: noRank})
	}
	r.Occupants = append(r.Occupants, make([]*facts.Pod, len(r.Seats)-len(r.Occupants))...)
}

func (r *Role) occupy(index int, pod *facts.Pod) {
	r.grow(index + 1)
	r.Occupants[index] = pod
	pod.Index = index
}

func (p *step) seatByOrdinal(r *Role) {
	for _, pod := range r.Pods {
		if pod.Active() && pod.Told {
			r.occupy(pod.Index, pod)
		}
	}
	for _, pod := range r.Pods {
		switch index := r.Owner.IndexOf(pod.Spec.Hostname); {
		case !pod.Active() || pod.Told || pod.Held:
		// The cache may know of the pod before it knows that the workload has grown.
		case index < 0 || index >= r.Size:
			p.hold(pod, note.WaitingForRank, fmt.Sprintf("%s is not among the %d members of %s", pod.Spec.Hostname, r.Size, r.Owner))
		case r.Occupants[index] != nil:
			p.hold(pod, note.WaitingForRank, fmt.Sprintf("index %d is held by pod %s", index, r.Occupants[index].Name))
		default:
			r.occupy(index, pod)
		}
	}
}

// vacating returns the indexes of pods that are still stopping, and of those that may never stop.
func (p *step) vacating(r *Role) (vacating, lost map[int]bool) {
	vacating = map[int]bool{}
	lost = map[int]bool{}
	for _, pod := range p.Leaving {
		if pod.Role == r.Name {
			r.grow(pod.Index + 1)
			vacating[pod.Index] = true
			lost[pod.Index] = p.Passed(pod.OverdueAt())
		}
	}
	return vacating, lost
}

// keepSeats puts back the pods that have a seat, and frees the seats of the others.
func (r *Role) keepSeats(lost map[int]bool) {
	promised := map[string]int{}
	for i, seat := range r.Seats {
		promised[seat.Pod] = i
	}
	for _, pod := range r.Pods {
		if pod.Active() && pod.Told {
			r.occupy(pod.Index, pod)
			r.Seats[pod.Index].Pod = facts.Short(pod.UID)
			r.Seats[pod.Index].Done = ""
		}
	}
	for _, pod := range r.Pods {
		switch index, isPromised := promised[facts.Short(pod.UID)]; {
		case pod.Succeeded() && r.seats(pod) && r.finishes(pod):
			r.Seats[pod.Index].Done = pod.Spec.Hostname
		case !pod.Active() || pod.Told:
		case isPromised && r.Occupants[index] == nil && !lost[index]:
			r.occupy(index, pod)
		case !pod.Held:
			r.unseated = append(r.unseated, pod)
		}
	}
}

// seatByArrival prefers a free seat, then one that a pod is leaving, then one whose pod has succeeded,
// and only then makes the role larger than expected.
func (r *Role) seatByArrival(vacating, lost map[int]bool) {
	if len(r.unseated) == 0 {
		return
	}
	const free, soonFree, done, extra = 0, 1, 2, 3
	var choices [extra + 1][]int
	for i, seat := range r.Seats {
		switch expected := i < r.Size || r.Size == 0; {
		case r.Occupants[i] != nil || lost[i]:
		case !expected && vacating[i]:
		case !expected:
			choices[extra] = append(choices[extra], i)
		case vacating[i]:
			choices[soonFree] = append(choices[soonFree], i)
		case seat.Done != "" && r.Size > 0:
			choices[done] = append(choices[done], i)
		default:
			choices[free] = append(choices[free], i)
		}
	}
	indexes := slices.Concat(choices[:]...)
	for n, pod := range r.unseated {
		index := len(r.Seats)
		if n < len(indexes) {
			index = indexes[n]
		}
		r.occupy(index, pod)
		seat := &r.Seats[index]
		if seat.Done != "" {
			seat.Turn++
		}
		seat.Pod = facts.Short(pod.UID)
		seat.Done = ""
	}
}
