package ranks

import (
	"cmp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// list names the members: predicted under an indexed owner, and else observed.
func (p *step) list() {
	named := sets.New[string]()
	for _, r := range p.Live() {
		var done map[int]*facts.Pod
		if r.Owner.Indexed {
			done = r.completed()
		}
		for i, seat := range r.Seats {
			m := Member{Role: r.Name, Index: i, Rank: seat.Rank, Subdomain: r.Subdomain, Pod: r.Occupants[i], Of: r}
			switch {
			case m.Pod == nil && !r.Owner.Indexed && !r.listsAsDone(i):
				m.Hostname = "vacant-" + strconv.Itoa(m.Rank)
				if seat.Done == "" {
					p.Vacancies = append(p.Vacancies, m)
				}
				continue
			case i >= r.Size && r.Owner.Indexed:
				continue
			case m.Pod != nil:
				m.Hostname = m.Pod.Spec.Hostname
				m.Subdomain = m.Pod.Spec.Subdomain
			case r.Owner.Indexed:
				m.Hostname = r.Owner.Hostname(i)
				m.Pod, m.Done = done[i]
			default:
				m.Hostname = seat.Done
				m.Done = true
			}
			p.Members = append(p.Members, m)
			named.Insert(m.Settings().Frameworks...)
		}
	}
	slices.SortFunc(p.Members, ByRank)
	p.Frameworks = sets.List(named)
	p.Subdomains = slices.Compact([]string{job.Peers(p.Job.ID), framework.Subdomain(p.Job.ID, framework.Named(p.Frameworks))})
}

// ByRank compares two members.
func ByRank(a, b Member) int { return cmp.Compare(a.Rank, b.Rank) }

// completed returns the indexes that have succeeded, each with its pod if that still exists.
func (r *Role) completed() map[int]*facts.Pod {
	done := map[int]*facts.Pod{}
	for _, span := range r.Owner.Completed {
		for i := span[0]; i <= min(span[1], r.Size); i++ {
			done[i] = nil
		}
	}
	for _, pod := range r.Pods {
		if pod.Succeeded() && r.finishes(pod) {
			done[r.Owner.IndexOf(pod.Spec.Hostname)] = pod
		}
	}
	return done
}

// Settings returns the settings of the member's pod, or those of its role if it has no pod.
func (m *Member) Settings() *protocol.PodSettings {
	if m.Pod != nil {
		return m.Pod.Settings
	}
	return m.Of.Settings
}

// FrameworkRanks returns, in order, the ranks of the seats that name a framework.
// Empty seats count, so that a replacement gets the place of the pod before it.
func (p *Roster) FrameworkRanks(name string) []int {
	var ranks []int
	for _, r := range p.Live() {
		for i, seat := range r.Seats {
			settings := r.Settings
			if pod := r.Occupants[i]; pod != nil {
				settings = pod.Settings
			}
			if slices.Contains(settings.Frameworks, name) {
				ranks = append(ranks, seat.Rank)
			}
		}
	}
	slices.Sort(ranks)
	return ranks
}

const noRank = -1

// rank gives each new seat the lowest rank that is free. While no pod runs, the job is laid out afresh.
func (p *step) rank() {
	used := map[int]bool{}
	kept := map[*facts.Seat]bool{}
	for _, r := range p.Roles {
		for i, pod := range r.Occupants {
			if pod != nil && pod.Told {
				r.Seats[i].Rank = pod.Rank
				used[pod.Rank] = true
				kept[&r.Seats[i]] = true
			}
		}
	}
	fresh := len(used) == 0
	// An overdue pod may never stop, so it keeps its rank and its replacement gets another. Under an indexed owner the replacement must wait.
	for _, pod := range p.Leaving {
		r := p.Role(pod.Role)
		isIndexed := r != nil && r.Owner != nil && r.Owner.Indexed
		if !isIndexed && p.Passed(pod.OverdueAt()) {
			used[pod.Rank] = true
			if r != nil && pod.Index < len(r.Seats) && r.Occupants[pod.Index] == nil {
				r.Seats[pod.Index].Rank = pod.Rank
				kept[&r.Seats[pod.Index]] = true
			}
		}
	}
	var unranked []*facts.Seat
	for _, r := range p.Roles {
		for i := range r.Seats {
			switch seat := &r.Seats[i]; {
			case kept[seat]:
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
		seat.Rank = next
		used[next] = true
	}
}

// listsAsDone reports whether an empty seat keeps the name of the pod that has succeeded in it.
func (r *Role) listsAsDone(index int) bool { return r.Seats[index].Done != "" && index < r.Size }
