package detect

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// concernDelay is how long after a cut was due that users hear why there is none. With the quiet time it is within 15 s.
const concernDelay = 5 * time.Second

// minEndlessFiles is how many files under one name, with no pause between them, look like saves and not like shards.
const minEndlessFiles = 4

// Concern is why the programs' files are in no cut.
type Concern struct {
	// Why is empty while all is well.
	Why string
	// Endless says that the end of a save will never be found, however long the programs run.
	Endless bool
}

// Shown returns a path as the program knows it.
func Shown(file string) string {
	return path.Join(protocol.CheckpointsDir, strings.ToValidUTF8(file, "?"))
}

// Concern says what users should know now. A file that is still being written is no concern, however long that takes.
func (d *Detector) Concern() Concern {
	overdue := d.Quiet + concernDelay
	for _, p := range d.proposals {
		if i := slices.IndexFunc(p.writes, func(w *write) bool { return w.open && d.now.Sub(w.changedAt) >= overdue }); i >= 0 {
			return Concern{Why: (&obstacle{kind: stillOpen, file: p.writes[i]}).String()}
		}
	}
	if d.stopped() || len(d.writes) == 0 || d.now.Sub(d.writes[0].beganAt) < overdue {
		return Concern{}
	}
	setUnfinished := pending(d.writes)
	if len(setUnfinished) == 0 {
		return Concern{}
	}
	isIdle := d.now.Sub(lastActiveAt(setUnfinished)) >= overdue
	if d.Marker != "" {
		if hasClosed := slices.ContainsFunc(setUnfinished, func(w *write) bool { return !w.open }); (isIdle && hasClosed) || d.endlessName(setUnfinished) != nil {
			return Concern{Why: d.unmarked(setUnfinished)}
		}
		return Concern{}
	}
	if w := d.endlessName(setUnfinished); w != nil {
		return Concern{Endless: true, Why: fmt.Sprintf("rank %d keeps writing new files such as %s with no pause and no deletion, which looks like one slow save, "+
			"so they are uploaded as unverified; set jobwire.io/checkpoint-when to marker:DONE, and write that file after each save", w.rank, Shown(w.path))}
	}
	if !d.Cycles && !isIdle && len(d.writes) > len(setUnfinished) {
		w := setUnfinished[len(setUnfinished)-1]
		return Concern{Why: fmt.Sprintf("rank %d: %s is never quiet for %s; set jobwire.io/checkpoint-when to auto", w.rank, Shown(w.path), d.Quiet)}
	}
	// Files of other series may go on changing beside the save that is stuck.
	for _, g := range d.bySeries(setUnfinished) {
		isAloneAndOpen := len(setUnfinished) == 1 && setUnfinished[0].open
		if d.now.Sub(lastActiveAt(g.writes)) < overdue || isAloneAndOpen {
			continue
		}
		if o := d.obstacleTo(g.writes, d.now, whenQuiet); o != nil {
			return Concern{Why: o.String()}
		}
	}
	return Concern{}
}

// endlessName returns the last write of a name that is used again and again within what seems to be one save, or nil.
func (d *Detector) endlessName(setUnfinished []*write) *write {
	written := shapeOf(setUnfinished)
	firstAt := map[name]time.Time{}
	for _, w := range slices.Backward(setUnfinished) {
		firstAt[w.name] = w.beganAt
	}
	for _, w := range slices.Backward(setUnfinished) {
		usual := 0
		if s := d.rhythm.seriesOf[w.name]; s != nil {
			usual = s.shape[w.name].count
		}
		isShard := strings.Contains(w.pattern, "#-of-#")
		isRecent := d.now.Sub(w.beganAt) < d.Quiet
		if !isShard && isRecent && written[w.name].count >= max(minEndlessFiles, 2*usual) && d.now.Sub(firstAt[w.name]) >= d.Quiet+concernDelay {
			return w
		}
	}
	return nil
}

// unmarked says that a marker is missing, and names a file that may have been meant as one.
func (d *Detector) unmarked(writes []*write) string {
	stem := func(file string) string {
		base := strings.Trim(path.Base(file), "._")
		return strings.ToLower(strings.TrimSuffix(base, path.Ext(base)))
	}
	why := "no " + d.Marker + " has been written after the files"
	if i := slices.IndexFunc(writes, func(w *write) bool { return stem(w.path) == stem(d.Marker) && path.Base(w.path) != path.Base(d.Marker) }); i >= 0 {
		why += fmt.Sprintf("; the program writes %s, so jobwire.io/checkpoint-when may have to be marker:%s", Shown(writes[i].path), path.Base(writes[i].path))
	}
	return why
}

func (o *obstacle) String() string {
	switch o.kind {
	case stillOpen:
		return fmt.Sprintf("rank %d has left %s open for writing; close it after each save", o.file.rank, Shown(o.file.path))
	case notQuiet:
		return fmt.Sprintf("rank %d is still writing %s", o.file.rank, Shown(o.file.path))
	case inDoubt:
		return "the last save is in doubt: " + o.why
	}
	return "the last save is unfinished: " + o.why
}
