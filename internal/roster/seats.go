package roster

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/job"
)

// seat gives pods their indexes.
func (p *planner) seat() {
	for _, r := range p.live() {
		for _, pod := range r.pods {
			if pod.Told && pod.DeletionTimestamp != nil && !pod.Stopped() {
				p.leaving = append(p.leaving, pod)
			}
		}
	}
	for _, r := range p.roles {
		if r.size > job.MaxMembers {
			p.holdAll(r.pods, RosterTooLarge, fmt.Sprintf("%s has %d members, and a job has at most %d", r.Workload, r.size, job.MaxMembers))
			r.size = len(r.Seats)
		}
		r.grow(max(r.size, len(r.Seats)))
		switch {
		case r.owner == nil:
		case r.owner.Indexed:
			p.seatByOrdinal(r)
		default:
			vacating, lost := p.vacating(r)
			r.keepSeats(lost)
			p.keepNumbering(r, lost)
			r.seatByArrival(vacating, lost)
		}
		for n := len(r.Seats); n > r.size && r.occupants[n-1] == nil; n-- {
			r.Seats, r.occupants = r.Seats[:n-1], r.occupants[:n-1]
		}
	}
}

func (r *role) grow(seats int) {
	for len(r.Seats) < seats {
		r.Seats = append(r.Seats, Seat{Rank: noRank})
	}
	r.occupants = append(r.occupants, make([]*Pod, len(r.Seats)-len(r.occupants))...)
}

func (r *role) occupy(index int, pod *Pod) {
	r.grow(index + 1)
	r.occupants[index], pod.Index = pod, index
}

// indexOf reads a pod's index from its hostname, which both Jobs and StatefulSets set.
func (r *role) indexOf(pod *Pod) int {
	ordinal, err := strconv.Atoi(pod.Spec.Hostname[strings.LastIndexByte(pod.Spec.Hostname, '-')+1:])
	if err != nil {
		return -1
	}
	return ordinal - r.owner.FirstOrdinal
}

func (p *planner) seatByOrdinal(r *role) {
	for _, pod := range r.pods {
		if pod.Active() && pod.Told {
			r.occupy(pod.Index, pod)
		}
	}
	for _, pod := range r.pods {
		switch index := r.indexOf(pod); {
		case !pod.Active() || pod.Told || pod.held:
		// The cache may know of the pod before it knows that the workload has grown.
		case index < 0 || index >= r.size:
			p.hold(pod, WaitingForRank, fmt.Sprintf("%s is not among the %d members of %s", pod.Spec.Hostname, r.size, r.owner))
		case r.occupants[index] != nil:
			p.hold(pod, WaitingForRank, fmt.Sprintf("index %d is held by pod %s", index, r.occupants[index].Name))
		default:
			r.occupy(index, pod)
		}
	}
}

// vacating returns the indexes of pods that are still stopping, and of those that may never stop.
func (p *planner) vacating(r *role) (vacating, lost map[int]bool) {
	vacating, lost = map[int]bool{}, map[int]bool{}
	for _, pod := range p.leaving {
		if pod.Role == r.Name {
			r.grow(pod.Index + 1)
			vacating[pod.Index], lost[pod.Index] = true, p.overdue(pod)
		}
	}
	return vacating, lost
}

// keepSeats puts back the pods that have a seat, and frees the seats of the others.
func (r *role) keepSeats(lost map[int]bool) {
	promised := map[string]int{}
	for i, seat := range r.Seats {
		promised[seat.Pod] = i
	}
	for _, pod := range r.pods {
		if pod.Active() && pod.Told {
			r.occupy(pod.Index, pod)
			r.Seats[pod.Index].Pod, r.Seats[pod.Index].Done = short(pod.UID), ""
		}
	}
	for _, pod := range r.pods {
		switch index, isPromised := promised[short(pod.UID)]; {
		case pod.succeeded() && r.seats(pod) && r.finishes(pod):
			r.Seats[pod.Index].Done = pod.Spec.Hostname
		case !pod.Active() || pod.Told:
		case isPromised && r.occupants[index] == nil && !lost[index]:
			r.occupy(index, pod)
		case !pod.held:
			r.unseated = append(r.unseated, pod)
		}
	}
}

// seatByArrival prefers a free seat, then one that a pod is leaving, then one whose pod has succeeded,
// and only then makes the role larger than expected.
func (r *role) seatByArrival(vacating, lost map[int]bool) {
	if len(r.unseated) == 0 {
		return
	}
	const free, soonFree, done, extra = 0, 1, 2, 3
	var choices [extra + 1][]int
	for i, seat := range r.Seats {
		switch expected := i < r.size || r.size == 0; {
		case r.occupants[i] != nil || lost[i] || (!expected && vacating[i]):
		case !expected:
			choices[extra] = append(choices[extra], i)
		case vacating[i]:
			choices[soonFree] = append(choices[soonFree], i)
		case seat.Done != "" && r.size > 0:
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
		seat.Pod, seat.Done = short(pod.UID), ""
	}
}
