// Package dir is the driver of a member's checkpoint folder. It watches the files, holds their bytes until they are uploaded,
// and restores them. It decides nothing: package track says what the files are, and package commit what to restore.
//
// The program may put links in the directory, so every access goes through os.Root.
package dir

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/poll"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/agent/workdir"
	"jobwire.io/jobwire/internal/gitignore"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
)

// Options describe a directory.
type Options struct {
	track.Settings
	Path   string
	Ignore gitignore.Patterns
	// Workdir is set if the folder is the programs' working folder, of which only the new files count.
	Workdir *workdir.Folder
	// Copies is a folder for copies, which the program does not see.
	Copies string
	// StorageLimit is the pod's limit of ephemeral storage, or zero.
	StorageLimit int64
	// Known has the files that the member knows of already. Only what differs from them is listed.
	Known map[string]track.Adopted
	// A folder on a Volume that outlives the pod is not followed until it is resumed.
	Volume protocol.Volume
	// Progressed is called for each file of a shared volume's scan, if it is set.
	Progressed func()
}

// Directory is one that is being watched.
type Directory struct {
	options Options
	disk    *disk
	state   store.Store

	// mutex guards all below, and keeps the results of operations in order.
	mutex sync.Mutex
	// tracker is nil while the folder is not followed. kernel is what it asks: the disk, or on a shared volume the poller.
	tracker   *track.Tracker
	kernel    track.Kernel
	poller    *poll.Poller
	scans     poll.Pace
	scannedAt time.Time
	// scanned is how many entries the last scan has found.
	scanned    int
	asideBytes int64
}

// Open begins to watch a directory, until ctx ends.
func Open(ctx context.Context, options Options) (*Directory, error) {
	disk, err := openDisk(ctx, options)
	if err != nil {
		return nil, err
	}
	d := &Directory{options: options, disk: disk, kernel: disk}
	d.options.Known = nil
	if d.state, err = volume.OpenFolder(options.Path); err != nil {
		return nil, err
	}
	if options.Volume == protocol.PodDisk {
		d.tracker = track.New(disk, options.Settings, options.Known)
	}
	go d.run(ctx)
	return d, nil
}

// OpenKernel returns what a tracker would see of a directory, for a program that records it.
func OpenKernel(ctx context.Context, options Options) (track.Kernel, error) {
	return openDisk(ctx, options)
}

func openDisk(ctx context.Context, options Options) (*disk, error) {
	if err := os.MkdirAll(options.Path, 0o775); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(options.Path)
	if err != nil {
		return nil, err
	}
	isIgnored := func(name string, folder bool) bool {
		isOurs := name == checkpoint.Staging || name == checkpoint.StateFolder || name == commit.AsideFolder
		return isOurs || options.Ignore.Match(name, folder) || options.Workdir.LeavesOut(name, folder)
	}
	d := &disk{root: root, isIgnored: isIgnored, workdir: options.Workdir, progressed: func() {}}
	switch options.Volume {
	case protocol.SharedVolume:
		d.events = &events{polling: true}
		d.holder = newHolder(ctx, options.Copies)
		if options.Progressed != nil {
			d.progressed = options.Progressed
		}
		return d, nil
	case protocol.OwnVolume:
		// A copy on the same file system may share its blocks, and takes nothing of the node's disk.
		options.Copies = filepath.Join(options.Path, checkpoint.StateFolder)
	}
	d.events = watch(options.Path, isIgnored)
	d.holder = newHolder(ctx, options.Copies)
	d.hasLeases = hasLeases(options.Path)
	return d, nil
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
		wait, bytes := maxWait, int64(0)
		if d.tracker != nil && d.poller == nil {
			d.catchUp(false)
			wait = min(time.Until(d.scans.Next), maxWait)
			bytes = d.tracker.Bytes()
		}
		d.mutex.Unlock()
		if d.options.Volume == protocol.PodDisk {
			d.disk.holder.checkRoom(d.options.StorageLimit, bytes)
		} else {
			d.disk.holder.checkRoom(0, 0)
		}
		time.Sleep(eventPause)
		d.disk.events.await(wait)
	}
}

func (d *Directory) close() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.disk.events.close()
	d.disk.root.Close()
	d.state.Close()
}

// catchUp scans if that is asked for, or due.
func (d *Directory) catchUp(scan bool) {
	// With events, a scan only finds what is written through a mapping.
	const shortest, shortestPolling, longest, share, sharePolling = 5 * time.Second, 200 * time.Millisecond, time.Minute, 1000, 50
	defer d.leaveOutCrowdedFolders()
	began := time.Now()
	if !scan && began.Before(d.scans.Next) {
		d.tracker.CatchUp(false)
		return
	}
	entries := d.tracker.Entries()
	d.tracker.CatchUp(true)
	d.scannedAt = began
	if d.tracker.Entries() != entries {
		d.disk.events.expectNews()
	}
	if d.disk.events.polling {
		d.scans.Note(began, time.Now(), sharePolling, shortestPolling, longest)
		return
	}
	// What a smaller folder has cost says nothing.
	if entries > 2*d.scanned {
		d.scans = poll.Pace{}
	}
	d.scanned = entries
	d.scans.Note(began, time.Now(), share, shortest, longest)
}

// leaveOutCrowdedFolders keeps a working folder within its limit.
func (d *Directory) leaveOutCrowdedFolders() {
	w := d.options.Workdir
	for w != nil && d.tracker.Entries() > w.Limit && w.LeaveOutFullest(d.tracker.Paths()) {
		d.tracker.CatchUp(true)
	}
}

// Sync implements operations.Disk.
func (d *Directory) Sync(look commit.Look, done func(commit.Result)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	switch {
	case d.tracker == nil:
	case d.poller != nil:
		d.poller.Sync(look.Rescan, look.Writing)
		d.tracker.CatchUp(false)
	default:
		d.catchUp(look.Rescan)
	}
	done(commit.Result{Folder: d.describe()})
}

// List implements operations.Disk.
func (d *Directory) List(look commit.Look, done func(commit.Result)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.poller != nil {
		d.poller.Look(look.Writing)
		d.tracker.CatchUp(look.Rescan)
		done(commit.Result{Listing: d.tracker.List(), Folder: d.describe()})
		return
	}
	polling := d.disk.events.polling
	d.catchUp(look.Rescan || polling)
	listing := d.tracker.List()
	// The committer must hear of whatever has changed meanwhile.
	d.catchUp(polling)
	d.disk.holder.checkUnguarded()
	done(commit.Result{Listing: listing, Folder: d.describe()})
}

func (d *Directory) describe() (f commit.Folder) {
	switch {
	case d.tracker == nil:
		return f
	case d.poller != nil:
		f = commit.SharedFolderOf(d.tracker, d.poller)
	default:
		f = commit.FolderOf(d.tracker)
		f.Polling = d.disk.events.polling
		f.Reading = d.disk.events.reading
		f.Room = d.disk.holder.roomFor(d.tracker.Bytes())
	}
	// Without events, nothing is known of the time since the last scan.
	if f.Polling {
		f.Activity = f.Activity.Before(time.Since(d.scannedAt))
	}
	f.ShortOfRoom = d.disk.holder.isShortOfRoom()
	f.HeldBack, f.Lost = d.disk.holder.news()
	f.AsideBytes = d.asideBytes
	return f
}

// Free gives held bytes up.
func (d *Directory) Free(handles []track.Handle) {
	if d.options.Volume != protocol.SharedVolume {
		d.disk.Free(handles)
		return
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.kernel.Free(handles)
}

// Secure has writers wait for as long as it takes to copy some held bytes.
func (d *Directory) Secure(handles []track.Handle) { d.disk.holder.secure(handles) }
