package dir

import (
	"path"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
)

// scanPace spaces the scans by their cost.
type scanPace struct {
	next, lastBegan time.Time
	// costs are those of the last few. A scan that waits for a busy node seems dearer than it is, so the cheapest counts.
	costs [4]time.Duration
	count int
}

func (p *scanPace) note(began time.Time, polling bool) {
	// With events, a scan only finds what is written through a mapping.
	const shortest, shortestPolling, longest, share, sharePolling = 5 * time.Second, 200 * time.Millisecond, time.Minute, 1000, 50
	p.lastBegan = began
	p.costs[p.count%len(p.costs)] = time.Since(began)
	p.count++
	cost := slices.Min(p.costs[:min(p.count, len(p.costs))])
	pause := max(cost*share, shortest)
	if polling {
		pause = max(cost*sharePolling, shortestPolling)
	}
	p.next = time.Now().Add(min(pause, longest))
}

// walk returns the stamps of all that is not ignored. It calls enter before it lists a folder, and stops past a limit.
func (d *Directory) walk(limit int, enter func(folder string, stamp journal.Stamp)) (found map[string]journal.Stamp, err error) {
	found = make(map[string]journal.Stamp, len(d.known.Values()))
	for ahead := []string{"."}; len(ahead) > 0 && len(found) <= limit; ahead = ahead[1:] {
		_, children, failure := d.list(ahead[0])
		if failure != nil && !isAbsent(failure) {
			err = failure
		}
		for base, stamp := range children {
			name := path.Join(ahead[0], base)
			found[name] = stamp
			if stamp.IsFolder() {
				enter(name, stamp)
				ahead = append(ahead, name)
			}
		}
	}
	return found, err
}

// scan compares all files with what is known of them, and queues a change for each difference.
func (d *Directory) scan() {
	e := d.events
	if len(e.queue) > 0 {
		return
	}
	began := time.Now()
	moves := e.moves
	maxKnown := d.options.Memory.Entries()
	found, err := d.walk(maxKnown, func(folder string, _ journal.Stamp) {
		c := e.track(change{}, folder)
		e.watchFolder(c.tracker)
		e.finish(c)
	})
	e.read()
	d.scans.note(began, e.polling)
	// The paths that were found may be out of date by now. Events are coming, and the next scan will do.
	if e.moves != moves {
		return
	}
	d.failure = err
	d.incomplete = len(found) > maxKnown
	for _, name := range d.known.Within(".") {
		if _, there := found[name]; !there && err == nil && len(found) <= maxKnown && !e.hasPendingChange(name) {
			d.observeRemoval(name, began)
		}
	}
	for name, stamp := range found {
		known, _ := d.known.Get(name)
		switch {
		case known != nil && stamp.IsFolder() && known.stamp.Inode == stamp.Inode:
			d.changedFolders[name] = true
			delete(found, name)
		case e.hasPendingChange(name) || (known != nil && known.stamp == stamp && (!known.open || !e.polling)):
			delete(found, name)
		}
	}
	for _, name := range oldestFirst(found) {
		// What a new folder holds is found with it.
		if _, parentIsNew := found[path.Dir(name)]; parentIsNew {
			continue
		}
		c := foundChange(name, found[name], time.Time{})
		if known, _ := d.known.Get(name); known != nil && onlyMetadataDiffers(known, found[name]) {
			c.kind = touched
			c.modified = false
		}
		e.enqueue(c, name)
	}
}

func onlyMetadataDiffers(known *knownFile, stamp journal.Stamp) bool {
	return !known.open && known.stamp.Inode == stamp.Inode && known.stamp.Size == stamp.Size && known.stamp.Modified == stamp.Modified && known.stamp.Mode != stamp.Mode
}
