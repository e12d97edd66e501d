package journal

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
)

// Snapshot is the view at one listing.
type Snapshot struct {
	Files Files
	// number is the listing's.
	number int
	// repeated has the names of the writes that have been replaced or deleted since the last save.
	repeated []string
}

// Snapshot returns the view as of the last listing.
func (j *Journal) Snapshot() *Snapshot {
	return &Snapshot{Files: maps.Clone(j.view.Values()), number: j.listings, repeated: slices.Collect(maps.Keys(j.superseded))}
}

// Account sums up what has been written since the last save. candidate is nil if there is none.
func (j *Journal) Account(candidate *Snapshot, stop detect.Stop, marker string) detect.Account {
	stretch := detect.Stretch{LastChange: j.lastChange, LastSave: j.lastSave, Stop: stop, Has: func(name string) bool { return j.view.Values()[name] != nil }}
	stretch.Undone = len(j.superseded) > 0
	stretch.Lasts = j.lasting
	// A file that has turned out to be a stream is no part of a save.
	j.saves.Retain(func(name string) bool { return j.view.Values()[name] == nil || !j.view.Values()[name].IsStream() })
	since := j.savedIn
	if candidate != nil {
		since = candidate.number
		stretch.Candidate = pendingIn(candidate.Files)
	}
	for _, name := range slices.Sorted(maps.Keys(j.superseded)) {
		if j.superseded[name] > since {
			stretch.RecentlyUndone = append(stretch.RecentlyUndone, name)
		}
	}
	cannotReturn := j.hasLostTheWayBack() || j.hasMistakenAWrite() || j.missedRepeats
	pending := pendingIn(j.view.Values())
	stretch.Writes = make([]detect.Write, 0, len(pending))
	for _, name := range pending {
		f := j.view.Values()[name]
		w := f.write
		masked := detect.Name(name)
		stretch.Writes = append(stretch.Writes, detect.Write{
			Path: name, Began: time.Unix(0, w.Began), Changed: time.Unix(0, f.at), Ended: time.Unix(0, w.Ended), Integrity: w.Integrity, Open: w.Open, Streamed: w.Streamed, Temporary: w.Temporary,
			Spent:  cannotReturn || j.unsure[masked] || j.superseded[masked] > j.savedIn,
			Recent: int(w.listed) > since, Extended: int(w.extended) > since,
		})
	}
	for _, name := range j.newEmptyFolders(j.view.Values()) {
		stretch.Folders = append(stretch.Folders, detect.Write{Path: name, Changed: time.Unix(0, j.view.Values()[name].at)})
	}
	account := j.saves.Account(stretch, marker)
	account.Rank = j.rank
	return account
}

// pendingIn returns the paths of the writes that are in no save, in the order in which they ended.
func pendingIn(files Files) []string {
	type ending struct {
		path string
		at   int64
	}
	var endings []ending
	for name, f := range files {
		if f.isPending() {
			endings = append(endings, ending{name, f.write.Ended})
		}
	}
	slices.SortFunc(endings, func(a, b ending) int {
		if a.at != b.at {
			return cmp.Compare(a.at, b.at)
		}
		return strings.Compare(a.path, b.path)
	})
	paths := make([]string, len(endings))
	for i, e := range endings {
		paths[i] = e.path
	}
	return paths
}

func (j *Journal) hasLostTheWayBack() bool {
	if j.lasting {
		return anyFile(j.WayBack(), (*File).isLost)
	}
	return anyFile(j.accepted, (*File).isLost)
}

// hasMistakenAWrite reports whether the last accepted snapshot has, as a stream, half of a file that was then closed and replaced.
func (j *Journal) hasMistakenAWrite() bool {
	for name, f := range j.accepted {
		if f.IsStream() && !f.Content.IsText && j.superseded[detect.Name(name)] > 0 {
			return true
		}
	}
	return false
}

func anyFile(files Files, is func(*File) bool) bool {
	for _, f := range files {
		if is(f) {
			return true
		}
	}
	return false
}

// newEmptyFolders returns, in order, the folders among some files that have no file below them, and that the last accepted snapshot lacks.
func (j *Journal) newEmptyFolders(files Files) []string {
	empty := map[string]bool{}
	for name, f := range files {
		if f.Stamp.IsFolder() && j.accepted[name] == nil {
			empty[name] = true
		}
	}
	for name, f := range files {
		for folder := path.Dir(name); len(empty) > 0 && !f.Stamp.IsFolder() && folder != "."; folder = path.Dir(folder) {
			delete(empty, folder)
		}
	}
	return slices.Sorted(maps.Keys(empty))
}

// SetAside returns some of a snapshot's paths to what the last accepted one has there.
func (j *Journal) SetAside(s *Snapshot, which detect.SetAside) {
	if which.All && j.lasting {
		s.Files = j.WayBack()
		maps.DeleteFunc(s.Files, func(name string, f *File) bool { return f.IsStream() && !j.isKnownStream(name, f) })
		return
	}
	if which.All {
		s.Files = j.acceptedWithStreams(s.Files)
		return
	}
	emptyBefore := j.newEmptyFolders(s.Files)
	for _, name := range pendingIn(s.Files) {
		f := s.Files[name]
		isUnfinished := (which.CutShort && f.write.Integrity == format.CutShort) || format.IsInAny(which.Within, name)
		switch before := j.accepted[name]; {
		case f.isOpen() && before != nil:
			s.Files[name] = before
		case f.isOpen(), slices.Contains(which.Saves, j.saves.Of(name)), isUnfinished && before == nil:
			delete(s.Files, name)
		}
	}
	for name, f := range j.accepted {
		if s.Files[name] == nil && f.Save() > 0 && slices.Contains(which.Saves, f.Save()) {
			j.put(s.Files, name, f)
		}
	}
	// A program would take an empty folder for its newest save.
	for _, name := range j.newEmptyFolders(s.Files) {
		if _, wasEmpty := slices.BinarySearch(emptyBefore, name); !wasEmpty || format.IsInAny(which.Within, name) {
			delete(s.Files, name)
		}
	}
}

func (j *Journal) acceptedWithStreams(now Files) Files {
	files := maps.Clone(j.accepted)
	for name, f := range j.accepted {
		// A journal that has gone must not be taken for one that is still to be rolled back.
		if now[name] == nil && format.DatabaseOf(name) != name && f.IsStream() {
			delete(files, name)
		}
	}
	for name, f := range now {
		if f.IsStream() && j.isKnownStream(name, f) {
			j.put(files, name, f)
		}
	}
	return files
}

// isKnownStream reports false for a new file that is open, which may be the first of its name in a save that is set aside.
func (j *Journal) isKnownStream(name string, f *File) bool {
	return j.accepted[name] != nil || f.Content.IsText || format.IsEventFile(name)
}

func (j *Journal) put(files Files, name string, f *File) {
	files[name] = f
	j.addFolders(files, name, f, func(folder string, made *File) { files[folder] = cmp.Or(j.accepted[folder], made) })
}

// Accept notes that a snapshot will be uploaded. Unless save is zero, its writes are the save of that number.
// With last, the programs have ended, which has closed their streams too.
func (j *Journal) Accept(s *Snapshot, save int, last bool) {
	j.accepted = s.Files
	if save > 0 {
		j.savedIn = s.number
		j.missedRepeats = false
		j.unsure = s.namesUpToLastRepeat()
		maps.DeleteFunc(j.superseded, func(_ string, listing int) bool { return listing <= s.number })
		for _, name := range pendingIn(s.Files) {
			j.addToSave(name, s.Files[name].write, save, last)
		}
	}
	j.saves.Retain(func(name string) bool { return s.Files[name] != nil && s.Files[name].write != nil })
}

// namesUpToLastRepeat returns those of the writes that began no later than the last one whose name was written twice.
func (s *Snapshot) namesUpToLastRepeat() map[string]bool {
	if len(s.repeated) == 0 {
		return nil
	}
	writes := pendingIn(s.Files)
	var lastRepeat int64
	for _, file := range writes {
		if slices.Contains(s.repeated, detect.Name(file)) {
			lastRepeat = max(lastRepeat, s.Files[file].write.Began)
		}
	}
	names := map[string]bool{}
	for _, file := range writes {
		if s.Files[file].write.Began <= lastRepeat {
			names[detect.Name(file)] = true
		}
	}
	return names
}

func (j *Journal) addToSave(name string, w *write, save int, last bool) {
	if last && w.Streamed {
		w.listed = 0
		return
	}
	w.save = int32(save)
	j.lastSave = time.Unix(0, w.Began)
	j.saves.Add(name, save)
}

// Handles returns those of a snapshot's files.
func (s *Snapshot) Handles() (handles []track.Handle) {
	for _, f := range s.Files {
		if f.Content.IsHeld() && !f.Content.Stored {
			handles = append(handles, f.Content.Handle)
		}
	}
	slices.Sort(handles)
	return handles
}

// Diff returns the paths, in order, that a snapshot has changed and deleted since the base generation.
func (j *Journal) Diff(s *Snapshot) (changed, deleted []string) {
	for name, f := range s.Files {
		before := j.base[name]
		// After a mere chmod of its copy of another's file, a member must still get what that one writes later.
		isCopy := before != nil && f.Content == before.Content && f.Content.Owner != j.rank && !f.Stamp.IsFolder()
		hasJoinedASave := f.write != nil && f.write.save != f.write.storedSave
		if !isCopy && (f.differsFrom(before) || f.Stamp.Modified != before.Stamp.Modified || hasJoinedASave) {
			changed = append(changed, name)
		}
	}
	for name, before := range j.base {
		if f := s.Files[name]; f == nil || f.Stamp.Kind() != before.Stamp.Kind() {
			deleted = append(deleted, name)
		}
	}
	slices.Sort(changed)
	slices.Sort(deleted)
	return changed, deleted
}

// IsNews reports whether a snapshot differs from the last accepted one.
func (j *Journal) IsNews(s *Snapshot) bool {
	return !maps.EqualFunc(s.Files, j.accepted, func(f, before *File) bool { return !f.differsFrom(before) })
}

// HasPendingWrites reports whether a snapshot has writes that are in no save.
func (s *Snapshot) HasPendingWrites() bool { return anyFile(s.Files, (*File).isPending) }

// FirstLost returns the first of some paths whose bytes a snapshot can no longer get, or "".
func (s *Snapshot) FirstLost(paths []string) string {
	if i := slices.IndexFunc(paths, func(name string) bool { return s.Files[name].isLost() }); i >= 0 {
		return paths[i]
	}
	return ""
}

// Unsaved reports whether the folder, as it was last listed, differs from the base generation, and whether it does by a write.
func (j *Journal) Unsaved() (anything, written bool) {
	for name, f := range j.onDisk {
		if f.Content.displacedIn == 0 && f.differsFrom(j.base[name]) {
			anything = true
			written = written || f.write != nil
		}
	}
	for name, f := range j.base {
		anything = anything || (j.onDisk[name] == nil && f.Content.displacedIn == 0)
	}
	return anything, written
}
