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

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Stage implements operations.Disk.
func (d *Directory) Stage(ctx context.Context, r commit.Restore, fetch func(checkpoint.Wants) error) error {
	err := d.stage(ctx, r, fetch)
	if isFull := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT); !isFull || d.options.Volume != protocol.PodDisk {
		return err
	}
	slog.Warn("the disk has no room for the restore beside the last attempt's files, so those that no generation holds are erased and not set aside")
	d.mutex.Lock()
	err = d.eraseSurplus(r)
	d.mutex.Unlock()
	extra, _ := d.disk.holder.extra()
	needed := map[*heldBytes]bool{}
	for _, handle := range r.Held {
		needed[d.disk.holder.find(handle)] = true
	}
	d.disk.holder.giveUp(slices.DeleteFunc(extra, func(b *heldBytes) bool { return needed[b] }))
	return errors.Join(err, d.stage(ctx, r, fetch))
}

func (d *Directory) stage(ctx context.Context, r commit.Restore, fetch func(checkpoint.Wants) error) error {
	if !slices.ContainsFunc(r.Entries, r.Needs) {
		return nil
	}
	wants, err := checkpoint.BeginStaging(d.disk.root, r.Entries, r.NeedsDownload)
	// A restore that needs nothing from the store must not wait for one that is away.
	if err == nil && len(wants.ByObject) > 0 {
		err = fetch(wants)
	}
	if err != nil {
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

// Fetch implements operations.Disk.
func (d *Directory) Fetch(ctx context.Context, from checkpoint.Place, wants checkpoint.Wants) error {
	if unseen := d.See(ctx, []commit.Sight{{Path: checkpoint.Staging}}, shortPatience); unseen != "" && len(wants.ByObject) > 0 {
		return errors.New(unseen)
	}
	return from.Fetch(ctx, d.disk.root, wants)
}

func (d *Directory) stageHeld(ctx context.Context, e checkpoint.Entry, handle track.Handle) error {
	to, err := d.disk.root.OpenFile(checkpoint.StagedPath(e), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	size := d.disk.holder.sizeOf(handle, e.Size)
	buffer := make([]byte, min(size, protocol.PieceSize))
	for offset := int64(0); offset < size && err == nil; offset += protocol.PieceSize {
		part := buffer[:min(size-offset, protocol.PieceSize)]
		err = d.disk.holder.read(handle, e.Path, part, offset)
		if err == nil {
			_, err = to.Write(part)
		}
		retry.Progress(ctx, int64(len(part)))
	}
	return errors.Join(err, to.Close())
}

// walk calls visit for all that is not ignored, a folder before what it holds. It opens folders that their owner has closed.
func (d *Directory) walk(visit func(name string, isFolder bool)) (err error) {
	for ahead := []string{"."}; len(ahead) > 0; ahead = ahead[1:] {
		failure := d.disk.List(ahead[0], func(name string, stamp track.Stamp) {
			visit(name, stamp.IsFolder())
			if stamp.IsFolder() && stamp.Mode&0o700 != 0o700 {
				err = errors.Join(err, d.disk.root.Chmod(name, 0o700))
			}
			if stamp.IsFolder() {
				ahead = append(ahead, name)
			}
		})
		if !isAbsent(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// eraseSurplus removes all that a restore does not keep, the deepest first. It leaves a folder that still holds something,
// such as an ignored file or one of TensorBoard's. The caller holds the mutex.
func (d *Directory) eraseSurplus(r commit.Restore) error {
	folders := map[string]bool{}
	for _, e := range r.Entries {
		if e.Kind == checkpoint.Folder {
			folders[e.Path] = true
		}
	}
	var surplus []string
	err := d.walk(func(name string, isFolder bool) {
		isKept := r.Present[name] || (isFolder && folders[name]) || (!isFolder && format.IsEventFile(name))
		// The file that was sent would not come back.
		if !isKept && !d.options.Workdir.WasSent(name) {
			surplus = append(surplus, name)
		}
	})
	for _, name := range slices.Backward(surplus) {
		if failure := d.disk.root.Remove(name); !isAbsent(failure) && !errors.Is(failure, syscall.ENOTEMPTY) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// Apply implements operations.Disk.
func (d *Directory) Apply(ctx context.Context, r commit.Restore, done func(commit.Result)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	apply := d.applyToDisk
	if d.options.Volume != protocol.PodDisk {
		apply = func(r commit.Restore) error { return d.applyToVolume(ctx, r) }
	}
	if err := apply(r); err != nil {
		// What has been done so far is listed like any other change.
		done(commit.Result{Err: err})
		return
	}
	if d.poller != nil {
		d.poller.Reset()
	}
	stamps := make(map[string]track.Stamp, len(r.Entries))
	for _, e := range r.Entries {
		if stamp, err := d.kernel.Stat(e.Path); err == nil {
			stamps[e.Path] = stamp
		}
	}
	for events, _ := d.disk.Events(); len(events) > 0; {
		events, _ = d.disk.Events()
	}
	d.tracker.Adopt(r.Adopted(stamps))
	if d.poller == nil {
		d.disk.events.watchReads(r.ToBeRead(stamps))
	}
	done(commit.Result{Stamps: stamps, Folder: d.describe()})
}

func (d *Directory) applyToDisk(r commit.Restore) error {
	if err := d.eraseSurplus(r); err != nil {
		return err
	}
	return d.putInPlace(r.Entries, func(e checkpoint.Entry) bool { return r.Present[e.Path] })
}

func (d *Directory) putInPlace(entries []checkpoint.Entry, has func(checkpoint.Entry) bool) error {
	if err := checkpoint.Apply(d.disk.root, entries, has); err != nil {
		return err
	}
	for _, e := range entries {
		if e.User != 0 || e.Group != 0 {
			_ = d.disk.root.Lchown(e.Path, int(e.User), int(e.Group)) // only some pods may
		}
	}
	return nil
}

// Tidy implements operations.Disk.
func (d *Directory) Tidy(tidyings []journal.Tidying, done func(commit.Result)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.catchUp(false)
	stamps := map[string]track.Stamp{}
	for _, t := range tidyings {
		if !d.tracker.IsUnchanged(t.Path) {
			continue
		}
		if stamp, err := d.tidy(t); err == nil {
			d.tracker.Tidied(t.Path, t.To, stamp)
			stamps[t.Path] = stamp
		} else if !errors.Is(err, fs.ErrExist) {
			slog.Warn("cannot do what another member has done to a file", "error", err)
		}
	}
	done(commit.Result{Stamps: stamps})
}

func (d *Directory) tidy(t journal.Tidying) (stamp track.Stamp, err error) {
	if now, _ := d.disk.Stat(t.Path); !now.SameBytes(t.Stamp) && !now.IsFolder() {
		return stamp, fs.ErrExist
	}
	if t.To == "" && d.options.Volume != protocol.PodDisk && !t.Stamp.IsFolder() {
		d.asideBytes += t.Stamp.Size
		return stamp, d.setAside(t.Path, path.Join(commit.AsideFolder, "deleted-by-others"))
	}
	if t.To == "" {
		return stamp, d.disk.root.Remove(t.Path)
	}
	if _, err := d.disk.Stat(t.To); !isAbsent(err) {
		return stamp, fs.ErrExist
	}
	if err := d.disk.root.MkdirAll(path.Dir(t.To), 0o777); err != nil {
		return stamp, err
	}
	if err := d.disk.root.Rename(t.Path, t.To); err != nil {
		return stamp, err
	}
	return d.disk.Stat(t.To)
}
