package stacks

import "slices"

// markDiffering finds the groups that the others seem to wait for. It marks none rather than a wrong one.
func markDiffering(groups []*group) {
	someoneWaits := slices.ContainsFunc(groups, (*group).inCollective)
	halted := false
	for _, g := range groups {
		helper := g.Awaited()
		isStopped := g.State == Stopped || (helper != nil && helper.Stopped)
		isBlockedOutsidePython := g.State == Blocked && len(g.Frames) == 0
		g.Differs = isStopped || (someoneWaits && isBlockedOutsidePython)
		halted = halted || g.Differs
	}
	// A process that cannot run explains whatever else differs.
	if halted {
		return
	}
	for _, cohort := range cohortsOf(groups) {
		for _, g := range outliers(cohort) {
			g.Differs = !g.MayWait
		}
	}
}

// cohortsOf returns the sets of groups that run the same program. Those that have finished are taken to have run the commonest.
func cohortsOf(groups []*group) (cohorts [][]*group) {
	indexOf := map[string]int{}
	for _, g := range groups {
		if g.Absence != "" {
			continue
		}
		if _, known := indexOf[g.cohort]; !known {
			indexOf[g.cohort] = len(cohorts)
			cohorts = append(cohorts, nil)
		}
		cohorts[indexOf[g.cohort]] = append(cohorts[indexOf[g.cohort]], g)
	}
	commonest := 0
	for i, cohort := range cohorts {
		if processesIn(cohort) > processesIn(cohorts[commonest]) {
			commonest = i
		}
	}
	if i := slices.IndexFunc(groups, (*group).hasFinished); i >= 0 && len(cohorts) > 0 {
		cohorts[commonest] = append(cohorts[commonest], groups[i])
	}
	return cohorts
}

func outliers(cohort []*group) []*group {
	total := processesIn(cohort)
	working := slices.DeleteFunc(slices.Clone(cohort), func(g *group) bool { return g.inCollective() || g.hasFinished() })
	if len(working) > 0 && len(working) < len(cohort) {
		// A majority may be waiting too, in a way that its frames do not show, as for a GPU.
		if 2*processesIn(working) > total {
			return nil
		}
		return working
	}
	usual := slices.MaxFunc(cohort, func(a, b *group) int { return a.processes - b.processes })
	if 2*usual.processes <= total || usual.Moving {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(cohort), func(g *group) bool { return g == usual || inSameLoop(g, usual) })
}

// inSameLoop reports whether two groups spin in one function, and so are on different lines by chance.
func inSameLoop(a, b *group) bool {
	ownA, _ := a.Frames.Own()
	ownB, _ := b.Frames.Own()
	spins := func(g *group) bool { return (g.State == Busy || g.Moving) && !g.inCollective() }
	inSameFunction := ownA.File == ownB.File && ownA.Function == ownB.Function
	return spins(a) && spins(b) && inSameFunction
}

func (g *group) inCollective() bool { return !g.Moving && g.Frames.Collective() != "" }

func (g *group) hasFinished() bool { return g.Absence == Finished }

func processesIn(groups []*group) (count int) {
	for _, g := range groups {
		count += g.processes
	}
	return count
}
