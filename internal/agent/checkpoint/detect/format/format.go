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

// formats each find their own saves among the files.
var formats = []func(files) []save{huggingFace, accelerate, accelerateMainProcess, distributedCheckpoint, deepSpeed, megatron, orbax, lightning}

var (
	// lastFiles matches the names with which a save of some format may end.
	lastFiles = regexp.MustCompile(`^(trainer_state\.json|rng_state(_\d+)?\.pth|random_states_\d+\.pkl|(__\d+)?\.metadata|latest|.*_states\.pt|` +
		`latest_checkpointed_iteration\.txt|_CHECKPOINT_METADATA|(epoch=\d+.*|last(-v\d+)?)\.ckpt)$`)
	// savesFolders matches the folders of which some format needs every file.
	savesFolders = regexp.MustCompile(`(^|/)(checkpoint-\d+|global_step\d+|iter_\d{7}|[^/]*\.orbax-checkpoint-tmp[^/]*)(/|$)`)
)

// MayEndSave reports whether the files are worth judging once this one has been written.
func MayEndSave(name string) bool { return lastFiles.MatchString(path.Base(name)) }

// Recognizes reports whether a path is of any use to Judge.
func Recognizes(name string) bool {
	return path.Ext(name) == ".distcp" || path.Base(name) == deepSpeedScript || MayEndSave(name) || savesFolders.MatchString(name)
}

// File is a file that has been written since the last save, or a new folder that holds none.
type File struct {
	Path    string
	Changed time.Time
	Folder  bool
	// Whole says that Check has found it so.
	Whole bool
	// Saved says that it is one with which an earlier save has ended, and has not been written since.
	Saved bool
}

// files are those of all members, by path.
type files struct {
	changed map[string]File
	// all also has those that are Saved.
	all     map[string]bool
	members int
	// slack is how far off their times may be.
	slack time.Duration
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

// Verdict is what the formats make of the files.
type Verdict struct {
	// Unfinished is the sign of an unfinished save, if there is one. Folders has each such save.
	Unfinished string
	Folders    []string
	// Complete says that there are files, and that each is known to be complete.
	Complete bool
	// Conclusive says that the files include all of a save.
	Conclusive bool
}

// Judge asks each format about the files of some members, whose times may be off by a slack.
func Judge(written []File, members int, slack time.Duration) (v Verdict) {
	f := files{changed: map[string]File{}, all: map[string]bool{}, members: members, slack: slack}
	for _, file := range written {
		f.all[file.Path] = true
		if file.Changed.After(f.changed[file.Path].Changed) {
			f.changed[file.Path] = file
		}
	}
	var complete []string
	for _, format := range formats {
		saves := format(f)
		var lastFinished time.Time
		for _, s := range saves {
			if at := f.lastChangeIn(s.folder); s.unfinished == "" && at.After(lastFinished) {
				lastFinished = at
			}
			complete = append(complete, s.proves...)
			v.Conclusive = v.Conclusive || s.conclusive
		}
		for _, s := range saves {
			// An unfinished save that is older than a finished one is only left over.
			if s.unfinished != "" && !f.lastChangeIn(s.folder).Before(lastFinished) {
				v.Unfinished = s.unfinished
				v.Folders = append(v.Folders, s.folder)
			}
		}
	}
	v.Complete = len(f.changed) > 0
	for name, file := range f.changed {
		v.Complete = v.Complete && (file.Folder || file.Whole || IsInAny(complete, name))
	}
	return v
}

// IsInAny reports whether a path is one of some others, or below one.
func IsInAny(folders []string, name string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return isIn(folder, name) })
}

func isIn(folder, name string) bool {
	return folder == "." || strings.HasPrefix(name+"/", folder+"/")
}

func (f files) has(folder, name string) bool { return f.all[path.Join(folder, name)] }

// lastChange returns the path of a kind that changed last, and when. Both are zero if none has.
func (f files) lastChange(of func(name string) bool) (which string, last time.Time) {
	for name, file := range f.changed {
		isLater := file.Changed.After(last) || (file.Changed.Equal(last) && name > which)
		if isLater && of(name) {
			which = name
			last = file.Changed
		}
	}
	return which, last
}

func (f files) lastChangeIn(folder string) time.Time {
	_, last := f.lastChange(func(name string) bool { return isIn(folder, name) })
	return last
}

// follows reports whether a file has been written, and no earlier than some others.
func (f files) follows(name string, others func(name string) bool) bool {
	last, _ := f.lastChange(others)
	return f.followsFile(name, last)
}

// followsFile is follows for one other file.
func (f files) followsFile(name, other string) bool {
	file, changed := f.changed[name]
	return changed && f.changed[other].Changed.Sub(file.Changed) <= f.slack
}

// changedFolders returns, in order, the folders that locate finds for the paths.
func (f files) changedFolders(locate func(name string) (folder string)) []string {
	folders := map[string]bool{}
	for name := range f.changed {
		if folder := locate(name); folder != "" {
			folders[folder] = true
		}
	}
	return slices.Sorted(maps.Keys(folders))
}

func firstGroup(pattern *regexp.Regexp) func(string) string {
	return func(name string) string {
		if match := pattern.FindStringSubmatch(name); match != nil {
			return match[1]
		}
		return ""
	}
}
