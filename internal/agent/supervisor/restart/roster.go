package restart

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// peer is a member as the coordinator sees it.
type peer struct {
	Hello
	link   Link
	status Status
	// commands counts the orders to start or stop that it has been sent.
	commands    int
	admittedAt  time.Time
	lastHeardAt time.Time
	// leaseExpires is when its silence counts as its loss.
	leaseExpires time.Time
	// lastAcked is the clock of its last heartbeat that was answered.
	lastAcked time.Duration
	// namesVersion is that of the names which it was last sent, or zero.
	namesVersion int
}

// upToDate reports whether the peer's status reflects every command that it has been sent.
func (p *peer) upToDate() bool { return p.status.Commands == p.commands }

func (p *peer) isIn(phases ...Phase) bool {
	return p.upToDate() && slices.Contains(phases, p.status.Phase)
}

// hasLeft reports whether the peer is leaving and has no process. It starts none, whatever orders it has yet to read.
func (p *peer) hasLeft() bool { return p.status.Leaving && p.status.Phase == Idle }

func bySeat(a, b *peer) int {
	return cmp.Or(cmp.Compare(a.Rank, b.Rank), strings.Compare(a.Container, b.Container))
}

// roster has the members that are connected, and the ranks that are expected.
type roster struct {
	expected [][2]int
	// peers are in order of rank and container, so that every visit has the same order.
	peers  []*peer
	byLink map[Link]*peer
	// spares are those whose ranks are not expected, if hasSpares, in the same order.
	spares    []*peer
	hasSpares bool
	// containers counts the connected members of each rank.
	containers map[int]int
	// newest has a member of each rank's newest pod, connected or not.
	newest map[int]*peer
}

func newRoster() roster {
	return roster{byLink: map[Link]*peer{}, containers: map[int]int{}, newest: map[int]*peer{}}
}

// inSeatOf returns the connected member with the same rank and container, or nil.
func (r *roster) inSeatOf(p *peer) *peer {
	list := *r.listOf(p)
	if i, found := slices.BinarySearchFunc(list, p, bySeat); found {
		return list[i]
	}
	return nil
}

func (r *roster) isSpare(p *peer) bool { return r.hasSpares && !protocol.InSpans(r.expected, p.Rank) }

func (r *roster) listOf(p *peer) *[]*peer {
	if r.isSpare(p) {
		return &r.spares
	}
	return &r.peers
}

// connected returns the peers, and then the spares.
func (r *roster) connected() []*peer { return slices.Concat(r.peers, r.spares) }

// expect changes the ranks that are expected, and so who is a spare.
func (r *roster) expect(ranks [][2]int) {
	connected := r.connected()
	r.expected = ranks
	r.peers, r.spares = nil, nil
	clear(r.containers)
	for _, p := range connected {
		r.add(p)
	}
}

func (r *roster) add(p *peer) {
	list := r.listOf(p)
	i, _ := slices.BinarySearchFunc(*list, p, bySeat)
	*list = slices.Insert(*list, i, p)
	r.byLink[p.link] = p
	r.newest[p.Rank] = p
	if !r.isSpare(p) {
		r.containers[p.Rank]++
	}
}

func (r *roster) remove(p *peer) {
	list := r.listOf(p)
	i, _ := slices.BinarySearchFunc(*list, p, bySeat)
	*list = slices.Delete(*list, i, i+1)
	delete(r.byLink, p.link)
	if r.isSpare(p) {
		return
	}
	r.containers[p.Rank]--
	if r.containers[p.Rank] == 0 {
		delete(r.containers, p.Rank)
	}
}

// isSuperseded reports whether a later pod has had a member's rank.
func (r *roster) isSuperseded(p *peer) bool {
	newest := r.newest[p.Rank]
	return newest != nil && p.Ungated.Before(newest.Ungated)
}

// complete reports whether exactly the expected containers are there, each rank's from one pod, and none is leaving.
func (r *roster) complete() bool {
	size := 0
	for _, span := range r.expected {
		size += span[1] - span[0] + 1
	}
	if size == 0 || len(r.containers) != size {
		return false
	}
	for _, p := range r.peers {
		isWholePod := r.containers[p.Rank] == p.Containers && p.UID == r.newest[p.Rank].UID
		if !protocol.InSpans(r.expected, p.Rank) || p.status.Leaving || !isWholePod {
			return false
		}
	}
	return true
}

// isOnePod reports whether the group is one pod.
func (r *roster) isOnePod() bool {
	return !r.hasSpares && len(r.expected) == 1 && r.expected[0][0] == r.expected[0][1]
}

// allRestartAlways reports whether every member that has been seen has the restart policy Always.
func (r *roster) allRestartAlways() bool {
	for _, p := range r.newest {
		if !p.Always {
			return false
		}
	}
	return true
}
