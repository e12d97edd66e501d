// Package format tells from a save's files whether the program has finished it. Each format has a file of its own.
package format

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// formats each find their own saves among the changes.
var formats = []func(Files) []save{huggingFace, accelerate, accelerateMainProcess, distributedCheckpoint, deepSpeed, orbax, lightning, cutShort}

// lastFiles matches the names with which a save of some format may end.
var lastFiles = regexp.MustCompile(`^(trainer_state\.json|rng_state(_\d+)?\.pth|random_states_\d+\.pkl|(__\d+)?\.metadata|latest|(epoch=\d+.*|last(-v\d+)?)\.ckpt)$`)

// MayEndSave reports whether the files are worth judging once this one has been written.
func MayEndSave(name string) bool { return lastFiles.MatchString(path.Base(name)) }

// Files are those of all members, as a generation would have them.
type Files struct {
	// Paths has true for a folder.
	Paths map[string]bool
	// Changed has when each path of the save in question was last written. Slack is how far off those times may be.
	Changed map[string]time.Time
	Slack   time.Duration
	// CutShort and Whole have the changed files of which Check says so.
	CutShort, Whole []string
	Members         int
}

// save is what a format makes of a folder.
type save struct {
	folder string
	// unfinished is the sign that the save is unfinished, if there is one.
	unfinished string
	// proves has the files and folders that are known to be complete.
	proves []string
	// conclusive says that programs use the format for a whole save, and not for a part of one.
	conclusive bool
}

// Verdict is what the formats make of the changes.
type Verdict struct {
	// Unfinished is the sign of an unfinished save, if there is one.
	Unfinished string
	// Proven says that every changed file is known to be complete.
	Proven bool
	// Conclusive says that the changes include all of a save.
	Conclusive bool
	// Complete has the files and folders that are known to be complete.
	Complete []string
}

// Covers reports whether a file is known to be complete.
func (v Verdict) Covers(name string) bool {
	return slices.ContainsFunc(v.Complete, func(folder string) bool { return isIn(folder, name) })
}

// Judge asks each format about the changes.
func Judge(f Files) (v Verdict) {
	for _, format := range formats {
		saves := format(f)
		var lastFinished time.Time
		for _, s := range saves {
			if at := f.lastChangeIn(s.folder); s.unfinished == "" && at.After(lastFinished) {
				lastFinished = at
			}
			v.Complete = append(v.Complete, s.proves...)
			v.Conclusive = v.Conclusive || s.conclusive
		}
		for _, s := range saves {
			// An unfinished save that is older than a finished one is only left over.
			if s.unfinished != "" && !f.lastChangeIn(s.folder).Before(lastFinished) {
				return Verdict{Unfinished: s.unfinished}
			}
		}
	}
	for name := range f.Changed {
		if !f.Paths[name] && !v.Covers(name) {
			return v
		}
	}
	v.Proven = true
	return v
}

func isIn(folder, name string) bool {
	return folder == "." || strings.HasPrefix(name+"/", folder+"/")
}

func (f Files) has(folder, name string) bool {
	_, found := f.Paths[path.Join(folder, name)]
	return found
}

// lastChange returns the path of a kind that changed last, and when. Both are zero if none has.
func (f Files) lastChange(of func(name string) bool) (which string, last time.Time) {
	for name, at := range f.Changed {
		if of(name) && (at.After(last) || (at.Equal(last) && name > which)) {
			which = name
			last = at
		}
	}
	return which, last
}

// lastChangeIn takes a folder's own time only if no file in it has changed, since a deletion moves that too.
func (f Files) lastChangeIn(folder string) time.Time {
	if _, last := f.lastChange(func(name string) bool { return !f.Paths[name] && isIn(folder, name) }); !last.IsZero() {
		return last
	}
	return f.Changed[folder]
}

// follows reports whether a file has been written, and no earlier than some others.
func (f Files) follows(file string, others func(name string) bool) bool {
	at, changed := f.Changed[file]
	_, last := f.lastChange(others)
	return changed && !at.Add(f.Slack).Before(last)
}

// followsFile is follows for one other file.
func (f Files) followsFile(file, other string) bool {
	at, changed := f.Changed[file]
	return changed && !at.Add(f.Slack).Before(f.Changed[other])
}

// changedFolders returns, in order, the folders that locate finds for the changed paths.
func (f Files) changedFolders(locate func(name string) (folder string)) []string {
	folders := map[string]bool{}
	for name := range f.Changed {
		if folder := locate(name); folder != "" {
			folders[folder] = true
		}
	}
	return slices.Sorted(maps.Keys(folders))
}
