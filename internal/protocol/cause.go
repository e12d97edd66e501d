package protocol

import (
	"cmp"
	"fmt"
)

// Cause is the first thing that went wrong in an attempt.
type Cause struct {
	Kind      CauseKind `json:"kind"`
	Member    string    `json:"member,omitempty"`
	Pod       string    `json:"pod,omitempty"`
	Container string    `json:"container,omitempty"`
	Node      string    `json:"node,omitempty"`
	ExitCode  int       `json:"exitCode,omitempty"`
	// Fatal says that no restart may follow.
	Fatal bool `json:"fatal,omitempty"`
	// Early says that it came before the run's first save, under jobwire.io/fail-fast. Repeated says that the last failure was the same.
	Early    bool `json:"early,omitempty"`
	Repeated bool `json:"repeated,omitempty"`
	// Detail is what else is known, with the fix.
	Detail string `json:"detail,omitempty"`
}

// OutOfMemory is the Detail of a failure in which the kernel killed a process.
const OutOfMemory = "it ran out of memory; raise the container's memory limit"

// FullDisk is the Detail of an eviction that uses a restart.
const FullDisk = "its pod was evicted for a full disk; put the checkpoint on a volume with jobwire.io/checkpoint-volume, keep fewer saves, or request more ephemeral-storage"

// CauseKind is also the label of a metric.
type CauseKind string

// The first three are failures, and use a restart.
const (
	Exited  CauseKind = "exited"
	Died    CauseKind = "died"
	Stalled CauseKind = "stalled"

	Stopped    CauseKind = "stopped"
	Lost       CauseKind = "lost"
	Silent     CauseKind = "silent"
	Joined     CauseKind = "joined"
	Left       CauseKind = "left"
	Suspended  CauseKind = "suspended"
	Requested  CauseKind = "requested"
	RolledBack CauseKind = "rollback"
	Unreplaced CauseKind = "unreplaced"
	Resized    CauseKind = "resized"
)

// CauseKinds lists them all.
var CauseKinds = []CauseKind{Exited, Died, Stalled, Stopped, Lost, Silent, Joined, Left, Suspended, Requested, RolledBack, Unreplaced, Resized}

// Failure reports whether the cause uses a restart.
func (c *Cause) Failure() bool { return c.Kind == Exited || c.Kind == Died || c.Kind == Stalled }

// isGuess reports whether the cause is a loss that nobody saw, which a later coordinator has inferred.
func (c *Cause) isGuess() bool { return c.Kind == Lost && c.Pod == "" }

// String returns "" for a kind that is unknown.
func (c *Cause) String() string {
	text := c.event()
	if text != "" && c.Repeated {
		text += " for the second time, before any save"
	}
	if text != "" && c.Detail != "" {
		text += ": " + c.Detail
	}
	return text
}

func (c *Cause) event() string {
	who := cmp.Or(c.Member, "the coordinator")
	if c.Node != "" {
		who += " on node " + c.Node
	}
	switch c.Kind {
	case Exited:
		return who + " exited" + c.code()
	case Died:
		return "the container " + c.Container + " of " + who + " died" + c.code()
	case Stalled:
		return "no member showed progress within the stall-timeout"
	case Stopped:
		return who + " was told to stop"
	case Lost:
		return who + " was lost"
	case Silent:
		return who + " was out of touch and came back, as after a network fault or on an overloaded node"
	case Joined:
		return who + " joined"
	case Left:
		return "the role " + who + " has left the job"
	case Resized:
		return "more pods were ready, and the job had just saved"
	case Unreplaced:
		return "no pod came in time for " + who
	case Suspended:
		return who + " was suspended"
	case Requested:
		return "jobwire restart asked for it"
	case RolledBack:
		return "the checkpoint was rolled back"
	}
	return ""
}

func (c *Cause) code() string {
	const signalled, lastSignal = 128, 64
	switch {
	case c.ExitCode > signalled && c.ExitCode <= signalled+lastSignal:
		return fmt.Sprintf(" with %d (signal %d)", c.ExitCode, c.ExitCode-signalled)
	case c.ExitCode != 0 || c.Kind == Exited:
		return fmt.Sprint(" with ", c.ExitCode)
	}
	return ""
}
