package roster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/job/workload"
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
	Pod      *Pod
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

// NoteOn returns a note that is about a pod, and its workload.
func (j *Job) NoteOn(pod *Pod, note Note) Note {
	note.Pod = pod
	if owner := j.Workloads[pod.Owner]; owner != nil {
		note.Workload = owner.Ref
	}
	return note
}

func (p *planner) noteOn(pod *Pod, note Note) { p.Notes = append(p.Notes, p.NoteOn(pod, note)) }

// hold keeps a pod from being released in this pass.
func (p *planner) hold(pod *Pod, reason Reason, message string) {
	pod.held = true
	p.noteOn(pod, Note{Reason: reason, Message: message, Waiting: true, Usual: reason == WaitingForMembers || reason == WaitingForRank})
}

// warn tells a role's workload, and its first pod.
func (p *planner) warn(r *role, reason Reason, message string) {
	note := Note{Workload: r.Workload, Reason: reason, Message: message}
	if len(r.pods) > 0 {
		note.Pod = r.pods[0]
	}
	p.Notes = append(p.Notes, note)
}

// maxNamed keeps a message within what an Event holds.
const maxNamed = 8

func some(items []string) string {
	if len(items) > maxNamed {
		return fmt.Sprintf("%s; and %d more", strings.Join(items[:maxNamed], "; "), len(items)-maxNamed)
	}
	return strings.Join(items, "; ")
}
