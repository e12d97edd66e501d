package stacks

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	// maxGroups keeps a report on one screen.
	maxGroups = 8
	maxSpans  = 64
)

// Collector groups the members' summaries as they arrive. It keeps each position once, however many members are there.
// Its zero value is empty.
type Collector struct {
	groups []*group
	byKey  map[string]*group
}

type group struct {
	Group
	// cohort is the same for the groups that are compared with each other, and key for those that differ only in their helpers.
	cohort, key string
	ranks       []int
	processes   int
}

// Add takes one member's summary.
func (c *Collector) Add(m Member, s Summary) {
	m.LastOutput = s.LastOutput
	if len(s.Workers) == 0 {
		absence := cmp.Or(s.Absence, NotRunning)
		c.add(&group{Group: Group{First: m, Absence: absence}, key: string(absence), ranks: []int{m.Rank}, processes: 1})
	}
	for _, w := range s.Workers {
		g := &group{Group: Group{First: m, Position: w.Position}, cohort: "program " + w.Program, ranks: []int{m.Rank}, processes: w.Count}
		if len(s.Workers) > 1 || w.Count > 1 {
			g.First.Worker = w.Worker
		}
		// Roles may share a script. Without frames, only the role says who does the same work.
		if len(w.Frames) == 0 {
			g.cohort = "role " + m.Name[:max(strings.LastIndexByte(m.Name, '-'), 0)] + " " + m.Container
		}
		g.key = g.cohort + w.key()
		c.add(g)
	}
}

func (c *Collector) add(g *group) {
	if c.byKey == nil {
		c.byKey = map[string]*group{}
	}
	key := g.key
	if !g.Moving {
		key += encode(g.Helpers)
	}
	known := c.byKey[key]
	if known == nil {
		c.byKey[key] = g
		c.groups = append(c.groups, g)
		return
	}
	mayWait := known.MayWait || g.MayWait
	if g.First.Rank < known.First.Rank {
		known.Group = g.Group
	}
	known.MayWait = mayWait
	known.ranks = append(known.ranks, g.ranks...)
	known.processes += g.processes
}

// Report compares the groups.
func (c *Collector) Report(attempt int, taken time.Time) *Report {
	groups := withoutLaunchers(c.withoutExtraHelpers())
	markDiffering(groups)
	for _, g := range groups {
		g.setRanks()
	}
	// Those that differ come first here, so that they are the last to be left out.
	slices.SortFunc(groups, func(a, b *group) int {
		return cmp.Or(rankOfTrue(a.Differs)-rankOfTrue(b.Differs), b.Count-a.Count, a.First.Rank-b.First.Rank, strings.Compare(a.key, b.key))
	})
	r := &Report{Version: Version, Attempt: attempt, Taken: taken.UTC()}
	for shown := min(len(groups), maxGroups); shown >= 0; shown-- {
		r.Groups = choose(groups, shown)
		r.Omitted = len(groups) - shown
		if len(encode(r)) <= MaxReport {
			break
		}
	}
	return r
}

func rankOfTrue(b bool) int {
	if b {
		return 0
	}
	return 1
}

// choose returns some of the sorted groups, with those that differ at the end. It keeps the largest of the others if there is room for two.
func choose(groups []*group, count int) []Group {
	differing := slices.IndexFunc(groups, func(g *group) bool { return !g.Differs })
	if differing < 0 {
		differing = len(groups)
	}
	others := min(len(groups)-differing, max(count-differing, min(count/2, 1)))
	chosen := []Group{}
	for _, g := range slices.Concat(groups[differing:differing+others], groups[:count-others]) {
		chosen = append(chosen, g.Group)
	}
	return chosen
}

// withoutExtraHelpers merges the groups whose main threads are at the same place, and which differ only in helpers that some lack.
// Rank 0 often has a thread of its own, for logging or saving.
func (c *Collector) withoutExtraHelpers() []*group {
	variants := map[string]int{}
	having := map[string]int{}
	for _, g := range c.groups {
		variants[g.key]++
		seen := map[string]bool{}
		for _, h := range g.Helpers {
			if !seen[h.role()] {
				seen[h.role()] = true
				having[g.key+h.role()]++
			}
		}
	}
	var merged Collector
	for _, g := range c.groups {
		trimmed := *g
		trimmed.ranks = slices.Clone(g.ranks)
		trimmed.Helpers = slices.DeleteFunc(slices.Clone(g.Helpers), func(h Helper) bool { return !h.Stopped && having[g.key+h.role()] < variants[g.key] })
		if len(trimmed.Helpers) == 0 {
			trimmed.Helpers = nil
		}
		merged.add(&trimmed)
	}
	return merged.groups
}

// withoutLaunchers leaves out the programs that do nothing but wait for a child, in every member.
func withoutLaunchers(groups []*group) []*group {
	works := map[string]bool{}
	for _, g := range groups {
		works[g.cohort] = works[g.cohort] || !g.Launches
	}
	return slices.DeleteFunc(groups, func(g *group) bool { return !works[g.cohort] })
}

func (g *group) setRanks() {
	slices.Sort(g.ranks)
	g.ranks = slices.Compact(g.ranks)
	g.Count = len(g.ranks)
	for _, rank := range g.ranks {
		if last := len(g.Ranks) - 1; last >= 0 && g.Ranks[last][1] == rank-1 {
			g.Ranks[last][1] = rank
		} else if len(g.Ranks) < maxSpans {
			g.Ranks = append(g.Ranks, [2]int{rank, rank})
		}
	}
}
