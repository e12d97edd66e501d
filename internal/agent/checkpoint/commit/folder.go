package commit

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/detect/format"
	"jobwire.io/jobwire/internal/agent/checkpoint/poll"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Folder is how a member's directory stands.
type Folder struct {
	Activity detect.Activity
	// Moves and Lost are those since it was last described. Lost has the handles whose bytes could not be secured.
	Moves []track.Move
	Lost  []track.Handle
	// Err is why it cannot be read.
	Err error
	// IsListed says that the last listing has every change. IsWritten says that it lacks a write.
	IsListed, IsWritten bool

	// Polling says that changes are found by looking now and then.
	Polling bool
	// ShortOfRoom says that held bytes have been lost to a disk that is still nearly full.
	ShortOfRoom bool
	// HeldBack is how long writers have waited in all for files to be secured.
	HeldBack time.Duration
	Reading  Reading
	// AwaitsWriters is as a poll.Poller has it.
	AwaitsWriters bool
	// Room is how much the files may take of the disk in all, or zero if that is unknown. AsideBytes is the size of AsideFolder.
	Room, AsideBytes int64
}

// Look is how closely a folder is looked at.
type Look struct {
	// Rescan also finds the changes that cause no event.
	Rescan bool
	// Writing is for a shared volume.
	Writing *poll.Writing
}

// SharedFolderOf is FolderOf for a shared volume.
func SharedFolderOf(t *track.Tracker, p *poll.Poller) Folder {
	f := FolderOf(t)
	f.Err = cmp.Or(p.Err(), f.Err)
	f.AwaitsWriters = p.AwaitsWriters()
	f.IsListed = false
	f.Activity = f.Activity.Before(p.Unseen())
	return f
}

// FolderOf describes a directory as far as its tracker knows it.
func FolderOf(t *track.Tracker) (f Folder) {
	f.Activity, f.Moves, f.Err = t.Activity()
	f.IsListed = t.IsListed()
	f.IsWritten = t.IsWritten()
	return f
}

// Reading says whether a member's programs have read the files that were restored for them.
type Reading uint8

// A program that has read one, and one of which that is not known, MayHaveRead.
const (
	MayHaveRead Reading = iota
	HasNotRead
	NothingToRead
)

// Restore is a state to give the directory.
type Restore struct {
	// Entries are in order of path.
	Entries []checkpoint.Entry
	// Present has the paths that are right already. Held has the bytes of those that need no download.
	Present map[string]bool
	Held    map[string]track.Handle
	// Aside is set on a volume that outlives the pod. The paths in Surplus are moved there, and nothing else is taken away.
	Aside   string
	Surplus []string
	// Stays says that the entries are what the directory has.
	Stays bool
}

// Needs reports whether an entry must be put in place.
func (r Restore) Needs(e checkpoint.Entry) bool { return !r.Stays && !r.Present[e.Path] }

// NeedsDownload reports whether its bytes must come from the store.
func (r Restore) NeedsDownload(e checkpoint.Entry) bool {
	_, isHeld := r.Held[e.Path]
	return r.Needs(e) && !isHeld && e.Kind == checkpoint.File
}

// Adopted returns the files for a tracker, given the stamps that the disk has given them.
func (r Restore) Adopted(stamps map[string]track.Stamp) iter.Seq2[string, track.Adopted] {
	return func(yield func(string, track.Adopted) bool) {
		for _, e := range r.Entries {
			if stamp, isThere := stamps[e.Path]; isThere && !yield(e.Path, track.Adopted{Stamp: stamp, Saved: e.Save > 0}) {
				return
			}
		}
	}
}

// maxWatchedReads bounds the files whose reading is looked out for, since each costs one of the node's inotify watches.
const maxWatchedReads = 1024

// ToBeRead returns the files of which a program that resumes must read one: the largest of the newest saves.
func (r Restore) ToBeRead(stamps map[string]track.Stamp) map[string]track.Stamp {
	var files []*checkpoint.Entry
	for i, e := range r.Entries {
		if e.Kind == checkpoint.File && e.Size > 0 && !format.IsEventFile(e.Path) {
			files = append(files, &r.Entries[i])
		}
	}
	slices.SortStableFunc(files, func(a, b *checkpoint.Entry) int { return cmp.Or(b.Save-a.Save, cmp.Compare(b.Size, a.Size)) })
	chosen := map[string]track.Stamp{}
	for _, e := range files[:min(len(files), maxWatchedReads)] {
		chosen[e.Path] = stamps[e.Path]
	}
	return chosen
}
