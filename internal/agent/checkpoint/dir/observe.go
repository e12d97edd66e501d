package dir

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// handleChanges observes the changes that have been read. Those that are read meanwhile wait, so that a busy writer holds nobody up.
func (d *Directory) handleChanges() {
	e := d.events
	e.read()
	for remaining := len(e.queue); remaining > 0 && len(e.queue) > 0; remaining-- {
		c := e.queue[0]
		e.queue[0] = nil
		e.queue = e.queue[1:]
		d.handle(c)
	}
}

func (d *Directory) handle(c *change) {
	defer d.events.finish(c)
	d.changedFolders[path.Dir(c.path)] = true
	known, _ := d.known.Get(c.path)
	switch {
	case c.kind == removed:
		d.observeRemoval(c.path, c.readAt)
	case c.kind == renamed && known != nil:
		d.observeRename(c, known)
	case known == nil && d.isFull():
		d.incomplete = true
	case c.kind == renamed || (c.kind == touched && known == nil):
		// The file was never seen under its first name, unless Tidy has moved it.
		if moved, _ := d.known.Get(c.to); moved != nil && d.hasStamp(c.tracker.path, moved.stamp) {
			return
		}
		found := *c
		found.path = cmp.Or(c.to, c.path)
		found.kind = closed
		found.found = true
		found.modified = true
		d.observeNew(&found)
	case c.kind == touched:
		d.observeTouch(c, known)
	default:
		d.observeNew(c)
	}
}

func (d *Directory) hasStamp(name string, stamp journal.Stamp) bool {
	now, err := d.stat(name)
	return err == nil && now == stamp
}

func (d *Directory) observeNew(c *change) {
	if c.folder {
		d.observeFolder(c)
	} else {
		d.observeFile(c)
	}
}

func (d *Directory) emit(o journal.Observation) { d.observed = append(d.observed, o) }

func (d *Directory) forget(name string) {
	for _, inner := range d.known.Within(name) {
		d.bytes -= d.known.Values()[inner].stamp.Size
		d.known.Delete(inner)
		delete(d.unconfirmed, inner)
	}
}

func (d *Directory) observeRemoval(name string, at time.Time) {
	if known, _ := d.known.Get(name); known != nil {
		d.forget(name)
		d.emit(journal.Observation{Event: snapshotmsg.Event{At: at, Kind: snapshotmsg.Removed, Path: name, Folder: known.stamp.IsFolder(), Role: known.role}})
	}
}

func (d *Directory) observeRename(c *change, known *knownFile) {
	d.changedFolders[path.Dir(c.to)] = true
	o := journal.Observation{Event: snapshotmsg.Event{At: c.readAt, Kind: snapshotmsg.Renamed, Path: c.path, To: c.to, Folder: c.folder, Role: known.role}}
	if replaced, _ := d.known.Get(c.to); replaced != nil {
		known.history = replaced.history
		known.history.Rewritten()
	}
	d.forget(c.to)
	for _, name := range d.known.Within(c.path) {
		to := pathtree.Moved(name, c.path, c.to)
		d.known.Set(to, d.known.Values()[name])
		d.known.Delete(name)
		if observedAt, is := d.unconfirmed[name]; is {
			delete(d.unconfirmed, name)
			d.unconfirmed[to] = observedAt
		}
	}
	if file, stamp, err := d.openTracked(c); err == nil && !c.isStale() && stamp.Inode == known.stamp.Inode {
		o.At = c.timeOf(stamp)
		if !c.folder && stamp.Size == known.stamp.Size {
			o.Stamp = stamp
			d.setStamp(known, stamp)
		}
		if file != nil && !known.open && path.Base(c.path) != path.Base(c.to) {
			o.Integrity = format.Check(c.to, file, stamp.Size)
		}
		closeIfOpen(file)
	} else {
		closeIfOpen(file)
	}
	d.emit(o)
	// A file that was found without an event is not yet known to be closed, but a program renames only what it has finished.
	if _, is := d.unconfirmed[c.to]; is {
		d.observeFile(&change{kind: closed, path: c.to, tracker: c.tracker, version: c.version, after: c.after, readAt: c.readAt})
	}
}

// observeTouch handles a change of mode or time.
func (d *Directory) observeTouch(c *change, known *knownFile) {
	if c.folder {
		d.changedFolders[c.path] = true
		return
	}
	file, stamp, err := d.openTracked(c)
	closeIfOpen(file)
	if err != nil || c.isStale() || known.open || stamp == known.stamp || stamp.Size != known.stamp.Size || stamp.Inode != known.stamp.Inode {
		return
	}
	// An empty file has nothing but its time, as a marker that is touched after each save.
	if stamp.Size == 0 && stamp.Modified != known.stamp.Modified && stamp.Kind() == checkpoint.File {
		d.observeFile(&change{kind: closed, modified: true, path: c.path, tracker: c.tracker, version: c.version, after: c.after, readAt: c.readAt})
		return
	}
	d.holder.retime(known.handle, stamp)
	d.setStamp(known, stamp)
	d.emit(journal.Observation{Event: snapshotmsg.Event{At: c.timeOf(stamp), Kind: snapshotmsg.Touched, Path: c.path, Role: known.role}, Stamp: stamp})
}

// observeFolder watches a new folder, and observes what was put in it before that.
func (d *Directory) observeFolder(c *change) {
	stamp, children, err := d.watchAndList(c)
	if err != nil && !isAbsent(err) {
		d.failure = err
	}
	if known, _ := d.known.Get(c.path); known == nil || known.stamp.Inode != stamp.Inode {
		d.observeRemoval(c.path, c.readAt)
		known = &knownFile{}
		d.setStamp(known, stamp)
		d.known.Set(c.path, known)
		d.emit(journal.Observation{Event: snapshotmsg.Event{At: c.readAt, Kind: snapshotmsg.FolderMade, Path: c.path, Folder: true}, Stamp: stamp})
		known.stamp.Mode |= journal.TypeFolder
	}
	var found []*change
	for _, name := range oldestFirst(children) {
		now := path.Join(c.tracker.path, name)
		then := path.Join(c.path, name)
		if known, _ := d.known.Get(then); !d.events.hasPendingChange(now) && (known == nil || known.stamp != children[name]) {
			found = append(found, d.events.track(foundChange(then, children[name], c.after), now))
		}
	}
	for _, child := range found {
		d.handle(child)
	}
}

func foundChange(name string, stamp journal.Stamp, after time.Time) change {
	c := change{kind: closed, path: name, folder: stamp.IsFolder(), found: true, modified: true, after: after, readAt: time.Now()}
	if c.folder {
		c.kind = folderMade
	}
	return c
}

func oldestFirst(stamps map[string]journal.Stamp) []string {
	return slices.SortedFunc(maps.Keys(stamps), func(a, b string) int {
		return cmp.Or(cmp.Compare(stamps[a].Changed, stamps[b].Changed), cmp.Compare(a, b))
	})
}

// watchAndList tries again if the folder is renamed meanwhile.
func (d *Directory) watchAndList(c *change) (stamp journal.Stamp, children map[string]journal.Stamp, err error) {
	t := c.tracker
	for d.events.read(); !t.gone; {
		at := t.path
		d.events.watchFolder(t)
		stamp, children, err = d.list(at)
		d.events.read()
		if t.path == at && !t.gone {
			return stamp, children, err
		}
		d.events.unwatch(t)
	}
	return journal.Stamp{}, nil, nil
}

// observeFolderTimes reports the modes and times of folders, which a restore gives back.
func (d *Directory) observeFolderTimes() {
	if len(d.events.queue) > 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(d.changedFolders)) {
		known, _ := d.known.Get(name)
		if known == nil || !known.stamp.IsFolder() {
			continue
		}
		if stamp, err := d.stat(name); err == nil && stamp.Inode == known.stamp.Inode && stamp != known.stamp {
			d.setStamp(known, stamp)
			d.emit(journal.Observation{Event: snapshotmsg.Event{At: time.Now(), Kind: snapshotmsg.Touched, Path: name, Folder: true}, Stamp: stamp})
		}
	}
	clear(d.changedFolders)
}

// maxReadLag is how late an event is assumed to have been read at most. A throttled container is paused for 100 ms at a time.
const maxReadLag = 150 * time.Millisecond

// timeOf returns when a change happened. The file's own time is more exact than that of reading the event, if it fits.
func (c *change) timeOf(stamp journal.Stamp) time.Time {
	earliest := slices.MaxFunc([]time.Time{c.after, c.readAt.Add(-maxReadLag)}, time.Time.Compare)
	if own := time.Unix(0, stamp.Changed); !c.isStale() && own.Before(c.readAt) {
		return slices.MaxFunc([]time.Time{own, earliest}, time.Time.Compare)
	}
	return c.readAt
}
