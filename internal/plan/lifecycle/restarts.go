package lifecycle

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/moves"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

// verdictSpreads is how long the controller leaves it to the coordinator to announce a verdict. That saves a write to each pod.
const verdictSpreads = 3 * time.Second

// signalGroup tells each pod of the group who the others are. A restart changes nothing of that.
func (p *step) signalGroup() {
	g := &p.Group
	p.culprit = p.runningCulprit()
	for _, r := range g.Roles {
		common := protocol.Group{
			Epoch: g.Attempts.Epoch, RoleSize: r.Size, Stage: p.Stage(r), Fatal: r.Owner.FatalCodes(r.Settings.Restarts.Containers),
			Awaited: slices.ContainsFunc(g.Roles, func(other *ranks.Role) bool { return other.Settings.Wait != nil && other.Settings.Wait.Ready == r.Name }),
		}
		if m := g.Coordinator; m != nil {
			common.Coordinator = m.Host() + "." + p.Job.Domain()
			common.CoordinatorRank = m.Rank
			common.CoordinatorPod = g.Attempts.Sizing.Coordinator
			common.Term = g.Attempts.Sizing.Term
		}
		sidecars := g.Sidecars[r.Settings.Checkpoint]
		earlier := map[int][]*facts.Pod{}
		for _, pod := range r.Pods {
			if pod.Told && !pod.Active() {
				earlier[pod.Index] = append(earlier[pod.Index], pod)
			}
		}
		for index, pod := range r.Occupants {
			hasNews := g.Coordinator != nil || g.Attempts.Verdict != nil
			if hasNews && p.isUnderWay(pod) && pod.Settings.Restarts != nil {
				common.Sidecars = p.sidecarsFor(sidecars, r.Seats[index].Rank)
				common.Optional = r.IsOptional(index)
				p.tellGroup(pod, common, r.Seats[index].Rank, earlier[index])
			}
		}
	}
}

func (p *step) tellGroup(pod *facts.Pod, want protocol.Group, rank int, earlier []*facts.Pod) {
	const why = "know the members that it restarts together with"
	attempts := &p.Group.Attempts
	told := pod.Signal()
	if rank == want.CoordinatorRank {
		want.Ranks = p.Group.Ranks
		want.Goals = p.Group.Goals
		want.MoveAfter = moves.LeastMoveAfter(p.Job)
		want.Considered = p.considered(told.Group)
	}
	if ended, all := pod.Programs(); attempts.Verdict != nil && told.Group != nil && told.Group.Epoch == want.Epoch {
		// Members finish at different moments, and that must not cost a write to each of the others.
		want = *told.Group
		if ended == all && pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
			return
		}
	}
	if attempts.Verdict != nil && (want.Verdict != nil || p.verdictIsDue(pod)) {
		want.Verdict = attempts.Verdict
		want.WasSpare = p.Group.Sizes() != nil && !slices.Contains(attempts.Seats(), rank)
		want.Saved = want.Saved || want.WasSpare || slices.ContainsFunc(earlier, func(before *facts.Pod) bool { return savedSuccess(before, attempts.Decided) })
	}
	if !reflect.DeepEqual(told.Group, &want) {
		p.tell(pod, why).Group = &want
	}
	if told.Joining == nil {
		p.tell(pod, why).Joining = p.joining(pod, earlier)
	}
}

// runningCulprit returns the pod that the job has failed for good through, if it is about to end by itself.
func (p *step) runningCulprit() *facts.Pod {
	attempts := &p.Group.Attempts
	if attempts.Verdict == nil || attempts.Verdict.Cause == nil {
		return nil
	}
	for _, pod := range p.Pods {
		willEnd := pod.Active() && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
		if pod.Name == attempts.Verdict.Cause.Pod && willEnd && !p.Passed(attempts.Decided.Add(protocol.CulpritTimeout)) {
			return pod
		}
	}
	return nil
}

// verdictIsDue reports whether a pod is to be told the verdict now.
func (p *step) verdictIsDue(pod *facts.Pod) bool {
	attempts := &p.Group.Attempts
	cause := attempts.Verdict.Cause
	switch {
	// Its exit may make the Job delete the pods that still run.
	case p.culprit != nil && p.culprit != pod:
		return false
	case pod.Signal().Joining == nil, pod.Spec.NodeName == "", cause != nil && cause.Pod != "" && p.culprit == nil:
		return true
	}
	return p.Passed(attempts.Decided.Add(verdictSpreads))
}

// savedSuccess reports whether a pod has saved the outputs of a program that succeeded.
func savedSuccess(pod *facts.Pod, decided time.Time) bool {
	end := pod.Outcome()
	return end.SavedSince(decided) &&
		!slices.ContainsFunc(pod.Settings.Saved, func(name string) bool {
			exit := pod.Container(name).State.Terminated
			return exit == nil || exit.ExitCode != 0
		})
}

func (p *step) joining(pod *facts.Pod, earlier []*facts.Pod) *protocol.Joining {
	j := &protocol.Joining{
		UID: string(pod.UID), Host: pod.Spec.Hostname + "." + pod.Spec.Subdomain + "." + p.Job.Domain(), Ungated: p.Job.Now.UTC(),
		Epoch: p.Group.Attempts.Epoch, Tally: p.Group.Attempts.Tally,
	}
	if len(earlier) == 0 {
		return j
	}
	last := earlier[len(earlier)-1]
	if ended, all := last.Programs(); ended == all {
		j.Stopped = string(last.UID)
	}
	if container, end := last.Death(); end != nil {
		j.Died = &protocol.Cause{
			Kind: protocol.Died, Member: last.MemberName(), Pod: last.Name, Container: container, Node: last.Spec.NodeName, ExitCode: int(end.ExitCode),
			Fatal: last.Signal().Group != nil && slices.Contains(last.Signal().Group.Fatal[container], byte(end.ExitCode)),
		}
		if end.Reason == "OOMKilled" {
			j.Died.Detail = protocol.OutOfMemory
		}
	}
	if last.FilledItsDisk() {
		j.Died = &protocol.Cause{Kind: protocol.Died, Member: last.MemberName(), Pod: last.Name, Container: last.Settings.Restarts.Containers[0], Node: last.Spec.NodeName, Detail: protocol.FullDisk}
	}
	return j
}

// failBroken ends the pods that can take no further part, and would not end by themselves.
func (p *step) failBroken() {
	for _, pod := range p.Pods {
		if pod.Settings.Restarts == nil || !pod.Active() {
			continue
		}
		for _, name := range pod.Settings.Restarts.Containers {
			status := pod.Container(name)
			switch end := facts.AgentEnd(status); pod.Spec.RestartPolicy {
			case corev1.RestartPolicyOnFailure:
				decided := p.Group.Attempts.Verdict != nil && end != nil && !end.At.Before(p.Group.Attempts.Decided.Add(-time.Minute))
				hasFailed := end != nil && end.ExitCode != 0
				if hasFailed && (decided || end.ExitCode == protocol.ExitNotStarted) {
					p.fail(pod, "its job has ended, and it would only be started again")
				}
			case corev1.RestartPolicyNever:
				hasDied := status.State.Terminated != nil && status.State.Terminated.ExitCode != 0
				if hasDied && p.Group.Attempts.Verdict == nil && keptAlive(pod) {
					p.fail(pod, "its container "+name+" has died, and only a new pod can replace that")
				}
				ended, all := pod.Programs()
				hasDoneItsPart := ended == all && (len(pod.Settings.Saved) == 0 || pod.Outcome() != nil)
				if pod == p.culprit && hasDoneItsPart && keptAlive(pod) {
					p.fail(pod, "its job has failed for good, and the other members wait for it to end")
				}
			}
		}
	}
}

func keptAlive(pod *facts.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil && !protocol.IsReserved(s.Name) })
}

// noteAttempts adds notes on how each attempt has ended, and on the members that the next one waits for.
func (p *step) noteAttempts() {
	g := &p.Group
	if len(g.Roles) == 0 {
		return
	}
	for i, attempt := range g.Attempts.History {
		n := note.Note{Workload: g.Roles[0].Workload, Reason: note.Restarted, At: attempt.Recorded, Attempt: &g.Attempts.History[i]}
		switch {
		case attempt.IsSilent():
			n = note.Note{Workload: n.Workload, Reason: note.Silent, Message: fmt.Sprintf("attempt %d has shown no progress since %s: %s; see: jobwire -n %s stacks %s",
				attempt.Number, attempt.Quiet.Format(time.RFC3339), attempt.Silence, p.Job.Namespace, p.Job.ID)}
		case attempt.Cause == nil:
			continue
		case attempt.Final:
			n.Reason = note.FailedForGood
			n.Message = fmt.Sprintf("the job has failed for good in attempt %d: %s", attempt.Number, attempt.Cause)
		case attempt.Cause.Failure():
			n.Message = fmt.Sprintf("attempt %d failed, and all members restart: %s", attempt.Number, attempt.Cause)
		default:
			n.Message = fmt.Sprintf("attempt %d was interrupted, which uses no restart: %s", attempt.Number, attempt.Cause)
		}
		p.Notes = append(p.Notes, n)
	}
	p.noteResizes()
	if g.Attempts.Verdict == nil && len(g.Attempts.Missing) > 0 {
		p.noteMissing()
	}
}

// noteResizes adds a note on each attempt whose size is not that of the one before, or for the first the largest.
func (p *step) noteResizes() {
	g := &p.Group
	before := g.Sizes().Largest()
	for i, attempt := range g.Attempts.History {
		isKnown := attempt.Size > 0 && (i > 0 || attempt.Number == 0)
		if isKnown && attempt.Size != before {
			p.Notes = append(p.Notes, note.Note{Workload: g.Roles[0].Workload, Reason: note.Resized, Usual: true, At: attempt.Started, Message: fmt.Sprintf(
				"attempt %d has a size of %d, in place of %d", attempt.Number, attempt.Size, before)})
		}
		before = cmp.Or(attempt.Size, before)
	}
}

var outOfTouch = fmt.Sprintf("is not in touch with the coordinator on port %d", protocol.GroupPort)

func (p *step) noteMissing() {
	attempts := &p.Group.Attempts
	var missing []string
	var waiting []*facts.Pod
	for _, m := range slices.Concat(p.Members, p.Vacancies) {
		switch {
		case !p.Group.Has(m.Role):
		case slices.Contains(attempts.Missing, m.Rank):
			missing = append(missing, m.Hostname+" "+cmp.Or(p.delay(&m, false), outOfTouch))
		case m.Pod != nil && m.Pod.Active() && m.Pod.MayStart():
			waiting = append(waiting, m.Pod)
		}
	}
	for _, pod := range waiting {
		if len(missing) > 0 {
			p.On(pod, note.Note{Reason: note.WaitingForAttempt, Waiting: true, Usual: true, Message: fmt.Sprintf("waiting to start attempt %d: %s", attempts.Tally.Started, note.Some(missing))})
		}
	}
}
