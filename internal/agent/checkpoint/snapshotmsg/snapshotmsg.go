// Package snapshotmsg has what the members of a checkpoint and their committer tell each other of files and saves.
// A change to it needs a new protocol.PeerProtocol.
package snapshotmsg

import "time"

// Event is something that has happened in a member's directory, or to one of its programs.
type Event struct {
	// Seq is the event's position in the member's journal.
	Seq  int
	At   time.Time
	Kind EventKind
	Path string
	// To is the new path of a rename.
	To     string
	Folder bool
	Size   int64
	Role   Role
	// Found says that the change was made before the session began. At is then the file's own time.
	Found bool
	// Appended says that the file's earlier content is still at its start.
	Appended bool
	// Text says that the file begins with lines of text.
	Text      bool
	Integrity Integrity
}

// EventKind is what has happened.
type EventKind string

// The kinds of event.
const (
	// Existing is a file or folder that was there before the session.
	Existing EventKind = "existing"
	// Written is a change to a file that is still open, and Closed the end of that.
	Written EventKind = "written"
	Closed  EventKind = "closed"
	// Touched is a change of mode or time alone.
	Touched    EventKind = "touched"
	FolderMade EventKind = "folder"
	Renamed    EventKind = "renamed"
	Removed    EventKind = "removed"
	// Failing and Interrupted say why a program is stopping. Ended says that none of its processes is left.
	Failing     EventKind = "failing"
	Interrupted EventKind = "interrupted"
	Ended       EventKind = "ended"
)

// Role is what a file is for, as far as its name, its content and its history show.
type Role uint8

// The roles. Only an Ordinary file can be half of a save.
const (
	Ordinary Role = 0
	Log      Role = 1
	// EventFile is a log of TensorBoard's, which a restore never cuts back or erases.
	EventFile Role = 2
	Database  Role = 3
)

// Integrity is what a file's own content says about whether it is complete.
type Integrity uint8

// Most formats say nothing.
const (
	Unchecked Integrity = 0
	Whole     Integrity = 1
	CutShort  Integrity = 2
)

// Cut is one member's part in a moment at which a save had ended.
type Cut struct {
	// Position is the Seq of the last event that the snapshot includes.
	Position int
	// SaveBegan is the position at which the save before the last had ended.
	SaveBegan int
	// LogsThrough is a later position, up to which the snapshot includes logs and databases, or zero.
	LogsThrough int
	// AsItIs includes open files and empty folders, as after the programs' success.
	AsItIs bool
	// StayOpen has the files that stay open from save to save, although their role is Ordinary.
	StayOpen []string
	// Foreign has what other members have done to this one's files, in order.
	Foreign []ForeignChange
}

// ForeignChange is a rename or a deletion by another member.
type ForeignChange struct {
	// Position is where it falls in this member's journal.
	Position int
	Path     string
	// To is empty for a deletion.
	To string
}

// Save describes the save in a snapshot. Every member keeps it, so that any committer can commit the snapshot.
type Save struct {
	// ID is that of the snapshot that first had the save. A later one may differ only in its logs.
	ID       string
	Evidence string
	Attempt  int
	// Ended is when its last file was written, or zero if there is nothing to resume.
	Ended time.Time
	// Succeeded says that the programs had succeeded.
	Succeeded bool
	// Members is the size of the job, and Writers are the ranks without which the snapshot is not whole.
	Members int
	Writers []int
	// SelfContained says that no member needs a file from another to resume from the snapshot.
	SelfContained bool
	// NothingToResume says that the snapshot has only logs that a program cannot resume from.
	NothingToResume bool
	Shapes          []Shape
}

// Shape is the files that are saved together.
type Shape struct {
	// Repeated says that the program has been seen to save them more than once.
	Repeated bool
	Parts    []ShapePart
}

// ShapePart is the files that one member writes under one name.
type ShapePart struct {
	Rank int
	// Name is a path with # in place of each number.
	Name  string
	Count int
	Bytes int64
	// Steps has a bit for each of the numbers that tell one save from the next.
	Steps uint32
}
