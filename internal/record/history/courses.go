package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
)

func coursesOf(run record.Run, now time.Time) (courses []course) {
	if run.Job.Together {
		c := groupsCourse(run.Job, now)
		// The last generation may have come after the manager's last word about the job.
		if report := newestSharedReport(run); run.Job.HasEnded() && !report.Saved.IsZero() {
			c.saved = report.Saved
			c.beganAfresh = report.BeganAfresh
		}
		return []course{c}
	}
	byRank := map[int][]*record.Member{}
	for i := range run.Members {
		m := &run.Members[i]
		byRank[m.Rank] = append(byRank[m.Rank], m)
	}
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		courses = append(courses, membersCourse(byRank[rank], now))
	}
	return courses
}

// newestSharedReport is empty if the members have checkpoints of their own, or if a report does not say which it is about.
func newestSharedReport(run record.Run) protocol.CheckpointReport {
	reports := run.NewestReports()
	for checkpoint, report := range reports {
		if checkpoint != "" && len(reports) == 1 {
			return report
		}
	}
	return protocol.CheckpointReport{}
}

func groupsCourse(j record.Job, now time.Time) course {
	c := course{start: j.Created, end: now, saved: j.Saved, beganAfresh: j.BeganAfresh, heldBack: j.HeldBack, largest: j.Largest}
	for _, a := range j.Attempts {
		c.attempts = append(c.attempts, a.Attempt)
	}
	if len(c.attempts) == 0 {
		return c
	}
	if first := c.attempts[0]; first.Number > 0 {
		c.start = cmp.Or(first.Started, first.Stopped, first.Ended, j.Created)
	}
	if last := c.attempts[len(c.attempts)-1]; j.HasEnded() {
		c.end = cmp.Or(last.Ended, now)
	}
	return c
}

// membersCourse takes each life of a member's first container for an attempt.
func membersCourse(pods []*record.Member, now time.Time) course {
	slices.SortFunc(pods, func(a, b *record.Member) int { return a.Ungated.Compare(b.Ungated) })
	last := pods[len(pods)-1]
	c := course{member: last.Name, start: pods[0].Ungated, end: now}
	for _, pod := range pods {
		if !pod.Report.Saved.IsZero() {
			c.saved = pod.Report.Saved
			c.beganAfresh = pod.Report.BeganAfresh
		}
		c.heldBack += pod.Report.HeldBack
		for _, life := range pod.Lives {
			if life.Container == pod.Lives[0].Container {
				c.attempts = append(c.attempts, attemptOf(life, pod, len(c.attempts)))
			}
		}
	}
	if len(last.Lives) > 0 && len(c.attempts) > 0 {
		final := c.attempts[len(c.attempts)-1]
		if hasEnded := !last.Ended.IsZero() || final.Cause == nil; hasEnded {
			c.end = cmp.Or(final.Ended, last.Ended, now)
		}
	}
	return c
}

func attemptOf(life record.Life, pod *record.Member, number int) protocol.Attempt {
	a := protocol.Attempt{
		Number: number, Started: cmp.Or(life.Restoring, life.Launched), Preparing: life.Launched.IsZero(), Launched: life.Launched, ResumedFrom: life.ResumedFrom,
		Stopped: life.Stopped, Idle: life.Ended, Ended: life.Ended, Cause: life.Cause(pod),
	}
	// It has not got past its barrier.
	if a.Started.IsZero() {
		a.Started = cmp.Or(life.Ended, never)
	}
	return a
}

// never is later than any run.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
