package simulation

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/track"
)

// This file is the kernel that the real tracker asks.

// hardware is what bytes cost. The zero value makes them free.
type hardware struct {
	// Each byte of a content stands for Weight bytes. The rates are in bytes a second.
	Weight, CopyRate, LinkRate int64
	// Room is what a disk has left for copies.
	Room int64
}

func (h hardware) timeFor(bytes, rate int64) time.Duration {
	return time.Duration(float64(bytes*h.Weight) / float64(max(rate, 1)) * float64(time.Second))
}

// heldBytes is a version of a file. leased is the file itself, until the bytes have been copied.
type heldBytes struct {
	content         string
	leased          *file
	copied, secured bool
}

func (d *disk) Now() time.Time { return d.world.now.Add(d.pod.clock) }

func (d *disk) isWatched(folder string) bool {
	f, _ := d.files.Get(folder)
	return d.tracker != nil && d.poller == nil && (folder == "." || (f != nil && f.watched))
}

// report queues an event, unless its folder is too new to be watched. The sidecar wakes up for it a little later, and now and then much later.
func (d *disk) report(e track.Event) {
	if !d.isWatched(path.Dir(e.Path)) {
		return
	}
	d.events = append(d.events, e)
	if len(d.events) > 1 {
		return
	}
	delay := d.world.upTo(10 * time.Millisecond)
	if d.world.busyNodes && d.world.oneIn(10) {
		delay = d.world.upTo(300 * time.Millisecond)
	}
	d.world.in(&d.pod.sidecar.process, delay, func() {
		if !d.hung {
			d.tracker.CatchUp(false)
		}
	})
}

func (d *disk) Events() (events []track.Event, complete bool) {
	events, d.events = d.events, nil
	return events, true
}

func (d *disk) Stat(name string) (track.Stamp, error) {
	if f, there := d.files.Get(name); there {
		return f.stamp, nil
	}
	return track.Stamp{}, fs.ErrNotExist
}

func (*disk) Readlink(string) (string, error) { return "", fs.ErrNotExist }

func (d *disk) List(folder string, visit func(string, track.Stamp)) error {
	if f, there := d.files.Get(folder); there {
		f.watched = true
	}
	for name, f := range d.files.Values() {
		if path.Dir(name) == folder {
			visit(name, f.stamp)
		}
	}
	return nil
}

func (d *disk) Probe(name string, look func(track.Probe)) error {
	f, _ := d.files.Get(name)
	if f == nil || f.stamp.IsFolder() {
		return fs.ErrNotExist
	}
	writers := track.NoWriters
	if f.writer != nil {
		writers = track.SomeWriters
	}
	look(track.Probe{Stamp: f.stamp, Content: strings.NewReader(f.content), Writers: writers})
	return nil
}

func (d *disk) Hold(name string, stamp track.Stamp, how track.Holding) (track.Handle, error) {
	f, _ := d.files.Get(name)
	if f == nil || !f.stamp.SameBytes(stamp) || (how == track.Closely && f.writer != nil) {
		return 0, track.ErrChanged
	}
	held := &heldBytes{content: f.content}
	if how == track.Closely {
		held.leased = f
	}
	d.lastHandle++
	d.held[d.lastHandle] = held
	return d.lastHandle, nil
}

func (d *disk) Free(handles []track.Handle) {
	for _, handle := range handles {
		delete(d.held, handle)
	}
}

// free gives held bytes up, through whatever has held them.
func (d *disk) free(handles []track.Handle) {
	if d.poller != nil {
		d.poller.Free(handles)
	} else {
		d.Free(handles)
	}
}

func (d *disk) secure(handles []track.Handle) {
	for _, handle := range handles {
		if held := d.held[handle]; held != nil {
			held.secured = true
		}
	}
}

// breakLeases holds a writer back while the bytes that it would destroy are copied, as package dir does. It loses those that cannot be.
func (d *disk) breakLeases(f *file) {
	h := d.world.hardware
	for _, handle := range slices.Sorted(maps.Keys(d.held)) {
		held := d.held[handle]
		if held.leased != f {
			continue
		}
		patience := 2 * time.Second
		if held.secured {
			patience = 30 * time.Second
		}
		takes := h.timeFor(int64(len(held.content)), h.CopyRate)
		held.leased, held.copied = nil, true
		hasRoom := d.copiedBytes()*h.Weight <= h.Room
		if hasRoom {
			d.heldBack += min(takes, patience)
		}
		if !hasRoom || takes > patience {
			delete(d.held, handle)
			d.lost = append(d.lost, handle)
			d.world.unsecured++
		}
	}
}

func (d *disk) copiedBytes() (bytes int64) {
	for _, held := range d.held {
		if held.copied {
			bytes += int64(len(held.content))
		}
	}
	return bytes
}
