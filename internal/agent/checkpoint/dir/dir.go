// Package dir is the driver of a member's /checkpoints. It watches the files, holds their bytes until they are uploaded,
// and restores them. It decides nothing: package journal says what to hold, and package commit what to restore.
//
// The program may put links in the directory, so every access goes through os.Root.
package dir

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
	"jobwire.io/jobwire/internal/gitignore"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Options describe a directory.
type Options struct {
	Path   string
	Ignore gitignore.Patterns
	// Copies is a folder for copies, which the program does not see.
	Copies string
	// StorageLimit is the pod's limit of ephemeral storage, or zero.
	StorageLimit int64
	// Memory is the sidecar's limit, which bounds the files that are observed.
	Memory protocol.MemoryLimit
	// Known has the files that the member knows of already. Only what differs from them is observed.
	Known map[string]journal.Stamp
	// Observe gets all changes, in order. It must not call the directory, except to free handles.
	Observe func(commit.Observed)
}

// Directory is one that is being watched.
type Directory struct {
	options Options
	root    *os.Root
	holder  *holder

	// mutex guards all below, and keeps observations and the results of operations in order.
	mutex sync.Mutex
	// known has the files as far as their changes have been observed.
	known *pathtree.Tree[*knownFile]
	// bytes is the size of the known files.
	bytes  int64
	events *events
	// observed has what is yet to be passed on. changedFolders has the folders whose times may have moved.
	observed       []journal.Observation
	changedFolders map[string]bool
	// unconfirmed has the files that seem to be open or are not held, and for which no further event may come, with when each was observed.
	unconfirmed map[string]time.Time
	// incomplete says that some files were too many to be observed.
	incomplete bool
	// failure is why some file cannot be observed. The next scan tries again.
	failure error
	scans   scanPace
	// reported is what was last passed on.
	reported conditions
}

// conditions are what hinders the saving of a directory. The member hears of each change to them.
type conditions struct{ polling, shortOfRoom bool }

// knownFile is a file, folder or link as it was last observed.
type knownFile struct {
	stamp journal.Stamp
	// handle is that of its content.
	handle journal.Handle
	// fingerprint is that of the content with the stamp's size.
	fingerprint fingerprint
	history     detect.History
	role        snapshotmsg.Role
	open        bool
	// ahead says that the stamp is of a later write than the last that was observed.
	ahead bool
	// missed says that the last observation came without the file's bytes.
	missed bool
	// closeSeen says that a writer has closed the file, and that another seemed to have it open.
	closeSeen bool
}

// Open begins to watch a directory, until ctx ends.
func Open(ctx context.Context, options Options) (*Directory, error) {
	root, err := os.OpenRoot(options.Path)
	if err != nil {
		return nil, err
	}
	d := &Directory{options: options, root: root, holder: newHolder(ctx, options.Copies), changedFolders: map[string]bool{}}
	d.events = watch(options.Path, d.isIgnored)
	d.adopt(options.Known)
	d.options.Known = nil
	go d.run(ctx)
	return d, nil
}

func (d *Directory) isIgnored(name string, folder bool) bool {
	return name == checkpoint.Staging || d.options.Ignore.Match(name, folder)
}

// adopt takes some files for known, and leaves it to the next scan to find how the directory differs.
func (d *Directory) adopt(stamps map[string]journal.Stamp) {
	before := d.known
	d.known = pathtree.New[*knownFile]()
	d.unconfirmed = map[string]time.Time{}
	d.bytes = 0
	for name, stamp := range stamps {
		f := &knownFile{}
		if before != nil && before.Values()[name] != nil && before.Values()[name].stamp.Inode == stamp.Inode {
			earlier := before.Values()[name]
			f.fingerprint = earlier.fingerprint
			f.role = earlier.role
		} else if stamp.Kind() == checkpoint.File {
			f.fingerprint, f.role = d.identify(name, stamp)
		}
		d.setStamp(f, stamp)
		d.known.Set(name, f)
	}
	d.scans.next = time.Time{}
}

func (d *Directory) setStamp(f *knownFile, stamp journal.Stamp) {
	d.bytes += stamp.Size - f.stamp.Size
	f.stamp = stamp
}

const (
	// eventPause lets the events of a busy writer pile up, so that the kernel merges them.
	eventPause = 4 * time.Millisecond
	// confirmDelay is how soon a file that seems to be open is looked at again.
	confirmDelay = 20 * time.Millisecond
	// maxWait is the longest time between two looks at the room on the disk.
	maxWait = 2 * time.Second
)

func (d *Directory) run(ctx context.Context) {
	defer d.close()
	for ctx.Err() == nil {
		d.mutex.Lock()
		d.catchUp(!time.Now().Before(d.scans.next))
		wait := min(time.Until(d.scans.next), maxWait)
		if d.hasFreshUnconfirmed() {
			wait = min(wait, confirmDelay)
		}
		bytes := d.bytes
		d.mutex.Unlock()
		d.holder.checkRoom(d.options.StorageLimit, bytes)
		time.Sleep(eventPause)
		d.events.await(wait)
	}
}

func (d *Directory) close() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.events.close()
	d.root.Close()
}

// catchUp observes every change so far. With scan, it also compares all files with what is known of them.
func (d *Directory) catchUp(scan bool) {
	d.handleChanges()
	missedEvents := d.events.overflowed
	if missedEvents {
		d.events.forgetAll()
	}
	if scan || missedEvents {
		d.scan()
		d.handleChanges()
	}
	d.confirmOpenFiles()
	d.handleChanges()
	d.observeFolderTimes()
	d.flush(missedEvents)
}

// flush passes the observations on. Those with no time of their own get that of the next, if that is earlier.
func (d *Directory) flush(missedEvents bool) {
	for i := len(d.observed) - 2; i >= 0; i-- {
		if next := d.observed[i+1].At; next.Before(d.observed[i].At) {
			d.observed[i].At = next
		}
	}
	now := conditions{polling: d.events.polling, shortOfRoom: d.holder.isShortOfRoom()}
	if len(d.observed) > 0 || missedEvents || now != d.reported {
		d.reported = now
		d.options.Observe(commit.Observed{Observations: d.observed, MissedEvents: missedEvents, Polling: now.polling, ShortOfRoom: now.shortOfRoom})
	}
	d.observed = nil
}

// Sync implements operations.Disk.
func (d *Directory) Sync(rescan bool, done func(commit.Result)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	through := time.Now()
	d.catchUp(rescan || (d.incomplete && !d.isFull()))
	// Without events, nothing is known of the time since the last scan.
	if d.events.polling {
		through = d.scans.lastBegan
	}
	entries := len(d.known.Values())
	if d.incomplete {
		entries = max(entries, d.options.Memory.Entries()+1)
	}
	done(commit.Result{Through: through, Err: cmp.Or(d.options.Memory.Check(entries, d.bytes), d.failure)})
}

// isFull reports whether no more files can be kept track of.
func (d *Directory) isFull() bool { return len(d.known.Values()) >= d.options.Memory.Entries() }

// Free implements operations.Disk.
func (d *Directory) Free(handles []journal.Handle) { d.holder.free(handles) }
