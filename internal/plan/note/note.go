// Package note has a plan's messages to users, which become Events and lines of "jobwire status".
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
	MissingReference     Reason = "MissingReference"
	RoleTaken            Reason = "RoleTaken"
	RoleClash            Reason = "RoleClash"
	NameClash            Reason = "NameClash"
	ObjectRefused        Reason = "ObjectRefused"
	RosterTooLarge       Reason = "RosterTooLarge"
	WaitingForRank       Reason = "WaitingForRank"
	WaitingForMembers    Reason = "WaitingForMembers"
	WaitingAtBarrier     Reason = "WaitingAtBarrier"
	WaitingForAttempt    Reason = "WaitingForAttempt"
	WaitingForCheckpoint Reason = "WaitingForCheckpoint"
	WaitingForUpgrade    Reason = "WaitingForUpgrade"
	CannotStart          Reason = "CannotStart"
	FixedRanks           Reason = "FixedRanks"
	UnreadableState      Reason = "UnreadableState"
	UpdateRefused        Reason = "UpdateRefused"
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
	Restarted        Reason = "Restarted"
	Silent           Reason = "Silent"
	Resized          Reason = "Resized"
	Resumed          Reason = "Resumed"
	FailedForGood    Reason = "FailedForGood"
	LostPodRemoved   Reason = "LostPodRemoved"
	SuspectNode      Reason = "SuspectNode"
	Moved            Reason = "Moved"
	NotMoved         Reason = "NotMoved"
	ProgramAtFault   Reason = "ProgramAtFault"
)

// IsDoubt reports whether the reason is for a warning that stops nothing, of which several may hold at once.
func (r Reason) IsDoubt() bool {
	return slices.Contains([]Reason{DoubtfulSettings, NotMoved, ProgramAtFault}, r) || slices.Contains(protocol.WarningKinds, protocol.WarningKind(r))
}

// Note is something that users should hear of, about a pod or else a whole workload.
type Note struct {
	Pod      *facts.Pod
	Workload workload.Ref
	// Node is the one that gets the Event too, if any.
	Node    string
	Reason  Reason
	Message string
	// Waiting says that Pod cannot go on until this changes.
	Waiting bool
	// Usual marks a wait that every healthy job goes through.
	Usual bool
	// At is when it happened, if it is an outcome and not a condition.
	At time.Time
	// Attempt is the one that has ended, if the note is about that.
	Attempt *protocol.Attempt
	// Move is the one that has been made, if the note is about that.
	Move *protocol.Move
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

// Sheet collects the notes of one step of a plan, and the time at which to plan again.
type Sheet struct {
	Job   *facts.Job
	Notes []Note
	// Recheck is when to plan again even if nothing is heard, or zero.
	Recheck time.Time
}

// On adds a note about a pod, and its workload.
func (s *Sheet) On(pod *facts.Pod, note Note) {
	note.Pod = pod
	if owner := s.Job.Workloads[pod.Owner]; owner != nil {
		note.Workload = owner.Ref
	}
	s.Notes = append(s.Notes, note)
}

// Hold adds a note on why a pod is not ungated.
func (s *Sheet) Hold(pod *facts.Pod, reason Reason, message string) {
	s.On(pod, Note{Reason: reason, Message: message, Waiting: true, Usual: reason == WaitingForMembers || reason == WaitingForRank})
}

// Warn adds a warning for a workload and for its first pod.
func (s *Sheet) Warn(owner workload.Ref, pods []*facts.Pod, reason Reason, message string) {
	note := Note{Workload: owner, Reason: reason, Message: message}
	if len(pods) > 0 {
		note.Pod = pods[0]
	}
	s.Notes = append(s.Notes, note)
}

// Passed reports whether a time has passed. If it has not, it schedules another plan for then. The zero time never passes.
func (s *Sheet) Passed(moment time.Time) bool {
	if s.Job.Now.Before(moment) {
		s.Recheck = Earlier(s.Recheck, moment)
	}
	return !moment.IsZero() && !s.Job.Now.Before(moment)
}

// Poll schedules another plan, for a change that sends no watch event. The interval grows with the time already waited.
func (s *Sheet) Poll(since time.Time, least time.Duration) {
	s.Passed(s.Job.Now.Add(min(max(s.Job.Now.Sub(since)/30, least), 5*time.Second)))
}

// Earlier returns the earlier of two times. The zero time means never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
