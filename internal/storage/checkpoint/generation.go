// Package checkpoint is the stored form of a checkpoint's folder, which docs/formats.md describes.
//
// Files are cut into pieces, and each piece is stored once. A generation's manifest lists the files with their pieces,
// and is written last.
package checkpoint

import (
	"cmp"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// Generation is all members' files at one moment.
type Generation struct {
	Number int `json:"number"`
	// Parent is the generation that the members had before, or zero.
	Parent int `json:"parent,omitempty"`
	// SnapshotID names the snapshot that it was made of, so that a commit which only seemed to fail is recognised.
	SnapshotID string    `json:"take"`
	Taken      time.Time `json:"taken"`
	Namespace  string    `json:"namespace"`
	Job        string    `json:"job"`
	Attempt    int       `json:"attempt"`
	Members    int       `json:"members"`
	// Evidence is how the end of its last save was known. Release 4af02a2 recorded none.
	Evidence Evidence `json:"evidence,omitempty"`
	// SaveEnded is when the last file of that save was written, which may be well before it was Taken.
	SaveEnded time.Time `json:"saveEnded,omitzero"`
	// SaveID is the SnapshotID of the generation that first had that save, if this one only adds to its logs.
	SaveID string `json:"save,omitempty"`
	// NothingToResume says that it has only logs that a program cannot resume from.
	NothingToResume bool `json:"nothingToResume,omitempty"`
	// Run is the run of the job that wrote it. Inherited is set if that run began from another's generation, and says whose.
	Run       string `json:"run,omitempty"`
	Inherited string `json:"inherited,omitempty"`
	// InheritedFrom is that generation's number.
	InheritedFrom int `json:"inheritedFrom,omitempty"`
	// CopyOf says what a generation is a copy of, if it was made by a rollback or from jobwire.io/checkpoint-from.
	CopyOf     string `json:"copyOf,omitempty"`
	RolledBack bool   `json:"rolledBack,omitempty"`
	// Periodic says that it is the first of its period, and so stays. LastPeriodic is when the last such one was taken.
	Periodic     bool      `json:"periodic,omitempty"`
	LastPeriodic time.Time `json:"lastPeriodic,omitzero"`
	// Pinned is set in a pin's manifest, whose Number counts the pin's versions. It is the number of the generation that was pinned.
	Pinned int `json:"pinned,omitempty"`
	// BeganAfresh is when the last attempt began that did not read what it was given, so that all work before it was lost.
	BeganAfresh time.Time `json:"beganAfresh,omitzero"`
	// IsFormat1 says that its manifest is. A pin of that format has its own copy of each object.
	IsFormat1 bool `json:"-"`
	// Entries are in order of path, and then of rank.
	Entries []Entry `json:"entries"`
}

// HoldsWorkUntil returns the moment to which the generation takes a program back. It is zero if there is nothing to resume.
func (g *Generation) HoldsWorkUntil() time.Time {
	if g.NothingToResume {
		return time.Time{}
	}
	return cmp.Or(g.SaveEnded, g.Taken)
}

// LogsOnly reports whether the generation has no save that its parent lacks.
func (g *Generation) LogsOnly() bool { return g.SaveID != "" || g.NothingToResume }

// IsInterim reports whether the generation is of no use once there is a later one. It then counts for nothing against keep.
func (g *Generation) IsInterim() bool { return g.LogsOnly() || g.Evidence == ByCrash }

// OriginalNumber returns the number by which users know the generation, even if it was read from a pin.
func (g *Generation) OriginalNumber() int { return cmp.Or(g.Pinned, g.Number) }

// MarkPeriod makes a new generation Periodic if it has the first save of its period.
func (g *Generation) MarkPeriod(before *Generation, every time.Duration) {
	g.LastPeriodic = before.LastPeriodic
	if every > 0 && !g.LogsOnly() && g.Taken.Truncate(every).After(g.LastPeriodic.Truncate(every)) {
		g.Periodic = true
		g.LastPeriodic = g.Taken
	}
}

// Has reports whether any member has an entry for a path.
func (g *Generation) Has(name string) bool {
	_, found := slices.BinarySearchFunc(g.Entries, name, ByPath)
	return found
}

// HasOf reports whether one member has.
func (g *Generation) HasOf(name string, rank int) bool {
	_, found := slices.BinarySearchFunc(g.Entries, Entry{Path: name, Rank: rank}, inOrder)
	return found
}

// ByPath finds a path among entries that are in order.
func ByPath(e Entry, name string) int { return strings.Compare(e.Path, name) }

// Entry is a file, folder or link as one member wrote it.
type Entry struct {
	Path string `json:"path"`
	Rank int    `json:"rank"`
	Kind Kind   `json:"kind"`
	// Mode has the bits that chmod takes.
	Mode uint32 `json:"mode"`
	// User and Group are its owners. Both are zero for root, and in what releases before owners have stored.
	User  uint32 `json:"uid,omitempty"`
	Group uint32 `json:"gid,omitempty"`
	// Save numbers the save that wrote it. It is zero for a stream, a folder, and a file that no save is known to have.
	Save   int       `json:"save,omitempty"`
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

var kinds = []Kind{File, Folder, Link}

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
			files = files + 1
			bytes = bytes + e.Size
		}
	}
	return files, bytes
}
