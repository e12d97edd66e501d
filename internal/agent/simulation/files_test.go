package simulation

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/saving"
)

// This file is what a program does to its disk.

type file struct {
	content string
	stamp   track.Stamp
	// writer is the disk through which it is open, or nil. flushed is what other nodes see meanwhile, unless they see each write.
	writer  *disk
	flushed *file
	// watched says that the kernel reports the changes in a folder.
	watched bool
}

// kernelTick is the step of the clock with which files are stamped.
const kernelTick = 4 * time.Millisecond

func (d *disk) restamp(f *file) {
	now := d.Now().Truncate(kernelTick).UnixNano()
	if d.world.checkpoint.Volume == protocol.SharedVolume {
		now = d.world.now.Truncate(cmp.Or(d.world.volumeTick, kernelTick)).UnixNano()
	}
	f.stamp.Size, f.stamp.Modified, f.stamp.Changed = int64(len(f.content)), now, now
}

func (d *disk) create(name string, mode uint32) *file {
	if parent := path.Dir(name); parent != "." {
		d.makeFolder(parent)
	}
	d.inodes++
	f := &file{stamp: track.Stamp{Mode: mode, Inode: d.inodes}}
	d.restamp(f)
	d.files.Set(name, f)
	d.report(track.Event{Kind: track.Created, Path: name, Folder: f.stamp.IsFolder()})
	return f
}

// apply takes an action, and returns how long the sidecar has held the program back for it.
func (d *disk) apply(a saving.Action) time.Duration {
	before := d.heldBack
	switch a.Kind {
	case saving.Open, saving.Continue, saving.Finish, saving.Write, saving.Append:
		d.write(a.Path, a.Content, a.Kind != saving.Open && a.Kind != saving.Write, a.Kind == saving.Open || a.Kind == saving.Continue)
	case saving.Patch, saving.Map:
		d.patch(a.Path, a.Content, a.Kind == saving.Map)
	case saving.MakeFolder:
		d.makeFolder(a.Path)
	case saving.Rename:
		d.rename(a.Path, a.To)
	case saving.Remove:
		d.removeAll(a.Path)
	}
	return d.heldBack - before
}

func (d *disk) makeFolder(name string) {
	if _, there := d.files.Get(name); !there {
		d.create(name, track.TypeFolder|0o755)
	}
}

func (d *disk) openToWrite(name string) *file {
	f, _ := d.files.Get(name)
	if f == nil {
		f = d.create(name, track.TypeFile|0o644)
	}
	d.breakLeases(f)
	if f.writer == nil && d.world.flushesOnClose {
		f.flushed = &file{content: f.content, stamp: f.stamp}
	}
	f.writer = d
	return f
}

// write replaces a file's content, or appends to it. It leaves the file open, or closes it.
func (d *disk) write(name, content string, appending, leaveOpen bool) {
	f := d.openToWrite(name)
	if !appending {
		f.content = ""
		d.restamp(f)
		// The server hears of a truncation at once.
		if f.flushed != nil {
			f.flushed = &file{stamp: f.stamp}
		}
	}
	if !appending || content != "" {
		f.content += content
		d.restamp(f)
		d.report(track.Event{Kind: track.Modified, Path: name})
	}
	if !leaveOpen {
		d.close(name, f)
	}
}

// patch changes a file in place, and leaves it open.
func (d *disk) patch(name, content string, mapped bool) {
	f := d.openToWrite(name)
	grows := len(content) != len(f.content)
	f.content = content
	d.restamp(f)
	if !mapped || grows {
		d.report(track.Event{Kind: track.Modified, Path: name})
	}
}

func (d *disk) close(name string, f *file) {
	f.writer, f.flushed = nil, nil
	d.report(track.Event{Kind: track.Closed, Path: name})
}

// closeAll is what a process's end does.
func (d *disk) closeAll() {
	for _, name := range d.files.Within(".") {
		if f := d.files.Values()[name]; f.writer == d {
			d.close(name, f)
		}
	}
}

func (d *disk) rename(from, to string) {
	f, there := d.files.Get(from)
	if !there {
		return
	}
	for _, name := range d.files.Within(from) {
		d.files.Set(pathtree.Moved(name, from, to), d.files.Values()[name])
		d.files.Delete(name)
	}
	f.stamp.Changed = d.Now().Truncate(kernelTick).UnixNano()
	switch event := (track.Event{Kind: track.Renamed, Path: from, To: to, Folder: f.stamp.IsFolder()}); {
	case !d.isWatched(path.Dir(to)):
		d.report(track.Event{Kind: track.Removed, Path: from, Folder: event.Folder})
	case !d.isWatched(path.Dir(from)):
		d.report(track.Event{Kind: track.Created, Path: to, Folder: event.Folder})
	default:
		d.report(event)
	}
}

func (d *disk) removeAll(name string) {
	for _, inner := range slices.Backward(d.files.Within(name)) {
		f := d.files.Values()[inner]
		d.files.Delete(inner)
		d.report(track.Event{Kind: track.Removed, Path: inner, Folder: f.stamp.IsFolder()})
	}
}

// read is a program's loading of the files that it finds.
func (d *disk) read() saving.Volume {
	d.hasBeenRead = true
	found := d.contents()
	if d.world.hasUsersFiles {
		maps.DeleteFunc(found, func(name, _ string) bool { return usersFiles[name] != "" })
	}
	return found
}

// contents returns the files, without the folders.
func (d *disk) contents() saving.Volume {
	contents := saving.Volume{}
	for name, f := range d.files.Values() {
		if !f.stamp.IsFolder() {
			contents[name] = f.content
		}
	}
	return contents
}

// String lists each file as name=content, and each empty folder as name/.
func (d *disk) String() string {
	var all []string
	for _, name := range d.files.Within(".") {
		if f := d.files.Values()[name]; !f.stamp.IsFolder() {
			all = append(all, name+"="+f.content)
		} else if !d.files.HasChildren(name) {
			all = append(all, name+"/")
		}
	}
	return strings.Join(all, " ")
}
