package roster

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// list names the members: predicted under an indexed owner, and else observed.
func (p *planner) list() {
	for _, r := range p.live() {
		var done map[int]*Pod
		if r.owner.Indexed {
			done = r.completed()
		}
		for i, seat := range r.Seats {
			m := Member{Role: r.Name, Index: i, Rank: seat.Rank, Subdomain: r.Subdomain, Pod: r.occupants[i], role: r}
			switch {
			case m.Pod == nil && !r.owner.Indexed && (seat.Done == "" || i >= r.size):
				if m.Hostname = "vacant-" + strconv.Itoa(m.Rank); seat.Done == "" {
					p.vacancies = append(p.vacancies, m)
				}
				continue
			case i >= r.size && r.owner.Indexed:
				continue
			case m.Pod != nil:
				m.Hostname, m.Subdomain = m.Pod.Spec.Hostname, m.Pod.Spec.Subdomain
			case r.owner.Indexed:
				m.Hostname = r.owner.Name + "-" + strconv.Itoa(r.owner.FirstOrdinal+i)
				m.Pod, m.Done = done[i]
			default:
				m.Hostname, m.Done = seat.Done, true
			}
			p.Members = append(p.Members, m)
		}
	}
	slices.SortFunc(p.Members, byRank)
}

func byRank(a, b Member) int { return cmp.Compare(a.Rank, b.Rank) }

// completed returns the indexes that have succeeded, each with its pod if that still exists.
func (r *role) completed() map[int]*Pod {
	done := map[int]*Pod{}
	for span := range strings.SplitSeq(r.owner.CompletedIndexes, ",") {
		first, last, _ := strings.Cut(span, "-")
		from, err := strconv.Atoi(first)
		to, _ := strconv.Atoi(cmp.Or(last, first))
		for i := from; err == nil && i <= min(to, r.size); i++ {
			done[i] = nil
		}
	}
	for _, pod := range r.pods {
		if pod.succeeded() && r.finishes(pod) {
			done[r.indexOf(pod)] = pod
		}
	}
	return done
}

func (m *Member) settings() *protocol.PodSettings {
	if m.Pod != nil {
		return m.Pod.Settings
	}
	return m.role.Settings
}

// frameworkRanks returns, in order, the ranks of the seats that name a framework.
// Empty seats count, so that a replacement gets the place of the pod before it.
func (p *planner) frameworkRanks(name string) []int {
	var ranks []int
	for _, r := range p.live() {
		for i, seat := range r.Seats {
			settings := r.Settings
			if pod := r.occupants[i]; pod != nil {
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
