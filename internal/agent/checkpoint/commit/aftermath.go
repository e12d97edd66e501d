package commit

import (
	"maps"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Aftermath is what a new generation means for one member. It spares each of them the manifest, which grows with the job.
type Aftermath struct {
	IsSave, IsInterim bool
	// Gone has the topmost paths that the generation before had, and this one lacks.
	Gone []string
	// OthersWrote says that a restore would give the member a file that another has written for this generation.
	OthersWrote bool
	// OthersBytes is how much of other members' files a restore would give it.
	OthersBytes int64
}

// aftermaths returns one for each of some members, whose changes have led from a base to a generation.
func (c Config) aftermaths(base, g *checkpoint.Generation, changes []checkpoint.Changes) []Aftermath {
	gone := pathSet{}
	for _, e := range base.Entries {
		if !g.Has(e.Path) {
			gone[e.Path] = true
		}
	}
	// A member that gets only its own files has no copies of the others'.
	goneOf := map[int]pathSet{}
	for _, e := range base.Entries {
		rank := checkpoint.Nobody
		if c.Own {
			rank = e.Rank
		}
		if top := gone.topmost(e.Path); top != "" {
			if goneOf[rank] == nil {
				goneOf[rank] = pathSet{}
			}
			goneOf[rank][top] = true
		}
	}
	bytesOf, allBytes := map[int]int64{}, int64(0)
	for e := range c.view(g, checkpoint.Nobody, func(string) bool { return false }) {
		bytesOf[e.Rank] += e.Size
		allBytes += e.Size
	}
	written := writtenPaths(changes)
	goneForAll := slices.Sorted(maps.Keys(goneOf[checkpoint.Nobody]))
	return convert(changes, func(own checkpoint.Changes) Aftermath {
		a := Aftermath{IsSave: g.Evidence != checkpoint.ByCrash, IsInterim: g.IsInterim(), Gone: goneForAll}
		if c.Own {
			a.Gone = slices.Sorted(maps.Keys(goneOf[own.Rank]))
		} else if len(changes) > 1 {
			a.OthersWrote = lacksAny(g, own, written)
			a.OthersBytes = allBytes - bytesOf[own.Rank]
		}
		return a
	})
}

// writtenPaths leaves out what no restore waits for.
func writtenPaths(changes []checkpoint.Changes) []string {
	written := pathSet{}
	for _, c := range changes {
		for _, e := range c.Written {
			if e.Kind != checkpoint.Folder && !format.IsEventFile(e.Path) {
				written[e.Path] = true
			}
		}
	}
	return slices.Collect(maps.Keys(written))
}

// lacksAny reports whether a member has no version of its own of some path.
func lacksAny(g *checkpoint.Generation, own checkpoint.Changes, paths []string) bool {
	renamedCopies := pathSet{}
	for _, e := range own.Written {
		if e.Rank != own.Rank {
			renamedCopies[e.Path] = true
		}
	}
	return slices.ContainsFunc(paths, func(name string) bool { return !g.HasOf(name, own.Rank) && !renamedCopies[name] })
}
