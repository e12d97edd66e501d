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

// The operations for a volume that outlives the pod.
const (
	// OpOpen claims the folder, and goes on from the memory that lies there.
	OpOpen Op = "open"
	// OpSurvey takes the files that nobody has judged for the newest state, before a restore.
	OpSurvey Op = "survey"
)

// The operations for a shared volume.
const (
	// OpWriting asks which files a member's programs have open, and OpLook tells the keeper of all those.
	OpWriting Op = "writing"
	OpLook    Op = "look"
	// OpProve has the keeper write a file. OpSee has another member look for that, or for what a restore has changed.
	OpProve Op = "prove"
	OpSee   Op = "see"
	// OpDivide asks the keeper which files any member can upload, and OpSend has one upload its share.
	OpDivide Op = "divide"
	OpSend   Op = "send"
	// OpFetch has a member download its share of a restore.
	OpFetch Op = "fetch"
)

// Hello opens a member's connection.
type Hello struct {
	protocol.Tenure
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
	// SaveID changes with each save that is accepted. SaveEnded is zero if that has nothing to resume from.
	SaveID    string
	SaveEnded time.Time

	SnapshotID string
	// Candidate is the snapshot that an account refers to.
	Candidate string
	// Moves are those of the other members, by this one's clock. Slack is how far off that may be.
	Moves []track.Move
	Slack time.Duration
	// Final says that the programs have ended. On a shared volume, Stop says how all members' have.
	Final    bool
	Stop     *detect.Stop
	SetAside detect.SetAside
	// Save describes a snapshot that is accepted. Keep names the earlier ones that are still needed.
	Save Save
	Keep []string

	Generation int
	// Base is the generation that an upload goes on from, and LostObjects are those of it that the store no longer has.
	Base           int
	BaseSnapshotID string
	LostObjects    map[string]bool
	PieceSize      int64
	// Aftermath is nil for a member that has missed the news of a generation, and must read its manifest.
	Aftermath *Aftermath

	// IsOneFolder says that the member's folder has all members' files.
	IsOneFolder bool
	// GoesBack restores the last accepted snapshot in place of a generation, and Stays nothing at all.
	GoesBack, Stays bool

	Writing  []string
	Sights   []Sight
	Patience time.Duration
	Parts    []Part
	// Sent has the pieces of the files that the members have uploaded between them.
	Sent  map[string][]checkpoint.Piece
	Wants checkpoint.Wants

	Attempt protocol.AttemptID
	// Unsaved is why the programs' last files are lost, if they are.
	Unsaved string
	// Abandon ends the attempt, because the checkpoint has been rolled back.
	Abandon bool
	// Size is that of the attempt that starts.
	Size int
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
	// Bytes is the size of the snapshot's files that the member has written.
	Bytes int64

	Changes checkpoint.Changes
	// Latest has the uploaded paths that were written in the snapshot's last save.
	Latest []string
	// Reuploaded are pieces of earlier generations that the store had lost.
	Reuploaded []checkpoint.Piece

	// SetAside counts the files that a restore has set aside, and Example names one. Aside is where they are, if they stay on a volume.
	SetAside       int
	Example, Aside string
	// LastSave describes what a folder on such a volume has.
	LastSave *Save

	Writing []string
	Sights  []Sight
	Parts   []Part
	Pieces  [][]checkpoint.Piece
	Wants   checkpoint.Wants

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
	Stop            detect.Stop
	// Vanished says that they were those of an earlier pod, whose memory it has.
	Vanished bool
	// AwaitsOpening says that it is ready for OpOpen, and IsOpen that it has had that. IsNew says that it has let no attempt start since.
	AwaitsOpening, IsOpen, IsNew bool
	// Run is the one that last wrote the folder.
	Run string
	// AwaitsWriters and AsideBytes are as in a Folder.
	AwaitsWriters bool
	AsideBytes    int64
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
	ID       string    `json:"id"`
	At       time.Time `json:"at"`
	Accepted bool      `json:"accepted"`
	// Final says that it was taken after the programs had ended.
	Final bool `json:"final,omitempty"`
	// Wrote says that the snapshot is not whole without this member.
	Wrote bool `json:"wrote,omitempty"`
	// Save is empty until it is accepted.
	Save Save `json:"save"`
}

// Save describes the save in a snapshot. Every member keeps it, so that any committer can commit the snapshot.
type Save struct {
	// ID is that of the snapshot that first had the save. A later one may differ only in its streams.
	ID       string              `json:"id,omitempty"`
	Evidence checkpoint.Evidence `json:"evidence,omitempty"`
	// Number is that of the save which the snapshot's own writes are, or zero.
	Number  int `json:"number,omitempty"`
	Attempt int `json:"attempt,omitempty"`
	// Ended is when its last file was written, or zero if there is nothing to resume.
	Ended time.Time `json:"ended,omitzero"`
	// BeganAfresh is as in a generation.
	BeganAfresh time.Time `json:"beganAfresh,omitzero"`
	// Succeeded says that the programs had succeeded.
	Succeeded bool `json:"succeeded,omitempty"`
	// Members is the size of the job, and Writers counts those without which the snapshot is not whole.
	Members int `json:"members,omitempty"`
	Writers int `json:"writers,omitempty"`
	// Bytes is the size of all members' files.
	Bytes int64 `json:"bytes,omitempty"`
	// SelfContained says that no member needs a file from another to resume from the snapshot.
	SelfContained bool `json:"selfContained,omitempty"`
	// NothingToResume says that the snapshot has only logs.
	NothingToResume bool `json:"nothingToResume,omitempty"`
}
