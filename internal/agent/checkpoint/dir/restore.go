package dir

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"os"
	"path"
	"slices"
	"syscall"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Stage implements operations.Disk.
func (d *Directory) Stage(ctx context.Context, open func(context.Context) (checkpoint.Place, error), r commit.Restore) error {
	err := d.stage(ctx, open, r)
	if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
		return err
	}
	slog.Warn("the disk has no room for the restore beside the last attempt's files, so those that no generation holds are erased and not set aside")
	d.mutex.Lock()
	err = d.eraseSurplus(r)
	d.mutex.Unlock()
	extra, _ := d.holder.extra()
	needed := map[*heldBytes]bool{}
	for _, handle := range r.Held {
		needed[d.holder.find(handle)] = true
	}
	d.holder.giveUp(slices.DeleteFunc(extra, func(b *heldBytes) bool { return needed[b] }))
	return errors.Join(err, d.stage(ctx, open, r))
}

func (d *Directory) stage(ctx context.Context, open func(context.Context) (checkpoint.Place, error), r commit.Restore) (err error) {
	needsDownload := func(e checkpoint.Entry) bool {
		_, isHeld := r.Held[e.Path]
		return !isHeld && !r.Present[e.Path] && e.Kind == checkpoint.File
	}
	// A restore that needs nothing from the store must not wait for one that is away.
	var place checkpoint.Place
	if slices.ContainsFunc(r.Entries, needsDownload) {
		place, err = open(ctx)
		if err != nil {
			return err
		}
	}
	if err := place.Stage(ctx, d.root, r.Entries, needsDownload); err != nil {
		return err
	}
	for _, e := range r.Entries {
		handle, isHeld := r.Held[e.Path]
		if !isHeld {
			continue
		}
		if err := d.stageHeld(ctx, e, handle); err != nil {
			return err
		}
	}
	return nil
}

func (d *Directory) stageHeld(ctx context.Context, e checkpoint.Entry, handle journal.Handle) error {
	to, err := d.root.OpenFile(checkpoint.StagedPath(e), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	size := d.holder.sizeOf(handle, e.Size)
	buffer := make([]byte, min(size, checkpoint.PieceSize))
	for offset := int64(0); offset < size && err == nil; offset += checkpoint.PieceSize {
		part := buffer[:min(size-offset, checkpoint.PieceSize)]
		err = d.holder.read(handle, e.Path, part, offset)
		if err == nil {
			_, err = to.Write(part)
		}
		retry.Progress(ctx, int64(len(part)))
	}
	return errors.Join(err, to.Close())
}

// eraseSurplus removes all that a restore does not keep, the deepest first. It leaves a folder that still holds something,
// such as an ignored file or one of TensorBoard's. The caller holds the mutex.
func (d *Directory) eraseSurplus(r commit.Restore) error {
	var unlockErr error
	found, err := d.walk(math.MaxInt, func(folder string, stamp journal.Stamp) {
		if stamp.Mode&0o700 != 0o700 {
			unlockErr = errors.Join(unlockErr, d.root.Chmod(folder, 0o700))
		}
	})
	folders := map[string]bool{}
	for _, e := range r.Entries {
		if e.Kind == checkpoint.Folder {
			folders[e.Path] = true
		}
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(found))) {
		isFolder := found[name].IsFolder()
		if r.Present[name] || (isFolder && folders[name]) || (!isFolder && detect.IsEventFile(name)) {
			continue
		}
		if failure := d.root.Remove(name); !isAbsent(failure) && !errors.Is(failure, syscall.ENOTEMPTY) {
			err = errors.Join(err, failure)
		}
	}
	return errors.Join(unlockErr, err)
}

// Apply implements operations.Disk.
func (d *Directory) Apply(r commit.Restore, done func(commit.Result)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.catchUp(false)
	err := d.eraseSurplus(r)
	if err == nil {
		err = checkpoint.Apply(d.root, r.Entries, func(e checkpoint.Entry) bool { return r.Present[e.Path] })
	}
	if err != nil {
		// What has been done so far is observed like any other change.
		d.catchUp(true)
		done(commit.Result{Err: err})
		return
	}
	d.events.forgetAll()
	found, _ := d.walk(math.MaxInt, func(string, journal.Stamp) {}) // the scan below reports a failure
	stamps := make(map[string]journal.Stamp, len(r.Entries))
	for _, e := range r.Entries {
		if stamp, there := found[e.Path]; there {
			stamps[e.Path] = stamp
		}
	}
	d.failure = nil
	d.adopt(stamps)
	done(commit.Result{Stamps: stamps})
	d.catchUp(true)
}

// Tidy implements operations.Disk. The events that it causes are of files that are no longer known, and so are not observed.
func (d *Directory) Tidy(tidyings []journal.Tidying, done func(commit.Result)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.catchUp(false)
	stamps := map[string]journal.Stamp{}
	for _, t := range tidyings {
		known, _ := d.known.Get(t.Path)
		now, err := d.stat(t.Path)
		isUnchanged := now == t.Stamp || (now.IsFolder() && t.Stamp.IsFolder())
		if known == nil || known.open || err != nil || !isUnchanged {
			continue
		}
		if stamp, err := d.tidy(t, known); err == nil {
			stamps[t.Path] = stamp
		} else if !errors.Is(err, fs.ErrExist) {
			slog.Warn("cannot do what another member has done to a file", "error", err)
		}
	}
	done(commit.Result{Stamps: stamps})
}

func (d *Directory) tidy(t journal.Tidying, known *knownFile) (stamp journal.Stamp, err error) {
	if t.To == "" {
		err = d.root.Remove(t.Path)
		if err == nil {
			d.forget(t.Path)
		}
		return stamp, err
	}
	if _, err := d.stat(t.To); !isAbsent(err) {
		return stamp, fs.ErrExist
	}
	if err := d.makeFolders(path.Dir(t.To)); err != nil {
		return stamp, err
	}
	if err := d.root.Rename(t.Path, t.To); err != nil {
		return stamp, err
	}
	d.known.Delete(t.Path)
	d.known.Set(t.To, known)
	stamp, err = d.stat(t.To)
	d.setStamp(known, stamp)
	return stamp, err
}

// makeFolders makes a folder and its parents, and takes them for known.
func (d *Directory) makeFolders(name string) error {
	if _, there := d.known.Get(name); there || name == "." {
		return nil
	}
	if err := errors.Join(d.makeFolders(path.Dir(name)), d.root.MkdirAll(name, 0o777)); err != nil {
		return err
	}
	stamp, err := d.stat(name)
	known := &knownFile{}
	d.setStamp(known, stamp)
	d.known.Set(name, known)
	return err
}
