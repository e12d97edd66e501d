package checkpoint

import (
	"iter"
	"path"
	"slices"
)

// Nobody is the rank of a reader that is no member.
const Nobody = -1

// View returns what a member's folder holds: of each path its own entry, or else the lowest rank's.
// With own, it holds no others' but the folders that lead to its own.
func (g *Generation) View(rank int, own bool) []Entry { return slices.Collect(g.InView(rank, own)) }

// InView yields the entries of View.
func (g *Generation) InView(rank int, own bool) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		leading := map[string]bool{}
		for _, e := range g.Entries {
			if e.Rank == rank {
				addParents(leading, e.Path)
			}
		}
		// What one member made a folder, another may have made a file.
		folders := map[string]bool{".": true}
		for rest := g.Entries; len(rest) > 0; {
			e := rest[0]
			for ; len(rest) > 0 && rest[0].Path == e.Path; rest = rest[1:] {
				if rest[0].Rank == rank {
					e = rest[0]
				}
			}
			isAnothers := own && e.Rank != rank && !leading[e.Path]
			if !folders[path.Dir(e.Path)] || isAnothers {
				continue
			}
			if e.Kind == Folder {
				folders[e.Path] = true
			}
			if !yield(e) {
				return
			}
		}
	}
}

func addParents(to map[string]bool, name string) {
	for name = path.Dir(name); name != "." && !to[name]; name = path.Dir(name) {
		to[name] = true
	}
}
