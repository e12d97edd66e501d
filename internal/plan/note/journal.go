package note

import (
	"time"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
)

// Journal gathers what one step has to say beside its result.
type Journal struct {
	Job   *facts.Job
	Notes []Note
	// Recheck is when to plan again even if nothing is heard, or zero.
	Recheck time.Time
}

// On adds a note about a pod, and its workload.
func (j *Journal) On(pod *facts.Pod, note Note) {
	note.Pod = pod
	if owner := j.Job.Workloads[pod.Owner]; owner != nil {
		note.Workload = owner.Ref
	}
	j.Notes = append(j.Notes, note)
}

// Hold says why a pod is not released.
func (j *Journal) Hold(pod *facts.Pod, reason Reason, message string) {
	j.On(pod, Note{Reason: reason, Message: message, Waiting: true, Usual: reason == WaitingForMembers || reason == WaitingForRank})
}

// Warn tells a workload, and the first of its pods.
func (j *Journal) Warn(owner workload.Ref, pods []*facts.Pod, reason Reason, message string) {
	note := Note{Workload: owner, Reason: reason, Message: message}
	if len(pods) > 0 {
		note.Pod = pods[0]
	}
	j.Notes = append(j.Notes, note)
}

// Passed reports whether a moment has come, and if not, asks to plan again when it does. Zero never comes.
func (j *Journal) Passed(moment time.Time) bool {
	if j.Job.Now.Before(moment) {
		j.Recheck = Earlier(j.Recheck, moment)
	}
	return !moment.IsZero() && !j.Job.Now.Before(moment)
}

// Poll asks to plan again for something that sends no event: soon at first, and ever less often.
func (j *Journal) Poll(since time.Time, least time.Duration) {
	j.Passed(j.Job.Now.Add(min(max(j.Job.Now.Sub(since)/30, least), 5*time.Second)))
}

// Earlier returns the earlier of two moments, and takes zero for never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
