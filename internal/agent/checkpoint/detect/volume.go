package detect

import (
	"path"
	"slices"

	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

// volume is all members' files as a volume that they shared would have them.
type volume struct {
	files *pathtree.Tree[[]holding]
	// count has how many ordinary files exist under each name.
	count map[name]int
}

// holding is one member's file or folder at a path.
type holding struct {
	rank   int
	folder bool
	role   snapshotmsg.Role
	// write is nil for a file that this attempt has not written.
	write *write
}

func (h holding) isOrdinaryFile() bool { return !h.folder && h.role == snapshotmsg.Ordinary }

func newVolume() volume { return volume{files: pathtree.New[[]holding](), count: map[name]int{}} }

func (v volume) holdings(file string) []holding {
	holdings, _ := v.files.Get(file)
	return holdings
}

// holdingOf returns a member's holding, which is empty if it has none.
func (v volume) holdingOf(file string, rank int) holding {
	for _, h := range v.holdings(file) {
		if h.rank == rank {
			return h
		}
	}
	return holding{rank: -1}
}

func (v volume) add(file string, h holding) {
	v.remove(file, h.rank)
	v.files.Set(file, append(v.holdings(file), h))
	if h.isOrdinaryFile() {
		v.count[name{h.rank, patternOf(file)}]++
	}
}

func (v volume) remove(file string, rank int) {
	h := v.holdingOf(file, rank)
	if h.rank != rank {
		return
	}
	if n := (name{rank, patternOf(file)}); h.isOrdinaryFile() && v.count[n] > 1 {
		v.count[n]--
	} else if h.isOrdinaryFile() {
		delete(v.count, n)
	}
	if rest := slices.DeleteFunc(v.holdings(file), func(h holding) bool { return h.rank == rank }); len(rest) > 0 {
		v.files.Set(file, rest)
	} else {
		v.files.Delete(file)
	}
}

// foreignChange is a rename or a deletion that another member must apply to its own files.
type foreignChange struct {
	rank int
	snapshotmsg.ForeignChange
}

// affected is a file or folder that a rename or a deletion applies to.
type affected struct {
	path string
	holding
}

// reach returns what a member's rename or deletion applies to, and notes the other members that must be told.
// Their files are included if they had been closed by then.
func (d *Detector) reach(e event) []affected {
	if e.Folder {
		d.members[e.rank].ownFolders[patternOf(e.Path)] = true
	}
	// Members that each write a file under one name also each rename or remove their own.
	ownOnly := !e.Folder && d.volume.holdingOf(e.Path, e.rank).rank == e.rank
	var found []affected
	positions := map[int]int{}
	for _, file := range d.volume.files.Within(e.Path) {
		for _, h := range d.volume.holdings(file) {
			if h.rank != e.rank {
				if ownOnly || (e.Folder && d.members[h.rank].ownFolders[patternOf(e.Path)]) {
					continue
				}
				if _, known := positions[h.rank]; !known {
					positions[h.rank] = d.tell(h.rank, e)
				}
				if h.write != nil && (h.write.open || h.write.lastSeq > positions[h.rank]) {
					continue
				}
			}
			found = append(found, affected{file, h})
		}
	}
	return found
}

// tell notes a change for another member, and returns where it falls in that member's journal.
func (d *Detector) tell(rank int, e event) (position int) {
	m := d.members[rank]
	position = m.handled
	// A file that seems to have been written just before a deletion may have been written just after it.
	if e.Kind == snapshotmsg.Removed {
		for _, w := range slices.Backward(m.opened) {
			if e.at.Sub(w.beganAt) >= d.slack {
				break
			}
			position = w.firstSeq - 1
		}
	}
	last := &d.trail[len(d.trail)-1]
	last.foreign = append(last.foreign, foreignChange{rank, snapshotmsg.ForeignChange{Position: position, Path: e.Path, To: e.To}})
	return position
}

func (d *Detector) removed(e event) {
	last := &d.trail[len(d.trail)-1]
	last.removes = e.Role == snapshotmsg.Ordinary
	last.prunes = true
	for _, a := range d.reach(e) {
		d.volume.remove(a.path, a.rank)
		delete(d.members[a.rank].stayOpen, a.path)
		if !a.isOrdinaryFile() {
			continue
		}
		n := name{a.rank, patternOf(a.path)}
		hasCounterpart := d.volume.count[n] > 0
		last.prunes = last.prunes && hasCounterpart
		d.rhythm.noteRemoval(n, a.path, e.at, false)
		switch w := a.write; {
		case w == nil || w.dropped:
		case !w.settled && d.wasScratch(w, e):
			d.drop(w)
		default:
			w.gone = true
			last.disturbs = append(last.disturbs, w)
		}
	}
}

// wasScratch reports whether a file that is being removed only served the save that is under way, as a lock does.
func (d *Detector) wasScratch(w *write, removal event) bool {
	if w.open || w.size == 0 || temporaryName.MatchString(path.Base(w.path)) {
		return true
	}
	return d.rhythm.seriesOf[w.name] == nil && d.volume.count[w.name] == 0 && removal.at.Sub(w.endedAt) < secondPassGap
}

func (d *Detector) renamed(e event) {
	all := d.reach(e)
	publishes := d.publishes(e, all)
	var published []*write
	for _, a := range all {
		to := pathtree.Moved(a.path, e.Path, e.To)
		m := d.members[a.rank]
		d.volume.remove(a.path, a.rank)
		if m.stayOpen[a.path] {
			delete(m.stayOpen, a.path)
			m.stayOpen[to] = true
		}
		switch w := a.write; {
		case !a.isOrdinaryFile():
		case publishes || (w != nil && w.open):
			a.write = d.publish(a, to, e)
			published = append(published, a.write)
		default:
			d.rhythm.noteRemoval(name{a.rank, patternOf(a.path)}, a.path, e.at, backupName.MatchString(path.Base(e.To)))
			if w != nil {
				w.gone = true
				last := &d.trail[len(d.trail)-1]
				last.disturbs = append(last.disturbs, w)
			}
		}
		d.volume.add(to, a.holding)
	}
	slices.SortStableFunc(published, func(a, b *write) int { return a.firstStep - b.firstStep })
	d.placePublished(published, e.Folder)
}

// publishes reports whether a rename puts a new save in place. Otherwise it moves an earlier one out of the way.
func (d *Detector) publishes(e event, all []affected) bool {
	if temporaryName.MatchString(path.Base(e.Path)) {
		return true
	}
	justWritten := slices.ContainsFunc(all, func(a affected) bool {
		return a.write != nil && !a.write.settled && e.at.Sub(a.write.lastActiveAt()) <= burstGap+d.slack
	})
	isBackup := backupName.MatchString(path.Base(e.To)) || patternOf(e.To) == patternOf(e.Path)+".#" || patternOf(e.To) == patternOf(e.Path)
	return justWritten && !isBackup
}

// publish returns the write that a rename completes. A file that was written before the last cut counts as written anew.
func (d *Detector) publish(a affected, to string, e event) *write {
	m := d.members[a.rank]
	w := a.write
	if w == nil || w.settled || w.dropped {
		earlier := w
		w = d.newWrite(event{Event: snapshotmsg.Event{Seq: m.handled + 1}, rank: a.rank, at: e.at}, to)
		if earlier != nil {
			w.size = earlier.size
			w.integrity = earlier.integrity
			// It was cut during a pause, under a name that no finished save has.
			d.rhythm.leaveOut(earlier.name)
		}
	}
	d.unindex(w)
	d.rhythm.unsight(w)
	if w.open {
		delete(m.open, a.path)
		m.open[to] = w
	}
	w.path = to
	w.pattern = patternOf(to)
	if e.Integrity != snapshotmsg.Unchecked {
		w.integrity = e.Integrity
	}
	d.markEnd(w, e)
	return w
}

// placePublished fits in the writes that a rename has given their final names.
func (d *Detector) placePublished(published []*write, asFolder bool) {
	names := map[name]bool{}
	for _, w := range published {
		w.sighting = d.rhythm.sight(w.name, w.path)
	}
	if asFolder {
		d.rhythm.markSave(published)
	}
	// A folder that is put in place holds a save, so the number in which it differs from the last such folder is a step.
	relearned := false
	for _, w := range published {
		if asFolder && !names[w.name] {
			names[w.name] = true
			relearned = d.rhythm.learnSteps(w.name, anyGroup) || relearned
		}
	}
	if relearned {
		d.placeAllAgain()
	}
	for _, w := range published {
		if !relearned && !w.settled && !w.dropped {
			d.place(w)
		}
	}
	if i := slices.IndexFunc(published, func(w *write) bool { return !w.open && d.isLastFile(w.path) }); i >= 0 {
		d.cutIfProven(published[i])
	}
}
