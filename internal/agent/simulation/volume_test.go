package simulation

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/poll"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/test/expect"
)

// volume has a disk's files. It may outlive the pod, and be other pods' too.
type volume struct {
	files  *pathtree.Tree[*file]
	inodes uint64
	staged map[string][]byte
	// aside has the contents that have been set aside, by path.
	aside map[string]string

	// state, memory and proof are jobwire's own files there.
	state  *memoryStore
	memory []byte
	proof  string
}

func newVolume() *volume {
	return &volume{files: pathtree.New[*file](), aside: map[string]string{}, state: newMemoryStore()}
}

// volumeOf returns what a new pod of a rank mounts.
func (w *world) volumeOf(rank int) *volume {
	if w.checkpoint.Volume == protocol.SharedVolume && !w.onlySeemsShared {
		rank = 0
	}
	if w.volumes[rank] == nil || !w.checkpoint.Lasts() {
		w.volumes[rank] = newVolume()
	}
	return w.volumes[rank]
}

// remote is a shared volume as one node sees it. A listing has stamps from a cache, and only opening a file gives its own.
// What another node writes may not show until it closes the file.
type remote struct {
	*disk
	cached   map[string]track.Stamp
	cachedAt time.Time
}

func (r *remote) List(folder string, visit func(string, track.Stamp)) error {
	if r.world.now.Sub(r.cachedAt) > time.Minute {
		r.cached, r.cachedAt = map[string]track.Stamp{}, r.world.now
	}
	for _, name := range r.files.Children(folder) {
		if stamp := r.files.Values()[name].stamp; r.cached[name].Inode != stamp.Inode {
			r.cached[name] = stamp
		}
		visit(name, r.cached[name])
	}
	return nil
}

// seen returns nil unless a path has a file.
func (d *disk) seen(name string) *file {
	f, _ := d.files.Get(name)
	switch {
	case f == nil || f.stamp.IsFolder():
		return nil
	case f.writer != nil && f.writer != d && f.flushed != nil:
		return f.flushed
	}
	return f
}

func (r *remote) Probe(name string, look func(track.Probe)) error {
	f := r.seen(name)
	if f == nil {
		return fs.ErrNotExist
	}
	look(track.Probe{Stamp: f.stamp, Content: strings.NewReader(f.content)})
	return nil
}

func (r *remote) Hold(name string, stamp track.Stamp, _ track.Holding) (track.Handle, error) {
	f := r.seen(name)
	if f == nil || !f.stamp.SameBytes(stamp) {
		return 0, track.ErrChanged
	}
	// The poller copies small files. All contents here are short, and only some stand for large ones.
	isSmall := path.Ext(name) == ".json" || path.Ext(name) == ".txt" || name == r.world.checkpoint.Marker
	if r.world.hardware.Weight > 0 && !isSmall {
		return track.InPlace, nil
	}
	r.lastHandle++
	r.held[r.lastHandle] = &heldBytes{content: f.content}
	return r.lastHandle, nil
}

func (d directory) State() checkpoint.Place {
	place := d.state.place()
	place.InFolder = true
	return place
}

func (d directory) LoadMemory() *commit.Memory {
	if d.memory == nil {
		return &commit.Memory{}
	}
	return expect.Must(commit.DecodeMemory(bytes.NewReader(d.memory)))
}

func (d directory) StoreMemory(work commit.StoreMemory) {
	var encoded bytes.Buffer
	expect.Must(0, work.Encode(&encoded))
	d.memory = encoded.Bytes()
}

func (d directory) Resume(known map[string]track.Adopted, done func(commit.Result)) {
	var kernel track.Kernel = d.disk
	if d.world.checkpoint.Volume == protocol.SharedVolume {
		d.poller = poll.New(&remote{disk: d.disk}, poll.Settings{Rest: d.settings.Rest, Offset: d.pod.clock})
		kernel = d.poller
	}
	var unchanged map[string]track.Stamp
	d.tracker, unchanged = track.Resume(kernel, d.settings, known)
	done(commit.Result{Stamps: unchanged, Listing: d.tracker.ListInPlace(), Folder: d.describe()})
}

func (d directory) Prove(id string) error {
	d.proof = commit.ProofPath(id)
	return nil
}

func (d directory) See(_ context.Context, sights []commit.Sight, _ time.Duration) string {
	for _, sight := range sights {
		if sight.Path != d.proof && !d.looksRight(sight) {
			return sight.Path + " looks different"
		}
	}
	return ""
}

func (d *disk) looksRight(sight commit.Sight) bool {
	if _, isThere := d.files.Get(sight.Path); sight.Absent || sight.Modified == 0 {
		return isThere != sight.Absent
	}
	f := d.seen(sight.Path)
	hasStamp := f != nil && f.stamp.Size == sight.Size && f.stamp.Modified == sight.Modified
	return hasStamp && (sight.Fingerprint == 0 || sight.Fingerprint == track.FingerprintOf(strings.NewReader(f.content), sight.Size))
}

func (d directory) ReadParts(_ context.Context, parts []commit.Part, use func(func(int, []byte, int64) error) error) error {
	for _, part := range parts {
		if !d.looksRight(part.Sight) {
			d.world.unsecured++
			return fmt.Errorf("%s %w", part.Name, commit.ErrOverwritten)
		}
	}
	return use(func(part int, buffer []byte, offset int64) error {
		copy(buffer, d.seen(parts[part].Path).content[offset:])
		return nil
	})
}

// findWriting is what a wrapper answers.
func (d *disk) findWriting(context.Context) (paths []string, _ error) {
	for _, name := range d.files.Within(".") {
		if d.files.Values()[name].writer == d {
			paths = append(paths, name)
		}
	}
	return paths, nil
}

// applyToVolume changes only what a restore names.
func (d *disk) applyToVolume(r commit.Restore) {
	for _, name := range slices.Backward(r.Surplus) {
		if !d.files.HasChildren(name) {
			d.setAside(name, r.Aside)
		}
	}
	for _, e := range r.Entries {
		f, _ := d.files.Get(e.Path)
		if !r.Needs(e) || (f != nil && f.stamp.IsFolder() && e.Kind == checkpoint.Folder) {
			continue
		}
		d.setAside(e.Path, r.Aside)
		d.files.Set(e.Path, d.stagedFile(e))
	}
}

func (d *disk) stagedFile(e checkpoint.Entry) *file {
	d.inodes++
	f := &file{content: string(d.staged[checkpoint.StagedPath(e)]), stamp: track.Stamp{Mode: journal.StoredFile(e).Stamp.Mode, Inode: d.inodes}}
	d.restamp(f)
	f.stamp.Modified = e.Time.UnixNano()
	return f
}

func (d *disk) setAside(name, folder string) {
	for _, inner := range slices.Backward(d.files.Within(name)) {
		if f := d.files.Values()[inner]; !f.stamp.IsFolder() {
			d.aside[path.Join(folder, inner)] = f.content
		}
		d.files.Delete(inner)
	}
}

// usersFiles lie on a volume before the job begins.
var usersFiles = map[string]string{"notes.txt": "mine", "pretrained/weights.bin": "mine too"}

func (w *world) plantUsersFiles() {
	d := &disk{world: w, pod: &pod{}, volume: w.volumeOf(0)}
	for _, name := range slices.Sorted(maps.Keys(usersFiles)) {
		d.write(name, usersFiles[name], false, false)
	}
	w.hasUsersFiles = true
	w.now = w.now.Add(time.Hour)
}

// checkNothingIsLost holds a volume against the contents that it had before jobwire changed it. Each must be there still, or aside.
func (d *disk) checkNothingIsLost(before map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		f, _ := d.files.Get(name)
		isThere := f != nil && f.content == before[name]
		d.world.check(isThere || usersFiles[name] == "" || d.world.hasRolledBack, "the user's "+name+" is taken away")
		d.world.check(isThere || slices.Contains(slices.Collect(maps.Values(d.aside)), before[name]), name+" is deleted or cut")
	}
}
