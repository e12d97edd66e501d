package protocol

import (
	"cmp"
	"time"

	"jobwire.io/jobwire/internal/location"
)

const (
	// CheckpointPort is where the committer of the checkpoint sidecars listens for holders of the job's key.
	CheckpointPort = 2024
	// WorkdirPort is the same for the programs' working folder.
	WorkdirPort = 2025
	// CheckpointSocket is where a sidecar hears each Program of its pod, and answers with each Notice.
	CheckpointSocket = RunDir + "/checkpoints"
	// DefaultQuiet is how long no file may change for a save to count as ended, unless users say otherwise.
	DefaultQuiet = 5 * time.Second
	// ClaimsPath is the manager's route for a ClaimQuestion, which it answers with true or false.
	ClaimsPath = "/v1/claims"
	// CheckpointFolder is what a checkpoint's URL holds.
	CheckpointFolder = ReservedPrefix + "checkpoint"
	// CannotSave is in the warning of a committer that fails to store a save, in front of the cause. The controller looks for it.
	CannotSave = "the checkpoint cannot be saved: "
	// NoGenerations answers a command for a job whose saves are only on its volume.
	NoGenerations = "the job's saves are plain files on its volume; generations, pins and rollbacks need a store, in jobwire.io/checkpoint"
)

// Checkpoint says what a sidecar keeps, and where.
type Checkpoint struct {
	// To has no scheme if there is no store, and the saves stay on their volume.
	To         location.Location `json:"to,omitzero"`
	Containers []string          `json:"containers"`
	Keep       int               `json:"keep"`
	// Every is the period from each of which one generation stays, or zero.
	Every time.Duration `json:"every,omitempty"`
	// From is where a job with no generation starts, or nil.
	From *location.Source `json:"from,omitempty"`
	// One of Quiet and Marker is set.
	Quiet  time.Duration `json:"quiet,omitempty"`
	Marker string        `json:"marker,omitempty"`
	// Auto also takes a shorter pause for the end of a save, once the next one begins.
	Auto bool `json:"auto,omitempty"`
	// Grace is the pod's grace period.
	Grace time.Duration `json:"grace,omitempty"`
	// InStep says that the members have a framework, and so are always at the same step.
	InStep bool `json:"inStep,omitempty"`
	// StorageLimit is the pod's limit of ephemeral storage in bytes, or zero.
	StorageLimit int64    `json:"storageLimit,omitempty"`
	Ignore       []string `json:"ignore,omitempty"`
	// Own restores none of the other members' files, and All even those of their older saves.
	Own bool `json:"own,omitempty"`
	All bool `json:"all,omitempty"`
	// IsSized says that the pod's rank comes with each attempt, as under jobwire.io/size.
	IsSized bool `json:"sized,omitempty"`
	// Until says that nobody waits for the pod's programs to end.
	Until bool `json:"until,omitempty"`
	// Dir is the folder as the programs see it, unless that is CheckpointsDir. Within is where it lies below the sidecar's CheckpointsDir.
	Dir    string `json:"dir,omitempty"`
	Within string `json:"within,omitempty"`
	Volume Volume `json:"volume,omitempty"`
	// Claim is the value of jobwire.io/checkpoint-volume, if that names one.
	Claim location.Location `json:"claim,omitzero"`
	// Outputs are the containers whose /outputs the sidecar keeps too.
	Outputs []string `json:"outputs,omitempty"`
}

// Volume is what a checkpoint's folder is on.
type Volume string

// Both OwnVolume and SharedVolume outlive the pod.
const (
	PodDisk      Volume = ""
	OwnVolume    Volume = "own"
	SharedVolume Volume = "shared"
)

// Folder returns the folder as the programs see it.
func (c *Checkpoint) Folder() string { return cmp.Or(c.Dir, CheckpointsDir) }

// HasStore reports whether generations are kept.
func (c *Checkpoint) HasStore() bool { return c.To.Scheme != "" }

// Lasts reports whether the folder outlives the pod.
func (c *Checkpoint) Lasts() bool { return c.Volume != PodDisk }

// IsPerMember reports whether each member has a checkpoint of its own.
func (c *Checkpoint) IsPerMember() bool { return cmp.Or(c.To, c.Claim).PerMember() }

// NameFor returns what users know a writer's checkpoint by: its URL, or with no store its folder.
func (c *Checkpoint) NameFor(w location.Writer) string {
	at := cmp.Or(c.To, c.Claim).Expand(w)
	at.Query = ""
	if at.Scheme == "" {
		return c.Folder()
	}
	return at.String()
}

// Sidecars are the members of a group that have the same checkpoint.
type Sidecars struct {
	// Committer is the fully qualified name of the one with the rank CommitterRank, which alone gets the Ranks.
	Committer     string   `json:"leader"`
	CommitterRank int      `json:"leaderRank"`
	Ranks         [][2]int `json:"ranks,omitempty"`
}

// ClaimQuestion asks whether the job that has claimed a checkpoint's URL is still unfinished.
type ClaimQuestion struct {
	Namespace string `json:"namespace"`
	// Job is the job's ID, and Workloads are the UIDs of its workloads.
	Job       string   `json:"job"`
	Workloads []string `json:"workloads"`
}

// AttemptID tells an attempt from those of other epochs. A container that restarts with nobody has an epoch for each of its lives.
type AttemptID struct {
	Epoch  string `json:"epoch"`
	Number int    `json:"number"`
}

// Program is what a wrapper tells its checkpoint sidecar.
type Program struct {
	Container string       `json:"container"`
	Attempt   AttemptID    `json:"attempt"`
	State     ProgramState `json:"state"`
	// Interrupted says that it was told to stop, and not because of a failure.
	Interrupted bool `json:"interrupted,omitempty"`
	// At is when the state was reached.
	At time.Time `json:"at,omitzero"`
	// Killed says that SIGKILL ended one of its processes.
	Killed bool `json:"killed,omitempty"`
	// Place is nil without jobwire.io/size.
	Place *Place `json:"place,omitempty"`
	// JobEnded says that no attempt follows.
	JobEnded bool `json:"jobEnded,omitempty"`
	// Writing answers a notice's WritingAsked. A message that has it says nothing else.
	Writing *Writing `json:"writing,omitempty"`
}

// Writing has the files below a folder that a container's processes have open for writing.
type Writing struct {
	// Question counts the sidecar's questions.
	Question int      `json:"question"`
	Paths    []string `json:"paths,omitempty"`
}

// ProgramState is empty for a program that has not been started.
type ProgramState string

// A program that has been told to stop is Stopping, and then has Quit if it exited 0.
const (
	ProgramWaiting   ProgramState = "waiting"
	ProgramRunning   ProgramState = "running"
	ProgramStopping  ProgramState = "stopping"
	ProgramSucceeded ProgramState = "succeeded"
	ProgramQuit      ProgramState = "quit"
	ProgramFailed    ProgramState = "failed"
)

// HasEnded reports whether no process of the program is left.
func (s ProgramState) HasEnded() bool {
	return s == ProgramSucceeded || s == ProgramQuit || s == ProgramFailed
}

// Notice is what a checkpoint sidecar tells its wrappers.
type Notice struct {
	// Attempt is the one that the folder has been restored for, and Resumed says that there was a generation.
	Attempt AttemptID `json:"attempt"`
	Resumed bool      `json:"resumed,omitempty"`
	// Origin tells people what the attempt starts from, and what was set aside.
	Origin string `json:"origin,omitempty"`
	// ResumedFrom is as in an Attempt.
	ResumedFrom time.Time `json:"resumedFrom,omitzero"`
	// Saved is when the newest save ended, or zero.
	Saved time.Time `json:"saved,omitzero"`
	// Finished says that the programs have ended, and that nothing is left to wait for. Unsaved is why, if their last files were lost.
	Finished bool   `json:"finished,omitempty"`
	Unsaved  string `json:"unsaved,omitempty"`
	// Unsettled says that a save could be lost if the ranks changed hands now.
	Unsettled bool `json:"unsettled,omitempty"`
	// Abandoned says that the checkpoint has been rolled back, so the attempt must end, and nothing more of it is saved.
	Abandoned bool `json:"abandoned,omitempty"`
	// Refused is an attempt that can never be restored, and Refusal says why.
	Refused AttemptID `json:"refused,omitzero"`
	Refusal string    `json:"refusal,omitempty"`
	// Progress counts the folder's changes, and the moments spent on sending its last files.
	Progress int `json:"progress,omitempty"`
	// Unreachable names the sidecar that this one has long failed to reach, with its port.
	Unreachable string `json:"unreachable,omitempty"`
	// WritingAsked is the number of the last question about the open files below Folder.
	WritingAsked int    `json:"writingAsked,omitempty"`
	Folder       string `json:"folder,omitempty"`
}

// CheckpointReport is what a committer knows of its checkpoint.
type CheckpointReport struct {
	// Generation is the newest, which was Taken then. Since is when the present attempt was let go.
	Generation int       `json:"generation,omitempty"`
	Taken      time.Time `json:"taken,omitzero"`
	Since      time.Time `json:"since,omitzero"`
	// Saved is when the save in that generation ended, and ResumedFrom when the one did that the attempt has begun from.
	Saved       time.Time `json:"saved,omitzero"`
	ResumedFrom time.Time `json:"resumedFrom,omitzero"`
	// BeganAfresh is when the last attempt began that did not read what it was given, so that all work before it was lost.
	BeganAfresh time.Time `json:"beganAfresh,omitzero"`
	// HeldBack is the longest that one member's programs have waited in all, so that saves could be secured.
	HeldBack time.Duration `json:"heldBack,omitempty"`
	// Previous is a generation before that one which is still kept, or zero.
	Previous int `json:"previous,omitempty"`
	// Resumed tells people what the attempt has begun from.
	Resumed string `json:"resumed,omitempty"`
	// InWorkdir says that all this is about the working folder, since the checkpoint's folder has no save.
	InWorkdir bool `json:"inWorkdir,omitempty"`
	// Waiting says that an attempt cannot start, for the reason in the report's warning.
	Waiting bool `json:"waiting,omitempty"`
	// Aside is the folder in which files have been set aside on a volume that outlives the pod, and AsideBytes their size.
	Aside      string `json:"aside,omitempty"`
	AsideBytes int64  `json:"asideBytes,omitempty"`
}

// RollbackTarget is the argument of the command Rollback. It has a Choice, or the names of unverified files.
type RollbackTarget struct {
	location.Choice
	Unverified []string `json:"unverified,omitempty"`
}

// RollbackNews is each line that this command prints. All but the last have only Progress.
type RollbackNews struct {
	Progress *Progress `json:"progress,omitempty"`
	// Done tells people what has been done, and Failure why nothing more has.
	Done    string `json:"done,omitempty"`
	Failure string `json:"failure,omitempty"`
}
