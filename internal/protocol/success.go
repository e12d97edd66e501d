package protocol

import "slices"

// Quorum is met once Count of some members have succeeded.
type Quorum struct {
	// Members has the first and last of each span of ranks. In a workload's description they are indexes.
	Members [][2]int `json:"members"`
	Count   int      `json:"count"`
}

// QuorumOfAll needs every member of some spans.
func QuorumOfAll(members ...[2]int) Quorum {
	q := Quorum{Members: members}
	for _, span := range members {
		q.Count += span[1] - span[0] + 1
	}
	return q
}

// Goal is reached once any of its quorums is met.
type Goal []Quorum

// Reached takes the members that have succeeded.
func (g Goal) Reached(succeeded []int) bool {
	return slices.ContainsFunc(g, func(q Quorum) bool {
		count := 0
		for _, member := range succeeded {
			if InSpans(q.Members, member) {
				count++
			}
		}
		return count >= q.Count
	})
}

// Needs reports whether the goal cannot be reached without a member.
func (g Goal) Needs(member int) bool {
	return !slices.ContainsFunc(g, func(q Quorum) bool {
		return !InSpans(q.Members, member) || q.Count < QuorumOfAll(q.Members...).Count
	})
}
