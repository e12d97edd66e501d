package track

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// ErrChanged says that a file is no longer as it was seen.
var ErrChanged = errors.New("it has changed")

// copyTries is how often a file that is changed in place is copied in the hope that it holds still.
const copyTries = 4

// Listing is how the folder has changed since the listing before.
type Listing struct {
	// Changes are in order of time.
	Changes []Change
	// Superseded has the names of writes that were replaced or deleted in between.
	Superseded []string
	// Restless is a stream that changed each time that it was copied, and so is left as it was.
	Restless string
}

// Change is what a path has now.
type Change struct {
	Path string
	At   time.Time
	// Stamp is zero if the path has gone.
	Stamp  Stamp
	Target string
	// From is the path that had the same content in the listing before. If there is none, Handle holds the content.
	From   string
	Handle Handle
	IsText bool
	// Fingerprint tells the content from another with the same stamp.
	Fingerprint Fingerprint
	// Grew is when an open file last did so while it was younger than the rest.
	Grew time.Time
	// Write is nil for a stream, a folder, and a change of mode or time alone.
	Write *Write
}

// Write is how a file that may be part of a save was written.
type Write struct {
	// Began and Ended are in Unix nanoseconds.
	Began, Ended int64
	Integrity    format.Integrity
	// IsNew is false for a write that an earlier listing had, and that has gone on.
	IsNew bool
	// Open, Streamed and Temporary are as in a detect.Write. The content of an open file is not held.
	Open, Streamed, Temporary bool
}

// List returns the changes since its last call, and holds the bytes of the files that have changed.
func (t *Tracker) List() (l Listing) {
	// No event tells of a write through a mapping.
	for _, name := range slices.Sorted(maps.Values(t.open)) {
		t.inspect(name, hints{})
	}
	l.Changes = make([]Change, 0, len(t.unlisted))
	databases := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(t.unlisted)) {
		f, _ := t.files.Get(name)
		isCopied := f != nil && f.open && f.listedAs == "" && f.holding() == ByCopy
		if database := format.DatabaseOf(name); isCopied || database != name || t.hasJournal(name) {
			databases[database] = append(databases[database], name)
		} else if change, err := t.describe(name); err == nil {
			t.addTo(&l, change)
		} else {
			t.passOver(&l, name, err)
		}
	}
	for _, database := range slices.Sorted(maps.Keys(databases)) {
		t.listTogether(&l, database, databases[database])
	}
	slices.SortStableFunc(l.Changes, func(a, b Change) int { return a.At.Compare(b.At) })
	l.Superseded = slices.Sorted(maps.Keys(t.superseded))
	clear(t.superseded)
	// A map keeps the room that it once needed.
	t.unlisted = maps.Collect(maps.All(t.unlisted))
	return l
}

// ListInPlace is List for files that were there before the tracker, and may be too many to hold.
func (t *Tracker) ListInPlace() Listing {
	t.inPlace = true
	defer func() { t.inPlace = false }()
	return t.List()
}

func (f *file) holding() Holding {
	switch {
	case f.breaksRest():
		return Closely
	case f.growth == atItsEnd && (f.open || f.isStream), f.growth == notChanged && f.open && f.isText:
		return AsGrown
	case f.open:
		return ByCopy
	}
	return Closely
}

func (t *Tracker) hasJournal(name string) bool {
	return slices.ContainsFunc(format.JournalSuffixes, func(suffix string) bool { return t.files.Values()[name+suffix] != nil })
}

// describe holds a path's content, if that is new.
func (t *Tracker) describe(name string) (c Change, err error) {
	c = Change{Path: name, At: t.unlisted[name]}
	f, _ := t.files.Get(name)
	if f == nil {
		return c, nil
	}
	c.Stamp = f.stamp
	c.From = f.listedAs
	c.IsText = f.isText
	c.Fingerprint = f.fingerprint
	isWrite := !f.isStream && !f.stamp.IsFolder() && (f.isNew || f.listedAs == "")
	if isWrite && (!f.open || f.breaksRest()) {
		streamed := !f.hadKnownName && time.Duration(f.ended-f.began) >= t.Rest
		c.Write = &Write{Began: f.began, Ended: f.ended, Integrity: f.integrity, IsNew: f.isNew, Open: f.open, Streamed: streamed}
		c.Write.Temporary = len(t.renamed) > 0 && t.renamed[detect.Name(name)]
	} else if isWrite {
		c.Grew = time.Unix(0, f.ended)
	}
	switch {
	case f.stamp.Kind() == checkpoint.Link:
		c.Target, err = t.kernel.Readlink(name)
	case f.stamp.IsFolder(), f.listedAs != "", f.breaksRest(), f.stamp.Size == 0:
	case t.inPlace && !f.open:
		c.Handle = InPlace
	default:
		c.Handle, err = t.kernel.Hold(name, f.stamp, f.holding())
	}
	return c, err
}

func (t *Tracker) addTo(l *Listing, c Change) {
	l.Changes = append(l.Changes, c)
	delete(t.unlisted, c.Path)
	f, _ := t.files.Get(c.Path)
	if f == nil || f.breaksRest() {
		return
	}
	f.listedAs = c.Path
	f.isNew = f.isNew && f.open
}

// passOver leaves a file that could not be held to the next listing. Unless it is a stream, it counts as being written.
func (t *Tracker) passOver(l *Listing, name string, err error) {
	f := t.files.Values()[name]
	if !errors.Is(err, ErrChanged) && !errors.Is(err, fs.ErrNotExist) {
		t.failure = err
	}
	// No event tells of a writer that opens a file and leaves it as it is.
	if f.passedOver && errors.Is(err, ErrChanged) {
		f.open = true
		f.reopened = true
		f.unsure = true
		t.open[f] = name
	}
	f.passedOver = true
	t.noteChangeOf(f)
	if !f.isStream {
		now := t.kernel.Now()
		write := &Write{Began: cmp.Or(f.began, now.UnixNano()), Ended: now.UnixNano(), IsNew: f.isNew, Open: true}
		l.Changes = append(l.Changes, Change{Path: name, At: now, Stamp: f.stamp, Write: write})
	}
}

// listTogether lists the changes of a file and its journals, if all hold still while they are copied.
func (t *Tracker) listTogether(l *Listing, database string, names []string) {
	// The shared memory changes with every read.
	group := []string{database, database + format.JournalSuffixes[0], database + format.JournalSuffixes[1]}
	delete(t.unlisted, database+format.JournalSuffixes[2])
	for range copyTries {
		changes, heldStill := t.describeTogether(group)
		if heldStill {
			for _, change := range changes {
				t.addTo(l, change)
			}
			return
		}
		for _, change := range changes {
			t.kernel.Free([]Handle{change.Handle})
		}
		for _, name := range group {
			if t.isAbsent(name) {
				t.remove(name)
			} else {
				t.inspect(name, hints{})
			}
		}
	}
	l.Restless = names[0]
}

func (t *Tracker) describeTogether(group []string) (changes []Change, heldStill bool) {
	for _, name := range group {
		if _, hasChanged := t.unlisted[name]; !hasChanged {
			continue
		}
		change, err := t.describe(name)
		if err != nil {
			return changes, false
		}
		changes = append(changes, change)
	}
	hasMoved := func(name string) bool {
		now, _ := t.kernel.Stat(name) // one that is absent must stay so
		return !now.SameBytes(cmp.Or(t.files.Values()[name], &file{}).stamp)
	}
	return changes, !slices.ContainsFunc(group, hasMoved)
}

// IsWritten reports whether the folder has a write that no listing has had.
func (t *Tracker) IsWritten() bool {
	for name := range t.unlisted {
		if f, _ := t.files.Get(name); f != nil && f.isNew && !f.isStream {
			return true
		}
	}
	return false
}

// IsListed reports whether nothing at all has changed since the last listing.
func (t *Tracker) IsListed() bool { return len(t.unlisted) == 0 }
