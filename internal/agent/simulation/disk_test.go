package simulation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/commit/operations"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// disk is a pod's /checkpoints, and plays package dir.
type disk struct {
	world *world
	pod   *pod
	files *pathtree.Tree[*file]
	// hung keeps every operation from ending.
	hung bool

	observed   []journal.Observation
	held       map[journal.Handle]string
	lastHandle journal.Handle
	staged     map[string]string
	// changes makes each stamp differ from the last.
	changes int64
}

var _ operations.Disk = (*disk)(nil)

type file struct {
	content string
	stamp   journal.Stamp
	open    bool
	history detect.History
	// traits stand in for the content of a file that is replayed from a trace.
	traits *snapshotmsg.Event
}

func newDisk(w *world, p *pod) *disk { return &disk{world: w, pod: p, files: pathtree.New[*file]()} }

// newLoneDisk returns one that no sidecar watches.
func newLoneDisk() *disk {
	d := newDisk(&world{random: rand.New(rand.NewPCG(0, 0))}, &pod{})
	d.watch(nil)
	return d
}

func (d *disk) now() time.Time { return d.world.now.Add(d.pod.clock) }

func (d *disk) restamp(f *file, mode uint32) {
	d.changes++
	f.stamp = journal.Stamp{Mode: mode, Inode: uint64(d.changes), Size: int64(len(f.content)), Modified: d.now().UnixNano(), Changed: d.now().UnixNano()}
}

// watch is a sidecar's start: it holds nothing, and finds how the files differ from its memory.
func (d *disk) watch(memory *commit.Memory) {
	d.observed, d.held = nil, map[journal.Handle]string{}
	known := map[string]commit.HeldFile{}
	if memory != nil {
		known = memory.Held
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if _, there := d.files.Get(name); !there {
			d.emit(journal.Observation{Event: snapshotmsg.Event{Kind: snapshotmsg.Removed, Path: name, Folder: known[name].Stamp.IsFolder()}})
		}
	}
	for _, name := range d.files.Within(".") {
		if f := d.files.Values()[name]; f.stamp != known[name].Stamp && (!f.stamp.IsFolder() || !known[name].Stamp.IsFolder()) {
			d.observe(name, f, false)
		}
	}
}

func (d *disk) emit(o journal.Observation) {
	o.At = d.now()
	d.observed = append(d.observed, o)
	if len(d.observed) == 1 {
		d.world.after(d.world.upTo(5*time.Millisecond), d.flush)
	}
}

func (d *disk) flush() {
	if observed := d.observed; len(observed) > 0 && !d.hung {
		d.observed = nil
		d.world.stepSidecar(d.pod.sidecar, commit.Observed{Observations: observed})
	}
}

func (d *disk) hold(content string) journal.Handle {
	d.lastHandle++
	d.held[d.lastHandle] = content
	return d.lastHandle
}

func (d *disk) free(handles []journal.Handle) {
	for _, handle := range handles {
		delete(d.held, handle)
	}
}

func (f *file) role(name string) snapshotmsg.Role {
	if f.traits != nil && f.traits.Role == snapshotmsg.Database {
		return snapshotmsg.Database
	}
	return f.history.Role(name, []byte(f.content))
}

func (f *file) integrity(name string) snapshotmsg.Integrity {
	if f.traits != nil {
		return f.traits.Integrity
	}
	return format.Check(name, strings.NewReader(f.content), int64(len(f.content)))
}

func (d *disk) observe(name string, f *file, appended bool) {
	o := journal.Observation{Event: snapshotmsg.Event{Kind: snapshotmsg.FolderMade, Path: name, Folder: true}, Stamp: f.stamp}
	if f.stamp.IsFolder() {
		d.emit(o)
		return
	}
	o.Event = snapshotmsg.Event{Kind: snapshotmsg.Written, Path: name, Size: f.stamp.Size, Role: f.role(name), Appended: appended, Text: detect.IsText([]byte(f.content))}
	if f.traits != nil {
		o.Size, o.Text = f.traits.Size, f.traits.Text
	}
	if !f.open {
		o.Kind, o.Integrity = snapshotmsg.Closed, f.integrity(name)
	}
	if !f.open || o.Role == snapshotmsg.Log || o.Role == snapshotmsg.EventFile {
		o.Handle = d.hold(f.content)
	}
	d.emit(o)
}

// The methods below are what a program does.

func (d *disk) makeFolder(name string) {
	if _, there := d.files.Get(name); there || name == "." {
		return
	}
	d.makeFolder(path.Dir(name))
	f := &file{}
	d.restamp(f, journal.TypeFolder|0o755)
	d.files.Set(name, f)
	d.observe(name, f, false)
}

// write replaces a file's content, or appends to it. It leaves the file open, or closes it.
func (d *disk) write(name, content string, appending, leaveOpen bool, traits *snapshotmsg.Event) {
	d.makeFolder(path.Dir(name))
	f, _ := d.files.Get(name)
	if f == nil {
		f = &file{}
		d.files.Set(name, f)
	}
	appended := appending && f.content != "" && !f.open
	if appended {
		f.history.Appended(name)
	} else if !f.open && f.content != "" {
		f.history.Rewritten()
	}
	if !appending {
		f.content = ""
	}
	f.content += content
	f.open, f.traits = leaveOpen, traits
	d.restamp(f, journal.TypeFile|0o644)
	d.observe(name, f, appended)
}

// closeAll is what a process's end does.
func (d *disk) closeAll() {
	for _, name := range d.files.Within(".") {
		if f := d.files.Values()[name]; f.open {
			f.open = false
			d.observe(name, f, false)
		}
	}
}

func (d *disk) rename(from, to string) {
	f, there := d.files.Get(from)
	if !there {
		return
	}
	if replaced, _ := d.files.Get(to); replaced != nil {
		f.history = replaced.history
		f.history.Rewritten()
	}
	for _, name := range d.files.Within(from) {
		d.files.Set(pathtree.Moved(name, from, to), d.files.Values()[name])
		d.files.Delete(name)
	}
	o := journal.Observation{Event: snapshotmsg.Event{Kind: snapshotmsg.Renamed, Path: from, To: to, Folder: f.stamp.IsFolder()}}
	if !o.Folder {
		o.Role, o.Integrity = f.role(from), f.integrity(to)
		o.Stamp = f.stamp
	}
	d.emit(o)
}

func (d *disk) removeAll(name string) {
	for _, inner := range slices.Backward(d.files.Within(name)) {
		f := d.files.Values()[inner]
		d.files.Delete(inner)
		o := journal.Observation{Event: snapshotmsg.Event{Kind: snapshotmsg.Removed, Path: inner, Folder: f.stamp.IsFolder()}}
		if !o.Folder {
			o.Role = f.role(inner)
		}
		d.emit(o)
	}
}

// contents returns the files, without the folders.
func (d *disk) contents() map[string]string {
	contents := map[string]string{}
	for name, f := range d.files.Values() {
		if !f.stamp.IsFolder() {
			contents[name] = f.content
		}
	}
	return contents
}

func (d *disk) clone() *pathtree.Tree[*file] {
	files := pathtree.New[*file]()
	for name, f := range d.files.Values() {
		files.Set(name, new(*f))
	}
	return files
}

// String lists each file as name=content, and each empty folder as name/.
func (d *disk) String() string {
	var all []string
	for _, name := range d.files.Within(".") {
		if f := d.files.Values()[name]; !f.stamp.IsFolder() {
			all = append(all, name+"="+f.content)
		} else if !d.files.HasChildren(name) {
			all = append(all, name+"/")
		}
	}
	return strings.Join(all, " ")
}

// The methods below are what the sidecar does.

func (d *disk) Sync(_ bool, done func(commit.Result)) {
	d.flush()
	done(commit.Result{Through: d.now()})
}

func (d *disk) Capture(groups [][]string, done func(commit.Result)) {
	d.flush()
	captured := make([][]journal.Observation, len(groups))
	for i, group := range groups {
		for _, name := range group {
			if f, there := d.files.Get(name); there {
				event := snapshotmsg.Event{Kind: snapshotmsg.Closed, Path: name, Role: snapshotmsg.Database}
				captured[i] = append(captured[i], journal.Observation{Event: event, Stamp: f.stamp, Handle: d.hold(f.content)})
			}
		}
	}
	done(commit.Result{Captured: captured})
}

func (d *disk) Size(s commit.Source) int64 { return s.Entry.Size }

func (d *disk) Read(s commit.Source, buffer []byte, offset int64) error {
	content, there := d.held[s.Handle]
	if f, _ := d.files.Get(s.Path); s.Handle == 0 && f != nil && f.stamp.Inode == s.Stamp.Inode {
		content, there = f.content, true
	}
	if !there {
		return fmt.Errorf("%s %w", s.Entry.Path, commit.ErrOverwritten)
	}
	copy(buffer, content[offset:])
	return nil
}

func (d *disk) Stage(_ context.Context, _ func(context.Context) (checkpoint.Place, error), r commit.Restore) (err error) {
	d.staged = map[string]string{}
	for _, e := range r.Entries {
		handle, isHeld := r.Held[e.Path]
		content, stillHeld := d.held[handle]
		switch {
		case r.Present[e.Path] || e.Kind != checkpoint.File:
		case isHeld && !stillHeld && e.Size > 0:
			return fmt.Errorf("%s %w", e.Path, commit.ErrOverwritten)
		case isHeld:
			d.staged[e.Path] = content
		default:
			d.staged[e.Path], err = d.world.store.content(checkpointKey, e)
			if err != nil {
				return err
			}
			d.world.store.downloaded += int(e.Size)
		}
	}
	return nil
}

func (d *disk) Apply(r commit.Restore, done func(commit.Result)) {
	d.flush()
	d.world.check(d.pod.wrapper.program == nil, "a directory is restored under a running program")
	before, stamps := d.files, map[string]journal.Stamp{}
	after := pathtree.New[*file]()
	for _, e := range r.Entries {
		f, _ := before.Get(e.Path)
		content, isStaged := d.staged[e.Path]
		if e.Kind == checkpoint.File && !isStaged && (f == nil || !r.Present[e.Path]) {
			done(commit.Result{Err: fmt.Errorf("%s has not been staged", e.Path)})
			return
		}
		if f == nil || !r.Present[e.Path] {
			f = &file{content: content}
			d.restamp(f, journal.StoredFile(e).Stamp.Mode)
		}
		f.stamp.Modified = e.Time.UnixNano()
		f.history = detect.History{}
		after.Set(e.Path, f)
		stamps[e.Path] = f.stamp
	}
	d.files, d.staged = after, nil
	done(commit.Result{Stamps: stamps})
	for _, name := range before.Within(".") {
		if _, there := after.Get(name); !there && detect.IsEventFile(name) {
			d.write(name, before.Values()[name].content, false, false, nil)
		}
	}
}

func (d *disk) Tidy(tidyings []journal.Tidying, done func(commit.Result)) {
	d.flush()
	stamps := map[string]journal.Stamp{}
	for _, t := range tidyings {
		f, _ := d.files.Get(t.Path)
		_, isTaken := d.files.Get(t.To)
		if f == nil || isTaken || d.files.HasChildren(t.Path) || (!f.stamp.IsFolder() && f.stamp.Inode != t.Stamp.Inode) {
			continue
		}
		d.files.Delete(t.Path)
		stamps[t.Path] = f.stamp
		if t.To == "" {
			continue
		}
		d.files.Set(t.To, f)
		for folder := path.Dir(t.To); folder != "." && d.files.Values()[folder] == nil; folder = path.Dir(folder) {
			d.files.Set(folder, &file{stamp: journal.Stamp{Mode: journal.TypeFolder | 0o755}})
		}
	}
	done(commit.Result{Stamps: stamps})
}
