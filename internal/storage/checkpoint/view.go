package checkpoint

import "path"

// Nobody is the rank of a reader that is no member.
const Nobody = -1

// View returns what a member's folder holds: of each path its own entry, or else the lowest rank's.
// With own, it holds no others' but the folders that lead to its own.
func (g *Generation) View(rank int, own bool) (view []Entry) {
	chosen := map[string]Entry{}
	leading := map[string]bool{}
	for _, e := range g.Entries {
		if _, known := chosen[e.Path]; !known || e.Rank == rank {
			chosen[e.Path] = e
		}
		if e.Rank == rank {
			addParents(leading, e.Path)
		}
	}
	// What one member made a folder, another may have made a file.
	folders := map[string]bool{".": true}
	for _, e := range g.Entries {
		if chosen[e.Path].Rank == e.Rank && folders[path.Dir(e.Path)] && (!own || e.Rank == rank || leading[e.Path]) {
			view = append(view, e)
			folders[e.Path] = e.Kind == Folder
		}
	}
	return view
}

func addParents(to map[string]bool, name string) {
	for name = path.Dir(name); name != "." && !to[name]; name = path.Dir(name) {
		to[name] = true
	}
}
