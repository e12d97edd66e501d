package ranks

import "jobwire.io/jobwire/internal/plan/facts"

const noRank = -1

// rank gives each new seat the lowest rank that is free. While no pod runs, the job is laid out afresh.
func (p *step) rank() {
	used, settled := map[int]bool{}, map[*facts.Seat]bool{}
	for _, r := range p.Roles {
		for i, pod := range r.Occupants {
			if pod != nil && pod.Told {
				r.Seats[i].Rank, used[pod.Rank], settled[&r.Seats[i]] = pod.Rank, true, true
			}
		}
	}
	fresh := len(used) == 0
	// A pod on a lost node may run for ever. Only a member with the same hostname must wait for it.
	for _, pod := range p.Leaving {
		if r := p.Role(pod.Role); (r == nil || r.Owner == nil || !r.Owner.Indexed) && p.Passed(pod.OverdueAt()) {
			if used[pod.Rank] = true; r != nil && pod.Index < len(r.Seats) && r.Occupants[pod.Index] == nil {
				r.Seats[pod.Index].Rank, settled[&r.Seats[pod.Index]] = pod.Rank, true
			}
		}
	}
	var unranked []*facts.Seat
	for _, r := range p.Roles {
		for i := range r.Seats {
			switch seat := &r.Seats[i]; {
			case settled[seat]:
			case fresh || seat.Rank == noRank || used[seat.Rank]:
				unranked = append(unranked, seat)
			default:
				used[seat.Rank] = true
			}
		}
	}
	next := 0
	for _, seat := range unranked {
		for used[next] {
			next++
		}
		seat.Rank, used[next] = next, true
	}
}
