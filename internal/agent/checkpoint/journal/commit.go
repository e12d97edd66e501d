package journal

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Tidying is what another member has done to a file, to be done on this member's disk if the file still has its stamp.
type Tidying struct {
	Path  string
	Stamp Stamp
	// To is the file's new path, or empty if it is to be deleted.
	To string
}

// Commit makes a snapshot the base, now that a generation has it. uploaded has the entries of its changes.
// later are the snapshots that are still held. It returns what must be done on the disk, in order.
func (j *Journal) Commit(s *Snapshot, uploaded []checkpoint.Entry, g *checkpoint.Generation, later []*Snapshot) []Tidying {
	for _, e := range uploaded {
		// A log that was rewritten meanwhile is stored as it is now, which is not the version in the snapshot.
		if f := s.Files[e.Path]; f != nil && e.Size == f.Entry(e.Path).Size {
			f.Content.Stored = true
			f.Content.Pieces = e.Pieces
		}
	}
	j.base = maps.Clone(s.Files)
	for name, f := range s.Files {
		if !g.Has(name) {
			j.deleteForAll(name, f, s, later)
		}
	}
	tidyings := j.planTidying(s)
	j.recheckUnsaved()
	return tidyings
}

// deleteForAll forgets a file that another member has deleted from the generation.
func (j *Journal) deleteForAll(name string, f *File, s *Snapshot, later []*Snapshot) {
	delete(j.base, name)
	f.Content.displacedIn = max(s.number, 1)
	f.Content.renamed = false
	if atCut, _ := j.atCut.Get(name); atCut != nil && atCut.Content == f.Content && !j.atCut.HasChildren(name) {
		j.atCut.Delete(name)
	}
	for _, other := range later {
		if own := other.Files[name]; own != nil && own.Content == f.Content && !f.Stamp.IsFolder() {
			other.Files = maps.Clone(other.Files)
			delete(other.Files, name)
		}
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
	for _, name := range slices.Backward(j.onDisk.Within(".")) {
		f := j.OnDisk()[name]
		if in := f.Content.displacedIn; in == 0 || in > max(s.number, 1) || (j.base[name] != nil && (j.base[name].Content == f.Content || f.Stamp.IsFolder())) {
			continue
		}
		switch to := newPaths[f.Content]; {
		case !f.Stamp.IsFolder():
			tidyings = append(tidyings, Tidying{Path: name, Stamp: f.Stamp, To: to})
		// A folder such as tmp is used again, perhaps at this very moment.
		case !f.Content.renamed || hasNumberedPart(name):
			folders = append(folders, Tidying{Path: name, Stamp: f.Stamp})
		}
	}
	// A rename needs its target to be free.
	slices.SortStableFunc(tidyings, func(a, b Tidying) int { return cmp.Compare(min(len(a.To), 1), min(len(b.To), 1)) })
	return append(tidyings, folders...)
}

func hasNumberedPart(name string) bool {
	return name != "." && (detect.IsNumbered(name) || hasNumberedPart(path.Dir(name)))
}

// Tidied notes that a tidying has been done. stamp is that of a file at its new path.
func (j *Journal) Tidied(t Tidying, stamp Stamp) {
	f, there := j.onDisk.Get(t.Path)
	if !there {
		return
	}
	j.onDisk.Delete(t.Path)
	if atCut, _ := j.atCut.Get(t.Path); atCut != nil && atCut.Content == f.Content && !j.atCut.HasChildren(t.Path) {
		j.atCut.Delete(t.Path)
	}
	if t.To == "" {
		return
	}
	j.onDisk.Set(t.To, f.with(stamp))
	for folder := path.Dir(t.To); j.base[folder] != nil; folder = path.Dir(folder) {
		if _, there := j.onDisk.Get(folder); !there {
			j.onDisk.Set(folder, j.base[folder])
		}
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
