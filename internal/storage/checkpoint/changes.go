package checkpoint

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// Changes are what one member has done to its directory since the last generation.
type Changes struct {
	Rank int
	// Written may have another rank's entry, for a copy of that one's file which the member has renamed.
	Written []Entry
	Deleted []string
}

// After returns the entries of the generation that follows from some members' changes. isMember tells which ranks are in the job.
func (g *Generation) After(all []Changes, isMember func(rank int) bool) (entries []Entry) {
	writers := map[string][]int{}
	leading := map[string]bool{}
	deleted := map[string]bool{}
	// A member's own word on a file comes before that of one with a copy.
	for _, own := range []bool{true, false} {
		for _, c := range all {
			for _, e := range c.Written {
				if (e.Rank == c.Rank) == own && !slices.Contains(writers[e.Path], e.Rank) {
					entries = append(entries, e)
					writers[e.Path] = append(writers[e.Path], e.Rank)
					addParents(leading, e.Path)
				}
			}
		}
	}
	for _, c := range all {
		for _, name := range c.Deleted {
			deleted[name] = true
		}
	}
	for _, e := range g.Entries {
		// A rank that has left the job must not find its old file if it comes back.
		replaced := slices.Contains(writers[e.Path], e.Rank) || (len(writers[e.Path]) > 0 && !isMember(e.Rank))
		if !replaced && (!within(deleted, e.Path) || (e.Kind == Folder && leading[e.Path])) {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, inOrder)
	return entries
}

// WithFolders returns the entries of some files and of the folders that lead to them, in order.
func WithFolders(files []Entry) []Entry {
	entries := slices.Clone(files)
	seen := map[string]bool{".": true}
	for _, file := range files {
		for folder := path.Dir(file.Path); !seen[folder]; folder = path.Dir(folder) {
			seen[folder] = true
			entries = append(entries, Entry{Path: folder, Rank: file.Rank, Kind: Folder, Mode: 0o755, Time: file.Time})
		}
	}
	slices.SortFunc(entries, inOrder)
	return entries
}

func inOrder(a, b Entry) int { return cmp.Or(strings.Compare(a.Path, b.Path), a.Rank-b.Rank) }

// within reports whether a set has a path, or a folder that it is in.
func within(set map[string]bool, name string) bool {
	for name != "." && !set[name] {
		name = path.Dir(name)
	}
	return name != "."
}
