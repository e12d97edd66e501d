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

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
)

// events reads inotify. The library fsnotify will not do: it reports neither the closing of a file nor the two ends of a rename as one.
type events struct {
	root      string
	isIgnored func(name string, folder bool) bool
	// file is nil if the node has no inotify instance left. polling is also set if it has run out of watches.
	file    *os.File
	fd      int
	polling bool
	// hasReported says that it has been seen to work.
	hasReported bool
	buffer      []byte

	// folders has the path of each folder that is watched.
	folders map[int32]string
	// restored has, by inode, the watches that report the first read of a restored file. readWatches keeps those that have been removed too.
	restored    map[uint64]int32
	readWatches map[int32]bool
	reading     commit.Reading
}

const watchMask = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO |
	unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK

func watch(root string, isIgnored func(string, bool) bool) *events {
	e := &events{root: root, fd: -1, isIgnored: isIgnored, buffer: make([]byte, 64<<10), folders: map[int32]string{}}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		e.fallBackToPolling(err)
	} else {
		e.file = os.NewFile(uintptr(fd), "inotify")
		e.fd = fd
	}
	return e
}

func (e *events) fallBackToPolling(cause error) {
	if !e.polling {
		slog.Warn("cannot watch the checkpoint's files, and polls them instead", "error", cause)
	}
	e.polling = true
	e.reading = commit.MayHaveRead
}

// expectNews is for a scan that has found new files. Under gVisor, inotify starts and then reports nothing of other containers.
func (e *events) expectNews() {
	if e.hasReported || e.polling {
		return
	}
	if waiting, _ := unix.IoctlGetInt(e.fd, unix.TIOCINQ); waiting == 0 {
		e.fallBackToPolling(errors.New("inotify has reported no new file"))
	}
}

// close forgets the descriptor, whose number the next file to be opened will have.
func (e *events) close() {
	if e.file != nil {
		e.file.Close()
	}
	e.file = nil
	e.fd = -1
	e.polling = true
}

// await returns when there is an event to read, or after a timeout. It needs no lock in the goroutine that calls close.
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
func (e *events) watchFolder(name string) {
	if e.polling {
		return
	}
	mask := uint32(watchMask)
	if name != "." {
		mask |= unix.IN_DONT_FOLLOW
	}
	wd, err := unix.InotifyAddWatch(e.fd, filepath.Join(e.root, name), mask)
	switch {
	case err == nil:
		e.folders[int32(wd)] = name
	case errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENOMEM):
		e.fallBackToPolling(err)
	}
}

// watchReads has the kernel report the first read of any of some files, by path, in place of earlier ones.
func (e *events) watchReads(files map[string]track.Stamp) {
	for inode := range e.restored {
		e.ignoreReadsOf(inode)
	}
	// The events so far may have been the sidecar's own.
	e.hasReported = false
	e.restored = map[uint64]int32{}
	e.readWatches = map[int32]bool{}
	e.reading = commit.NothingToRead
	for name, stamp := range files {
		const mask = unix.IN_ACCESS | unix.IN_CLOSE_NOWRITE | unix.IN_ONESHOT | unix.IN_DONT_FOLLOW
		wd, err := unix.InotifyAddWatch(e.fd, filepath.Join(e.root, name), mask)
		if err != nil || e.polling {
			e.reading = commit.MayHaveRead
			return
		}
		e.restored[stamp.Inode] = int32(wd)
		e.readWatches[int32(wd)] = true
		e.reading = commit.HasNotRead
	}
}

// ignoreReadsOf is for a file that the sidecar is about to read itself.
func (e *events) ignoreReadsOf(inode uint64) {
	if wd, isWatched := e.restored[inode]; isWatched && !e.polling {
		_, _ = unix.InotifyRmWatch(e.fd, uint32(wd)) // it has gone if it has reported a read
		delete(e.restored, inode)
	}
}

// rawEvent is one of the kernel's.
type rawEvent struct {
	wd           int32
	mask, cookie uint32
	name         string
}

func (e *events) readRaw() (raw []rawEvent) {
	for e.file != nil {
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

// read returns the events so far, and reports false if the kernel has dropped some.
func (e *events) read() (all []track.Event, complete bool) {
	raw := e.readRaw()
	if last := len(raw) - 1; last >= 0 && raw[last].mask&unix.IN_MOVED_FROM != 0 {
		// The other end of the rename is about to be queued, unless the file has left the directory.
		time.Sleep(time.Millisecond)
		raw = append(raw, e.readRaw()...)
	}
	targets := map[uint32]*rawEvent{}
	for i := range raw {
		if raw[i].mask&unix.IN_MOVED_TO != 0 {
			targets[raw[i].cookie] = &raw[i]
		}
	}
	complete = true
	for i := range raw {
		switch r := &raw[i]; {
		case r.mask&unix.IN_Q_OVERFLOW != 0:
			complete = false
			e.hasReported = true
			e.reading = commit.MayHaveRead
		case r.mask&unix.IN_IGNORED != 0:
			delete(e.folders, r.wd)
		case e.readWatches[r.wd]:
			e.reading = commit.MayHaveRead
		case e.pathOf(r) != "":
			e.hasReported = true
			all = append(all, e.translate(r, targets[r.cookie]))
		}
	}
	return all, complete
}

// pathOf returns the path of an event, or "" if that is of no interest.
func (e *events) pathOf(r *rawEvent) string {
	folder, isWatched := e.folders[r.wd]
	if name := path.Join(folder, r.name); isWatched && r.name != "" && !e.isIgnored(name, r.mask&unix.IN_ISDIR != 0) {
		return name
	}
	return ""
}

// translate takes an event, and for the start of a rename its other end or nil.
func (e *events) translate(r, target *rawEvent) track.Event {
	event := track.Event{Path: e.pathOf(r), Folder: r.mask&unix.IN_ISDIR != 0}
	switch {
	case r.mask&unix.IN_MOVED_FROM != 0:
		event.Kind = track.Removed
		if target != nil && e.pathOf(target) != "" {
			event.Kind = track.Renamed
			event.To = e.pathOf(target)
			target.name = ""
		}
		if event.Folder {
			e.moveFolders(event.Path, event.To)
		}
	case r.mask&unix.IN_DELETE != 0:
		event.Kind = track.Removed
	case r.mask&unix.IN_MODIFY != 0:
		event.Kind = track.Modified
	case r.mask&unix.IN_CLOSE_WRITE != 0:
		event.Kind = track.Closed
	case r.mask&unix.IN_ATTRIB != 0:
		event.Kind = track.Touched
	}
	return event
}

// moveFolders follows a rename. to is empty for a folder that has left the directory.
func (e *events) moveFolders(from, to string) {
	for wd, name := range e.folders {
		if pathtree.IsWithin(name, from) && to == "" {
			delete(e.folders, wd)
		} else if pathtree.IsWithin(name, from) {
			e.folders[wd] = pathtree.Moved(name, from, to)
		}
	}
}
