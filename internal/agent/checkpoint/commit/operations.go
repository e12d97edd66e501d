package commit

import (
	"errors"
	"fmt"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/journal"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// OperationID names an operation.
type OperationID uint64

// Operation is slow work for a driver. Its end is a Completed event with the same ID.
type Operation struct {
	ID   OperationID
	Work Work
}

// Work is one of the types below.
type Work interface{ work() }

// Work on the store.
type (
	// ReadGeneration gives Result.Generation. It fails with checkpoint.ErrDamaged if that is not as it was written.
	ReadGeneration struct{ Number int }
	// ReadOwnPart is the same with only the folders, and the entries of one rank.
	ReadOwnPart struct{ Number, Rank int }
	// ListGenerations gives Result.Numbers, newest first.
	ListGenerations struct{}
	// FindLostObjects gives Result.Lost.
	FindLostObjects struct{ Of *checkpoint.Generation }
	// WriteClaim gives Result.Claim, as it was written. It fails if the URL is another's.
	WriteClaim struct {
		Claim    checkpoint.Claim
		Takeover Takeover
	}
	// Commit makes a generation exist.
	Commit struct{ Generation *checkpoint.Generation }
	// Prune removes the generations that are too old to be kept beside one.
	Prune struct {
		Newest    *checkpoint.Generation
		Retention location.Retention
	}
	// Pin keeps a generation under one of jobwire's own names.
	Pin struct {
		Name   string
		Number int
	}
	// DiscardUploads removes what a member has uploaded for a generation that will not be.
	DiscardUploads struct{}
	// Fork makes the first generation a copy of one from jobwire.io/checkpoint-from.
	Fork struct {
		Source location.Source
		Owner  checkpoint.Generation
	}
	// PrepareRollback gives Result.Rollback, which FinishRollback completes.
	PrepareRollback struct{ Target protocol.RollbackTarget }
	// FinishRollback makes its generation exist.
	FinishRollback struct{ Rollback *checkpoint.Rollback }
)

// Takeover says from whom a claim may be taken. A live job's never may.
type Takeover int

const (
	// FromNobody only renews the committer's own claim.
	FromNobody Takeover = iota
	// FromPredecessors is for an attempt that has already run, and whose pod may have been replaced since.
	FromPredecessors
	// FromAnybody is for an attempt that is about to start. Its number may have been used before.
	FromAnybody
)

// Work on the directory. Its results come in the order in which it was done.
type (
	// Sync gives Result.Folder.
	Sync struct{ Look }
	// List is Sync, and also gives Result.Listing.
	List struct{ Look }
	// Upload gives Result.Entries, with their pieces. It fails with ErrOverwritten if a file's bytes are gone.
	Upload struct {
		Target
		Files Sources
		// Stored has the pieces that need not be uploaded again.
		Stored [][]checkpoint.Piece
	}
	// UploadUnverified stores files that no generation holds, in place of those that were stored under the name before.
	UploadUnverified struct {
		Name string
		// Header is the manifest without its number and entries.
		Header checkpoint.Generation
		Files  Sources
	}
	// Stage puts files beside the directory's own, from the store or from held bytes.
	// If a pod's own disk has no room, it first erases what the restore would. On a shared volume it downloads nothing, and gives Result.Wants.
	Stage struct{ Restore Restore }
	// Apply moves the staged files into place, and erases the others or sets them aside. It gives the Result.Stamps of the entries, and Result.Folder.
	Apply struct{ Restore Restore }
	// Tidy gives, in Result.Stamps, the new stamp of each path that it has renamed or deleted.
	Tidy struct{ Tidyings []journal.Tidying }
	// StoreMemory writes what the sidecar needs after a restart. If it cannot, it leaves no older memory to mislead.
	StoreMemory struct {
		// Claim is set if it goes to the folder, which must then still be that pod's.
		Claim *checkpoint.Claim
		state Memory
		files []rememberedFile
	}
)

// Work on a volume that outlives the pod.
type (
	// OpenFolder claims the folder, and gives the Result.Memory that lies there, or an empty one.
	OpenFolder struct{ Claim checkpoint.Claim }
	// RenewFolder writes that claim again.
	RenewFolder struct{ Claim checkpoint.Claim }
	// Resume begins to follow the folder. It gives the Result.Stamps of the known files that are unchanged, and the others as a List does.
	Resume struct{ Known map[string]track.Adopted }
)

// Work on a shared volume.
type (
	// FindWriting gives in Result.Writing the files that the pod's programs have open for writing.
	FindWriting struct{}
	// Prove writes the file at ProofPath.
	Prove struct{ ID string }
	// See waits until the folder looks right. After some time it gives up, and says in Result.Unseen what does not.
	See struct {
		Sights   []Sight
		Patience time.Duration
	}
	// Send gives the Result.Pieces of each part. It fails with ErrOverwritten if a file has changed.
	Send struct {
		Target
		Parts []Part
	}
	// Fetch stages pieces for the keeper.
	Fetch struct{ Wants checkpoint.Wants }
)

// Target is the generation that an upload is for.
type Target struct {
	Number    int
	PieceSize int64
	// Base names the generation that it goes on from, and Lost has the objects that it must not refer to.
	Base string
	Lost map[string]bool
}

func targetOf(r Request) Target {
	return Target{Number: r.Generation, PieceSize: r.PieceSize, Base: fmt.Sprint(r.Base, " ", r.BaseSnapshotID), Lost: r.LostObjects}
}

func (ReadGeneration) work()   {}
func (ListGenerations) work()  {}
func (FindLostObjects) work()  {}
func (WriteClaim) work()       {}
func (Commit) work()           {}
func (Prune) work()            {}
func (Pin) work()              {}
func (DiscardUploads) work()   {}
func (Fork) work()             {}
func (PrepareRollback) work()  {}
func (FinishRollback) work()   {}
func (Sync) work()             {}
func (List) work()             {}
func (Upload) work()           {}
func (UploadUnverified) work() {}
func (Stage) work()            {}
func (Apply) work()            {}
func (Tidy) work()             {}
func (StoreMemory) work()      {}
func (ReadOwnPart) work()      {}
func (OpenFolder) work()       {}
func (RenewFolder) work()      {}
func (Resume) work()           {}
func (FindWriting) work()      {}
func (Prove) work()            {}
func (See) work()              {}
func (Send) work()             {}
func (Fetch) work()            {}

// Source is an entry, and where its bytes are.
type Source struct {
	Entry checkpoint.Entry
	// Handle holds them. If it is zero, they are at Path for as long as that has Stamp.
	Handle track.Handle
	Path   string
	Stamp  track.Stamp
}

// Sources are many of them, in less room. An upload gives the entries their sizes and pieces.
type Sources struct {
	Entries []checkpoint.Entry
	handles []track.Handle
	// onDisk has, by index, where the disk has those with no handle.
	onDisk map[int]Source
}

// At returns the source of one entry.
func (s Sources) At(i int) Source {
	source := s.onDisk[i]
	source.Entry = checkpoint.Entry{Path: s.Entries[i].Path, Size: s.Entries[i].Size}
	source.Handle = s.handles[i]
	return source
}

// Result is how an operation has ended. Each kind of Work says which fields it sets.
type Result struct {
	Err        error
	Generation *checkpoint.Generation
	Numbers    []int
	Claim      checkpoint.Claim
	Rollback   *checkpoint.Rollback
	Lost       map[string]bool
	Folder     Folder
	Listing    track.Listing
	Entries    []checkpoint.Entry
	Stamps     map[string]track.Stamp
	Memory     *Memory
	Writing    []string
	Unseen     string
	Wants      checkpoint.Wants
	Pieces     [][]checkpoint.Piece
}

// ErrOverwritten says that a file changed before its bytes could be held or uploaded.
var ErrOverwritten = errors.New("was overwritten before it could be uploaded or copied; save under a new name each time, or write to a temporary name and rename it")

// The events of both machines.
type (
	// Tick says that time has passed.
	Tick struct{}
	// Completed is the end of an operation.
	Completed struct {
		ID     OperationID
		Result Result
	}
	// Stopping says that the sidecar has been told to stop. The rest of the pod's grace period is for saving.
	Stopping struct{}
)
