package journal

import (
	"maps"
	"path"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// Snapshot is the directory at a cut.
type Snapshot struct {
	Files Files
	// SaveBegan is the position after which the files of its last save were written.
	SaveBegan int

	number, seq int
}

// Advance moves the last cut forward. It returns the files that stay open, which must be captured as they are now.
// The files of each group must be captured at one moment.
func (j *Journal) Advance(cut snapshotmsg.Cut) (groups [][]string) {
	j.snapshots++
	foreign := cut.Foreign
	var later []record
	for _, r := range j.records {
		for len(foreign) > 0 && r.seq > min(foreign[0].Position, cut.Position) {
			j.applyForeign(foreign[0])
			foreign = foreign[1:]
		}
		if r.seq <= cut.Position {
			j.apply(r)
		} else {
			later = append(later, r)
		}
	}
	for _, change := range foreign {
		j.applyForeign(change)
	}
	j.records = j.applyLogs(later, cut.LogsThrough)
	j.cutSeq = max(j.cutSeq, cut.Position)
	return j.followLiveFiles(cut)
}

func (j *Journal) apply(r record) {
	switch {
	case r.file == nil:
		j.atCut.Delete(r.path)
	case !r.file.isHalfWritten():
		j.setAtCut(r.path, r.file)
	}
}

// setAtCut also brings back the folders that lead to a file, which another member may have renamed or deleted.
func (j *Journal) setAtCut(name string, f *File) {
	j.atCut.Set(name, f)
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		if _, there := j.atCut.Get(folder); there {
			return
		}
		stamp := Stamp{Mode: TypeFolder | 0o755, Modified: f.Stamp.Modified}
		if onDisk, _ := j.onDisk.Get(folder); onDisk != nil && onDisk.Stamp.IsFolder() {
			stamp = onDisk.Stamp
		}
		j.atCut.Set(folder, &File{Stamp: stamp, Content: &Content{Owner: j.rank}})
	}
}

// applyLogs applies the records of logs up to a position, and returns the others.
func (j *Journal) applyLogs(records []record, through int) []record {
	applied := map[string]int{}
	for _, r := range records {
		if r.seq <= through && (r.role == snapshotmsg.Log || r.role == snapshotmsg.EventFile) {
			j.apply(r)
			applied[r.path] = r.seq
		}
	}
	return slices.DeleteFunc(records, func(r record) bool { return r.seq <= applied[r.path] })
}

// applyForeign renames or deletes what this member had closed by the time that another did so.
func (j *Journal) applyForeign(change snapshotmsg.ForeignChange) {
	for _, name := range j.atCut.Within(change.Path) {
		f, _ := j.atCut.Get(name)
		if f.Open {
			continue
		}
		j.atCut.Delete(name)
		f.Content.displacedIn = j.snapshots
		f.Content.renamed = change.To != ""
		if change.To == "" {
			continue
		}
		moved := f
		// A folder stays on the disk under its old name too, and must not go when the one with the new name is deleted.
		if f.Stamp.IsFolder() {
			moved = &File{Stamp: f.Stamp, Content: &Content{Owner: j.rank, displacedIn: j.snapshots, renamed: true}}
		}
		j.setAtCut(pathtree.Moved(name, change.Path, change.To), moved)
	}
}

// followLiveFiles gives the cut the present state of the databases and of the files that stay open, since their past is not held.
func (j *Journal) followLiveFiles(cut snapshotmsg.Cut) (toCapture [][]string) {
	groups := map[string][]string{}
	for name, f := range j.OnDisk() {
		if f.Role == snapshotmsg.Database {
			groups[detect.DatabaseOf(name)] = append(groups[detect.DatabaseOf(name)], name)
		} else if slices.Contains(cut.StayOpen, name) || (cut.AsItIs && f.isHalfWritten()) {
			groups[name] = append(groups[name], name)
		}
	}
	// A journal that has gone since must not be taken for one that is still to be rolled back.
	stale := map[string][]string{}
	for name, f := range j.atCut.Values() {
		if _, there := j.onDisk.Get(name); f.Role == snapshotmsg.Database && !there && groups[detect.DatabaseOf(name)] != nil {
			stale[detect.DatabaseOf(name)] = append(stale[detect.DatabaseOf(name)], name)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		group := slices.Sorted(slices.Values(groups[key]))
		isOpen := slices.ContainsFunc(group, func(name string) bool { return j.OnDisk()[name].Open })
		isChanged := slices.ContainsFunc(group, func(name string) bool {
			atCut, _ := j.atCut.Get(name)
			return atCut == nil || atCut.Stamp != j.OnDisk()[name].Stamp || (!isOpen && atCut.Content != j.OnDisk()[name].Content)
		})
		switch {
		case !isChanged && stale[key] == nil:
		case isOpen:
			toCapture = append(toCapture, group)
		default:
			j.replaceGroup(key, group, func(name string) *File { return j.OnDisk()[name] })
		}
	}
	return toCapture
}

func (j *Journal) replaceGroup(key string, group []string, version func(name string) *File) {
	for _, suffix := range detect.DatabaseSuffixes {
		if f, _ := j.atCut.Get(key + suffix); f != nil && f.Role == snapshotmsg.Database {
			j.atCut.Delete(key + suffix)
		}
	}
	for _, name := range group {
		j.setAtCut(name, version(name))
	}
	j.records = slices.DeleteFunc(j.records, func(r record) bool {
		return slices.Contains(group, r.path) || (r.role == snapshotmsg.Database && detect.DatabaseOf(r.path) == key)
	})
}

// Captured gives the cut a group of files that stay open, as the driver has found them.
func (j *Journal) Captured(group []Observation) {
	versions := map[string]*File{}
	for _, o := range group {
		versions[o.Path] = j.newFile(o)
	}
	names := slices.Sorted(maps.Keys(versions))
	// Changes since the capture began are recorded already, and must stay.
	records := slices.Clone(j.records)
	j.replaceGroup(detect.DatabaseOf(names[0]), names, func(name string) *File { return versions[name] })
	j.records = records
}

// Snapshot returns the directory as it was at the last cut.
func (j *Journal) Snapshot(cut snapshotmsg.Cut) *Snapshot {
	files := maps.Clone(j.atCut.Values())
	for name, f := range j.atCut.Values() {
		if !f.Stamp.IsFolder() {
			continue
		}
		if onDisk, _ := j.onDisk.Get(name); onDisk != nil && onDisk.Content == f.Content {
			files[name] = onDisk
		}
	}
	if !cut.AsItIs {
		j.leaveOutFoldersOfNextSave(files)
	}
	return &Snapshot{Files: files, SaveBegan: cut.SaveBegan, number: j.snapshots, seq: j.cutSeq}
}

// leaveOutFoldersOfNextSave removes the new, numbered folders that have no file yet. A program would take one for its newest save.
func (j *Journal) leaveOutFoldersOfNextSave(files Files) {
	for name, f := range j.atCut.Values() {
		if !f.Stamp.IsFolder() || j.base[name] != nil || !detect.IsNumbered(name) || f.Content.unseen {
			continue
		}
		within := j.atCut.Within(name)
		if !slices.ContainsFunc(within, func(inner string) bool { return !j.atCut.Values()[inner].Stamp.IsFolder() }) {
			for _, inner := range within {
				delete(files, inner)
			}
		}
	}
}

// Accept notes that a snapshot will be uploaded, so that a new session need not tell of its files again.
func (j *Journal) Accept(s *Snapshot) { j.acceptedSeq = max(j.acceptedSeq, s.seq) }

// Diff returns the paths, in order, that a snapshot has changed and deleted since the base generation.
func (j *Journal) Diff(s *Snapshot) (changed, deleted []string) {
	for name, f := range s.Files {
		before := j.base[name]
		// After a mere chmod of its copy of another's file, a member must still get what that one writes later.
		isCopy := before != nil && f.Content == before.Content && f.Content.Owner != j.rank && !f.Stamp.IsFolder()
		if !isCopy && (f.differsFrom(before) || f.Stamp.Modified != before.Stamp.Modified) {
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

// FirstLost returns the first of some paths whose bytes a snapshot can no longer get, or "".
func (s *Snapshot) FirstLost(paths []string) string {
	if i := slices.IndexFunc(paths, func(name string) bool { return s.Files[name].isLost() }); i >= 0 {
		return paths[i]
	}
	return ""
}
