package restart

import (
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
)

// Link names one of the coordinator's connections. A later connection has a higher number.
type Link int

// CoordinatorEvent is something that has happened to a coordinator.
type CoordinatorEvent interface{ coordinatorEvent() }

// MemberEvent is something that has happened to a member.
type MemberEvent interface{ memberEvent() }

// Tick tells either machine that time has passed.
type Tick struct{}

// The events of a coordinator.
type (
	// RanksExpected gives the ranks that an attempt needs, as the first and last of each span. With none, no attempt starts.
	RanksExpected struct {
		Ranks [][2]int
		// Goals are set if it may succeed without some of them.
		Goals []protocol.Goal
	}
	// MovesConsidered gives jobwire.io/move-after, and counts the attempts after which no member is left to move.
	MovesConsidered struct{ After, Attempts int }
	// StopRequested ends the attempt as an interruption does.
	StopRequested struct{ Grace time.Duration }
	// SurveyRequested asks where all members are. The answer is a later effect.
	SurveyRequested struct{}
	// LinkOpened is a new connection whose other end holds the job's key.
	LinkOpened struct{ Link Link }
	// LinkClosed is a connection that has broken.
	LinkClosed struct{ Link Link }
	// StatusReceived is a message from a member.
	StatusReceived struct {
		Link   Link
		Status Status
	}
	// LineupsAnswered is the manager's answer to the effect Ask.
	LineupsAnswered struct{ Answer protocol.LineupsAnswer }
	// Deposed says that the manager has named another coordinator. An attempt that runs goes on.
	Deposed struct{}
	// VerdictRecorded is the verdict that stands at the manager.
	VerdictRecorded struct{ Verdict *protocol.Verdict }
)

func (Tick) coordinatorEvent()            {}
func (RanksExpected) coordinatorEvent()   {}
func (StopRequested) coordinatorEvent()   {}
func (SurveyRequested) coordinatorEvent() {}
func (MovesConsidered) coordinatorEvent() {}
func (LinkOpened) coordinatorEvent()      {}
func (LinkClosed) coordinatorEvent()      {}
func (StatusReceived) coordinatorEvent()  {}
func (VerdictRecorded) coordinatorEvent() {}
func (LineupsAnswered) coordinatorEvent() {}
func (Deposed) coordinatorEvent()         {}

// The events of a member.
type (
	// OrderReceived is a message from the coordinator.
	OrderReceived struct{ Order Order }
	// Disconnected says that the connection to the coordinator has broken.
	Disconnected struct{}
	// Progressed says that the program has shown progress.
	Progressed struct{}
	// Waiting says what keeps the program from being started. It is empty once nothing does.
	Waiting struct{ For protocol.WaitKind }
	// KillFailed names a process that has outlived SIGKILL by the UnkillableDelay.
	KillFailed struct{ Process string }
	// Abandoned says that the checkpoint has been rolled back during an attempt.
	Abandoned struct{ Attempt int }
	// Surveyed is the result of the effect Survey.
	Surveyed struct {
		ID      int
		Summary stacks.Summary
	}
	// Launched says that the program is being started. ResumedFrom is as in a protocol.Attempt.
	Launched struct{ ResumedFrom time.Time }
	// SidecarChanged is as in a protocol.Notice. Only a member with spares needs it.
	SidecarChanged struct {
		Saved     time.Time
		Unsettled bool
	}
	// Listening says that the program's port is open.
	Listening struct{}
	// Exited says that pre, the program or post has failed, or that all three have succeeded. Other processes may still run.
	Exited struct {
		Code int
		// Fatal says that the Job's podFailurePolicy answers the code with FailJob.
		Fatal bool
		// Early is as in a protocol.Cause.
		Early bool
		// Detail is what else is known of a failure.
		Detail string
	}
	// ProcessesEnded says that no process of the attempt is left. Exit is how the attempt has ended, with post and the last save.
	ProcessesEnded struct{ Exit Exit }
	// Leave ends the container, once its program has had a grace period. The other programs are stopped with it.
	Leave struct {
		Exit  Exit
		Grace time.Duration
		// Until says that jobwire.io/until asks for it, and not the kubelet.
		Until bool
	}
	// VerdictLearned is the recorded verdict, as the controller passes it on.
	VerdictLearned struct {
		Verdict *protocol.Verdict
		// OutputsSaved says that the pod has no outputs which only its own success could supply.
		OutputsSaved bool
	}
)

func (Tick) memberEvent()           {}
func (OrderReceived) memberEvent()  {}
func (Disconnected) memberEvent()   {}
func (Progressed) memberEvent()     {}
func (Waiting) memberEvent()        {}
func (KillFailed) memberEvent()     {}
func (Abandoned) memberEvent()      {}
func (Surveyed) memberEvent()       {}
func (Launched) memberEvent()       {}
func (Listening) memberEvent()      {}
func (SidecarChanged) memberEvent() {}
func (Exited) memberEvent()         {}
func (ProcessesEnded) memberEvent() {}
func (Leave) memberEvent()          {}
func (VerdictLearned) memberEvent() {}

// CoordinatorEffects are what a coordinator's driver must do, in this order.
type CoordinatorEffects struct {
	Send  []Envelope
	Close []Link
	// Surveyed is the result of a survey. StoreStacks says that it shows a stall or a silence, so that the manager must get it too.
	Surveyed    *stacks.Report
	StoreStacks bool
	// Report is for the manager, and replaces any report that has not been sent. The answer is a VerdictRecorded.
	Report *protocol.AttemptsReport
	// Ask is for the manager too, and replaces any question that has not been answered.
	Ask *protocol.LineupsQuestion
}

// Envelope is an order for one member.
type Envelope struct {
	To    Link
	Order Order
}

// MemberEffects are what a member's driver must do, in this order.
type MemberEffects struct {
	// Store must be on the pod's disk before anything below is done.
	Store *Memory
	Send  []Status
	Close bool
	// Start starts the processes of an attempt.
	Start *Start
	// SitOut is for the log.
	SitOut *SitOut
	// Terminate sends them SIGTERM. Interrupted says that the reason is no failure.
	Terminate   bool
	Interrupted bool
	// Kill sends them SIGKILL. SkipPost says that there is no time left for post.
	Kill     bool
	SkipPost bool
	// SparePost withholds both signals once the program is over.
	SparePost bool
	// Survey asks where the processes are, unless it is zero. The answer is a Surveyed with this ID.
	Survey int
	// Exit ends the container. Every later step repeats it.
	Exit *Exit
}

// Exit is how a container ends.
type Exit struct {
	Code   int
	Reason string
}

// Memory is what a member keeps across the restarts of its container.
type Memory struct {
	Epoch string         `json:"epoch"`
	Tally protocol.Tally `json:"tally"`
	// Ran is one more than the number of the last attempt that the member ran, or zero.
	Ran int `json:"ran,omitempty"`
	// Succeeded is the same for the last attempt in which its program succeeded.
	Succeeded int `json:"succeeded,omitempty"`
}
