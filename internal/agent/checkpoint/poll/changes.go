package poll

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// writersOf says whether a file that has some version now is open.
type writersOf func(name string, v version) track.Writers

func (p *Poller) writersBy(writing *Writing) writersOf {
	open := map[string]bool{}
	for _, name := range cmp.Or(writing, &Writing{}).Paths {
		open[name] = true
	}
	return func(name string, v version) track.Writers {
		before, wasThere := p.glimpsed[name]
		hasHeldStill := wasThere && before.sameBytes(v)
		shown, _ := p.shown.Get(name)
		// Otherwise its writer may have rewritten and closed it since it was named.
		isChangedInPlace := wasThere && before.Size == v.Size && shown != nil && !shown.sameBytes(before)
		switch {
		case open[name] && isChangedInPlace:
			return track.SomeWriters
		case v.Kind() != checkpoint.File, writing != nil && !open[name] && (writing.Ended || hasHeldStill):
			return track.NoWriters
		}
		return track.PossibleWriters
	}
}

// show makes the events that lead from what the tracker knows to what a scan has found.
func (p *Poller) show(found map[string]version, writers writersOf, began time.Time) {
	isLongSince := !p.lookedAt.IsZero() && began.Sub(p.lookedAt) > p.Rest
	p.showRenames(found)
	for _, name := range slices.Backward(p.shown.Within(".")) {
		s := p.shown.Values()[name]
		v, isThere := found[name]
		isReplaced := s.Kind() == checkpoint.File && !s.sameBytes(v) && v.Size <= s.Size
		p.missed = p.missed || (isLongSince && isReplaced)
		if !isThere || v.Kind() != s.Kind() {
			p.shown.Delete(name)
			p.report(track.Removed, name)
		}
	}
	var changed []string
	for name, v := range found {
		if s, _ := p.shown.Get(name); s == nil || s.isOpen() || s.version != v {
			changed = append(changed, name)
		}
	}
	slices.Sort(changed)
	for _, name := range changed {
		p.showVersion(name, found[name], writers(name, found[name]))
	}
}

func (p *Poller) showVersion(name string, v version, writers track.Writers) {
	mayBeOpen := writers != track.NoWriters
	s, _ := p.shown.Get(name)
	if s == nil || !s.sameBytes(v) {
		p.shown.Set(name, new(p.sight(v, writers)))
		p.report(track.Created, name)
		p.report(track.Modified, name)
		if !mayBeOpen {
			p.report(track.Closed, name)
		}
		return
	}
	if s.version != v {
		s.version = v
		p.report(track.Touched, name)
	}
	if s.isOpen() && !mayBeOpen {
		s.writers = track.NoWriters
		p.report(track.Closed, name)
	}
}

func (p *Poller) report(kind track.EventKind, name string) {
	p.events = append(p.events, track.Event{Kind: kind, Path: name})
}

// showRenames finds the files that have another path now. A folder's rename is that of its files, since its inode may as well be a new folder's.
func (p *Poller) showRenames(found map[string]version) {
	left := map[uint64]string{}
	for name, s := range p.shown.Values() {
		if s.Kind() == checkpoint.File && found[name].Inode != s.Inode {
			left[s.Inode] = max(left[s.Inode], name)
		}
	}
	sources := map[string]string{}
	for name, v := range found {
		from, hasLeft := left[v.Inode]
		present, _ := p.shown.Get(name)
		isNew := present == nil || (present.Inode != v.Inode && present.Kind() == checkpoint.File)
		if hasLeft && isNew && p.shown.Values()[from].sameBytes(v) {
			sources[name] = from
		}
	}
	for _, to := range slices.Sorted(maps.Keys(sources)) {
		// An earlier rename of these may have taken its place.
		if s, _ := p.shown.Get(sources[to]); s != nil && s.sameBytes(found[to]) {
			s.at = max(s.at, p.lookedAt.UnixNano())
			p.shown.Delete(sources[to])
			p.shown.Set(to, s)
			p.events = append(p.events, track.Event{Kind: track.Renamed, Path: sources[to], To: to})
		}
	}
}
