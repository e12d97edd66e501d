// Package journal keeps the versions of one member's files that its snapshots need.
//
// It is pure. It takes the listings of package track, and keeps four states of the folder: as the disk has it, the same with what
// other members have renamed and deleted, as the last accepted snapshot has it, and as the base generation has it.
package journal

import (
	"maps"
	"path"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/pathtree"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
)

// Journal is one member's.
type Journal struct {
	rank int
	// lasting says that the folder is on a volume that outlives the pod.
	lasting bool

	onDisk Files
	// view is the folder as a volume that all members share would have this member's files.
	view           *pathtree.Tree[*File]
	accepted, base Files

	// listings counts those that it has taken. savedIn is the number of the last save's.
	listings, savedIn int
	saves             detect.Saves
	// unsure has names of the last save, if that may have been taken in the middle of a later one. Their next write may be the rest of that.
	unsure map[string]bool
	// superseded has, by name, the last listing that had a write which was replaced or deleted before it was in a save.
	superseded map[string]int
	// missedRepeats says that any name may have been.
	missedRepeats bool
	// lastChange and lastSave are as in a detect.Stretch.
	lastChange, lastSave time.Time
	// ownMoves has the names of the folders that the member's own programs rename or delete.
	ownMoves map[string]bool

	// held has the contents that have a handle.
	held []*Content
}

// New returns the journal of a directory that has the files of its base generation. isSave is as for Reset.
func New(rank int, base Files, isSave bool) *Journal {
	j := &Journal{rank: rank, ownMoves: map[string]bool{}}
	j.Reset(base, base, base, isSave)
	return j
}

// SetRank is for a member that takes another rank over. A restore must follow.
func (j *Journal) SetRank(rank int) { j.rank = rank }

// Reset begins afresh after a restore. restored is the state that was restored, and onDisk the part of it that the disk now has.
// isSave says that this state is one to go back to, and not just what a fault has left.
func (j *Journal) Reset(base, restored, onDisk Files, isSave bool) {
	j.base = base
	j.accepted = restored
	j.view = pathtree.From(restored)
	if j.lasting {
		j.view = pathtree.From(onDisk)
	}
	j.onDisk = maps.Clone(onDisk)
	j.listings++
	j.savedIn = j.listings
	j.superseded = map[string]int{}
	j.missedRepeats = false
	j.unsure = nil
	j.lastChange = time.Time{}
	j.saves = detect.Saves{}
	for _, name := range slices.Sorted(maps.Keys(restored)) {
		f := restored[name]
		if f.isPending() {
			f.write.listed = 0
		}
		if isSave && f.Save() > 0 && f.Content.Owner == j.rank {
			j.saves.Add(name, f.Save())
		}
	}
}

// OnDisk returns the directory as it was last listed. The caller must not change the map, or keep it.
func (j *Journal) OnDisk() Files { return j.onDisk }

// Base returns the directory as the base generation has it. The map never changes.
func (j *Journal) Base() Files { return j.base }

// Replaced counts the base generation's files that the disk no longer has under their paths.
func (j *Journal) Replaced() (count int) {
	for name, f := range j.base {
		if onDisk := j.onDisk[name]; onDisk == nil || onDisk.Content != f.Content {
			count++
		}
	}
	return count
}

// NoteOwn takes moves of the member's own programs. Members that each make the same move do so for their own files alone.
func (j *Journal) NoteOwn(moves []track.Move) {
	for _, move := range moves {
		j.ownMoves[detect.Name(move.Path)] = true
	}
}

// Take adds a listing, and the other members' moves in order of time. Those times may be early by a slack.
// A move that it has had before has no effect.
func (j *Journal) Take(l track.Listing, moves []track.Move, slack time.Duration) {
	j.listings++
	for _, name := range l.Superseded {
		j.superseded[name] = j.listings
	}
	files := make([]*File, len(l.Changes))
	for i, c := range l.Changes {
		files[i] = j.fileOf(c)
	}
	moves = slices.DeleteFunc(slices.Clone(moves), func(m track.Move) bool { return j.ownMoves[detect.Name(m.Path)] })
	kept := map[*Content]bool{}
	for _, f := range files {
		if f != nil {
			kept[f.Content] = true
		}
	}
	for i, c := range l.Changes {
		for len(moves) > 0 && c.At.After(reachOf(moves[0], slack)) {
			j.move(moves[0], reachOf(moves[0], slack))
			moves = moves[1:]
		}
		j.change(c, files[i], kept)
	}
	for _, move := range moves {
		j.move(move, reachOf(move, slack))
	}
}

// reachOf returns the time up to which a move takes files along. A save is renamed just after its last write,
// and deleted just before the first of the next.
func reachOf(move track.Move, slack time.Duration) time.Time {
	if move.To == "" {
		return move.At.Add(-slack)
	}
	return move.At.Add(slack)
}

// fileOf returns nil for a path that has gone.
func (j *Journal) fileOf(c track.Change) *File {
	if c.Stamp == (track.Stamp{}) {
		return nil
	}
	f := &File{Stamp: c.Stamp, Target: c.Target, at: c.At.UnixNano()}
	if before := j.onDisk[c.From]; before != nil {
		f.Content = before.Content
		f.write = before.write
		if c.From == c.Path {
			f.at = before.at
		}
	} else {
		f.Content = &Content{Handle: c.Handle, Owner: j.rank, IsText: c.IsText, Fingerprint: c.Fingerprint}
	}
	if f.Content.IsHeld() && c.Handle != 0 {
		j.held = append(j.held, f.Content)
	}
	if c.Write == nil {
		return f
	}
	f.write = &write{Write: *c.Write, listed: int32(j.listings), extended: int32(j.listings)}
	if before := j.onDisk[c.Path]; before != nil && !c.Write.IsNew && !before.isOpen() {
		f.write = extend(before.write, f.write)
	}
	return f
}

// extend returns a write that has gone on. One that is in a save by now becomes a stream.
func extend(before, now *write) *write {
	if before == nil || before.save > 0 {
		return nil
	}
	now.listed = before.listed
	return now
}

// change gives a path its new file, or none. kept has the contents that are still somewhere.
func (j *Journal) change(c track.Change, f *File, kept map[*Content]bool) {
	before, _ := j.view.Get(c.Path)
	if before != nil && before.isPending() && !before.isOpen() && !kept[before.Content] {
		if goesOn := f != nil && (f.write == nil || f.write.listed == before.write.listed); !goesOn {
			name := detect.Name(c.Path)
			j.superseded[name] = max(j.superseded[name], int(before.write.listed))
		}
	}
	if onDisk := j.onDisk[c.Path]; onDisk != nil && onDisk.Content.Handle == track.InPlace && !kept[onDisk.Content] {
		onDisk.Content.Handle = 0
	}
	if f == nil {
		delete(j.onDisk, c.Path)
		j.view.Delete(c.Path)
		if before != nil && !before.IsStream() {
			j.noteChange(c.At)
		}
		return
	}
	onDisk := j.onDisk[c.Path]
	j.onDisk[c.Path] = f
	// Another member may have taken the file or folder away, and a new mode or time does not bring it back.
	if before == nil && onDisk != nil && onDisk.Content == f.Content {
		return
	}
	j.show(c.Path, f)
	j.noteChange(c.Grew)
	if f.isPending() {
		j.noteChange(time.Unix(0, f.write.Ended))
	} else if before == nil && f.Stamp.IsFolder() {
		j.noteChange(c.At)
	}
}

func (j *Journal) noteChange(at time.Time) {
	if at.After(j.lastChange) {
		j.lastChange = at
	}
}

// show puts a file into the view, with the folders that lead to it, which another member may have renamed or deleted.
func (j *Journal) show(name string, f *File) {
	j.view.Set(name, f)
	j.addFolders(j.view.Values(), name, f, j.view.Set)
}

// addFolders calls add for each folder above a file that some files lack.
func (j *Journal) addFolders(files Files, name string, f *File, add func(string, *File)) {
	for folder := path.Dir(name); folder != "." && files[folder] == nil; folder = path.Dir(folder) {
		stamp := track.Stamp{Mode: track.TypeFolder | 0o755, User: f.Stamp.User, Group: f.Stamp.Group, Modified: f.Stamp.Modified}
		if onDisk := j.onDisk[folder]; onDisk != nil && onDisk.Stamp.IsFolder() {
			stamp = onDisk.Stamp
		}
		add(folder, &File{Stamp: stamp, Content: &Content{Owner: j.rank}})
	}
}

// move renames or deletes the files that this member had closed by some time, as another member has done with its own.
func (j *Journal) move(move track.Move, reach time.Time) {
	for _, name := range slices.Backward(j.view.Within(move.Path)) {
		f := j.view.Values()[name]
		if f.isOpen() || j.view.HasChildren(name) || (f.at > reach.UnixNano() && !f.Stamp.IsFolder()) {
			continue
		}
		j.view.Delete(name)
		f.Content.displacedIn = j.listings
		f.Content.renamed = move.To != ""
		if to := pathtree.Moved(name, move.Path, move.To); move.To != "" && j.view.Values()[to] == nil {
			j.show(to, j.movedFile(f, move))
		} else if move.To != "" && !f.Stamp.IsFolder() {
			j.view.Set(to, j.movedFile(f, move))
		}
	}
}

func (j *Journal) movedFile(f *File, move track.Move) *File {
	moved := *f
	moved.at = max(move.At.UnixNano(), f.at)
	// A folder stays on the disk under its old name too, and must not go when the one with the new name is deleted.
	if f.Stamp.IsFolder() {
		moved.Content = &Content{Owner: j.rank, displacedIn: j.listings, renamed: true}
	}
	if f.write != nil {
		moved.write = &write{Write: f.write.Write, listed: int32(j.listings), extended: int32(j.listings)}
		if !f.isPending() {
			moved.write.Began = moved.at
			moved.write.Ended = moved.at
		}
	}
	return &moved
}

// Forget notes that some held bytes have been lost.
func (j *Journal) Forget(lost []track.Handle) {
	for _, handle := range lost {
		if i := slices.IndexFunc(j.held, func(c *Content) bool { return c.Handle == handle }); i >= 0 {
			j.held[i].Handle = 0
		}
	}
}

// Free returns the handles that are no longer needed, and forgets them. inUse has the other files that need theirs.
func (j *Journal) Free(inUse []Files) (freed []track.Handle) {
	if len(j.held) == 0 {
		return nil
	}
	needed := map[*Content]bool{}
	for _, files := range append(inUse, j.onDisk, j.view.Values(), j.accepted) {
		for _, f := range files {
			if f.Content.Handle != 0 && !f.Content.Stored {
				needed[f.Content] = true
			}
		}
	}
	j.held = slices.DeleteFunc(j.held, func(c *Content) bool {
		if !needed[c] && c.Handle != 0 {
			freed = append(freed, c.Handle)
			c.Handle = 0
		}
		return !needed[c]
	})
	return freed
}
