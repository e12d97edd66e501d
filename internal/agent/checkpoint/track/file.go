package track

import (
	"bytes"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// file is a file, folder or link as it was last looked at.
type file struct {
	stamp       Stamp
	fingerprint Fingerprint
	// listedAs is its path in the last listing. It is empty if the content has changed since.
	listedAs string
	// began and ended are the times of its last write, in Unix nanoseconds.
	began, ended int64
	integrity    format.Integrity
	growth       growth

	// isStream says that it is not written as the files of a save are.
	isStream bool
	open     bool
	// unsure says that it must be looked at again although no event comes.
	unsure bool
	// isNew says that no listing has had its last write.
	isNew bool
	// hadKnownName says that its name had been closed or renamed before that write began.
	hadKnownName bool
	// reopened says that the last writer found its content, and did not begin anew.
	reopened bool
	isText   bool
	// passedOver says that a listing could not hold the content that it has now.
	passedOver bool
}

// growth is how a file has changed since it was written anew.
type growth uint8

const (
	notChanged growth = iota
	atItsEnd
	inPlace
)

// breaksRest reports whether the file is one of a save, and is being written.
func (f *file) breaksRest() bool {
	return f.open && !f.isStream && !f.reopened && (f.hadKnownName || f.integrity == format.CutShort)
}

func (t *Tracker) adopt(name string, adopted Adopted, earlier *file) *file {
	stamp := adopted.Stamp
	f := &file{stamp: stamp, listedAs: name}
	if earlier != nil && earlier.stamp.SameBytes(stamp) {
		f.fingerprint = earlier.fingerprint
		f.isText = earlier.isText
	} else if stamp.Kind() == checkpoint.File {
		_ = t.kernel.Probe(name, func(p Probe) { // the scan that follows reports a failure
			if p.Stamp.SameBytes(stamp) || adopted.hasGrown {
				f.fingerprint = FingerprintOf(p.Content, stamp.Size)
			}
		})
	}
	return f
}

// inspect looks at what a path has now.
func (t *Tracker) inspect(name string, h hints) {
	stamp, err := t.kernel.Stat(name)
	if err != nil {
		t.noteFailure(err)
		return
	}
	f, _ := t.files.Get(name)
	if f != nil && (f.stamp.Kind() != stamp.Kind() || f.stamp.Inode != stamp.Inode) {
		t.removeFiles(name)
		f = nil
	}
	switch {
	case stamp.Kind() == "":
	case f == nil && t.isFull():
		t.incomplete = true
	case stamp.IsFolder():
		t.inspectFolder(name, f, stamp)
	case stamp.Kind() == checkpoint.Link && f == nil:
		f = &file{stamp: stamp, integrity: format.Whole}
		t.beginWrite(name, f, stamp)
		t.set(name, f)
		t.unlisted[name] = t.timeOf(stamp)
		t.noteChange()
	case stamp.Kind() == checkpoint.Link:
		f.stamp = stamp
	case f == nil || f.stamp != stamp || f.open || h.modified:
		t.noteFailure(t.kernel.Probe(name, func(p Probe) { t.inspectFile(name, f, p, h) }))
	}
}

// inspectFolder also finds what was put into a new folder before it was watched.
func (t *Tracker) inspectFolder(name string, f *file, stamp Stamp) {
	if f == nil {
		f = &file{unsure: true}
		t.set(name, f)
		t.noteChange()
	}
	if f.stamp != stamp {
		t.restamp(f, stamp)
		if _, isUnlisted := t.unlisted[name]; !isUnlisted {
			t.unlisted[name] = t.timeOf(stamp)
		}
	}
	if f.unsure {
		f.unsure = false
		t.list(name, func(string, Stamp) {})
	}
}

func (t *Tracker) restamp(f *file, stamp Stamp) {
	t.bytes += stamp.Size - f.stamp.Size
	f.stamp = stamp
}

func (t *Tracker) inspectFile(name string, f *file, p Probe, h hints) {
	isOpen := p.Writers == SomeWriters || p.Writers == PossibleWriters
	if p.Writers == UnknownWriters {
		isOpen = h.leftOpen || (f != nil && f.open && !h.closed)
	}
	if f == nil {
		f = &file{}
		t.set(name, f)
		t.beginWrite(name, f, p.Stamp)
	} else if !t.noteContentChange(name, f, p, h, isOpen) {
		t.noteMetadata(name, f, p.Stamp)
		return
	}
	// The kernel does not record when a file was closed.
	changedAt := t.timeOf(p.Stamp)
	if f.stamp == p.Stamp {
		changedAt = t.kernel.Now()
	}
	head := headOf(p.Content, p.Stamp.Size)
	if int64(len(head)) == p.Stamp.Size {
		// Each further read would be a call to the kernel, for each of very many files.
		p.Content = bytes.NewReader(head)
	}
	f.isText = format.IsText(head)
	f.fingerprint = FingerprintOf(p.Content, p.Stamp.Size)
	f.integrity = format.Check(name, p.Content, p.Stamp.Size)
	f.listedAs = ""
	f.passedOver = false
	// The kernel reports a closing before the writer has let go, and none for a file that was linked into place.
	f.unsure = isOpen && (h.closed || (!h.modified && (f.unsure || !f.open)))
	f.open = isOpen
	t.restamp(f, p.Stamp)
	t.unlisted[name] = t.timeOf(p.Stamp)
	t.classify(name, f, head)
	t.count(name, f, changedAt)
}

// noteContentChange tells how a file has been written since it was last looked at. It reports false if it has not been, nor closed.
func (t *Tracker) noteContentChange(name string, f *file, p Probe, h hints, isOpen bool) bool {
	before := f.stamp
	keptStart := p.Stamp.Size >= before.Size && FingerprintOf(p.Content, before.Size) == f.fingerprint
	isSameSize := p.Stamp.Size == before.Size
	// A marker is often only touched.
	isRetimed := h.touched && !h.modified && !h.closed && isSameSize && keptStart && before.Size > 0
	wasClosed := !f.open || (h.closed && h.leftOpen)
	switch {
	case (before.SameBytes(p.Stamp) || isRetimed) && keptStart:
		// Within one tick of the kernel's clock a write leaves the stamp as it is, and so may writes through a mapping.
		return (f.open && !isOpen) || (h.modified && f.listedAs != "")
	case keptStart && !isSameSize:
		f.growth = max(f.growth, atItsEnd)
		f.reopened = f.reopened || (!f.open && before.Size > 0)
	case !wasClosed:
		f.growth = inPlace
	case isOpen && p.Writers != PossibleWriters && p.Stamp.Size >= before.Size && before.Size > 0:
		t.beginWrite(name, f, p.Stamp)
		f.growth = inPlace
		f.reopened = true
	default:
		t.beginWrite(name, f, p.Stamp)
	}
	return true
}

func (t *Tracker) noteMetadata(name string, f *file, stamp Stamp) {
	if f.stamp == stamp {
		return
	}
	t.restamp(f, stamp)
	if _, isUnlisted := t.unlisted[name]; !isUnlisted {
		t.unlisted[name] = t.timeOf(stamp)
		t.noteStreamChange()
	}
}

// beginWrite notes that a file is written anew.
func (t *Tracker) beginWrite(name string, f *file, stamp Stamp) {
	t.supersede(name, f)
	began := t.timeOf(stamp).UnixNano()
	*f = file{stamp: f.stamp, integrity: f.integrity, began: began, ended: began, isNew: true}
	f.hadKnownName = t.known[detect.Name(name)] || t.renamed[detect.Name(name)]
	if t.missedWrites {
		t.superseded[detect.Name(name)] = true
	}
}

// supersede notes the end of a write that no listing has had.
func (t *Tracker) supersede(name string, f *file) {
	if f.isNew && !f.isStream && f.stamp.Size > 0 {
		t.superseded[detect.Name(name)] = true
	}
}

// classify makes a file a stream if it is written as no file of a save is. It stays one until it is written anew.
func (t *Tracker) classify(name string, f *file, head []byte) {
	age := t.kernel.Now().Sub(time.Unix(0, f.began))
	isOldAndReopened := f.reopened && age >= t.Rest
	isLog := f.isText && f.growth == atItsEnd && (f.reopened || !f.hadKnownName) && age >= detect.Pause
	if format.IsDatabase(name, head) {
		f.growth = inPlace
		f.isStream = true
	}
	f.isStream = f.isStream || isOldAndReopened || isLog || format.IsEventFile(name)
}

func (t *Tracker) isYoung(f *file) bool { return t.kernel.Now().Sub(time.Unix(0, f.began)) < t.Rest }

// count notes a change to a file's content, or its closing.
func (t *Tracker) count(name string, f *file, at time.Time) {
	if f.open {
		t.open[f] = name
	} else {
		delete(t.open, f)
	}
	if f.isStream || (f.open && !t.isYoung(f) && !f.breaksRest()) {
		t.noteStreamChange()
		return
	}
	t.noteChange()
	f.ended = at.UnixNano()
	if !f.open {
		t.finishWrite(name, f)
	}
}

func (t *Tracker) finishWrite(name string, f *file) {
	if f.stamp.Size > 0 {
		t.known[detect.Name(name)] = true
	}
	if format.MayEndSave(name) || format.IsMarker(name, t.Marker) {
		t.activity.Proofs++
	}
}

// moved notes a file's new path. A file that gets its name so counts as written under that name.
func (t *Tracker) moved(f *file, from, to string, at time.Time) {
	t.noteChangeOf(f)
	if f.isStream || f.stamp.IsFolder() {
		return
	}
	t.renamed[detect.Name(from)] = true
	if !f.isNew {
		f.began = at.UnixNano()
	}
	f.isNew = true
	f.ended = at.UnixNano()
	_ = t.kernel.Probe(to, func(p Probe) { f.integrity = format.Check(to, p.Content, p.Stamp.Size) }) // it is looked at again
	if !f.open {
		t.finishWrite(to, f)
	}
}
