package commit

import (
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// This file has the messages of port 2024. A change to them needs a new protocol.PeerProtocol.

// Link names a connection. A later one has a higher number.
type Link int

// Op is what a request asks for.
type Op string

// The operations.
const (
	// OpStatus asks for nothing but the State that every answer has, and the member's file events.
	OpStatus Op = "status"
	// OpSnapshot takes a snapshot. OpAccept marks it as one that all members have, and that will be uploaded.
	OpSnapshot Op = "snapshot"
	OpAccept   Op = "accept"
	// OpUpload stores a snapshot's content. OpCommitted says that a generation has been made of it.
	OpUpload    Op = "upload"
	OpCommitted Op = "committed"
	// OpAbort forgets a snapshot that cannot be uploaded.
	OpAbort Op = "abort"
	// OpFinish says that no more snapshots are taken in this attempt.
	OpFinish Op = "finish"
	// OpDownload fetches a generation beside the files, and OpApply makes the directory equal to it.
	OpDownload Op = "download"
	OpApply    Op = "apply"
	// OpRewind makes the directory equal to a snapshot that the member holds.
	OpRewind Op = "rewind"
	// OpRepair uploads again what the store has lost of the base generation.
	OpRepair Op = "repair"
	// OpRefuse says that an attempt can never be restored, for the reason in Unsaved.
	OpRefuse Op = "refuse"
	// OpStart lets the programs start.
	OpStart Op = "start"
)

// Hello opens a member's connection.
type Hello struct {
	Rank    int
	Ungated time.Time
}

// Request is each message from the committer.
type Request struct {
	// ID is repeated in the answer.
	ID uint64
	Op Op

	// NothingToWaitFor says that members are missing, so that one which is leaving can be of no more help.
	NothingToWaitFor bool
	// Session names the committer's reading of the journal. A member that gets a new one tells its state afresh.
	Session string
	// Received is the Seq of the last event that the committer has.
	Received int
	// UploadUnverified says that the end of a save cannot be found, so the files should be uploaded as they are.
	UploadUnverified bool

	SnapshotID string
	// Cut is the moment of a snapshot. Final says that the programs have ended.
	Cut   *snapshotmsg.Cut
	Final bool
	// Save describes a snapshot that is accepted. Keep names the earlier ones that are still needed.
	Save snapshotmsg.Save
	Keep []string

	Generation int
	// Base is the generation that an upload goes on from, and LostObjects are those of it that the store no longer has.
	Base        int
	LostObjects map[string]bool

	Attempt protocol.AttemptID
	// Unsaved is why the programs' last files are lost, if they are.
	Unsaved string
	// Abandon ends the attempt, because the checkpoint has been rolled back.
	Abandon bool
	// Newest is the highest number that the store had at a restore, or zero after a rewind.
	Newest int
	// Origin tells people what an attempt starts from. ResumedFrom is when that save ended, or zero.
	Origin      string
	ResumedFrom time.Time
}

// Answer is each message from a member after its Hello.
type Answer struct {
	ID    uint64
	State State

	// Session is the request's, or empty if the member cannot continue it.
	Session string
	Events  []snapshotmsg.Event
	// Through is the time, by the member's clock, up to which all events have been sent.
	Through time.Time
	// More says that further events wait to be asked for.
	More bool

	// Changed says that a snapshot differs from the base generation.
	Changed bool
	// Wrote says that a snapshot has a file of the member's, other than a log, that no generation holds. Paths is a digest of those files' paths.
	Wrote bool
	Paths string

	Changes checkpoint.Changes
	// Latest has the uploaded paths that were written in the snapshot's last save.
	Latest []string
	// Reuploaded are pieces of earlier generations that the store had lost.
	Reuploaded []checkpoint.Piece

	// SetAside counts the files that a restore has set aside, and Example names one.
	SetAside int
	Example  string

	// Refusal says that the files are not as the request needs them, which is no fault.
	Refusal string
	// Damage is what is wrong with a generation, and Failure whatever else has gone wrong.
	Damage, Failure string
}

// State is where a member stands.
type State struct {
	Rank int
	Now  time.Time
	// Base is the generation that its directory goes on from, which was made of the snapshot BaseSnapshotID.
	Base           int
	BaseSnapshotID string
	// HasWholeView says that its directory had all that a restore of that generation would give it.
	HasWholeView bool
	// Snapshots are those that it holds, oldest first.
	Snapshots []Info
	// Started is the attempt that its Programs are in. Wanted is a later one that a program waits for, if any does.
	Started, Wanted protocol.AttemptID
	Programs        []protocol.Program
	// Rewound is the attempt for which the directory was returned to a snapshot that the member holds.
	Rewound protocol.AttemptID
	// Abandoned and Newest are what it was last told.
	Abandoned bool
	Newest    int
	// Until says that nobody waits for its programs to end.
	Until bool
	// Finished says that no more snapshots are taken in the started attempt.
	Finished bool
	// HasUnsaved says that it has files of a save that are in no generation.
	HasUnsaved bool
	// Polling says that it finds changes by looking now and then, and so may miss some.
	Polling bool
	// Unreadable is why its directory cannot be read. Warning is something else that users should know.
	Unreadable, Warning string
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
	// Save is empty until it is accepted.
	Save snapshotmsg.Save
}
