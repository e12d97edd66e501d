package journal

import (
	"io/fs"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Content is the bytes of one version of a file. It stays the same through a rename or a chmod.
type Content struct {
	// Handle is zero once the bytes are no longer needed, or if they were overwritten before they could be secured.
	Handle track.Handle
	Pieces []checkpoint.Piece
	// Fingerprint is zero for bytes that have not been listed.
	Fingerprint track.Fingerprint
	// Owner is the rank that wrote them.
	Owner int
	// displacedIn is the number of the listing in which another member renamed or deleted the file, or zero.
	displacedIn int

	// Stored says that a generation has had the bytes, as Pieces.
	Stored  bool
	IsText  bool
	renamed bool
}

// IsHeld reports whether the bytes are kept apart from their file.
func (c *Content) IsHeld() bool { return c.Handle != 0 && c.Handle != track.InPlace }

// File is one version of a file, folder or link. It never changes, but for its write's save.
type File struct {
	Stamp   track.Stamp
	Target  string
	Content *Content
	// write is nil for a stream and for a folder.
	write *write
	// at is when it came to be as it is, in Unix nanoseconds.
	at int64
}

// write is how a file that may be part of a save was written.
type write struct {
	track.Write
	// listed and extended are the numbers of the first and the last listing that had it.
	listed, extended int32
	// save is the number of the save that it is part of, or zero if that is not known. storedSave is what the base generation says of that.
	save, storedSave int32
}

// Files are a directory's, by path.
type Files = map[string]*File

// IsStream reports whether the file was not written as those of a save are.
func (f *File) IsStream() bool { return f.write == nil && !f.Stamp.IsFolder() }

// Save returns the number of the save that the file is part of, or zero.
func (f *File) Save() int {
	if f.write == nil {
		return 0
	}
	return int(f.write.save)
}

// IsUnsaved reports whether the file was written as those of a save are, and is in none.
func (f *File) IsUnsaved() bool { return f.write != nil && f.write.save == 0 }

// MarkUnsaved says so of a file that an earlier sidecar has noted, which would otherwise be taken for a stream or for the user's.
func (f *File) MarkUnsaved() { f.write = &write{} }

// isPending reports whether the file has been written in this attempt, and is in no save yet.
func (f *File) isPending() bool { return f.write != nil && f.write.save == 0 && f.write.listed > 0 }

func (f *File) isOpen() bool { return f.write != nil && f.write.Open }

// isLost reports whether the file's bytes can no longer be had.
func (f *File) isLost() bool {
	return f.Stamp.Kind() == checkpoint.File && f.Stamp.Size > 0 && f.Content.Handle == 0 && !f.Content.Stored
}

// differsFrom reports whether a generation that has one version of a path needs a new entry for another. A folder's time alone does not count.
func (f *File) differsFrom(before *File) bool {
	if before == nil || f.Stamp.Mode != before.Stamp.Mode {
		return true
	}
	return !f.Stamp.IsFolder() && (f.Content != before.Content || f.Stamp.Modified != before.Stamp.Modified)
}

// With returns the file as it is with another stamp.
func (f *File) With(stamp track.Stamp) *File {
	changed := *f
	changed.Stamp = stamp
	return &changed
}

// Entry describes the file for a manifest.
func (f *File) Entry(name string) checkpoint.Entry {
	return f.EntryWith(name, f.Content.Owner, f.Content.Pieces, f.Save())
}

// EntryWith is Entry without a look at what may change, which only the journal's own goroutine may take.
func (f *File) EntryWith(name string, owner int, pieces []checkpoint.Piece, save int) checkpoint.Entry {
	e := checkpoint.Entry{
		Path: name, Rank: owner, Kind: f.Stamp.Kind(), Mode: f.Stamp.Mode & 0o7777, User: f.Stamp.User, Group: f.Stamp.Group,
		Time: time.Unix(0, f.Stamp.Modified).UTC(), Target: f.Target, Pieces: pieces, Save: save,
	}
	if e.Kind == checkpoint.File {
		e.Size = f.Stamp.Size
	}
	return e
}

// StoredFile returns the file that a generation's entry stands for.
func StoredFile(e checkpoint.Entry) *File {
	types := map[checkpoint.Kind]uint32{checkpoint.File: track.TypeFile, checkpoint.Folder: track.TypeFolder, checkpoint.Link: track.TypeLink}
	f := &File{
		Stamp:   track.Stamp{Mode: types[e.Kind] | e.Mode&uint32(fs.ModePerm|0o7000), User: e.User, Group: e.Group, Size: e.Size, Modified: e.Time.UnixNano()},
		Target:  e.Target,
		Content: &Content{Stored: true, Pieces: e.Pieces, Owner: e.Rank},
	}
	if e.Save > 0 {
		f.write = &write{save: int32(e.Save), storedSave: int32(e.Save)}
	}
	return f
}
