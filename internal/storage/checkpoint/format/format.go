// Package format tells from a save's files whether the program has finished it. Each format has a file of its own.
package format

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// formats each find their own saves among the changes.
var formats = []func(Files) []save{huggingFace, distributedCheckpoint, deepSpeed, orbax, torchSave}

// Files are those of all members, as a generation would have them.
type Files struct {
	// Paths has true for a folder.
	Paths map[string]bool
	// Changed has when each was last written, if that was since the last generation. Slack is how far off that may be.
	Changed map[string]time.Time
	Slack   time.Duration
	// Cut has the files for which IsCut holds.
	Cut     []string
	Members int
}

// save is what a format makes of a folder.
type save struct {
	folder string
	// unfinished says how that shows. If it does not, proves has the files and folders that are known to be complete.
	unfinished string
	proves     []string
}

// Judge returns the sign of an unfinished save, if there is one, and whether all that has changed is proven to be finished.
func Judge(f Files) (unfinished string, proven bool) {
	var complete []string
	for _, format := range formats {
		saves, finished := format(f), time.Time{}
		for _, s := range saves {
			if at := f.lastChangeIn(s.folder); s.unfinished == "" && at.After(finished) {
				finished = at
			}
			complete = append(complete, s.proves...)
		}
		for _, s := range saves {
			// When rank 0 prunes a save that was in no generation, the others' parts of it are left over.
			if s.unfinished != "" && !f.lastChangeIn(s.folder).Before(finished) {
				return s.unfinished, false
			}
		}
	}
	for name := range f.Changed {
		if !f.Paths[name] && !slices.ContainsFunc(complete, func(folder string) bool { return isIn(folder, name) }) {
			return "", false
		}
	}
	return "", true
}

func isIn(folder, name string) bool {
	return folder == "." || strings.HasPrefix(name+"/", folder+"/")
}

func (f Files) has(folder, name string) bool {
	_, found := f.Paths[path.Join(folder, name)]
	return found
}

// lastChange is zero if no such path has changed.
func (f Files) lastChange(of func(name string) bool) (which string, last time.Time) {
	for name, at := range f.Changed {
		if of(name) && (at.After(last) || (at.Equal(last) && name > which)) {
			which, last = name, at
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
