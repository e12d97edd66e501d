package dir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
)

// changeKind is what the kernel has reported of a path.
type changeKind int

const (
	written changeKind = iota
	closed
	touched
	folderMade
	renamed
	removed
)

// change is something that has happened to a path, and has yet to be observed.
type change struct {
	kind changeKind
	// path and to are as they were at the time. The tracker says where the file is now.
	path, to string
	folder   bool
	tracker  *tracker
	// version is the tracker's at the time.
	version int
	// modified says that the file has been written to. found says that it was found by looking, and not through an event.
	modified, created, found bool
	// after and readAt enclose the time of the change.
	after, readAt time.Time
}

// isOverwritten reports whether the file has been written to again.
func (c *change) isOverwritten() bool { return c.tracker.version != c.version }

// isStale reports whether it has been written to again, or has gone.
func (c *change) isStale() bool { return c.tracker.gone || c.isOverwritten() }

// tracker follows a file or folder through the events that have been read, which may be ahead of those that have been observed.
type tracker struct {
	path    string
	gone    bool
	version int
	// changes counts those that refer to it. A watched folder's tracker stays for as long as the folder.
	changes int
	watched bool
}

// events reads inotify. The library fsnotify will not do: it reports neither the closing of a file nor the two ends of a rename as one.
type events struct {
	root      string
	isIgnored func(name string, folder bool) bool
	// file is nil if the node has no inotify instance left. polling is also set if it has run out of watches.
	file    *os.File
	fd      int
	polling bool
	buffer  []byte

	watches  map[int32]*tracker
	trackers *pathtree.Tree[*tracker]
	queue    []*change
	// moves counts the renames and removals that have been read.
	moves      int
	overflowed bool
	lastReadAt time.Time
}

const watchMask = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO |
	unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK

func watch(root string, isIgnored func(string, bool) bool) *events {
	e := &events{root: root, isIgnored: isIgnored, buffer: make([]byte, 64<<10)}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		e.fallBackToPolling(err)
	} else {
		e.file = os.NewFile(uintptr(fd), "inotify")
		e.fd = fd
	}
	e.forgetAll()
	return e
}

func (e *events) fallBackToPolling(cause error) {
	if !e.polling {
		slog.Warn("cannot watch the checkpoint's files, and polls them instead", "error", cause)
	}
	e.polling = true
}

func (e *events) close() {
	if e.file != nil {
		e.file.Close()
	}
	e.polling = true
}

// forgetAll drops what has been read. A scan must follow, which watches the folders again.
func (e *events) forgetAll() {
	e.watches = map[int32]*tracker{}
	e.trackers = pathtree.New[*tracker]()
	e.readRaw()
	e.queue = nil
	e.overflowed = false
	e.watchFolder(&tracker{path: "."})
}

// await returns when there is an event to read, or after a timeout. It needs no lock.
func (e *events) await(timeout time.Duration) {
	if e.file == nil {
		time.Sleep(timeout)
		return
	}
	raw, err := e.file.SyscallConn()
	if err != nil || e.file.SetReadDeadline(time.Now().Add(timeout)) != nil {
		return
	}
	_ = raw.Read(func(fd uintptr) bool { // the only error is the timeout
		waiting, err := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		return waiting > 0 || err != nil
	})
}

// watchFolder has the kernel report the changes in a folder.
func (e *events) watchFolder(t *tracker) {
	if e.polling || t.watched {
		return
	}
	mask := uint32(watchMask)
	if t.path != "." {
		mask |= unix.IN_DONT_FOLLOW
	}
	wd, err := unix.InotifyAddWatch(e.fd, filepath.Join(e.root, t.path), mask)
	switch {
	case err == nil:
		e.watches[int32(wd)] = t
		t.watched = true
	case errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENOMEM):
		e.fallBackToPolling(err)
	}
}

// unwatch undoes a watch that may have been put on another folder of the same name.
func (e *events) unwatch(t *tracker) {
	for wd, watched := range e.watches {
		if watched == t {
			delete(e.watches, wd)
		}
	}
	t.watched = false
}

// rawEvent is one of the kernel's.
type rawEvent struct {
	wd           int32
	mask, cookie uint32
	name         string
}

func (e *events) readRaw() (raw []rawEvent) {
	for !e.polling {
		n, err := unix.Read(e.fd, e.buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			break
		}
		for data := e.buffer[:n]; len(data) >= unix.SizeofInotifyEvent; {
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(data[12:]))
			raw = append(raw, rawEvent{
				wd: int32(binary.NativeEndian.Uint32(data)), mask: binary.NativeEndian.Uint32(data[4:]), cookie: binary.NativeEndian.Uint32(data[8:]),
				name: string(bytes.TrimRight(data[unix.SizeofInotifyEvent:end], "\x00")),
			})
			data = data[end:]
		}
		// A buffer with room left has emptied the queue. Reading on could follow a busy writer for ever.
		if n < len(e.buffer)-unix.SizeofInotifyEvent-unix.NAME_MAX-1 {
			break
		}
	}
	return raw
}

// read adds the kernel's events to the queue, and moves the trackers to match.
func (e *events) read() {
	after := e.lastReadAt
	e.lastReadAt = time.Now()
	raw := e.readRaw()
	if last := len(raw) - 1; last >= 0 && raw[last].mask&unix.IN_MOVED_FROM != 0 {
		// The other end of the rename is about to be queued, unless the file has left the directory.
		time.Sleep(time.Millisecond)
		raw = append(raw, e.readRaw()...)
	}
	var targets map[uint32]*rawEvent
	for i := range raw {
		if raw[i].mask&unix.IN_MOVED_TO != 0 {
			if targets == nil {
				targets = map[uint32]*rawEvent{}
			}
			targets[raw[i].cookie] = &raw[i]
		}
	}
	for i := range raw {
		e.translate(&raw[i], targets, change{after: after, readAt: e.lastReadAt})
	}
}

// pathOf returns the path of an event, or "" if that is of no interest.
func (e *events) pathOf(r *rawEvent) string {
	folder := e.watches[r.wd]
	if folder == nil || folder.gone || r.name == "" {
		return ""
	}
	if name := path.Join(folder.path, r.name); !e.isIgnored(name, r.mask&unix.IN_ISDIR != 0) {
		return name
	}
	return ""
}

func (e *events) translate(r *rawEvent, targets map[uint32]*rawEvent, c change) {
	c.path = e.pathOf(r)
	c.folder = r.mask&unix.IN_ISDIR != 0
	switch {
	case r.mask&unix.IN_Q_OVERFLOW != 0:
		e.overflowed = true
	case r.mask&unix.IN_IGNORED != 0:
		delete(e.watches, r.wd)
	case c.path == "":
	case r.mask&unix.IN_MOVED_FROM != 0 && targets[r.cookie] != nil && e.pathOf(targets[r.cookie]) != "":
		c.kind = renamed
		c.to = e.pathOf(targets[r.cookie])
		targets[r.cookie].name = ""
		e.move(c.path, c.to)
		e.enqueue(c, c.to)
	case r.mask&(unix.IN_MOVED_FROM|unix.IN_DELETE) != 0:
		c.kind = removed
		e.markGone(c.path)
		e.queue = append(e.queue, &c)
	case c.folder && r.mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		c.kind = folderMade
		e.enqueue(c, c.path)
	case r.mask&unix.IN_MOVED_TO != 0:
		c.kind = closed
		c.found = true
		e.markGone(c.path)
		e.enqueue(c, c.path)
	case r.mask&unix.IN_ATTRIB != 0:
		c.kind = touched
		e.enqueue(c, c.path)
	default:
		e.enqueueWrite(c, r.mask)
	}
}

// enqueueWrite merges an event into the last change, if that is of the same write.
func (e *events) enqueueWrite(c change, mask uint32) {
	c.kind = written
	c.modified = mask&unix.IN_MODIFY != 0
	c.created = mask&unix.IN_CREATE != 0
	if mask&unix.IN_CLOSE_WRITE != 0 {
		c.kind = closed
	}
	if last := len(e.queue) - 1; last >= 0 && e.queue[last].kind == written && e.queue[last].path == c.path && !c.created {
		e.queue[last].kind = c.kind
		e.queue[last].modified = e.queue[last].modified || c.modified
		return
	}
	if t, _ := e.trackers.Get(c.path); t != nil && c.kind == written {
		t.version++
	}
	e.enqueue(c, c.path)
}

// track gives a change the tracker of the path at which its file is now.
func (e *events) track(c change, now string) *change {
	t, _ := e.trackers.Get(now)
	if t == nil {
		t = &tracker{path: now}
		e.trackers.Set(now, t)
	}
	t.changes++
	c.tracker = t
	c.version = t.version
	return &c
}

func (e *events) enqueue(c change, now string) { e.queue = append(e.queue, e.track(c, now)) }

// finish forgets a tracker that no change needs.
func (e *events) finish(c *change) {
	if t := c.tracker; t != nil {
		t.changes--
		if t.changes == 0 && !t.watched && !t.gone {
			e.trackers.Delete(t.path)
		}
	}
}

// hasPendingChange reports whether an event that is yet to be observed tells of a path.
func (e *events) hasPendingChange(name string) bool {
	t, _ := e.trackers.Get(name)
	return t != nil && t.changes > 0
}

func (e *events) markGone(name string) {
	e.moves++
	for _, inner := range e.trackers.Within(name) {
		e.trackers.Values()[inner].gone = true
		e.trackers.Delete(inner)
	}
}

func (e *events) move(from, to string) {
	e.markGone(to)
	for _, inner := range e.trackers.Within(from) {
		t := e.trackers.Values()[inner]
		e.trackers.Delete(inner)
		t.path = pathtree.Moved(inner, from, to)
		e.trackers.Set(t.path, t)
	}
}
