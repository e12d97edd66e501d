// Package outline describes a live job by the documents of a record. It does no I/O.
package outline

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/plan"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
)

// Run describes a job's newest run. It has Members only if they restart apart.
func Run(p *plan.Plan) record.Run {
	run := record.Run{Job: Job(p)}
	if !run.Job.Together {
		run.Members = members(p.Job, run.Job.Run)
	}
	return run
}

// Job describes what a job's members have in common.
func Job(p *plan.Plan) record.Job {
	seen := p.Job
	attempts := p.Group.Attempts
	run := p.Run
	j := record.Job{
		Version: record.Version, Namespace: seen.Namespace, Name: seen.ID, Run: run.ID, Created: seen.Now.UTC(), Size: len(p.Members),
		Together: attempts.Epoch != "", RestartsUsed: attempts.Tally.Restarts, Verdict: attempts.Verdict, Moves: seen.State.Moves,
	}
	for _, r := range seen.State.Roles {
		if r.Settings != nil && r.Settings.Restarts != nil {
			j.Largest = max(j.Largest, r.Settings.Restarts.Sizes.Largest())
		}
	}
	if attempts.Verdict == nil {
		j.Missing = attempts.Missing
	}
	for _, a := range attempts.History {
		j.Attempts = append(j.Attempts, record.Attempt{Epoch: attempts.Epoch, Attempt: a})
	}
	for _, n := range p.Notes {
		if slices.Contains([]note.Reason{note.SuspectNode, note.NotMoved, note.ProgramAtFault}, n.Reason) {
			j.Warnings = append(j.Warnings, n.Message)
		}
	}
	addWorkloads(&j, seen, run)
	addCheckpoints(&j, seen)
	return j
}

func addWorkloads(j *record.Job, seen *facts.Job, run facts.Run) {
	createdBy := func(at time.Time) {
		if !at.IsZero() && at.Before(j.Created) {
			j.Created = at.UTC()
		}
	}
	for _, uid := range run.Workloads {
		switch w := seen.Workloads[uid]; {
		case w == nil || w.Gone:
			j.Deleted = true
		case w.Kind != "":
			j.Workloads = append(j.Workloads, w.String())
			j.Suspended = j.Suspended || w.Suspended
			createdBy(w.Created)
		}
	}
	slices.Sort(j.Workloads)
	j.Workloads = slices.Compact(j.Workloads)
	j.Deleted = j.Deleted && len(j.Workloads) == 0
	for _, pod := range seen.Pods {
		if pod.Run() == j.Run {
			createdBy(pod.Created())
		}
	}
}

// addCheckpoints takes the newest report of a shared checkpoint, and of members' own the one that is furthest behind.
func addCheckpoints(j *record.Job, seen *facts.Job) {
	j.HasCheckpoint = slices.ContainsFunc(seen.State.Roles, func(r facts.RoleState) bool { return r.Settings != nil && r.Settings.Checkpoint != "" })
	byRank := map[int]time.Time{}
	for _, pod := range seen.Pods {
		report := seen.CheckpointFor(pod)
		if at := cmp.Or(report.Saved, report.Taken); !at.IsZero() && pod.Run() == j.Run {
			j.BeganAfresh = cmp.Or(report.BeganAfresh, j.BeganAfresh)
			j.HeldBack = max(j.HeldBack, report.HeldBack)
			byRank[pod.Rank] = at
		}
	}
	for _, at := range byRank {
		if j.Saved.IsZero() || at.Before(j.Saved) {
			j.Saved = at
		}
	}
}

// RecordOf returns where the job's newest run keeps its record, and reports whether it has one.
func RecordOf(seen *facts.Job) (location.Location, bool) {
	for _, r := range seen.State.Roles {
		if r.Settings == nil || r.Run != seen.State.Run.ID {
			continue
		}
		if at, err := location.Parse(r.Settings.Record); err == nil {
			return at.Expand(location.Writer{Namespace: seen.Namespace, Job: seen.ID, Run: r.Run}), true
		}
	}
	return location.Location{}, false
}

// members describes pods as well as their status allows, which is to the second.
func members(seen *facts.Job, run string) (all []record.Member) {
	for _, pod := range seen.Pods {
		if !pod.Told || pod.Run() != run {
			continue
		}
		m := record.Member{Rank: pod.Rank, Name: pod.MemberName(), Pod: pod.Name, Node: pod.Spec.NodeName, Ungated: pod.Created(), Report: pod.Checkpoint()}
		if writer := pod.Signal().Writer; writer != nil {
			m.Ungated = writer.Ungated
		}
		if pod.Stopped() {
			m.Ended = pod.FinishedAt()
		}
		if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return !protocol.IsReserved(s.Name) }); i >= 0 {
			m.Lives = livesOf(pod, pod.Status.ContainerStatuses[i])
		}
		all = append(all, m)
	}
	return all
}

func livesOf(pod *facts.Pod, status corev1.ContainerStatus) (lives []record.Life) {
	for _, state := range []corev1.ContainerState{status.LastTerminationState, status.State} {
		life := record.Life{Container: status.Name}
		switch end := state.Terminated; {
		case end != nil:
			life.Started = end.StartedAt.Time
			life.Ended = end.FinishedAt.Time
			life.ExitCode = new(int(end.ExitCode))
		case state.Running != nil:
			life.Started = state.Running.StartedAt.Time
		}
		if !life.Started.IsZero() {
			life.Launched = life.Started
			lives = append(lives, life)
		}
	}
	if len(lives) == 0 {
		return nil
	}
	last := &lives[len(lives)-1]
	if pod.Interrupted {
		last.Stopped = last.Ended
	}
	if pod.Settings.Checkpoint != "" {
		report := pod.Checkpoint()
		last.Restoring = last.Started
		last.Launched = report.Since
		last.ResumedFrom = report.ResumedFrom
	}
	return lives
}
