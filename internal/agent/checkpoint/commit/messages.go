package commit

import (
	"slices"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/detect"
	"jobwire.io/jobwire/internal/agent/checkpoint/track"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// This file has the messages of port 2024, with the types of package detect that they hold. A change to them needs a new protocol.PeerProtocol.

// Link names a connection. A later one has a higher number.
type Link int

// Op is what a request asks for.
type Op string

// The operations.
const (
	// OpStatus asks for nothing but the State that every answer has.
	OpStatus Op = "status"
	// OpSnapshot takes a snapshot, and asks for its Account. OpPrepare sets aside what the judge has said.
	// OpAccept marks it as one that all members have, and that will be uploaded.
	OpSnapshot Op = "snapshot"
	OpPrepare  Op = "prepare"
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
	// IsComplete says that all members are there, so that the committer goes on asking.
	IsComplete bool
	// MovesTaken is the count of the member's own moves that all others have had.
	MovesTaken int

	SnapshotID string
	// Candidate is the snapshot that an account refers to.
	Candidate string
	// Moves are those of the other members, by this one's clock. Slack is how far off that may be.
	Moves []track.Move
	Slack time.Duration
	// Final says that the programs have ended.
	Final    bool
	SetAside detect.SetAside
	// Save describes a snapshot that is accepted. Keep names the earlier ones that are still needed.
	Save Save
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

	Account detect.Account
	// Changed says that a snapshot has something that no other has. Resumable says that a program could resume from that.
	Changed, Resumable bool
	// Wrote says that a snapshot has a write of the member's that no generation holds. Paths is a digest of those writes' paths.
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
	// Activity, HeldBack and Reading are as in a Folder.
	Activity detect.Activity
	HeldBack time.Duration
	Reading  Reading
	// Moves are those that the others may not have had. MoveCount counts all so far.
	Moves     []track.Move
	MoveCount int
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
	Save Save
}

// Save describes the save in a snapshot. Every member keeps it, so that any committer can commit the snapshot.
type Save struct {
	// ID is that of the snapshot that first had the save. A later one may differ only in its streams.
	ID       string
	Evidence checkpoint.Evidence
	// Number is that of the save which the snapshot's own writes are, or zero.
	Number  int
	Attempt int
	// Ended is when its last file was written, or zero if there is nothing to resume.
	Ended time.Time
	// BeganAfresh is as in a generation.
	BeganAfresh time.Time
	// Succeeded says that the programs had succeeded.
	Succeeded bool
	// Members is the size of the job, and Writers are the ranks without which the snapshot is not whole.
	Members int
	Writers []int
	// SelfContained says that no member needs a file from another to resume from the snapshot.
	SelfContained bool
	// NothingToResume says that the snapshot has only logs.
	NothingToResume bool
}
