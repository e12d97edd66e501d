package journal

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Tidying is what another member has done to a file, to be done on this member's disk if the file still has its stamp.
type Tidying struct {
	Path  string
	Stamp track.Stamp
	// To is the file's new path, or empty if it is to be deleted.
	To string
}

// Commit makes a snapshot the base, now that a generation has it. uploaded has the entries of its changes.
// has tells which paths the generation has. later are the snapshots that are still held. It returns what must be done on the disk, in order.
func (j *Journal) Commit(s *Snapshot, uploaded []checkpoint.Entry, has func(name string) bool, later []*Snapshot) []Tidying {
	for _, e := range uploaded {
		// A log that was rewritten meanwhile is stored as it is now, which is not the version in the snapshot.
		if f := s.Files[e.Path]; f != nil && e.Size == f.Entry(e.Path).Size {
			f.Content.Stored = true
			f.Content.Pieces = e.Pieces
		}
		if f := s.Files[e.Path]; f != nil && f.write != nil {
			f.write.storedSave = int32(e.Save)
		}
	}
	j.base = maps.Clone(s.Files)
	j.accepted = maps.Clone(j.accepted)
	for name, f := range s.Files {
		if !has(name) {
			j.deleteForAll(name, f, s, later)
		}
	}
	return j.planTidying(s)
}

// deleteForAll forgets a file that another member has deleted from the generation.
func (j *Journal) deleteForAll(name string, f *File, s *Snapshot, later []*Snapshot) {
	delete(j.base, name)
	f.Content.displacedIn = s.number
	f.Content.renamed = false
	j.hide(name, f)
	if own := j.accepted[name]; own != nil && own.Content == f.Content && !f.Stamp.IsFolder() {
		delete(j.accepted, name)
	}
	for _, other := range later {
		if own := other.Files[name]; own != nil && own.Content == f.Content && !f.Stamp.IsFolder() {
			other.Files = maps.Clone(other.Files)
			delete(other.Files, name)
		}
	}
}

// hide takes a version of a path out of the view.
func (j *Journal) hide(name string, f *File) {
	if shown, _ := j.view.Get(name); shown != nil && shown.Content == f.Content && !j.view.HasChildren(name) {
		j.view.Delete(name)
	}
}

// planTidying finds the files on the disk that the base generation has elsewhere, or no longer has, because of another member.
func (j *Journal) planTidying(s *Snapshot) (tidyings []Tidying) {
	var folders []Tidying
	newPaths := map[*Content]string{}
	for name, f := range j.base {
		if f.Content.displacedIn > 0 && (newPaths[f.Content] == "" || name < newPaths[f.Content]) {
			newPaths[f.Content] = name
		}
	}
	for _, name := range slices.Backward(j.displaced()) {
		f := j.OnDisk()[name]
		if in := f.Content.displacedIn; in > s.number || (j.base[name] != nil && (j.base[name].Content == f.Content || f.Stamp.IsFolder())) {
			continue
		}
		switch to := newPaths[f.Content]; {
		case !f.Stamp.IsFolder():
			tidyings = append(tidyings, Tidying{Path: name, Stamp: f.Stamp, To: to})
		// A folder such as tmp is used again, perhaps at this very moment.
		case !f.Content.renamed || detect.IsNumbered(name):
			folders = append(folders, Tidying{Path: name, Stamp: f.Stamp})
		}
	}
	// A rename needs its target to be free.
	slices.SortStableFunc(tidyings, func(a, b Tidying) int { return cmp.Compare(min(len(a.To), 1), min(len(b.To), 1)) })
	return append(tidyings, folders...)
}

// displaced returns the paths on the disk that another member has renamed or deleted. A folder comes before what it holds.
func (j *Journal) displaced() (paths []string) {
	for name, f := range j.onDisk {
		if f.Content.displacedIn > 0 {
			paths = append(paths, name)
		}
	}
	slices.Sort(paths)
	return paths
}

// Tidied notes that a tidying has been done. stamp is that of a file at its new path.
func (j *Journal) Tidied(t Tidying, stamp track.Stamp) {
	f := j.onDisk[t.Path]
	if f == nil {
		return
	}
	delete(j.onDisk, t.Path)
	j.hide(t.Path, f)
	if t.To == "" {
		return
	}
	j.onDisk[t.To] = cmp.Or(j.base[t.To], f).With(stamp)
	for folder := path.Dir(t.To); j.base[folder] != nil; folder = path.Dir(folder) {
		j.onDisk[folder] = cmp.Or(j.onDisk[folder], j.base[folder])
	}
}

// PathOnDisk returns a finder for where the disk has a content, which returns "" if it has it nowhere.
func (j *Journal) PathOnDisk() func(*Content) string {
	var paths map[*Content]string
	return func(c *Content) string {
		if paths == nil {
			paths = j.pathsOnDisk()
		}
		return paths[c]
	}
}

func (j *Journal) pathsOnDisk() map[*Content]string {
	paths := map[*Content]string{}
	for name, f := range j.OnDisk() {
		if paths[f.Content] == "" || name < paths[f.Content] {
			paths[f.Content] = name
		}
	}
	return paths
}
