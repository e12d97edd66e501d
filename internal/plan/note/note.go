// Package note is what a plan has to say to users.
package note

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// Reason is the reason of an Event, and the label of a metric.
type Reason string

// Reasons for which a pod waits.
const (
	MissingReference  Reason = "MissingReference"
	RoleTaken         Reason = "RoleTaken"
	RoleClash         Reason = "RoleClash"
	NameClash         Reason = "NameClash"
	ObjectRefused     Reason = "ObjectRefused"
	RosterTooLarge    Reason = "RosterTooLarge"
	WaitingForRank    Reason = "WaitingForRank"
	WaitingForMembers Reason = "WaitingForMembers"
	WaitingAtBarrier  Reason = "WaitingAtBarrier"
	CannotStart       Reason = "CannotStart"
	FixedRanks        Reason = "FixedRanks"
	UnreadableState   Reason = "UnreadableState"
	UpdateRefused     Reason = "UpdateRefused"
)

// Reasons for news and warnings.
const (
	MissingPods      Reason = "MissingPods"
	NoService        Reason = "NoService"
	VariableTooLong  Reason = "VariableTooLong"
	DoubtfulSettings Reason = "DoubtfulSettings"
	OutputSaved      Reason = "OutputSaved"
	OutputNotSaved   Reason = "OutputNotSaved"
	InputNotFetched  Reason = "InputNotFetched"
)

// IsDoubt reports whether the reason is for a warning that stops nothing, of which several may hold at once.
func (r Reason) IsDoubt() bool {
	return r == DoubtfulSettings || slices.Contains(protocol.WarningKinds, protocol.WarningKind(r))
}

// Note is something that users should hear of, about a pod or else a whole workload.
type Note struct {
	Pod      *facts.Pod
	Workload workload.Ref
	Reason   Reason
	Message  string
	// Waiting says that Pod cannot go on until this changes.
	Waiting bool
	// Usual marks what every healthy job goes through.
	Usual bool
	// At is when it happened, if it is an outcome and not a condition.
	At time.Time
}

// maxNamed keeps a message within what an Event holds.
const maxNamed = 8

// Some joins the first few of a list, and counts the rest.
func Some(items []string) string {
	if len(items) > maxNamed {
		return fmt.Sprintf("%s; and %d more", strings.Join(items[:maxNamed], "; "), len(items)-maxNamed)
	}
	return strings.Join(items, "; ")
}

// LostNodeAdvice says how to free a lost node's pods without letting a member run twice.
func LostNodeAdvice(node string) string {
	return fmt.Sprintf("its pods may still be running, so first make sure that the machine is off; "+
		"then run: kubectl taint node %s node.kubernetes.io/out-of-service=nodeshutdown:NoExecute", node)
}
