package ranks

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// A Job waits this long before it replaces a pod that has failed, and twice as long with each further one.
const firstBackoff, longestBackoff = 10 * time.Second, 10 * time.Minute

// WhyNoPod says why a member has none, as far as that is known.
func (p *Roster) WhyNoPod(job *facts.Job, r *Role, index int) string {
	if r.Owner.Suspended {
		return r.Owner.String() + " is suspended"
	}
	for _, pod := range r.Pods {
		if pod.Told && pod.Index == index && pod.Terminating() {
			return "its last pod " + pod.Name + " has yet to end"
		}
	}
	if failures, end := p.backoff(job, r); job.Now.Before(end) {
		return fmt.Sprintf("%s backs off until about %s, after failed pod number %d", r.Owner, end.UTC().Format("15:04:05 MST"), failures)
	}
	if r.Owner.Kind == "" {
		return "nothing replaces a pod that has no owner"
	}
	return fmt.Sprintf("%sif none comes, see the FailedCreate Events of %s%s", r.unseenBackoff(), r.Owner.Through, r.Owner)
}

// unseenBackoff mentions the back-off after a failure that has left no trace: one that the Job ignored, of a pod with no attempts.
func (r *Role) unseenBackoff() string {
	if r.Owner.FailurePolicy == nil || r.Settings.Restarts != nil {
		return ""
	}
	return "a Job backs off for up to ten minutes even after a failure that it ignores; "
}

// backoff estimates when a Job will make its next pod. Its controller keeps the true count in memory, and shows it nowhere.
func (p *Roster) backoff(job *facts.Job, r *Role) (failures int, end time.Time) {
	if !r.Owner.Batch {
		return 0, time.Time{}
	}
	var last time.Time
	for _, pod := range r.Pods {
		if pod.Status.Phase == corev1.PodFailed {
			failures++
			last = later(last, pod.FinishedAt())
		}
	}
	failures = max(failures, r.Owner.FailedPods)
	// A pod that was deleted has gone, and only its attempt is left to show it.
	disruptions := 0
	for _, attempt := range p.Group.Attempts.History {
		cause := attempt.Reason()
		lostAPod := cause != nil && (cause.Kind == protocol.Stopped || cause.Kind == protocol.Lost)
		if p.Group.Has(r.Name) && lostAPod {
			disruptions++
			last = later(last, later(attempt.Stopped, attempt.Recorded))
		}
	}
	if !job.Attempts.SkipsBackoff || !r.Owner.NeverCountsDisruptions() {
		failures = max(failures, disruptions)
	}
	if failures == 0 {
		return 0, time.Time{}
	}
	const doublings = 6
	return failures, last.Add(min(firstBackoff<<min(failures-1, doublings), longestBackoff))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
