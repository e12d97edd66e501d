package dir

import (
	"maps"
	"os"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// newFileGrace is how long a new, empty file counts as open. The kernel reports its creation before its writer has it open.
const newFileGrace = 100 * time.Millisecond

// observeFile handles a write to a file, or its closing.
func (d *Directory) observeFile(c *change) {
	file, stamp, err := d.openTracked(c)
	known, _ := d.known.Get(c.path)
	switch {
	case err != nil:
		if !isAbsent(err) {
			d.failure = err
		}
		d.observeUnseenFile(c, known)
		return
	case stamp.Kind() == "" || stamp.IsFolder():
		return
	case known != nil && known.stamp.IsFolder():
		d.observeRemoval(c.path, c.readAt)
		known = nil
	}
	if known != nil && d.isNoNews(c, known, stamp) {
		closeIfOpen(file)
		return
	}
	if known != nil && known.closeSeen && c.modified {
		// The writer that seemed to have the file open had opened it anew.
		d.observeUnseenFile(&change{kind: closed, path: c.path, readAt: c.readAt}, known)
	}
	o := journal.Observation{Event: snapshotmsg.Event{At: c.timeOf(stamp), Kind: snapshotmsg.Closed, Path: c.path, Size: stamp.Size}, Stamp: stamp}
	if known == nil {
		known = &knownFile{}
		d.known.Set(c.path, known)
	}
	if file == nil {
		o.Target, _ = d.root.Readlink(c.tracker.path) // a link that has gone is removed next
	} else {
		d.classify(&o, known, file)
		d.holdContent(c, &o, known, file)
	}
	d.setStamp(known, stamp)
	known.open = o.Kind == snapshotmsg.Written
	known.role = o.Role
	known.handle = o.Handle
	if known.isUnheld() {
		d.unconfirmed[c.path] = o.At
	} else if !known.open {
		delete(d.unconfirmed, c.path)
	}
	d.emit(o)
}

// isUnheld reports whether a file was observed as closed at a moment when its bytes could not be held. It must be observed again.
func (f *knownFile) isUnheld() bool { return f.missed && !f.open }

// isNoNews reports whether a change tells nothing that has not been observed.
func (d *Directory) isNoNews(c *change, known *knownFile, stamp journal.Stamp) bool {
	if stamp != known.stamp {
		return false
	}
	if c.kind == closed && (known.open || known.isUnheld()) {
		return false
	}
	isLog := known.role == snapshotmsg.Log || known.role == snapshotmsg.EventFile
	if c.kind == written && known.open && !known.closeSeen {
		// Within one tick of the kernel's clock, a write in place leaves the stamp as it is. The file is open either way.
		delete(d.unconfirmed, c.path)
		return true
	}
	return isLog || !c.modified
}

// observeUnseenFile reports a write whose content could not be looked at, since the file had gone or been written again.
func (d *Directory) observeUnseenFile(c *change, known *knownFile) {
	if known != nil && c.kind == closed && !known.open && !c.modified {
		return
	}
	if known == nil {
		known = &knownFile{}
		known.role = known.history.Role(c.path, nil)
		d.known.Set(c.path, known)
	}
	size := max(known.stamp.Size, 1)
	// With this stamp, the next scan looks at the file again.
	d.setStamp(known, journal.Stamp{Mode: journal.TypeFile | 0o644, Size: size})
	known.open = c.kind == written
	known.closeSeen = false
	known.ahead = true
	o := journal.Observation{Event: snapshotmsg.Event{At: c.readAt, Kind: snapshotmsg.Closed, Path: c.path, Size: size, Role: known.role}, Stamp: known.stamp}
	if known.open {
		o.Kind = snapshotmsg.Written
	}
	d.emit(o)
}

// classify finds out whether a file has been appended to or rewritten, and what it is for.
func (d *Directory) classify(o *journal.Observation, known *knownFile, file *os.File) {
	before := known.stamp
	wasLog := known.role == snapshotmsg.Log
	beginsWrite := !known.open || wasLog
	alreadyClassified := known.ahead && (before == o.Stamp || before.Inode == 0)
	if beginsWrite && before.Size > 0 && !alreadyClassified {
		keptStart := before.Inode == o.Stamp.Inode && o.Size >= before.Size && fingerprintOf(file, before.Size) == known.fingerprint
		o.Appended = keptStart && (o.Size > before.Size || known.open)
		if o.Appended && !known.open {
			known.history.Appended(o.Path)
		} else if !o.Appended {
			known.history.Rewritten()
		}
	}
	head := headOf(file, o.Size)
	o.Role = known.history.Role(o.Path, head)
	o.Text = detect.IsText(head)
	known.fingerprint = fingerprintOf(file, o.Size)
}

// holdContent holds what a snapshot may need of a file, and closes it otherwise. It marks the observation as Written if the file is open.
func (d *Directory) holdContent(c *change, o *journal.Observation, known *knownFile, file *os.File) {
	known.ahead = c.isStale()
	known.closeSeen = false
	known.missed = false
	isNew := o.Size == 0 && (c.created || c.found) && time.Since(time.Unix(0, o.Stamp.Changed)) < newFileGrace && (c.kind == written || c.found)
	if c.kind == written || isNew {
		o.Kind = snapshotmsg.Written
	}
	// No event tells the closing of a file that was linked into place, or closed before its folder was watched.
	if isNew || (c.kind == written && c.created && !c.modified) {
		d.unconfirmed[c.path] = o.At
	} else {
		delete(d.unconfirmed, c.path)
	}
	if o.Role == snapshotmsg.Log || o.Role == snapshotmsg.EventFile {
		o.Handle = d.holder.holdLog(o.Path, file, o.Stamp, known.fingerprint)
		return
	}
	if o.Kind == snapshotmsg.Written || c.isStale() {
		file.Close()
		known.missed = o.Size > 0
		return
	}
	leased, hasWriter := takeLease(file)
	if hasWriter {
		file.Close()
		o.Kind = snapshotmsg.Written
		known.closeSeen = !c.found
		d.unconfirmed[c.path] = o.At
		return
	}
	o.Integrity = format.Check(o.Path, file, o.Size)
	now, err := stampOfOpen(file)
	o.Handle = d.holder.hold(o.Path, file, o.Stamp, leased)
	// With no writer, every write has been reported by now. If one came after this change, the content is not this version's.
	d.events.read()
	// Under a lease, only utimes can have moved the file's time.
	if c.isOverwritten() || err != nil || now.Size != o.Stamp.Size || (!leased && now.Modified != o.Stamp.Modified) {
		known.missed = o.Size > 0
		d.holder.free([]journal.Handle{o.Handle})
		o.Handle = 0
		o.Integrity = snapshotmsg.Unchecked
		known.ahead = true
	}
}

// confirmOpenFiles asks the kernel about the files for whose closing no event may come.
func (d *Directory) confirmOpenFiles() {
	if len(d.events.queue) > 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(d.unconfirmed)) {
		known := d.known.Values()[name]
		if known.stamp.Size == 0 && time.Since(time.Unix(0, known.stamp.Changed)) < newFileGrace {
			continue
		}
		if file, err := d.open(name); err == nil {
			_, hasWriter := takeLease(file)
			file.Close()
			if !hasWriter {
				d.events.enqueue(change{kind: closed, path: name, after: d.events.lastReadAt, readAt: time.Now()}, name)
			}
		}
	}
}

// hasFreshUnconfirmed reports whether a file is worth looking at again soon.
func (d *Directory) hasFreshUnconfirmed() bool {
	for _, observedAt := range d.unconfirmed {
		if time.Since(observedAt) < 2*newFileGrace {
			return true
		}
	}
	return len(d.events.queue) > 0
}

// identify reads what is needed to recognise a later append to a file that has been restored.
func (d *Directory) identify(name string, stamp journal.Stamp) (fingerprint, snapshotmsg.Role) {
	file, err := d.open(name)
	if err != nil {
		return 0, snapshotmsg.Ordinary
	}
	defer file.Close()
	return fingerprintOf(file, stamp.Size), new(detect.History).Role(name, headOf(file, stamp.Size))
}

// openTracked opens a change's file wherever it is by now. The file is nil for anything but a regular one.
func (d *Directory) openTracked(c *change) (file *os.File, stamp journal.Stamp, err error) {
	for !c.tracker.gone {
		at := c.tracker.path
		stamp, err = d.stat(at)
		if err == nil && stamp.Kind() == checkpoint.File {
			file, stamp, err = d.openWithStamp(at)
		}
		// What was opened is the tracked file, unless a rename or a removal came first.
		d.events.read()
		if c.tracker.path == at && !c.tracker.gone {
			return file, stamp, err
		}
		closeIfOpen(file)
		file = nil
	}
	return nil, journal.Stamp{}, os.ErrNotExist
}
