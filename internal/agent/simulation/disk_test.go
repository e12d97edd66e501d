package simulation

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/commit/operations"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/poll"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// disk is a pod's /checkpoints.
type disk struct {
	world *world
	pod   *pod
	*volume
	// hung keeps every operation from ending.
	hung bool

	settings track.Settings
	// tracker is nil until a volume that outlives the pod is resumed. poller is set on a shared one.
	tracker    *track.Tracker
	poller     *poll.Poller
	events     []track.Event
	held       map[track.Handle]*heldBytes
	lastHandle track.Handle
	lost       []track.Handle
	heldBack   time.Duration
	// hasFilesToRead says that the last restore gave it some.
	hasFilesToRead, hasBeenRead bool
}

// directory plays package dir.
type directory struct{ *disk }

var (
	_ operations.Disk = directory{}
	_ track.Kernel    = (*disk)(nil)
)

func newDisk(w *world, p *pod) *disk { return &disk{world: w, pod: p, volume: w.volumeOf(p.Rank)} }

// watch is a sidecar's start: it holds nothing, and finds how the files differ from its memory.
func (d *disk) watch(settings track.Settings, memory *commit.Memory) {
	d.events, d.lost, d.held = nil, nil, map[track.Handle]*heldBytes{}
	d.hasBeenRead = true
	d.settings, d.tracker, d.poller = settings, nil, nil
	if !d.world.checkpoint.Lasts() {
		d.tracker = track.New(d, settings, memory.Adopted())
	}
}

func (d directory) describe() commit.Folder {
	switch {
	case d.tracker == nil:
		return commit.Folder{}
	case d.poller != nil:
		return commit.SharedFolderOf(d.tracker, d.poller)
	}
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

func (d directory) Sync(look commit.Look, done func(commit.Result)) {
	switch {
	case d.tracker == nil:
	case d.poller != nil:
		d.poller.Sync(look.Rescan, look.Writing)
		d.tracker.CatchUp(false)
	default:
		// The real one scans every few seconds.
		d.tracker.CatchUp(look.Rescan || d.world.oneIn(20))
	}
	done(commit.Result{Folder: d.describe()})
}

func (d directory) List(look commit.Look, done func(commit.Result)) {
	if d.poller != nil {
		d.poller.Look(look.Writing)
	}
	d.tracker.CatchUp(look.Rescan)
	listing := d.tracker.List()
	done(commit.Result{Listing: listing, Folder: d.describe()})
}

func (directory) Size(s commit.Source) int64 { return s.Entry.Size }

func (d directory) Read(s commit.Source, buffer []byte, offset int64) error {
	held := d.held[s.Handle]
	if f := d.seen(s.Path); s.Handle == 0 && f != nil && f.stamp.SameBytes(s.Stamp) {
		held = &heldBytes{content: f.content}
	}
	if held == nil {
		return fmt.Errorf("%s %w", s.Entry.Path, commit.ErrOverwritten)
	}
	copy(buffer, held.content[offset:])
	return nil
}

func (d directory) Stage(_ context.Context, r commit.Restore, fetch func(checkpoint.Wants) error) error {
	d.staged = map[string][]byte{}
	for _, e := range r.Entries {
		handle, isHeld := r.Held[e.Path]
		switch {
		case !r.Needs(e) || e.Kind != checkpoint.File:
		case !isHeld || e.Size == 0:
			d.staged[checkpoint.StagedPath(e)] = make([]byte, e.Size)
		case d.held[handle] == nil:
			return fmt.Errorf("%s %w", e.Path, commit.ErrOverwritten)
		default:
			d.staged[checkpoint.StagedPath(e)] = []byte(d.held[handle].content)
		}
	}
	if wants := checkpoint.WantsOf(r.Entries, r.NeedsDownload); len(wants) > 0 {
		return fetch(checkpoint.Wants{ByObject: wants})
	}
	return nil
}

func (d directory) Fetch(_ context.Context, _ checkpoint.Place, wants checkpoint.Wants) error {
	for _, want := range slices.Concat(wants.ByObject...) {
		content, err := d.world.store.content(checkpointKey, checkpoint.Entry{Path: want.Path, Pieces: []checkpoint.Piece{*want.Piece}})
		if err != nil {
			return err
		}
		if d.staged[want.Staged] == nil {
			return fmt.Errorf("%s is not being staged", want.Path)
		}
		d.world.store.downloaded += copy(d.staged[want.Staged][want.At:], content)
	}
	return nil
}

func (d directory) Apply(_ context.Context, r commit.Restore, done func(commit.Result)) {
	for _, p := range d.world.everyPod {
		usesVolume := p.disk != nil && p.disk.volume == d.volume
		d.world.check(!usesVolume || p.wrapper.program == nil, "a directory is restored under a running program")
	}
	for _, e := range r.Entries {
		if _, isStaged := d.staged[checkpoint.StagedPath(e)]; e.Kind == checkpoint.File && r.Needs(e) && !isStaged {
			done(commit.Result{Err: fmt.Errorf("%s has not been staged", e.Path)})
			return
		}
	}
	if d.world.checkpoint.Lasts() {
		before := d.contents()
		d.applyToVolume(r)
		d.checkNothingIsLost(before)
	} else {
		d.applyToDisk(r)
	}
	d.staged, d.events = nil, nil
	var kernel track.Kernel = d.disk
	if d.poller != nil {
		d.poller.Reset()
		kernel = d.poller
	}
	stamps := map[string]track.Stamp{}
	for _, e := range r.Entries {
		if stamp, err := kernel.Stat(e.Path); err == nil {
			stamps[e.Path] = stamp
		}
	}
	d.tracker.Adopt(r.Adopted(stamps))
	d.hasFilesToRead, d.hasBeenRead = len(r.ToBeRead(stamps)) > 0, false
	done(commit.Result{Stamps: stamps, Folder: d.describe()})
}

func (d *disk) applyToDisk(r commit.Restore) {
	after := pathtree.New[*file]()
	for _, e := range r.Entries {
		f, _ := d.files.Get(e.Path)
		if f == nil || !r.Present[e.Path] {
			f = d.stagedFile(e)
		}
		f.stamp.Modified = e.Time.UnixNano()
		after.Set(e.Path, f)
	}
	for name, f := range d.files.Values() {
		for kept := name; format.IsEventFile(name) && !f.stamp.IsFolder() && kept != "." && after.Values()[kept] == nil; kept = path.Dir(kept) {
			after.Set(kept, d.files.Values()[kept])
		}
	}
	d.files = after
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
