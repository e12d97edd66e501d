package snapshot

import (
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/snapshotmsg"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Link names a connection. A later one has a higher number.
type Link int

// Op is what a request asks for. The strings are those on the wire.
type Op string

// The operations.
const (
	// OpStatus asks for nothing but the State that every answer has, and the member's file events.
	OpStatus Op = "look"
	// OpSnapshot takes a snapshot. OpAccept marks it as one that all members have, and that will be uploaded.
	OpSnapshot Op = "take"
	OpAccept   Op = "accept"
	// OpUpload stores a snapshot's content. OpCommitted says that a generation has been made of it.
	OpUpload    Op = "send"
	OpCommitted Op = "adopt"
	// OpAbort forgets a snapshot that cannot be uploaded.
	OpAbort Op = "void"
	// OpFinish says that no more snapshots are taken in this attempt.
	OpFinish Op = "settle"
	// OpDownload fetches a generation beside the files, and OpApply makes the directory equal to it.
	OpDownload Op = "stage"
	OpApply    Op = "apply"
	// OpRewind makes the directory equal to a snapshot that the member holds. It needs snapshotmsg.FeatureJournal.
	OpRewind Op = "rewind"
	// OpRepair uploads again what the store has lost of the base generation. It needs snapshotmsg.FeatureJournal.
	OpRepair Op = "repair"
	// OpRefuse says that an attempt can never be restored, for the reason in Unsaved. It needs snapshotmsg.FeatureJournal.
	OpRefuse Op = "refuse"
	// OpRelease lets the programs start.
	OpRelease Op = "release"
)

// Hello opens a member's connection.
type Hello = snapshotmsg.Hello

// Request is each message from the committer.
type Request struct {
	// ID is repeated in the answer.
	ID uint64
	Op Op
	// NothingToWaitFor says that members are missing, so that one which is leaving can be of no more help.
	NothingToWaitFor bool
	SnapshotID       string
	// PendingID is an earlier snapshot that is accepted but not yet uploaded.
	PendingID string
	// Final says that the programs have ended.
	Final      bool
	Generation int
	// LostObjects are those of the base generation that the store no longer has.
	LostObjects map[string]bool
	Attempt     protocol.AttemptID
	// Unsaved is why the programs' last files are lost, if they are.
	Unsaved string
	Journal snapshotmsg.JournalRequest
}

// Answer is each message from a member after its Hello.
type Answer struct {
	ID      uint64
	State   State
	Changes checkpoint.Changes
	// WrittenAt has when each changed path was written, by the member's clock. CutShort has those that are not whole.
	WrittenAt map[string]time.Time
	CutShort  []string
	// Reuploaded are pieces of earlier generations that the store had lost.
	Reuploaded []checkpoint.Piece
	// Refusal says that the files are not as the request needs them, which is no fault.
	Refusal string
	// Damage is what is wrong with a generation, and Failure whatever else has gone wrong.
	Damage, Failure string
	Journal         snapshotmsg.JournalAnswer
}

// State is where a member stands.
type State struct {
	Rank int
	Now  time.Time
	// Base is the generation that its directory goes on from, which was made of the snapshot BaseSnapshotID.
	Base           int
	BaseSnapshotID string
	// Snapshots are those that it holds, oldest first.
	Snapshots []Info
	// Released is the attempt that its Programs are in. Wanted is a later one that a program waits for, if any does.
	Released, Wanted protocol.AttemptID
	Programs         []protocol.Program
	// Until says that nobody waits for its programs to end.
	Until bool
	// Finished says that no more snapshots are taken in the released attempt.
	Finished bool
	// Changes counts the directory's changes. The last was to LastChanged, and QuietFor ago.
	Changes     int
	LastChanged string
	QuietFor    time.Duration
	// UnsavedFor is how long it has had files that are in no generation, or zero.
	UnsavedFor time.Duration
	// Unreadable is why its directory cannot be read.
	Unreadable string
	Journal    snapshotmsg.JournalState
}

func (s State) holds(snapshotID string) bool {
	return slices.ContainsFunc(s.Snapshots, func(info Info) bool { return info.ID == snapshotID })
}

// Info describes a snapshot.
type Info struct {
	ID       string
	At       time.Time
	Accepted bool
	// Final says that it was taken after the programs had ended.
	Final bool
	// Save is empty unless every member had snapshotmsg.FeatureJournal.
	Save snapshotmsg.Save
}
