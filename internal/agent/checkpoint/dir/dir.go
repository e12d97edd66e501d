// Package dir is the driver of a member's /checkpoints. It watches the files, holds their bytes until they are uploaded,
// and restores them. It decides nothing: package track says what the files are, and package commit what to restore.
//
// The program may put links in the directory, so every access goes through os.Root.
package dir

import (
	"context"
	"os"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/gitignore"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Options describe a directory.
type Options struct {
	track.Settings
	Path   string
	Ignore gitignore.Patterns
	// Copies is a folder for copies, which the program does not see.
	Copies string
	// StorageLimit is the pod's limit of ephemeral storage, or zero.
	StorageLimit int64
	// Known has the files that the member knows of already. Only what differs from them is listed.
	Known map[string]track.Adopted
}

// Directory is one that is being watched.
type Directory struct {
	storageLimit int64
	disk         *disk

	// mutex guards all below, and keeps the results of operations in order.
	mutex   sync.Mutex
	tracker *track.Tracker
	scans   scanPace
}

// Open begins to watch a directory, until ctx ends.
func Open(ctx context.Context, options Options) (*Directory, error) {
	disk, err := openDisk(ctx, options)
	if err != nil {
		return nil, err
	}
	d := &Directory{storageLimit: options.StorageLimit, disk: disk, tracker: track.New(disk, options.Settings, options.Known)}
	go d.run(ctx)
	return d, nil
}

// OpenKernel returns what a tracker would see of a directory, for a program that records it.
func OpenKernel(ctx context.Context, options Options) (track.Kernel, error) {
	return openDisk(ctx, options)
}

func openDisk(ctx context.Context, options Options) (*disk, error) {
	root, err := os.OpenRoot(options.Path)
	if err != nil {
		return nil, err
	}
	isIgnored := func(name string, folder bool) bool {
		return name == checkpoint.Staging || options.Ignore.Match(name, folder)
	}
	return &disk{root: root, isIgnored: isIgnored, holder: newHolder(ctx, options.Copies), events: watch(options.Path, isIgnored)}, nil
}

const (
	// eventPause lets the events of a busy writer pile up, so that the kernel merges them.
	eventPause = 10 * time.Millisecond
	// maxWait is the longest time between two looks at the room on the disk.
	maxWait = 2 * time.Second
)

func (d *Directory) run(ctx context.Context) {
	defer d.close()
	for ctx.Err() == nil {
		d.mutex.Lock()
		d.catchUp(false)
		wait := min(time.Until(d.scans.next), maxWait)
		bytes := d.tracker.Bytes()
		d.mutex.Unlock()
		d.disk.holder.checkRoom(d.storageLimit, bytes)
		time.Sleep(eventPause)
		d.disk.events.await(wait)
	}
}

func (d *Directory) close() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.disk.events.close()
	d.disk.root.Close()
}

// catchUp scans if that is asked for, or due.
func (d *Directory) catchUp(scan bool) {
	began := time.Now()
	scan = scan || !began.Before(d.scans.next)
	d.tracker.CatchUp(scan)
	if scan {
		d.scans.note(began, d.disk.events.polling)
	}
}

// Sync implements operations.Disk.
func (d *Directory) Sync(rescan bool, done func(commit.Result)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.catchUp(rescan)
	done(commit.Result{Folder: d.describe()})
}

// List implements operations.Disk.
func (d *Directory) List(rescan bool, done func(commit.Result)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	polling := d.disk.events.polling
	d.catchUp(rescan || polling)
	listing := d.tracker.List()
	// The committer must hear of whatever has changed meanwhile.
	d.catchUp(polling)
	d.disk.holder.checkUnguarded()
	done(commit.Result{Listing: listing, Folder: d.describe()})
}

func (d *Directory) describe() commit.Folder {
	f := commit.FolderOf(d.tracker)
	f.Polling = d.disk.events.polling
	f.Reading = d.disk.events.reading
	f.ShortOfRoom = d.disk.holder.isShortOfRoom()
	f.HeldBack, f.Lost = d.disk.holder.news()
	// Without events, nothing is known of the time since the last scan.
	if unseen := time.Since(d.scans.lastBegan); f.Polling {
		f.Activity.Still = max(f.Activity.Still-unseen, 0)
		f.Activity.StreamsStill = max(f.Activity.StreamsStill-unseen, 0)
	}
	return f
}

// Free gives held bytes up.
func (d *Directory) Free(handles []track.Handle) { d.disk.Free(handles) }

// Secure has writers wait for as long as it takes to copy some held bytes.
func (d *Directory) Secure(handles []track.Handle) { d.disk.holder.secure(handles) }
