package journal

import (
	"io/fs"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Stamp changes whenever a file does. A program can set the time Modified, but not the time Changed.
// A sidecar stores stamps as gob, so the fields keep their names.
type Stamp struct {
	// Mode is st_mode, with the file's type.
	Mode              uint32
	Inode             uint64
	Size              int64
	Modified, Changed int64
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

// Handle names bytes that the directory's driver holds, whatever becomes of their file. Zero is none.
type Handle uint64

// Content is the bytes of one version of a file. It stays the same through a rename or a chmod.
type Content struct {
	// Handle is zero once the bytes are no longer needed, or if they were overwritten before they could be held.
	Handle Handle
	Pieces []checkpoint.Piece
	// Owner is the rank that wrote them.
	Owner int
	// replacedAt is when the file was overwritten or removed, in Unix nanoseconds, or zero.
	replacedAt int64
	// displacedIn is the number of the snapshot in which another member renamed or deleted the file, or zero.
	displacedIn int

	// Stored says that a generation has had the bytes, as Pieces.
	Stored bool
	// unseen marks a folder that was gone before its files could be seen.
	unseen  bool
	renamed bool
}

// File is one version of a file, folder or link. It never changes.
type File struct {
	Stamp   Stamp
	Target  string
	Content *Content
	Role    snapshotmsg.Role
	// Open says that it was still being written.
	Open      bool
	Text      bool
	Integrity snapshotmsg.Integrity
	// Seq is the position in the journal at which its content was written.
	Seq int
}

// Files are a directory's, by path.
type Files = map[string]*File

// IsLog reports whether the file is one that is only appended to.
func (f *File) IsLog() bool { return f.Role == snapshotmsg.Log || f.Role == snapshotmsg.EventFile }

// isLost reports whether the file's bytes can no longer be had.
func (f *File) isLost() bool {
	c := f.Content
	return c.unseen || (f.Stamp.Kind() == checkpoint.File && f.Stamp.Size > 0 && c.Handle == 0 && !c.Stored)
}

// differsFrom reports whether a generation that has one version of a path needs a new entry for another. A folder's time alone does not count.
func (f *File) differsFrom(before *File) bool {
	if before == nil || f.Stamp.Mode != before.Stamp.Mode {
		return true
	}
	return !f.Stamp.IsFolder() && (f.Content != before.Content || f.Stamp.Modified != before.Stamp.Modified)
}

// Entry describes the file for a manifest.
func (f *File) Entry(name string) checkpoint.Entry {
	return f.EntryWith(name, f.Content.Owner, f.Content.Pieces)
}

// EntryWith is Entry without a look at the content, which only the journal's own goroutine may take.
func (f *File) EntryWith(name string, owner int, pieces []checkpoint.Piece) checkpoint.Entry {
	e := checkpoint.Entry{
		Path: name, Rank: owner, Kind: f.Stamp.Kind(), Mode: f.Stamp.Mode & 0o7777,
		Time: time.Unix(0, f.Stamp.Modified).UTC(), Target: f.Target, Pieces: pieces,
	}
	if e.Kind == checkpoint.File {
		e.Size = f.Stamp.Size
	}
	return e
}

// StoredFile returns the file that a generation's entry stands for.
func StoredFile(e checkpoint.Entry) *File {
	types := map[checkpoint.Kind]uint32{checkpoint.File: TypeFile, checkpoint.Folder: TypeFolder, checkpoint.Link: TypeLink}
	return &File{
		Stamp:   Stamp{Mode: types[e.Kind] | e.Mode&uint32(fs.ModePerm|0o7000), Size: e.Size, Modified: e.Time.UnixNano()},
		Target:  e.Target,
		Content: &Content{Stored: true, Pieces: e.Pieces, Owner: e.Rank},
	}
}

// Observation is a change that the directory's driver has seen. Its Seq is not set.
type Observation struct {
	snapshotmsg.Event
	// Stamp is that of the file after the change. It is zero for a folder that was gone too soon, and after a folder's rename.
	Stamp  Stamp
	Target string
	// Handle holds the content of a file that has been closed, or of a log as far as it has been written.
	Handle Handle
}
