package status

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
)

// FromRecord returns a run's status as it was last recorded at a URL. The run has the newest pod of each rank.
func FromRecord(run record.Run, url string) Job {
	r := run.Job
	j := Job{Namespace: r.Namespace, Name: r.Name, Created: r.Created, Workloads: r.Workloads, Warnings: slices.Clone(r.Warnings), Origin: r.Origin, Members: []Member{}, Record: url, RecordedAt: run.LastHeard()}
	attempts := protocol.Attempts{}
	for _, a := range r.Attempts {
		attempts.History = append(attempts.History, a.Attempt)
		attempts.Tally = protocol.Tally{Started: a.Number + 1, Settled: a.Number, Restarts: r.RestartsUsed}
	}
	j.takeAttempts(attempts)
	for _, m := range r.Moves {
		if m.Obstacle == "" {
			j.Moves = append(j.Moves, Move{At: m.At, Node: m.Node, Why: m.String()})
		}
	}
	for _, m := range run.Members {
		j.Members = append(j.Members, recordedMember(m, r))
	}
	for checkpoint, report := range run.NewestReports() {
		if checkpoint != "" {
			j.Checkpoints = append(j.Checkpoints, checkpointOf(checkpoint, !path.IsAbs(checkpoint), report))
		}
	}
	slices.SortFunc(j.Checkpoints, func(a, b Checkpoint) int { return strings.Compare(a.URL, b.URL) })
	j.State, j.Problem = recordedState(j, r)
	j.adviseFlags()
	return j
}

func recordedMember(m record.Member, j record.Job) Member {
	shown := Member{Role: m.Role, Rank: &m.Rank, Host: m.Host, Pod: m.Pod, Node: m.Node, IP: m.IP, State: Running, Outputs: m.Outputs, Outcome: m.Outcome, name: m.Name}
	last := map[string]record.Life{}
	for _, life := range m.Lives {
		if _, again := last[life.Container]; again {
			shown.Restarts++
		}
		last[life.Container] = life
	}
	lives := slices.SortedFunc(maps.Values(last), func(a, b record.Life) int {
		return cmp.Or(a.Ended.Compare(b.Ended), strings.Compare(a.Container, b.Container))
	})
	failed := slices.IndexFunc(lives, func(l record.Life) bool { return l.Cause(&m) != nil })
	jobHasStopped := j.Deleted || j.Suspended || j.Verdict != nil
	hasOutputsToSave := len(m.Outputs) > 0 && m.Outcome == ""
	switch {
	case m.Ended.IsZero() && jobHasStopped && !hasExited(lives):
		shown.State = Interrupted
		shown.WaitingFor = "its end is not in the record, as when its node was lost"
	case m.Ended.IsZero() && len(lives) == 0:
		shown.State = Pending
	case len(lives) == 0:
		shown.State = Interrupted
	case failed >= 0:
		shown.takeFailure(lives[failed], m)
	case m.Unsaved:
		shown.State = Failed
		shown.WaitingFor = m.Outcome
	case hasExited(lives) && m.Ended.IsZero() && hasOutputsToSave:
		shown.State = Saving
	case hasExited(lives):
		shown.State = Succeeded
		shown.ExitCode = new(int32(0))
	case slices.Contains(j.Missing, m.Rank):
		shown.State = Interrupted
		shown.WaitingFor = "the other members have lost touch with it, as when its node was lost"
	case len(j.Missing) > 0:
		shown.State = Waiting
		shown.WaitingFor = "waiting for the members that are missing"
	}
	return shown
}

func hasExited(lives []record.Life) bool {
	return len(lives) > 0 && !slices.ContainsFunc(lives, func(l record.Life) bool { return l.Ended.IsZero() })
}

func (m *Member) takeFailure(life record.Life, of record.Member) {
	// A container that is killed as a whole has no time to say so, and this is its code.
	const killed = 137
	cause := life.Cause(&of)
	m.State = Interrupted
	if cause.Failure() {
		m.State = Failed
	}
	m.ExitCode = new(int32(*cmp.Or(life.ExitCode, new(killed))))
	m.Failed = life.Container
	m.FailedAt = life.Ended.Truncate(time.Second)
	m.WaitingFor = fmt.Sprintf("container %s exited with %d", life.Container, *m.ExitCode)
	if life.ExitCode == nil {
		m.WaitingFor = "container " + life.Container + " was killed, as for lack of memory"
	} else if life.Message != "" {
		m.WaitingFor += ": " + life.Message
	}
}

func recordedState(j Job, r record.Job) (state, problem string) {
	in := func(states ...string) []Member {
		return slices.DeleteFunc(slices.Clone(j.Members), func(m Member) bool { return !slices.Contains(states, m.State) })
	}
	failed := in(Failed)
	atWork := len(in(Running, Pending, Waiting, Saving)) > 0
	// Members that restart apart have no verdict.
	endedApart := !atWork && !r.Together
	enoughSucceeded := len(in(Succeeded)) >= max(r.Size, len(j.Members), 1)
	switch {
	case r.Verdict != nil && r.Verdict.Cause != nil:
		return Failed, failedForGood(r.Verdict)
	case len(failed) > 0 && (r.Verdict != nil || endedApart):
		return Failed, fmt.Sprintf("pod %s: %s", failed[0].Pod, failed[0].WaitingFor)
	case !atWork && r.Verdict != nil, endedApart && enoughSucceeded:
		return Succeeded, ""
	case r.Deleted:
		return Deleted, "its workload was deleted before it had ended"
	case r.Suspended:
		return Suspended, "its workload is suspended, or was deleted while it was"
	case atWork && len(r.Missing) > 0:
		return Stuck, fmt.Sprintf("its next attempt waits for the ranks %v", r.Missing)
	case atWork && len(r.Attempts) > 0 && r.Attempts[len(r.Attempts)-1].IsSilent():
		return Silent, "it has long shown no progress: " + r.Attempts[len(r.Attempts)-1].Silence
	case len(in(Running, Saving)) > 0:
		return Running, ""
	case atWork:
		return Starting, ""
	}
	return Idle, "none of its pods ran when it was last recorded"
}
