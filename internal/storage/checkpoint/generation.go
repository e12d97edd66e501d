// Package checkpoint is the stored form of /checkpoints, which docs/checkpoints.md describes.
//
// Files are cut into pieces, and each piece is stored once. A generation's manifest lists the files with their pieces,
// and is written last.
package checkpoint

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// MaxEntries keeps a manifest within a sidecar's memory.
const MaxEntries = 100_000

// Generation is all members' files at one moment.
type Generation struct {
	Number int `json:"number"`
	// Parent is the generation that the members had before, or zero.
	Parent int `json:"parent,omitempty"`
	// Take names the moment, so that a manifest whose writing seemed to fail is recognised.
	Take      string    `json:"take"`
	Taken     time.Time `json:"taken"`
	Namespace string    `json:"namespace"`
	Job       string    `json:"job"`
	Attempt   int       `json:"attempt"`
	Members   int       `json:"members"`
	// Entries are in order of path, and then of rank.
	Entries []Entry `json:"entries"`
}

// Entry is a file, folder or link as one member wrote it.
type Entry struct {
	Path string `json:"path"`
	Rank int    `json:"rank"`
	Kind Kind   `json:"kind"`
	// Mode has the bits that chmod takes.
	Mode   uint32    `json:"mode"`
	Time   time.Time `json:"time"`
	Size   int64     `json:"size,omitempty"`
	Target string    `json:"target,omitempty"`
	Pieces []Piece   `json:"pieces,omitempty"`
}

// Kind is what an entry is.
type Kind string

// The kinds of entry.
const (
	File   Kind = "file"
	Folder Kind = "folder"
	Link   Kind = "link"
)

// Piece is a range of an object in the checkpoint's data folder.
type Piece struct {
	Object string `json:"object"`
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// SameContent reports whether two entries differ in no more than their mode, time and writer.
func (e Entry) SameContent(other Entry) bool {
	return e.Kind == other.Kind && e.Target == other.Target && slices.EqualFunc(e.Pieces, other.Pieces, func(a, b Piece) bool { return a.SHA256 == b.SHA256 })
}

// FileMode leaves out the bits that would let a file run with the rights of whoever restores it.
func (e Entry) FileMode() fs.FileMode {
	mode := fs.FileMode(e.Mode).Perm()
	if e.Kind == Folder && e.Mode&0o2000 != 0 {
		mode |= fs.ModeSetgid
	}
	if e.Mode&0o1000 != 0 {
		mode |= fs.ModeSticky
	}
	return mode
}

// Size returns the number of files among some entries, and their bytes.
func Size(entries []Entry) (files int, bytes int64) {
	for _, e := range entries {
		if e.Kind == File {
			files, bytes = files+1, bytes+e.Size
		}
	}
	return files, bytes
}

// Nobody is the rank of a reader that is no member.
const Nobody = -1

// View returns what a member's folder holds: of each path its own entry, or else the lowest rank's.
// With own, it holds no others' but the folders that lead to its own.
func (g *Generation) View(rank int, own bool) (view []Entry) {
	chosen, leading := map[string]Entry{}, map[string]bool{}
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
			view, folders[e.Path] = append(view, e), e.Kind == Folder
		}
	}
	return view
}

func addParents(to map[string]bool, name string) {
	for name = path.Dir(name); name != "." && !to[name]; name = path.Dir(name) {
		to[name] = true
	}
}

// Changes are what one member has done to its folder since the last generation.
type Changes struct {
	Rank    int
	Written []Entry
	Deleted []string
}

// After returns the entries of the generation that follows from all members' changes.
func (g *Generation) After(all []Changes) (entries []Entry) {
	present, writers, leading, deleted := map[int]bool{}, map[string][]int{}, map[string]bool{}, map[string]bool{}
	for _, c := range all {
		present[c.Rank], entries = true, append(entries, c.Written...)
		for _, e := range c.Written {
			writers[e.Path] = append(writers[e.Path], c.Rank)
			addParents(leading, e.Path)
		}
		for _, name := range c.Deleted {
			deleted[name] = true
		}
	}
	for _, e := range g.Entries {
		// A rank that has left the job must not find its old file if it comes back.
		replaced := slices.Contains(writers[e.Path], e.Rank) || (len(writers[e.Path]) > 0 && !present[e.Rank])
		if !replaced && (!within(deleted, e.Path) || (e.Kind == Folder && leading[e.Path])) {
			entries = append(entries, e)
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
