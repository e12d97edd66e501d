package status

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/observe"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
)

// usualWait is how long a job may be starting before it counts as stuck.
const usualWait = 15 * time.Second

// problems are candidates for a job's first line. A cause goes before its effects.
// Failures are of pods that have ended, and matter only once the job has failed.
type problems struct {
	causes, effects, failures []string
	// verdict is set once the members that restart together have failed for good.
	verdict string
	// lostOutputs is set once they have succeeded in vain.
	lostOutputs string
	// silence is set while their attempt has long shown no progress.
	silence string
}

func describe(seen *observe.Observation, owners []*owner, evidence evidence) Job {
	j := Job{Namespace: seen.Namespace, Name: seen.ID, Created: seen.Now.Truncate(time.Second), Members: []Member{}, seen: seen}
	if at, has := j.RecordLocation(); has {
		at.Query = ""
		j.Record = at.String()
	}
	var found problems
	owners = current(owners)
	for _, w := range seen.Workloads {
		j.setUnfinished = j.setUnfinished || w.SetUnfinished
		j.mayRestart = j.mayRestart || w.MayRestart
	}
	j.Endless = len(owners) > 0 && !slices.ContainsFunc(owners, func(o *owner) bool { return o.Kind == "Job" })
	for _, o := range owners {
		j.Workloads = append(j.Workloads, o.String())
		j.Origin = cmp.Or(job.OriginIn(o.Template.Annotations), j.Origin)
		if o.Created.Before(j.Created) {
			j.Created = o.Created
		}
		if o.refused(seen) {
			found.causes = append(found.causes, fmt.Sprintf("%s cannot create its pods: %s", o, strings.Join(strings.Fields(o.refusal.Message), " ")))
		}
	}
	attempts := seen.Plan.Group.Attempts
	j.takeAttempts(attempts)
	// A workload that was made after the verdict runs the job again.
	runsAgain := slices.ContainsFunc(owners, func(o *owner) bool { return o.Created.After(attempts.Decided) })
	switch v := attempts.Verdict; {
	case v == nil || runsAgain:
	case v.Cause != nil:
		found.verdict = failedForGood(v)
		found.causes = append(found.causes, found.verdict)
		j.LogsLag = logsLag(seen.Pods, attempts.Decided, seen.Now)
	default:
		found.lostOutputs = lostOutputs(seen.Pods, attempts.Decided)
	}
	j.takeCheckpoints(seen.Job)
	if warning := suspectCheckpoint(&j, attempts.History, seen.Now); warning != "" {
		j.Warnings = append(j.Warnings, warning)
	}
	later := successors(seen)
	lineup := lineupOf(&seen.Plan.Group)
	waits := j.takeNotes(seen, lineup, later, &found)
	for _, pod := range seen.Plan.Pods {
		p := podView{
			Pod: pod, evidence: evidence, now: seen.Now, waitingFor: waits[pod], suspended: cmp.Or(seen.Workloads[pod.Owner], &workload.Workload{}).Suspended,
			attempts: attempts, leaderRuns: leaderRuns(seen),
		}
		concerns := &found
		if lineup.leavesOut(pod.Rank) || (lineup != nil && !pod.Told) {
			concerns = &problems{}
		}
		j.Members = append(j.Members, describePod(p, later.retried(pod), concerns))
		if pod.CreationTimestamp.Time.Before(j.Created) {
			j.Created = pod.CreationTimestamp.Time
		}
	}
	for _, m := range seen.Plan.Members {
		if m.Pod == nil && !m.Done {
			absent := Member{Role: m.Role, Rank: &m.Rank, Host: m.Host(), State: NoPod, WaitingFor: seen.Plan.WhyNoPod(seen.Job, m.Of, m.Index)}
			if m.Of.Owner.Suspended {
				absent.State = Suspended
			}
			j.Members = append(j.Members, absent)
		}
	}
	slices.SortStableFunc(j.Members, func(a, b Member) int {
		return cmp.Compare(*cmp.Or(a.Rank, new(math.MaxInt)), *cmp.Or(b.Rank, new(math.MaxInt)))
	})
	for i := range j.Members {
		lineup.place(&j.Members[i])
	}
	j.Size = explainSize(seen.Plan.Group.Sizes(), lineup, attempts, j.Members)
	j.conclude(owners, found)
	if lineup != nil && attempts.Verdict != nil && attempts.Verdict.Cause == nil && j.succeededRanks() == len(lineup) {
		// Spares may still be waiting for the nodes that the others have freed.
		j.State, j.Problem = Succeeded, ""
	}
	j.adviseFlags()
	return j
}

func (j *Job) succeededRanks() (count int) {
	for _, m := range j.Members {
		if m.AttemptRank != nil && m.State == Succeeded {
			count++
		}
	}
	return count
}

func failedForGood(v *protocol.Verdict) string {
	return fmt.Sprintf("the job has failed for good in attempt %d: %s", v.Attempt, v.Cause)
}

func leaderRuns(seen *observe.Observation) bool {
	m := seen.Plan.Group.Coordinator
	if m == nil {
		return true
	}
	if m.Pod == nil || m.Pod.Status.Phase != corev1.PodRunning {
		return false
	}
	return m.Pod.Condition(corev1.PodReady).Status != corev1.ConditionFalse && seen.Now.Sub(m.Pod.Created()) > usualWait
}

func (j *Job) takeAttempts(attempts protocol.Attempts) {
	j.RestartsUsed = attempts.Tally.Restarts
	for _, a := range attempts.History {
		shown := Attempt{Number: a.Number, State: Succeeded, Started: a.Started, Ended: cmp.Or(a.Stopped, a.Ended)}
		cause := a.Reason()
		switch {
		case a.Ended.IsZero() && a.Number == attempts.Tally.Started-1 && attemptRuns(attempts):
			shown.State = Running
		case cause != nil && (a.Final || cause.Failure()):
			shown.State = Failed
		case cause != nil:
			shown.State = Interrupted
		case a.Ended.IsZero():
			shown.State = Interrupted
			shown.Cause = "its coordinator did not report how it ended"
		}
		if cause != nil {
			shown.Cause = cause.String()
			shown.Member = cause.Member
			shown.Node = cause.Node
			shown.Pod = cause.Pod
			shown.Container = cause.Container
			shown.ExitCode = cause.ExitCode
		}
		j.Attempts = append(j.Attempts, shown)
	}
}

// takeCheckpoints takes each URL's newest report, which may be that of a pod that has been replaced.
func (j *Job) takeCheckpoints(seen *facts.Job) {
	byURL := map[string]Checkpoint{}
	for _, pod := range seen.Pods {
		if name, hasStore := facts.CheckpointName(pod.Pod); name != "" {
			if report, before := seen.CheckpointFor(pod), byURL[name]; before.URL == "" || (report.Generation > 0 && !report.Taken.Before(before.Taken)) {
				byURL[name] = checkpointOf(name, hasStore, report)
			}
		}
	}
	j.Checkpoints = slices.SortedFunc(maps.Values(byURL), func(a, b Checkpoint) int { return strings.Compare(a.URL, b.URL) })
}

// takeNotes sorts the plan's notes into problems and warnings, and returns what each pod waits for.
func (j *Job) takeNotes(seen *observe.Observation, lineup lineup, later successes, found *problems) map[*facts.Pod]string {
	waits := map[*facts.Pod]string{}
	for _, n := range seen.Plan.Notes {
		if n.Waiting {
			waits[n.Pod] = cmp.Or(waits[n.Pod], n.Message)
		}
		switch {
		case n.Waiting && lineup != nil && (!n.Pod.Told || lineup.leavesOut(n.Pod.Rank)):
		case n.Waiting && !n.Usual:
			found.causes = append(found.causes, n.Message)
		case n.Waiting && seen.Now.Sub(n.Pod.CreationTimestamp.Time) > usualWait:
			found.effects = append(found.effects, n.Message)
		case n.Reason == note.Silent:
			found.silence = n.Message
		case n.Move != nil:
			j.Moves = append(j.Moves, Move{At: n.At, Node: n.Node, Why: n.Message})
		case n.Usual || n.Attempt != nil:
		case n.Reason.IsDoubt() && slices.Contains(j.Warnings, n.Message):
		case n.Reason.IsDoubt():
			j.Warnings = append(j.Warnings, n.Message)
		case !n.At.IsZero() && !later.retried(n.Pod):
			found.causes = append(found.causes, fmt.Sprintf("pod %s: %s", n.Pod.Name, n.Message))
		case n.At.IsZero() && !slices.Contains(j.Warnings, n.Message):
			j.Warnings = append(j.Warnings, n.Message)
		}
	}
	return waits
}

// successes has, for each place in a role, when the newest pod that is running well or has succeeded was created.
type successes map[place]time.Time

type place struct {
	role  string
	index int
}

func successors(seen *observe.Observation) successes {
	newest := successes{}
	for _, pod := range seen.Pods {
		if pod.Status.Phase == corev1.PodSucceeded || (pod.Status.Phase == corev1.PodRunning && seen.Now.Sub(pod.Created()) > usualWait) {
			newest[place{pod.Role, pod.Index}] = pod.Created()
		}
	}
	return newest
}

func (s successes) retried(failed *facts.Pod) bool {
	return s[place{failed.Role, failed.Index}].After(failed.Created())
}

func describePod(p podView, retried bool, found *problems) Member {
	d := p.diagnose()
	m := Member{
		Role: p.Role, Host: p.Spec.Hostname + "." + p.Spec.Subdomain, Pod: p.Name, Node: p.Spec.NodeName, IP: p.Status.PodIP,
		State: d.state, WaitingFor: d.cause, Outputs: map[string]string{}, name: p.MemberName(),
	}
	if p.Told {
		m.Rank = &p.Rank
	}
	for _, c := range p.Spec.Containers {
		if p.Wires(c) {
			m.containers = append(m.containers, c.Name)
		}
	}
	if d.cause != "" && !p.Stopped() {
		m.Since = cmp.Or(d.since, p.CreationTimestamp.Time)
	}
	m.Progress = p.progress()
	if m.Progress != nil && d.state != Retrying {
		m.WaitingFor = cmp.Or(d.cause, "transferring") + ": " + m.Progress.String()
	}
	for _, s := range p.statuses() {
		m.Restarts += s.RestartCount
	}
	if container, end := p.failure(); end != nil && d.state != Succeeded {
		m.ExitCode = &end.ExitCode
		m.Failed = container
		m.FailedAt = end.FinishedAt.Time
	} else if p.Status.Phase == corev1.PodSucceeded {
		m.ExitCode = new(int32(0))
	}
	for container, place := range facts.Destinations(p.Pod.Pod) {
		m.Outputs[container] = place.String()
	}
	if end := p.Outcome(); end != nil {
		m.Outcome = end.Sentence
	}
	switch problem := fmt.Sprintf("pod %s: %s", p.Name, d.cause); {
	// What else goes wrong in the job may well follow from this.
	case d.state == NodeLost:
		found.causes = slices.Insert(found.causes, 0, problem)
	case d.stuck:
		found.causes = append(found.causes, problem)
	case (d.state == Failed || d.state == Interrupted) && !retried:
		found.failures = append(found.failures, problem)
	}
	return m
}

func (j *Job) conclude(owners []*owner, found problems) {
	in := func(states ...string) (count int) {
		for _, m := range j.Members {
			if slices.Contains(states, m.State) && !m.isUnneeded {
				count++
			}
		}
		return count
	}
	problems := slices.Concat(found.causes, found.effects)
	unfinished := j.setUnfinished || slices.ContainsFunc(owners, func(o *owner) bool { return o.Finished.IsZero() })
	over := !unfinished && in(Succeeded, Failed, Interrupted) == len(j.Members)
	paused := slices.IndexFunc(owners, func(o *owner) bool { return o.Suspended && o.Finished.IsZero() })
	switch failed := slices.IndexFunc(owners, func(o *owner) bool { return o.Failed }); {
	case found.verdict != "" && !j.mayRestart && !j.Endless:
		j.State = Failed
		problems = []string{found.verdict}
	case failed >= 0 && !j.setUnfinished:
		j.State = Failed
		problems = slices.Concat(found.causes, found.failures, found.effects, []string{owners[failed].String() + ": " + owners[failed].Failure})
	case over && len(owners) == 0 && in(Failed, Interrupted) > 0:
		j.State = Failed
		problems = slices.Concat(found.causes, found.failures)
	case over:
		j.State = Succeeded
		problems = nil
	case found.lostOutputs != "" && !j.mayRestart && !j.Endless:
		j.State = Failed
		problems = slices.Concat(found.causes, []string{found.lostOutputs})
	case paused >= 0 && in(NodeLost) == 0:
		j.State = Suspended
		problems = []string{owners[paused].String() + " is suspended; whoever suspended it, such as a queue, resumes it by setting spec.suspend to false"}
	// Members are right to wait for one that is on its way.
	case len(found.causes) == 0 && len(problems) > 0 && in(Pending, Pulling, Fetching) > 0:
		j.State = Starting
		problems = nil
	case len(problems) > 0:
		j.State = Stuck
	case found.silence != "":
		j.State = Silent
		problems = []string{found.silence}
	case in(Held, Pending, Pulling, Fetching, Waiting) > 0:
		j.State = Starting
	case in(Running, Done, Stopping, Crashing, Saving, KeptAlive, Terminating) > 0:
		j.State = Running
	// Its workload is about to try again.
	case len(found.failures) > 0:
		j.State = Starting
		problems = found.failures
	default:
		j.State = Idle
	}
	j.Problem = cmp.Or(problems...)
}
