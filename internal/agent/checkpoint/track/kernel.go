// Package track follows the files of one member's folder, and tells writes from streams. docs/design/checkpoints.md has the terms.
//
// An event says only where to look. What a file is, and whether it is open, is asked of the Kernel, so events may come late or not at all.
// The package does no I/O of its own, and runs on a real disk and in the simulation alike.
package track

import (
	"hash/crc64"
	"io"
	"math"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Kernel is the folder as the operating system shows it.
type Kernel interface {
	Now() time.Time
	// Events returns those since the last call. It reports false if some have been lost.
	Events() (events []Event, complete bool)
	// Stat and the methods below fail with fs.ErrNotExist if nothing is there.
	Stat(name string) (Stamp, error)
	// List has a folder's changes reported from now on, and then calls visit with the path of each thing that it holds.
	List(folder string, visit func(name string, stamp Stamp)) error
	Readlink(name string) (string, error)
	// Probe calls look while it has a regular file open.
	Probe(name string, look func(Probe)) error
	// Hold keeps a file's bytes, whatever becomes of it. It fails with ErrChanged unless they are still those of a stamp.
	Hold(name string, stamp Stamp, how Holding) (Handle, error)
	Free(handles []Handle)
}

// Event is a change that the kernel has reported.
type Event struct {
	Kind EventKind
	// To is the new path of a rename.
	Path, To string
	Folder   bool
}

// EventKind is what has happened.
type EventKind uint8

// The kinds of event. Closed is for a writer's closing. Touched is a change of mode, owner or time.
const (
	Created EventKind = iota
	Modified
	Closed
	Touched
	Renamed
	Removed
)

// Probe is a look at a regular file.
type Probe struct {
	Stamp   Stamp
	Content io.ReaderAt
	Writers Writers
}

// Writers says whether any process has a file open or mapped for writing.
type Writers uint8

// The kernel tells only the file's owner, and not on every file system.
const (
	UnknownWriters Writers = iota
	NoWriters
	SomeWriters
	// PossibleWriters is for a file on a shared volume that has changed since its writers were last asked for.
	PossibleWriters
)

// Holding is a way to keep a file's bytes.
type Holding uint8

const (
	// Closely is for a closed file, whose next writer must wait.
	Closely Holding = iota
	// AsGrown is for one that only grows at its end.
	AsGrown
	// ByCopy is for one that is open, and changed in place.
	ByCopy
)

// Handle names bytes that are held. Zero is none.
type Handle uint64

// InPlace is the handle of bytes that nothing holds. They can be read from their file for as long as the program leaves it alone.
const InPlace Handle = math.MaxUint64

// Stamp changes whenever a file does. A program can set the time Modified, but not the time Changed.
type Stamp struct {
	// Mode is st_mode, with the file's type.
	Mode     uint32 `json:"mode"`
	User     uint32 `json:"uid,omitempty"`
	Group    uint32 `json:"gid,omitempty"`
	Inode    uint64 `json:"inode"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
	Changed  int64  `json:"changed"`
}

// The types of file in a Stamp's Mode.
const (
	typeMask   = 0o170000
	TypeFile   = 0o100000
	TypeFolder = 0o040000
	TypeLink   = 0o120000
)

// Kind is empty for a pipe, a socket or a device, which are treated as ignored.
func (s Stamp) Kind() checkpoint.Kind {
	switch s.Mode & typeMask {
	case TypeFile:
		return checkpoint.File
	case TypeFolder:
		return checkpoint.Folder
	case TypeLink:
		return checkpoint.Link
	}
	return ""
}

// IsFolder reports whether the stamp is a folder's.
func (s Stamp) IsFolder() bool { return s.Mode&typeMask == TypeFolder }

// SameBytes reports whether two stamps show the same content, as far as stamps can.
func (s Stamp) SameBytes(other Stamp) bool {
	return s.Inode == other.Inode && s.Size == other.Size && s.Modified == other.Modified
}

// Fingerprint is a checksum of both ends of a file's content. It tells a file that has been appended to from one that has been rewritten.
type Fingerprint uint64

var fingerprintTable = crc64.MakeTable(crc64.ECMA)

// FingerprintOf returns that of a content's first size bytes.
func FingerprintOf(content io.ReaderAt, size int64) Fingerprint {
	sum := crc64.Checksum(headOf(content, size), fingerprintTable)
	if size > format.HeadSize {
		sum = crc64.Update(sum, fingerprintTable, readAt(content, size-format.HeadSize, format.HeadSize))
	}
	return Fingerprint(sum)
}

func headOf(content io.ReaderAt, size int64) []byte {
	return readAt(content, 0, min(size, format.HeadSize))
}

// readAt returns less if the content is shorter.
func readAt(content io.ReaderAt, offset, length int64) []byte {
	data := make([]byte, length)
	n, _ := content.ReadAt(data, offset)
	return data[:n]
}
