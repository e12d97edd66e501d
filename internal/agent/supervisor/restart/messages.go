package restart

import (
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
)

// This file has the messages of port 2023. A change to them needs a new protocol.PeerProtocol.

// Identity says who a member is. It does not change while the member's container lives.
type Identity struct {
	protocol.Joining
	Rank int
	// Name is the member's name as users know it, such as worker-0.
	Name      string
	Pod       string
	Node      string
	IP        string
	Container string
	// Containers is the number of members in the pod.
	Containers int
	// Stage is the number of roles that must be up, one after another, before this program starts.
	Stage int
	// Until and Always are the two kinds of member whose success the others do not wait for.
	Until        bool
	Always       bool
	StallTimeout time.Duration
	HasOutputs   bool
	// Optional says that a successPolicy may end the job without it.
	Optional bool
	// Lone says that it restarts with nobody. It is a group of one, whose container ends as its own program does.
	Lone bool
	// IsSized says that it has jobwire.io/size. Its Rank is then only its seat, and Grace its time for a last save.
	IsSized bool
	Grace   time.Duration
	// EtcHosts says that it can write addresses to /etc/hosts.
	EtcHosts bool
}

// Cause returns a cause that names the member.
func (i *Identity) Cause(kind protocol.CauseKind) *protocol.Cause {
	return &protocol.Cause{Kind: kind, Member: i.Name, Pod: i.Pod, Container: i.Container, Node: i.Node}
}

// Phase is the state of a member's program.
type Phase int

// The phases.
const (
	// Idle has no process.
	Idle Phase = 0
	// Running has been started.
	Running Phase = 1
	// Up is running, and listens on its port.
	Up Phase = 2
	// Done has succeeded in an attempt that goes on, and has no process.
	Done Phase = 3
	// Stopping has failed or been told to stop, and still has processes.
	Stopping Phase = 4
)

// Status is each message from a member. It is also the member's heartbeat.
type Status struct {
	// Hello is set in the first message of a connection.
	Hello *Hello
	// Clock is the time since the member was created.
	Clock time.Duration
	// Ack is the Clock of the last Order that the member has received.
	Ack   time.Duration
	Phase Phase
	// Commands counts the orders to start or stop that the member has received on this connection.
	Commands int
	// Failure is set from the program's failure until the next command.
	Failure *protocol.Cause
	// Leaving says that the pod has been told to stop. Grace is the time that it has for that.
	Leaving bool
	Grace   time.Duration
	// Progress says that the program has shown progress since the last Status.
	Progress bool
	// ProgressAge is how long ago that was.
	ProgressAge time.Duration
	// Waits is why the program has not been started yet, though its attempt has.
	Waits protocol.WaitKind
	// Unkillable names a process that has outlived SIGKILL.
	Unkillable string
	// Abandoned says that the checkpoint has been rolled back, so the attempt must end. It is set until the next command.
	Abandoned bool
	// Saves counts those that its sidecar has told of. Saving is one more than the number of the attempt whose last may not be stored yet, or zero.
	Saves, Saving int
	// Launch is set once in an attempt.
	Launch *Launch
	// Stacks answers the Order whose Survey has this number.
	Survey int
	Stacks *stacks.Summary
}

// Launch says that a member has started its program.
type Launch struct {
	Attempt int
	// Age is how long ago that was.
	Age time.Duration
	// ResumedFrom is as in a protocol.Attempt.
	ResumedFrom time.Time
}

// Hello is all that a coordinator, which may be new, needs to learn from a member.
type Hello struct {
	Identity
	// Fresh says that the pod has never run an attempt, so others may not yet resolve its name.
	Fresh bool
	// StopCause is why the last attempt ended, as far as the member knows: what it was told, or else its own failure.
	StopCause *protocol.Cause
	// Orphans says that programs of an earlier coordinator may still be running.
	Orphans *Orphans
}

// Orphans are the programs of a coordinator that went without a goodbye.
type Orphans struct {
	// Of is that coordinator. It is empty if there were several.
	Of CoordinatorID
	// For is how much longer they may run.
	For time.Duration
}

// CoordinatorID tells one coordinator from any other, even in the same pod.
type CoordinatorID struct {
	PodUID    string
	CreatedAt int64
}

// Order is each message from the coordinator. One with only Clock and Ack renews the member's lease.
type Order struct {
	// From is set in the first message of a connection.
	From *CoordinatorID
	// Clock is the time since the coordinator was created.
	Clock time.Duration
	// Ack is the Clock of the last Status that the coordinator has received.
	Ack   time.Duration
	Tally *protocol.Tally

	Start *Start
	Stop  *Stop
	// IsSpare says that the member has no rank. SitOut tells it of an attempt that runs without it.
	IsSpare bool
	SitOut  *SitOut
	// Verdict has been recorded by the manager, unless Again is set.
	Verdict *protocol.Verdict
	// Again says that all containers exit, and that the count of restarts begins again when they are back.
	Again bool
	// Goodbye says that the coordinator is leaving, and that none of its programs runs.
	Goodbye bool
	// Dismissed says that a later pod has the member's rank.
	Dismissed bool
	// Poll asks for a Status at once.
	Poll bool
	// Survey asks where the member's processes are. It counts the surveys, from 1.
	Survey int
}

// Start begins an attempt.
type Start struct {
	Attempt int
	// Rank is the member's in this attempt, and Size the number of ranks in it.
	Rank, Size int
	// Addresses has the new pods by name. DNS must give these addresses before the program starts.
	Addresses map[string]string
	// Names has the address of every member. It is for members with EtcHosts, which then need no DNS.
	// SameNames takes its place if it is what this connection was last sent.
	Names     map[string]string
	SameNames bool
	// Hosts has each rank's name, under jobwire.io/size. Since is as in a protocol.Place, and Leader is the address of rank 0.
	Hosts  []string
	Since  []int
	Leader string
}

// SitOut describes an attempt to a spare.
type SitOut struct{ Attempt, Size int }

// Stop ends an attempt.
type Stop struct {
	Cause *protocol.Cause
	// Grace is the time from SIGTERM to SIGKILL.
	Grace time.Duration
}
