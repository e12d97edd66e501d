package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/protocol"
)

// These tests are for a pod that runs, and whose program may still not.

// exiting covers the moments between the end of a pod's containers and that of the pod, and those before their start.
func (p podView) exiting() *diagnosis {
	for _, c := range p.Spec.Containers {
		if p.Wires(c) && p.Container(c.Name).State.Running != nil {
			return nil
		}
	}
	for _, c := range p.Spec.Containers {
		if end := p.Container(c.Name).State.Terminated; p.Wires(c) && end != nil {
			return &diagnosis{state: Stopping, cause: exited(c.Name, end) + ", and the pod is about to end", since: end.FinishedAt.Time}
		}
	}
	return &diagnosis{state: Pending, cause: "waiting for the kubelet to start it"}
}

func (p podView) loggedWait() string { return protocol.ParseWaitLine(p.lastLines[p.UID]) }

// waitingInLog has the wrapper's own word, which needs no connection to anybody.
func (p podView) waitingInLog() *diagnosis {
	cause := p.loggedWait()
	if cause == "" {
		return nil
	}
	if p.waitingFor != "" && !p.leaderRuns {
		return &diagnosis{state: Waiting, cause: p.waitingFor}
	}
	// A coordinator with no pod explains itself, and a restore reports its own trouble.
	passesByItself := strings.HasSuffix(cause, protocol.WaitsForRestore.String()) || strings.Contains(cause, protocol.AddressesWait)
	blocked := !passesByItself && p.leaderRuns && p.late(p.CreationTimestamp.Time)
	return &diagnosis{state: Waiting, cause: cause, stuck: blocked}
}

func (p podView) verdict() *protocol.Verdict {
	if p.Settings.Restarts == nil {
		return nil
	}
	return p.attempts.Verdict
}

// betweenAttempts goes by what the coordinator has reported.
func (p podView) betweenAttempts() *diagnosis {
	if p.Settings.Restarts == nil {
		return nil
	}
	if verdict := p.verdict(); verdict != nil {
		return p.afterVerdict(verdict)
	}
	tally := p.attempts.Tally
	if slices.Contains(p.attempts.Missing, p.Rank) {
		return &diagnosis{state: Waiting, cause: fmt.Sprintf("it is not in touch with the coordinator on port %d", protocol.GroupPort)}
	}
	for _, wait := range p.attempts.Waits {
		if protocol.InSpans(wait.Ranks, p.Rank) {
			return &diagnosis{state: cmp.Or(waitStates[wait.Kind], Waiting), cause: cmp.Or(wait.Kind.String(), "waiting, for a reason that this release does not know")}
		}
	}
	switch {
	// A coordinator that cannot reach the manager starts attempts all the same.
	case tally.Started == 0 && p.programHasLogged():
		return nil
	case !attemptRuns(p.attempts):
		return &diagnosis{state: Waiting, cause: fmt.Sprintf("waiting for the coordinator to start attempt %d", tally.Started)}
	case p.joinedAfter(tally) && p.Settings.Restarts.Sizes == nil:
		return &diagnosis{state: Waiting, cause: fmt.Sprintf("waiting for attempt %d to end, since it came too late for that", tally.Started-1)}
	}
	return nil
}

var waitStates = map[protocol.WaitKind]string{protocol.WaitsForOthers: Done, protocol.WaitsForOwnStop: Stopping}

func (p podView) joinedAfter(tally protocol.Tally) bool {
	joining := p.Signal().Joining
	return joining == nil || (joining.Epoch == p.attempts.Epoch && joining.Tally.Started >= tally.Started)
}

func (p podView) afterVerdict(verdict *protocol.Verdict) *diagnosis {
	group := cmp.Or(p.Signal().Group, &protocol.Group{})
	unawaited := group.Optional || len(p.Settings.Until) > 0 || p.Spec.RestartPolicy == corev1.RestartPolicyAlways
	switch {
	case verdict.Cause != nil:
		return &diagnosis{state: Stopping, cause: "the job has failed for good"}
	case unawaited && !p.joinedAfter(p.attempts.Tally):
		return nil
	}
	return &diagnosis{state: Done, cause: "the job has succeeded"}
}

// attemptRuns reports whether the last attempt has started, and nothing is known of its end.
func attemptRuns(a protocol.Attempts) bool {
	stopped := len(a.History) > 0 && !a.History[len(a.History)-1].Stopped.IsZero() && a.History[len(a.History)-1].Number == a.Tally.Started-1
	return a.Tally.Started > a.Tally.Settled && len(a.Missing) == 0 && !stopped
}

// programHasLogged reports whether the log's last line shows that the wrapper has started the program.
func (p podView) programHasLogged() bool {
	line := p.lastLines[p.UID]
	// A member of a group goes on to wait for its attempt, which has a line of its own.
	if p.Settings.Restarts != nil && strings.TrimSpace(line) == protocol.WaitIsOver {
		return false
	}
	return line != ""
}

// restoringAlone is for a pod that has a checkpoint and restarts with nobody.
func (p podView) restoringAlone() *diagnosis {
	hasOwnCheckpoint := p.Settings.Checkpoint != "" && p.Settings.Restarts == nil
	if !hasOwnCheckpoint || !p.Checkpoint().Since.IsZero() || p.programHasLogged() {
		return nil
	}
	return &diagnosis{state: Waiting, cause: cmp.Or(p.waitingFor, protocol.WaitsForRestore.String())}
}
