package simulation

import (
	"context"
	"fmt"
	"path"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/commit/operations"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// disk is a pod's /checkpoints.
type disk struct {
	world  *world
	pod    *pod
	files  *pathtree.Tree[*file]
	inodes uint64
	// hung keeps every operation from ending.
	hung bool

	tracker    *track.Tracker
	events     []track.Event
	held       map[track.Handle]*heldBytes
	lastHandle track.Handle
	lost       []track.Handle
	heldBack   time.Duration
	staged     map[string]string
	// hasFilesToRead says that the last restore gave it some.
	hasFilesToRead, hasBeenRead bool
}

// directory plays package dir.
type directory struct{ *disk }

var (
	_ operations.Disk = directory{}
	_ track.Kernel    = (*disk)(nil)
)

func newDisk(w *world, p *pod) *disk { return &disk{world: w, pod: p, files: pathtree.New[*file]()} }

// watch is a sidecar's start: it holds nothing, and finds how the files differ from its memory.
func (d *disk) watch(settings track.Settings, memory *commit.Memory) {
	d.events, d.lost, d.held = nil, nil, map[track.Handle]*heldBytes{}
	d.hasBeenRead = true
	d.tracker = track.New(d, settings, memory.Adopted())
}

func (d directory) describe() commit.Folder {
	f := commit.FolderOf(d.tracker)
	f.HeldBack, f.Lost, d.lost = d.heldBack, d.lost, nil
	switch {
	case d.hasBeenRead:
	case d.hasFilesToRead:
		f.Reading = commit.HasNotRead
	default:
		f.Reading = commit.NothingToRead
	}
	return f
}

func (d directory) Sync(rescan bool, done func(commit.Result)) {
	// The real one scans every few seconds.
	d.tracker.CatchUp(rescan || d.world.oneIn(20))
	done(commit.Result{Folder: d.describe()})
}

func (d directory) List(rescan bool, done func(commit.Result)) {
	d.tracker.CatchUp(rescan)
	listing := d.tracker.List()
	done(commit.Result{Listing: listing, Folder: d.describe()})
}

func (directory) Size(s commit.Source) int64 { return s.Entry.Size }

func (d directory) Read(s commit.Source, buffer []byte, offset int64) error {
	held := d.held[s.Handle]
	if f, _ := d.files.Get(s.Path); s.Handle == 0 && f != nil && f.stamp.SameBytes(s.Stamp) {
		held = &heldBytes{content: f.content}
	}
	if held == nil {
		return fmt.Errorf("%s %w", s.Entry.Path, commit.ErrOverwritten)
	}
	copy(buffer, held.content[offset:])
	return nil
}

func (d directory) Stage(_ context.Context, _ func(context.Context) (checkpoint.Place, error), r commit.Restore) (err error) {
	d.staged = map[string]string{}
	for _, e := range r.Entries {
		handle, isHeld := r.Held[e.Path]
		switch {
		case r.Present[e.Path] || e.Kind != checkpoint.File:
		case isHeld && e.Size == 0:
			d.staged[e.Path] = ""
		case isHeld && d.held[handle] == nil:
			return fmt.Errorf("%s %w", e.Path, commit.ErrOverwritten)
		case isHeld:
			d.staged[e.Path] = d.held[handle].content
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

func (d directory) Apply(r commit.Restore, done func(commit.Result)) {
	d.world.check(d.pod.wrapper.program == nil, "a directory is restored under a running program")
	stamps := map[string]track.Stamp{}
	after := pathtree.New[*file]()
	for _, e := range r.Entries {
		f, _ := d.files.Get(e.Path)
		content, isStaged := d.staged[e.Path]
		if e.Kind == checkpoint.File && !isStaged && (f == nil || !r.Present[e.Path]) {
			done(commit.Result{Err: fmt.Errorf("%s has not been staged", e.Path)})
			return
		}
		if f == nil || !r.Present[e.Path] {
			d.inodes++
			f = &file{content: content, stamp: track.Stamp{Mode: journal.StoredFile(e).Stamp.Mode, Inode: d.inodes}}
			d.restamp(f)
		}
		f.stamp.Modified = e.Time.UnixNano()
		after.Set(e.Path, f)
		stamps[e.Path] = f.stamp
	}
	for name, f := range d.files.Values() {
		for kept := name; format.IsEventFile(name) && !f.stamp.IsFolder() && kept != "." && after.Values()[kept] == nil; kept = path.Dir(kept) {
			after.Set(kept, d.files.Values()[kept])
		}
	}
	d.files, d.staged, d.events = after, nil, nil
	d.tracker.Adopt(r.Adopted(stamps))
	d.hasFilesToRead, d.hasBeenRead = len(r.ToBeRead(stamps)) > 0, false
	done(commit.Result{Stamps: stamps, Folder: d.describe()})
}

func (d directory) Tidy(tidyings []journal.Tidying, done func(commit.Result)) {
	d.tracker.CatchUp(false)
	stamps := map[string]track.Stamp{}
	for _, t := range tidyings {
		f, _ := d.files.Get(t.Path)
		_, isTaken := d.files.Get(t.To)
		hasChanged := f == nil || !d.tracker.IsUnchanged(t.Path) || (!f.stamp.IsFolder() && !f.stamp.SameBytes(t.Stamp))
		if hasChanged || isTaken || d.files.HasChildren(t.Path) {
			continue
		}
		if t.To == "" {
			d.removeAll(t.Path)
		} else {
			if folder := path.Dir(t.To); folder != "." {
				d.makeFolder(folder)
			}
			d.rename(t.Path, t.To)
		}
		d.tracker.Tidied(t.Path, t.To, f.stamp)
		stamps[t.Path] = f.stamp
	}
	done(commit.Result{Stamps: stamps})
}
