// Package poll shows a tracker a folder on a volume that several nodes write to. docs/design/checkpoints.md has the design.
//
// No kernel reports another node's writes, or knows of its open files. So a Poller compares one scan with the last and makes up the events,
// and the members say which files their programs have open. The package does no I/O of its own.
package poll

import (
	"io/fs"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	// scanShare is how much longer than a scan the pause after it is, which bounds the load on the file system's servers.
	scanShare = 20
	// longestPause keeps the saves in a very large folder from going unseen.
	longestPause = time.Minute
	// maxCopies files of up to smallFile bytes are copied when they are listed. Pointers and indexes are that small, and are soon written again.
	smallFile, maxCopies = 64 << 10, 1024
)

// Writing says which files the members' programs have open for writing. They have all looked since the last glance.
type Writing struct {
	Paths []string
	// Ended says that no program is left.
	Ended bool
}

// Settings are a poller's.
type Settings struct {
	// Rest is the tracker's. Saves that are further apart than that are never missed.
	Rest time.Duration
	// Offset turns the volume's times into the kernel's.
	Offset time.Duration
	// Memory bounds a scan.
	Memory protocol.MemoryLimit
}

// Poller is the track.Kernel of a shared volume. Its methods must not be called at the same time.
type Poller struct {
	Settings
	// volume may list stale stamps. Only a file that is opened shows its own.
	volume track.Kernel

	// shown is what the tracker knows, and glimpsed what the last glance has found, if that differed.
	shown    *pathtree.Tree[*sighting]
	glimpsed map[string]version
	// lookedAt is when the last scan began of which the tracker knows all.
	lookedAt time.Time
	pace     Pace
	// hasFineTimes says that some file's time has had a fraction of a second. One that has none is then exact too.
	hasFineTimes bool
	// failure is why the last scan has come to nothing.
	failure error

	events []track.Event
	// missed says that a file may have been written more than once between two scans.
	missed bool
	copies map[track.Handle]bool
}

var _ track.Kernel = (*Poller)(nil)

// New returns a poller that shows the folder as it is, with every file closed.
func New(volume track.Kernel, settings Settings) *Poller {
	p := &Poller{Settings: settings, volume: volume, shown: pathtree.New[*sighting](), copies: map[track.Handle]bool{}}
	p.Reset()
	return p
}

// Reset is for a folder that the sidecar itself has changed, while no program ran.
func (p *Poller) Reset() {
	p.Look(&Writing{Ended: true})
	p.events = nil
	p.missed = false
}

// Sync is a Look if the members have been asked what they write, and else a glance.
func (p *Poller) Sync(urgent bool, writing *Writing) {
	if writing != nil {
		p.Look(writing)
	} else {
		p.glance(urgent)
	}
}

// glance scans the folder, if that is due or urgent, and shows the tracker nothing yet.
func (p *Poller) glance(urgent bool) {
	began := p.Now()
	if !urgent && began.Before(p.pace.Next) {
		return
	}
	found := p.scan()
	p.pace.Note(began, p.Now(), scanShare, 0, longestPause)
	p.glimpsed = nil
	if found != nil && p.differsOrIsOpen(found) {
		p.glimpsed = found
	} else if found != nil {
		p.lookedAt = began
	}
}

// AwaitsWriters reports whether the last glance has found files of which only the members can tell whether they are open.
func (p *Poller) AwaitsWriters() bool { return p.glimpsed != nil }

// Look scans the folder, and shows the tracker the changes. A file counts as open unless it has held still while the members were asked,
// and none has named it. writing is nil if they have not been asked.
func (p *Poller) Look(writing *Writing) {
	began := p.Now()
	found := p.scan()
	if found == nil {
		return
	}
	p.show(found, p.writersBy(writing), began)
	p.glimpsed = nil
	p.lookedAt = began
}

// Unseen returns for how long the folder may have been changing without the tracker's knowledge.
func (p *Poller) Unseen() time.Duration { return p.Now().Sub(p.lookedAt) }

// Err returns why the folder cannot be scanned.
func (p *Poller) Err() error { return p.failure }

// Now implements track.Kernel.
func (p *Poller) Now() time.Time { return p.volume.Now() }

// Events implements track.Kernel.
func (p *Poller) Events() (events []track.Event, complete bool) {
	events, complete = p.events, !p.missed
	p.events, p.missed = nil, false
	return events, complete
}

// Stat implements track.Kernel.
func (p *Poller) Stat(name string) (track.Stamp, error) {
	if s, isThere := p.shown.Get(name); isThere {
		return s.stamp(), nil
	}
	return track.Stamp{}, fs.ErrNotExist
}

// List implements track.Kernel.
func (p *Poller) List(folder string, visit func(string, track.Stamp)) error {
	for _, name := range p.shown.Children(folder) {
		visit(name, p.shown.Values()[name].stamp())
	}
	return nil
}

// Readlink implements track.Kernel.
func (p *Poller) Readlink(name string) (string, error) { return p.volume.Readlink(name) }

// Probe implements track.Kernel.
func (p *Poller) Probe(name string, look func(track.Probe)) error {
	s, isThere := p.shown.Get(name)
	if !isThere {
		return fs.ErrNotExist
	}
	return p.volume.Probe(name, func(probe track.Probe) {
		if now := withoutChangeTime(probe.Stamp); !now.SameBytes(s.Stamp) {
			*s = p.sight(version{Stamp: now, fingerprint: track.FingerprintOf(probe.Content, now.Size)}, track.PossibleWriters)
		}
		probe.Stamp = s.stamp()
		probe.Writers = s.writers
		look(probe)
	})
}

// Hold implements track.Kernel. No writer on another node can be held back, so most files are read where they are.
func (p *Poller) Hold(name string, stamp track.Stamp, how track.Holding) (track.Handle, error) {
	if how == track.Closely && (stamp.Size > smallFile || len(p.copies) >= maxCopies) {
		return track.InPlace, nil
	}
	handle, err := p.volume.Hold(name, stamp, how)
	if err == nil {
		p.copies[handle] = true
	}
	return handle, err
}

// Free implements track.Kernel.
func (p *Poller) Free(handles []track.Handle) {
	for _, handle := range handles {
		delete(p.copies, handle)
	}
	p.volume.Free(handles)
}
