package detect

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// maxSightings bounds the paths that are remembered of each name, unless its saves are larger.
const maxSightings = 4096

// sight notes a path that has been written under a name. It returns nil for a name with no number.
func (r *rhythm) sight(n name, file string) *sighting {
	if !strings.Contains(n.pattern, "#") {
		return nil
	}
	seen := &sighting{path: file}
	all := append(r.sightings[n], seen)
	if s := r.seriesOf[n]; s != nil {
		if keep := max(maxSightings, 3*s.shape[n].count); len(all) > 2*keep {
			all = slices.Clone(all[len(all)-keep:])
		}
	}
	r.sightings[n] = all
	return seen
}

// unsight forgets the path of a write that was only temporary.
func (r *rhythm) unsight(w *write) {
	all := r.sightings[w.name]
	if last := len(all) - 1; last == 0 && all[0] == w.sighting {
		delete(r.sightings, w.name)
	} else if last > 0 && all[last] == w.sighting {
		r.sightings[w.name] = all[:last]
	}
}

// markSave notes that some writes are of one save.
func (r *rhythm) markSave(save []*write) {
	r.lastGroup++
	for _, w := range save {
		if w.sighting != nil {
			w.sighting.group = r.lastGroup
		}
	}
}

// anyGroup reports whether two sightings are known to be of one save.
func anyGroup(a, b *sighting) bool { return a.group != 0 && a.group == b.group }

// learnSteps finds out which numbers of a name are steps, now that it is known to have been used in more than one save.
// It reports whether that has changed.
func (r *rhythm) learnSteps(n name, sameSave func(a, b *sighting) bool) bool {
	all := r.sightings[n]
	if len(all) < 2 {
		return false
	}
	found, varying := findSteps(all, sameSave)
	// Of a number that has not changed in this attempt, an earlier one may know more.
	found |= r.steps[n] &^ varying
	if found == r.steps[n] {
		return false
	}
	r.steps[n] = found
	if s := r.seriesOf[n]; s != nil {
		identities := map[string]bool{}
		for _, seen := range all {
			identities[found.identity(seen.path)] = true
		}
		before := s.shape[n]
		s.shape[n] = extent{len(identities), before.bytes / int64(before.count) * int64(len(identities))}
	}
	return true
}

func (r *rhythm) noteRemoval(n name, file string, at time.Time, toBackup bool) {
	if s := r.seriesOf[n]; s != nil {
		s.removedAt = at
	}
	// A file that becomes a backup makes way for its own name, so it tells nothing of steps.
	if !toBackup && r.steps[n] == 0 && len(r.sightings[n]) > 1 {
		r.removals[n] = append(r.removals[n], file)
		r.lastRemovalAt = at
	}
}

// learnFromRemovals runs when a run of deletions has ended. If a file was removed and a newer one of its name remains,
// the program keeps its last few saves, and what tells them apart is a step.
func (d *Detector) learnFromRemovals() {
	r := &d.rhythm
	if len(r.removals) == 0 {
		return
	}
	relearned := false
	for _, n := range slices.SortedFunc(maps.Keys(r.removals), byName) {
		if !r.isWorthAnotherLook(n) {
			continue
		}
		removed := map[string]bool{}
		for _, file := range r.removals[n] {
			removed[file] = true
		}
		if all := r.sightings[n]; len(all) > 0 && d.volume.holdingOf(all[len(all)-1].path, n.rank).rank == n.rank {
			// So many files are the parts of a save, and not the saves that a program keeps.
			areParts := len(all) > maxSightings
			sameSave := func(a, b *sighting) bool {
				return (removed[a.path] && removed[b.path]) || (areParts && a.group == b.group)
			}
			relearned = r.learnSteps(n, sameSave) || relearned
		}
	}
	clear(r.removals)
	if relearned {
		d.placeAllAgain()
	}
}

// isWorthAnotherLook keeps a program that replaces very many files, one by one, from costing a look at all of them for each.
func (r *rhythm) isWorthAnotherLook(n name) bool {
	const cheap = 256
	count := len(r.sightings[n])
	if count <= cheap {
		return true
	}
	if last := r.lookedAt[n]; count >= last && count < last+last/4 {
		return false
	}
	r.lookedAt[n] = count
	return true
}
