package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Move is a decision about a node that a job's members should leave. The controller stores it before it acts.
type Move struct {
	Node string    `json:"node"`
	At   time.Time `json:"at"`
	// Mark is the taint or the condition that announces the node's removal.
	Mark string `json:"mark,omitempty"`
	// Failures takes its place, and counts the attempts that failed there first. The last of them had Lasted so long.
	Failures int           `json:"failures,omitempty"`
	Lasted   time.Duration `json:"lasted,omitempty"`
	// Members are those that were on the node, and Pods has the starts of their pods' UIDs.
	Members []string `json:"members,omitempty"`
	Pods    []string `json:"pods,omitempty"`
	// Suspects are the members whose failures those were.
	Suspects []string `json:"suspects,omitempty"`
	// NeedsNewNode says that no other node had room, and that an autoscaler may add one.
	NeedsNewNode bool `json:"needsNewNode,omitempty"`
	// Lifted says that new pods avoid the node no longer, since one that did found no other.
	Lifted bool `json:"lifted,omitempty"`
	// Obstacle is why nothing was moved.
	Obstacle string `json:"obstacle,omitempty"`
	// Followed is the failure that came with a member to its new node, and so clears this one.
	Followed *Cause `json:"followed,omitempty"`
	// Over says that the mark has been taken back, or that the job has got further than those failures.
	Over bool `json:"over,omitempty"`
}

// Why says what is wrong with the node.
func (m Move) Why() string {
	switch {
	case m.Mark != "":
		return fmt.Sprintf("node %s is marked for removal, by %s", m.Node, m.Mark)
	case m.Failures == 1:
		return "an attempt failed first on node " + m.Node
	}
	return fmt.Sprintf("%d attempts in a row failed first on node %s", m.Failures, m.Node)
}

func (m Move) String() string {
	const named = 4
	if m.Obstacle != "" {
		return fmt.Sprintf("%s, and nothing was moved, since %s", m.Why(), m.Obstacle)
	}
	who := strings.Join(m.Members[:min(len(m.Members), named)], ", ")
	if len(m.Members) > named {
		who += fmt.Sprintf(" and %d more", len(m.Members)-named)
	}
	if m.NeedsNewNode {
		return fmt.Sprintf("moved %s, since %s; no other node has room, so an autoscaler must add one", who, m.Why())
	}
	return fmt.Sprintf("moved %s, since %s", who, m.Why())
}

// Failed reports whether the attempt has been settled as a failure.
func (a Attempt) Failed() bool { return a.Cause != nil && a.Cause.Failure() }

// Lasted returns how long the attempt has run, or zero if that is unknown.
func (a Attempt) Lasted(now time.Time) time.Duration {
	if a.Started.IsZero() {
		return 0
	}
	return cmp.Or(a.Stopped, a.Ended, now).Sub(a.Started)
}

// Fault returns what counts against a node in an attempt that has been settled, or nil.
func (a Attempt) Fault() *Cause {
	switch {
	case a.Cause != nil && a.Unkillable != nil:
		return a.Unkillable
	case a.Failed():
		return a.Cause
	}
	return nil
}

// FailuresOnOneNode returns the last faults in a row that began on one node, newest first.
// An attempt that was over sooner than those, or was interrupted, says nothing of the node, and does not end the row.
func FailuresOnOneNode(history []Attempt) (row []Attempt) {
	for _, a := range slices.Backward(history) {
		fault := a.Fault()
		switch {
		case fault == nil:
		case fault.Node != "" && (len(row) == 0 || fault.Node == row[0].Fault().Node):
			row = append(row, a)
		case len(row) == 0 || !a.endedSoonerThan(row[0]):
			return row
		}
	}
	return row
}

// endedSoonerThan allows for the noise in the times of two failures that are the same.
func (a Attempt) endedSoonerThan(other Attempt) bool {
	const noise = time.Second
	return !a.Started.IsZero() && a.Lasted(a.Started)+noise < other.Lasted(other.Started)
}
