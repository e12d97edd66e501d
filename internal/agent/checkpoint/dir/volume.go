package dir

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/poll"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
)

// This file is for a folder on a volume that outlives the pod.

const (
	memoryFile = checkpoint.StateFolder + "/memory.jsonl"
	// stateTimeout is how long a volume may fail to take the claim.
	stateTimeout = 10 * time.Second
)

// State implements operations.Volume.
func (d *Directory) State() checkpoint.Place {
	return checkpoint.Place{Retrying: store.WithRetry(d.state, stateTimeout), InFolder: true}
}

// LoadMemory implements operations.Volume. With none that it can read, the files count as they are.
func (d *Directory) LoadMemory() *commit.Memory {
	file, err := d.disk.root.OpenFile(memoryFile, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return &commit.Memory{}
	}
	defer file.Close()
	memory, err := commit.DecodeMemory(file)
	if err != nil {
		slog.Warn("cannot read what is known of the folder's saves, and takes its files as they are", "file", memoryFile, "error", err)
		return &commit.Memory{}
	}
	return memory
}

// StoreMemory implements operations.Volume.
func (d *Directory) StoreMemory(work commit.StoreMemory) {
	if err := d.writeMemory(work); err != nil {
		slog.Warn("cannot note the folder's saves, so another pod would take its files as they are", "error", err)
		_ = d.disk.root.Remove(memoryFile) // there is nothing more to try
	}
}

func (d *Directory) writeMemory(work commit.StoreMemory) error {
	const partial = memoryFile + ".partial"
	if err := d.disk.root.MkdirAll(checkpoint.StateFolder, 0o775); err != nil {
		return err
	}
	file, err := d.disk.root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o664)
	if err != nil {
		return err
	}
	if err := errors.Join(work.Encode(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return d.disk.root.Rename(partial, memoryFile)
}

// Resume implements operations.Disk.
func (d *Directory) Resume(known map[string]track.Adopted, done func(commit.Result)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.options.Volume == protocol.SharedVolume {
		d.poller = poll.New(d.disk, poll.Settings{Rest: d.options.Rest, Offset: d.clockOffset(), Memory: d.options.Memory})
		d.kernel = d.poller
	}
	var unchanged map[string]track.Stamp
	d.tracker, unchanged = track.Resume(d.kernel, d.options.Settings, known)
	d.measureAside()
	done(commit.Result{Stamps: unchanged, Listing: d.tracker.ListInPlace(), Folder: d.describe()})
}

// applyToVolume changes only what it must. Whatever lies in the way of a file goes aside first, even if nobody knew of it.
// applyToVolume may be cancelled between any two files, since a successor finishes what it has begun.
func (d *Directory) applyToVolume(ctx context.Context, r commit.Restore) error {
	defer d.measureAside()
	needed := slices.DeleteFunc(slices.Clone(r.Entries), func(e checkpoint.Entry) bool { return !r.Needs(e) })
	if d.poller != nil {
		if err := d.awaitOthersWrites(needed); err != nil {
			return err
		}
	}
	for _, name := range slices.Backward(r.Surplus) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := d.takeAway(name, r.Aside); err != nil {
			return err
		}
	}
	for _, e := range needed {
		if stamp, err := d.disk.Stat(e.Path); err != nil || (stamp.IsFolder() && e.Kind == checkpoint.Folder) {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := d.setAside(e.Path, r.Aside); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return d.putInPlace(needed, func(checkpoint.Entry) bool { return false })
}

// takeAway leaves a folder that still holds something, such as an ignored file.
func (d *Directory) takeAway(name, aside string) error {
	stamp, err := d.disk.Stat(name)
	switch {
	case err == nil && stamp.IsFolder():
		err = d.disk.root.Remove(name)
	case err == nil:
		err = d.setAside(name, aside)
	}
	if isAbsent(err) || errors.Is(err, syscall.ENOTEMPTY) {
		return nil
	}
	return err
}

// setAside replaces nothing that has been set aside before.
func (d *Directory) setAside(name, aside string) error {
	to := path.Join(aside, name)
	for _, err := d.disk.Stat(to); err == nil; _, err = d.disk.Stat(to) {
		to += "~"
	}
	if err := d.disk.root.MkdirAll(path.Dir(to), 0o775); err != nil {
		return err
	}
	return d.disk.root.Rename(name, to)
}

func (d *Directory) measureAside() {
	d.asideBytes = 0
	// What cannot be read is not counted.
	_ = fs.WalkDir(d.disk.root.FS(), commit.AsideFolder, func(name string, _ fs.DirEntry, _ error) error {
		if stamp, err := d.disk.Stat(name); err == nil && !stamp.IsFolder() {
			d.asideBytes += stamp.Size
		}
		return nil
	})
}
