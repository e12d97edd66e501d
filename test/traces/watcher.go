package main

import (
	"context"
	"maps"
	"path"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
)

// watcher turns one rank's file events into lines.
type watcher struct {
	kernel track.Kernel
	rank   int
	add    func(event)
	files  *pathtree.Tree[*seen]
	// pending has the events that have been read. A file is looked at where the renames among them have put it.
	pending []track.Event
}

// seen is a file or folder as it was last looked at.
type seen struct {
	size        int64
	fingerprint track.Fingerprint
	open        bool
}

func newWatcher(kernel track.Kernel, rank int, add func(event)) *watcher {
	w := &watcher{kernel: kernel, rank: rank, add: add, files: pathtree.New[*seen]()}
	w.list(".")
	return w
}

func (w *watcher) emit(e event) {
	e.at, e.rank = time.Now(), w.rank
	w.add(e)
}

func (w *watcher) run(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		for w.pending, _ = w.kernel.Events(); len(w.pending) > 0; {
			e := w.pending[0]
			w.pending = w.pending[1:]
			w.handle(e)
		}
		for _, name := range w.files.Within(".") {
			if w.files.Values()[name].open {
				w.look(name, "mapped")
			}
		}
	}
}

func (w *watcher) handle(e track.Event) {
	switch {
	case e.Kind == track.Renamed:
		w.emit(event{kind: "renamed", path: e.Path, to: e.To})
		for _, name := range w.files.Within(e.Path) {
			w.files.Set(pathtree.Moved(name, e.Path, e.To), w.files.Values()[name])
			w.files.Delete(name)
		}
	case e.Kind == track.Removed:
		w.emit(event{kind: "removed", path: e.Path})
		w.files.Delete(e.Path)
	case e.Kind == track.Created && e.Folder:
		w.addFolder(e.Path)
	case e.Kind == track.Modified:
		w.look(e.Path, "written")
	case e.Kind == track.Closed:
		w.look(e.Path, "closed")
	}
}

func (w *watcher) whereNow(name string) string {
	for _, e := range w.pending {
		if e.Kind == track.Renamed && pathtree.IsWithin(name, e.Path) {
			name = pathtree.Moved(name, e.Path, e.To)
		}
	}
	return name
}

func (w *watcher) addFolder(name string) {
	if _, isKnown := w.files.Get(name); !isKnown {
		w.files.Set(name, &seen{})
		w.emit(event{kind: "folder", path: name})
	}
	w.list(name)
}

// list watches a folder, and finds what was put into it before that.
func (w *watcher) list(folder string) {
	children := map[string]track.Stamp{}
	note := func(name string, stamp track.Stamp) { children[path.Base(name)] = stamp }
	_ = w.kernel.List(w.whereNow(folder), note) // one that has gone holds nothing
	for _, base := range slices.Sorted(maps.Keys(children)) {
		if name := path.Join(folder, base); children[base].IsFolder() {
			w.addFolder(name)
		} else if w.files.Values()[name] == nil {
			w.look(name, "found")
		}
	}
}

// look adds a line of some kind. For a file that is only found or may be mapped, it asks the file what has happened.
func (w *watcher) look(name, kind string) {
	before := w.files.Values()[name]
	e := event{kind: kind, path: name}
	now := &seen{}
	_ = w.kernel.Probe(w.whereNow(name), func(p track.Probe) { // a file that has gone has no traits
		*now = seen{size: p.Stamp.Size, fingerprint: track.FingerprintOf(p.Content, p.Stamp.Size), open: p.Writers == track.SomeWriters}
		e.size = now.size
		e.traits = traitsOf(w.whereNow(name), p, before)
	})
	isAsBefore := before != nil && before.size == now.size && before.fingerprint == now.fingerprint
	switch {
	case kind == "mapped" && (isAsBefore || before.size != now.size || !now.open):
		return
	case kind == "written" && isAsBefore && before.open:
		return
	case kind == "found" && now.open:
		e.kind = "written"
	case kind == "found":
		e.kind = "closed"
	}
	now.open = e.kind != "closed"
	w.files.Set(name, now)
	w.emit(e)
}

func traitsOf(name string, p track.Probe, before *seen) (traits []string) {
	head := make([]byte, min(p.Stamp.Size, format.HeadSize))
	_, _ = p.Content.ReadAt(head, 0) // it may have been cut since
	grew := before != nil && before.size > 0 && p.Stamp.Size > before.size && track.FingerprintOf(p.Content, before.size) == before.fingerprint
	for trait, applies := range map[string]bool{
		"appended": grew && !before.open, "text": format.IsText(head), "database": format.IsDatabase(name, head),
		"whole": format.Check(name, p.Content, p.Stamp.Size) == format.Whole,
	} {
		if applies {
			traits = append(traits, trait)
		}
	}
	slices.Sort(traits)
	return traits
}
