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

// FailuresOnOneNode returns the last failures in a row that began on one node, newest first. An interruption does not end the row.
func FailuresOnOneNode(history []Attempt) (row []Attempt) {
	for _, a := range slices.Backward(history) {
		if !a.Failed() {
			continue
		}
		if a.Cause.Node == "" || (len(row) > 0 && a.Cause.Node != row[0].Cause.Node) {
			break
		}
		row = append(row, a)
	}
	return row
}
