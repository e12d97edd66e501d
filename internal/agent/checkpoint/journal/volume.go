package journal

import (
	"maps"
	"math"
	"path"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// This file is for a folder on a volume that outlives the pod. Its files are the state, and a store only has copies.

// Resume returns the journal of such a folder. accepted is what an earlier sidecar has noted, and onDisk the part of it that is still there.
// isSave is as for Reset.
func Resume(rank int, accepted, onDisk Files, isSave bool) *Journal {
	j := New(rank, Files{}, false)
	j.lasting = true
	j.Reset(Files{}, accepted, onDisk, isSave)
	return j
}

// Accepted returns the folder as the last accepted snapshot has it. The map never changes.
func (j *Journal) Accepted() Files { return j.accepted }

// AcceptedSnapshot returns the same as a snapshot.
func (j *Journal) AcceptedSnapshot() *Snapshot {
	return &Snapshot{Files: j.accepted, number: j.savedIn}
}

// MissRepeats notes that several saves may have overwritten each other while nobody was looking. None has if the files of the last saves are as they were.
func (j *Journal) MissRepeats() {
	for name, f := range j.accepted {
		j.missedRepeats = j.missedRepeats || (f.Save() > 0 && j.onDisk[name] == nil)
	}
}

// isObsolete reports whether the program has deleted a file that it needs no longer, since a later save has its name.
func (j *Journal) isObsolete(name string, f *File) bool {
	_, isThere := j.view.Get(name)
	return !isThere && (f.Save() == 0 || j.saves.Of(name) > f.Save())
}

// WayBack returns the folder as it is without the writes since the last save. No stream is cut back, and no obsolete file returns.
func (j *Journal) WayBack() Files {
	files := Files{}
	for name, f := range j.accepted {
		if !j.isObsolete(name, f) {
			j.put(files, name, f)
		}
	}
	now := j.view.Values()
	unfinished := map[string]bool{}
	for name, f := range now {
		for folder := path.Dir(name); f.write != nil && folder != "." && files[folder] == nil; folder = path.Dir(folder) {
			unfinished[folder] = true
		}
	}
	for name, f := range now {
		// A program would take a folder that holds only a log for its newest save.
		if format.IsEventFile(name) || (j.isStillAStream(name, f) && !unfinished[path.Dir(name)]) {
			j.put(files, name, f)
		}
	}
	return files
}

// isStillAStream also holds for one that looks like a write, since its program's end has closed it or another pod has followed it.
func (j *Journal) isStillAStream(name string, f *File) bool {
	before := j.accepted[name]
	if f.write == nil || before == nil || !before.IsStream() {
		return f.IsStream()
	}
	return f.write.Streamed || (before.isLost() && len(j.saves) > 0)
}

// DropObsolete takes out of a snapshot the obsolete files that can no longer be uploaded.
func (j *Journal) DropObsolete(s *Snapshot) {
	isDropped := func(name string, f *File) bool { return f.isLost() && j.isObsolete(name, f) }
	kept := maps.Clone(s.Files)
	maps.DeleteFunc(kept, isDropped)
	if len(kept) < len(s.Files) {
		s.Files = kept
	}
}

// AcceptFound takes for the newest state whatever has changed since the end of an attempt was judged, when the disk had some files.
// Somebody else has done that, or nobody knows who. With whole, the folder has all members' files, and those that a format shows to be unfinished are left out.
// It returns the files that it has taken.
func (j *Journal) AcceptFound(judged Files, whole bool) (found Files) {
	j.accepted = maps.Clone(j.accepted)
	for name, f := range judged {
		if j.onDisk[name] == nil && IsSame(j.accepted[name], f) {
			delete(j.accepted, name)
		}
	}
	found = Files{}
	for name, f := range j.onDisk {
		if f.Content.displacedIn == 0 && !IsSame(judged[name], f) && !IsSame(j.accepted[name], f) {
			found[name] = f
		}
	}
	if whole {
		j.dropUnfinished(found)
	}
	for name, f := range found {
		f.write = nil
		j.put(j.accepted, name, f)
	}
	return found
}

// IsSame reports whether two files, of which the first may be nil, are one version, or both folders.
func IsSame(a, b *File) bool {
	return a != nil && (a.Content == b.Content || (a.Stamp.IsFolder() && b.Stamp.IsFolder()))
}

func (j *Journal) dropUnfinished(found Files) {
	var files []format.File
	for name, f := range j.onDisk {
		isEmptyFolder := f.Stamp.IsFolder() && !j.view.HasChildren(name)
		switch {
		case !format.Recognizes(name):
		case found[name] != nil && (isEmptyFolder || !f.Stamp.IsFolder()):
			files = append(files, format.File{Path: name, Changed: f.Entry(name).Time, Folder: isEmptyFolder})
		case !f.Stamp.IsFolder():
			files = append(files, format.File{Path: name, Saved: true})
		}
	}
	// Files that have been copied here may have come in any order.
	const anyOrder = math.MaxInt64
	unfinished := format.Judge(files, 1, anyOrder).Folders
	maps.DeleteFunc(found, func(name string, f *File) bool {
		return (f.write != nil && f.write.Integrity == format.CutShort) || format.IsInAny(unfinished, name)
	})
}

// Rebase makes a generation the base that the folder was not known to go on from. entries are in order of path.
// Whatever that lacks of some snapshots' files is uploaded again.
func (j *Journal) Rebase(entries []checkpoint.Entry, held []*Snapshot) {
	j.base = Files{}
	inBase := map[*Content]bool{}
	for _, e := range entries {
		stored := StoredFile(e)
		if f := j.accepted[e.Path]; f != nil && f.Content.Stored && e.SameContent(f.Entry(e.Path)) {
			f.Content.Pieces = e.Pieces
			stored.Content = f.Content
			inBase[f.Content] = true
		}
		if e.Rank == j.rank || inBase[stored.Content] {
			j.base[e.Path] = stored
		}
	}
	onDisk := j.pathsOnDisk()
	all := []Files{j.accepted, j.onDisk}
	for _, s := range held {
		all = append(all, s.Files)
	}
	for _, files := range all {
		for f := range maps.Values(files) {
			if c := f.Content; c.Stored && !inBase[c] {
				c.Stored = false
				c.Pieces = nil
				if c.Handle == 0 && onDisk[c] != "" {
					c.Handle = track.InPlace
				}
			}
		}
	}
}

// Surplus returns, in order, the paths on the disk that some files lack or have another version of.
func (j *Journal) Surplus(target Files) (paths []string) {
	for name, f := range j.onDisk {
		if !IsSame(target[name], f) {
			paths = append(paths, name)
		}
	}
	slices.Sort(paths)
	return paths
}

// Keep gives some files the disk's version of a path, unless they have a file where it has a folder above that, or the reverse.
func (j *Journal) Keep(files Files, name string) {
	f := j.onDisk[name]
	for above := path.Dir(name); above != "."; above = path.Dir(above) {
		if files[above] != nil && !files[above].Stamp.IsFolder() {
			return
		}
	}
	if files[name] == nil || !files[name].Stamp.IsFolder() {
		j.put(files, name, f)
	}
}

// Intend makes some files the accepted ones, before the disk has them.
func (j *Journal) Intend(target Files) { j.accepted = target }
