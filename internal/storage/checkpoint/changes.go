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
func (g *Generation) After(all []Changes, isMember func(rank int) bool) []Entry {
	written := writtenIn(all)
	leading := map[string]bool{}
	for _, e := range written {
		addParents(leading, e.Path)
	}
	deleted := map[string]bool{}
	for _, c := range all {
		for _, name := range c.Deleted {
			deleted[name] = true
		}
	}
	chosen := written
	for i := range g.Entries {
		e := &g.Entries[i]
		_, byAny := slices.BinarySearchFunc(written, e.Path, func(w *Entry, name string) int { return strings.Compare(w.Path, name) })
		_, bySameRank := slices.BinarySearchFunc(written, e, pointersInOrder)
		// A rank that has left the job must not find its old file if it comes back.
		replaced := bySameRank || (byAny && !isMember(e.Rank))
		holdsNewFiles := e.Kind == Folder && leading[e.Path]
		if !replaced && (holdsNewFiles || !within(deleted, e.Path)) {
			chosen = append(chosen, e)
		}
	}
	slices.SortFunc(chosen, pointersInOrder)
	entries := make([]Entry, len(chosen))
	for i, e := range chosen {
		entries[i] = *e
	}
	return entries
}

// writtenIn returns one entry for each path and rank, in order. A member's own word on a file comes before that of one with a copy.
func writtenIn(all []Changes) (written []*Entry) {
	for _, own := range []bool{true, false} {
		for _, c := range all {
			for i := range c.Written {
				if (c.Written[i].Rank == c.Rank) == own {
					written = append(written, &c.Written[i])
				}
			}
		}
	}
	slices.SortStableFunc(written, pointersInOrder)
	return slices.CompactFunc(written, func(a, b *Entry) bool { return pointersInOrder(a, b) == 0 })
}

func pointersInOrder(a, b *Entry) int { return inOrder(*a, *b) }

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
