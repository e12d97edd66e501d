package track

import (
	"errors"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/protocol"
)

// Settings are a tracker's.
type Settings struct {
	Rest   time.Duration
	Marker string
	// Memory is the sidecar's limit, which bounds the files that are followed.
	Memory protocol.MemoryLimit
}

// Tracker knows how a folder's files have been written. Its methods must not be called at the same time.
type Tracker struct {
	Settings
	kernel Kernel

	files *pathtree.Tree[*file]
	// bytes is the size of the files.
	bytes int64
	// known has the names under which a file has been written anew and closed, and renamed those that one has been renamed from.
	known, renamed map[string]bool
	// dirty has the paths to look at, with what events have said of them. open has the files that a writer has open.
	dirty map[string]hints
	open  map[*file]string

	// unlisted has the paths that have changed since the last listing, and when.
	unlisted map[string]time.Time
	// superseded has the names of the writes that were replaced or deleted before any listing had them.
	superseded map[string]bool
	moves      []Move
	// tidied has the folders that the sidecar has removed, whose events are no program's.
	tidied map[string]bool

	activity                     detect.Activity
	lastChange, lastStreamChange time.Time
	caughtUpAt                   time.Time
	// missedWrites says that files are being found which may have been written any number of times.
	missedWrites bool
	// inPlace says that the listing which is being made holds nothing.
	inPlace bool
	// incomplete says that some files were too many to be followed. failure is why some cannot be. The next scan tries again.
	incomplete bool
	failure    error
}

// Move is the rename or the deletion of a folder, which counts for the other members' files too.
type Move struct {
	// To is empty for a deletion.
	Path, To string
	At       time.Time
}

// hints are the events of one path since it was last looked at.
type hints struct{ modified, closed, touched, leftOpen bool }

// Adopted is a file that a tracker takes for listed. Saved says that a save has written it.
type Adopted struct {
	Stamp Stamp
	Saved bool
	// Fingerprint is zero if it is not known.
	Fingerprint Fingerprint
	// hasGrown says that the file begins with the bytes that the stamp describes.
	hasGrown bool
}

// New returns the tracker of a folder that had some files when it was last seen. Nothing is known of what has happened since.
func New(kernel Kernel, settings Settings, files map[string]Adopted) *Tracker {
	t := &Tracker{Settings: settings, kernel: kernel, files: pathtree.New[*file](), missedWrites: true}
	t.Adopt(maps.All(files))
	return t
}

// Resume returns the tracker of a folder of which another pod has known some files, and the present stamps of those that are unchanged.
// Inodes may differ between two mounts, and a kubelet changes modes and groups as it mounts.
func Resume(kernel Kernel, settings Settings, files map[string]Adopted) (*Tracker, map[string]Stamp) {
	t := &Tracker{Settings: settings, kernel: kernel, files: pathtree.New[*file]()}
	adopted := map[string]Adopted{}
	stamps := map[string]Stamp{}
	for name, known := range files {
		now, _ := kernel.Stat(name) // the scan that follows reports a failure
		hasSameContent := now.IsFolder() || (now.Size == known.Stamp.Size && now.Modified == known.Stamp.Modified)
		// Two writes within one tick of a coarse clock leave the same time.
		if hasSameContent && known.Fingerprint != 0 {
			_ = kernel.Probe(name, func(p Probe) { hasSameContent = FingerprintOf(p.Content, now.Size) == known.Fingerprint }) // as above
		}
		switch {
		case now.Kind() != known.Stamp.Kind():
		case hasSameContent:
			adopted[name] = Adopted{Stamp: now, Saved: known.Saved}
			stamps[name] = now
		case !known.Saved && now.Size > known.Stamp.Size:
			// Taken for a file of an unfinished save, a log would be set aside.
			now.Size = known.Stamp.Size
			adopted[name] = Adopted{Stamp: now, hasGrown: true}
		}
	}
	t.Adopt(maps.All(adopted))
	return t, stamps
}

// Adopt begins afresh from some files, as after a restore, and finds how the folder differs from them.
func (t *Tracker) Adopt(files iter.Seq2[string, Adopted]) {
	before := t.files.Values()
	t.files = pathtree.New[*file]()
	t.bytes = 0
	t.known = map[string]bool{}
	t.renamed = map[string]bool{}
	t.dirty = map[string]hints{}
	t.open = map[*file]string{}
	t.unlisted = map[string]time.Time{}
	t.superseded = map[string]bool{}
	t.tidied = map[string]bool{}
	t.moves = nil
	t.lastChange = t.kernel.Now()
	t.lastStreamChange = t.lastChange
	for name, adopted := range files {
		earlier := before[name]
		// There may be no memory for both of each file.
		delete(before, name)
		t.set(name, t.adopt(name, adopted, earlier))
		if adopted.Saved {
			t.known[detect.Name(name)] = true
		}
	}
	t.CatchUp(true)
}

// CatchUp takes in every change so far. With scan, it also looks for those that cause no event.
func (t *Tracker) CatchUp(scan bool) {
	began := t.kernel.Now()
	events, complete := t.kernel.Events()
	for _, e := range events {
		t.handle(e)
	}
	t.caughtUpAt = began
	t.missedWrites = t.missedWrites || !complete
	for f, name := range t.open {
		// No event will tell of the closing of a file whose writer only seemed to stay.
		if f.unsure || scan {
			t.markDirty(name)
		}
	}
	if scan || !complete || (t.incomplete && !t.isFull()) {
		t.scan()
	}
	for len(t.dirty) > 0 {
		for _, name := range slices.Sorted(maps.Keys(t.dirty)) {
			h := t.dirty[name]
			delete(t.dirty, name)
			t.inspect(name, h)
		}
	}
	t.missedWrites = false
}

func (t *Tracker) handle(e Event) {
	switch e.Kind {
	case Renamed:
		t.rename(e)
	case Removed:
		if e.Folder && !t.tidied[e.Path] {
			// The kernel does not record when that was. Too early a time leaves files behind, and too late a one would delete new ones.
			t.noteMove(Move{Path: e.Path, At: t.caughtUpAt.Add(-detect.ClockTick)})
		}
		delete(t.tidied, e.Path)
		t.remove(e.Path)
	default:
		h := t.dirty[e.Path]
		h.modified = h.modified || e.Kind == Modified
		h.closed = h.closed || e.Kind == Closed
		h.touched = h.touched || e.Kind == Touched
		h.leftOpen = e.Kind == Modified || (h.leftOpen && e.Kind != Closed)
		t.dirty[e.Path] = h
	}
	if e.Kind != Modified {
		t.touchFolder(path.Dir(e.Path))
	}
}

func (t *Tracker) markDirty(name string) {
	if _, isDirty := t.dirty[name]; !isDirty {
		t.dirty[name] = hints{}
	}
}

// touchFolder has a folder's time looked at, which a restore gives back.
func (t *Tracker) touchFolder(name string) {
	if _, isKnown := t.files.Get(name); isKnown {
		t.markDirty(name)
	}
}

// noteMove keeps only the topmost of the folders that are deleted together.
func (t *Tracker) noteMove(move Move) {
	for last := len(t.moves) - 1; last >= 0 && move.To == "" && t.moves[last].To == "" && path.Dir(t.moves[last].Path) == move.Path; last-- {
		t.moves = t.moves[:last]
	}
	t.moves = append(t.moves, move)
	t.noteChange()
}

func (t *Tracker) rename(e Event) {
	at := t.kernel.Now()
	if stamp, err := t.kernel.Stat(e.To); err == nil {
		at = t.timeOf(stamp)
	}
	if e.Folder {
		t.noteMove(Move{Path: e.Path, To: e.To, At: at})
		// The other members must hear of it before they write into a folder of the old name again.
		t.activity.Proofs++
	} else if _, isKnown := t.files.Get(e.Path); !isKnown {
		t.renamed[detect.Name(e.Path)] = true
	}
	moved := t.files.Within(e.Path)
	if len(moved) > 0 {
		t.removeFiles(e.To)
	}
	for _, from := range moved {
		to := pathtree.Moved(from, e.Path, e.To)
		f := t.files.Values()[from]
		t.unset(from)
		t.set(to, f)
		t.unlisted[from] = at
		t.unlisted[to] = at
		t.moved(f, from, to, at)
	}
	t.moveHints(e)
	// A folder may have been renamed before it could be watched.
	for _, to := range append(t.files.Within(e.To), e.To) {
		t.markDirty(to)
		if f, _ := t.files.Get(to); f != nil && f.stamp.IsFolder() {
			f.unsure = true
		}
	}
	t.touchFolder(path.Dir(e.To))
}

func (t *Tracker) moveHints(rename Event) {
	paths := []string{rename.Path}
	if rename.Folder {
		paths = slices.Collect(maps.Keys(t.dirty))
	}
	for _, from := range paths {
		if h, isDirty := t.dirty[from]; isDirty && pathtree.IsWithin(from, rename.Path) {
			delete(t.dirty, from)
			t.dirty[pathtree.Moved(from, rename.Path, rename.To)] = h
		}
	}
}

func (t *Tracker) remove(name string) {
	delete(t.dirty, name)
	t.removeFiles(name)
}

func (t *Tracker) removeFiles(name string) {
	for _, inner := range t.files.Within(name) {
		f := t.files.Values()[inner]
		t.supersede(inner, f)
		t.unset(inner)
		t.unlisted[inner] = t.kernel.Now()
		t.noteChangeOf(f)
	}
}

func (t *Tracker) set(name string, f *file) {
	t.files.Set(name, f)
	t.bytes += f.stamp.Size
	if f.open {
		t.open[f] = name
	}
}

func (t *Tracker) unset(name string) {
	f := t.files.Values()[name]
	t.files.Delete(name)
	t.bytes -= f.stamp.Size
	delete(t.open, f)
}

func (t *Tracker) noteChange() {
	t.activity.Changes++
	t.lastChange = t.kernel.Now()
}

func (t *Tracker) noteStreamChange() {
	t.activity.StreamChanges++
	t.lastStreamChange = t.kernel.Now()
}

func (t *Tracker) noteChangeOf(f *file) {
	if f.isStream {
		t.noteStreamChange()
	} else {
		t.noteChange()
	}
}

// timeOf returns when a file last changed.
func (t *Tracker) timeOf(stamp Stamp) time.Time {
	return time.Unix(0, min(stamp.Changed, t.kernel.Now().UnixNano()))
}

func (t *Tracker) isFull() bool { return len(t.files.Values()) >= t.Memory.Entries() }

// scan compares all files with what is known of them.
func (t *Tracker) scan() {
	t.failure = nil
	t.incomplete = false
	found := make(map[string]bool, len(t.files.Values()))
	for ahead := []string{"."}; len(ahead) > 0 && len(found) <= 2*t.Memory.Entries(); ahead = ahead[1:] {
		t.list(ahead[0], func(name string, stamp Stamp) {
			found[name] = true
			if stamp.IsFolder() {
				ahead = append(ahead, name)
			}
		})
	}
	for _, name := range t.files.Within(".") {
		if _, isKnown := t.files.Get(name); isKnown && !found[name] && t.isAbsent(name) {
			t.remove(name)
		}
	}
}

func (t *Tracker) isAbsent(name string) bool {
	_, err := t.kernel.Stat(name)
	return errors.Is(err, fs.ErrNotExist)
}

// list calls visit for what a folder holds, and has those looked at that are not as they were.
func (t *Tracker) list(folder string, visit func(name string, stamp Stamp)) {
	err := t.kernel.List(folder, func(name string, stamp Stamp) {
		visit(name, stamp)
		if f, _ := t.files.Get(name); f == nil || f.stamp != stamp {
			t.markDirty(name)
		}
	})
	t.noteFailure(err)
}

// noteFailure passes over a file that has gone, of which an event will tell.
func (t *Tracker) noteFailure(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.failure = err
	}
}

// Activity says how the folder has changed, and returns the moves that it has not returned before.
// It fails while some files cannot be followed.
func (t *Tracker) Activity() (detect.Activity, []Move, error) {
	a := t.activity
	a.Still = t.kernel.Now().Sub(t.lastChange)
	a.StreamsStill = t.kernel.Now().Sub(t.lastStreamChange)
	for f, name := range t.open {
		// A marker may come before another rank has closed its first file.
		isAwaited := t.Marker != "" && !f.isStream && !f.isText && f.growth != inPlace && t.isYoung(f)
		a.MayBeOpen = a.MayBeOpen || isAwaited
		if f.breaksRest() && (a.Open == "" || name < a.Open) {
			a.Open = name
		}
	}
	moves := t.moves
	t.moves = nil
	entries := len(t.files.Values())
	if t.incomplete {
		entries = max(entries, t.Memory.Entries()+1)
	}
	if err := t.Memory.Check(entries, t.bytes); err != nil {
		return a, moves, err
	}
	return a, moves, t.failure
}

// Entries returns the number of files, folders and links.
func (t *Tracker) Entries() int { return len(t.files.Values()) }

// Paths returns theirs, in any order.
func (t *Tracker) Paths() iter.Seq[string] { return maps.Keys(t.files.Values()) }

// Bytes returns the size of the files.
func (t *Tracker) Bytes() int64 { return t.bytes }

// IsUnchanged reports whether a path is closed, and as the last listing or Adopt had it.
func (t *Tracker) IsUnchanged(name string) bool {
	f, _ := t.files.Get(name)
	return f != nil && !f.open && (f.listedAs == name || f.stamp.IsFolder())
}

// Tidied notes that the sidecar has deleted a path, or with to has renamed it. Neither is a change.
func (t *Tracker) Tidied(name, to string, stamp Stamp) {
	f := t.files.Values()[name]
	t.unset(name)
	if to == "" {
		if f.stamp.IsFolder() {
			t.tidied[name] = true
		}
		return
	}
	f.stamp = stamp
	f.listedAs = to
	t.set(to, f)
	for folder := path.Dir(to); folder != "." && t.files.Values()[folder] == nil; folder = path.Dir(folder) {
		made, _ := t.kernel.Stat(folder) // if it has gone, an event will tell
		t.set(folder, &file{stamp: made, listedAs: folder, unsure: true})
	}
}
