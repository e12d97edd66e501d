package lifecycle

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	// Up to maxChecked members, each pod looks up every name. Beyond, the lookups would swamp
	// the cluster's DNS, so each takes the first and sampleSize others, and every name is still checked.
	maxChecked, sampleSize = 256, 16
	// staleAnswers is the longest that a DNS cache is expected to delay a pod after its signal.
	staleAnswers = time.Minute
)

// signalStart signals the pods that may pass the barrier. None may ask DNS before the names are published,
// because a cache would remember "no such name".
func (p *step) signalStart() {
	arrivals := &arrivals{step: p, groups: map[protocol.Wait]*group{}, named: p.namedHosts()}
	firstStart := p.FirstStart()
	for i := range p.Members {
		m := &p.Members[i]
		pod := m.Pod
		if !p.isUnderWay(pod) || pod.Settings.Wait == nil || !p.atBarrier(pod) {
			continue
		}
		switch start := pod.Signal().Start; {
		case start == nil || start.Impossible:
			replacement := !firstStart.IsZero() && pod.Created().After(firstStart)
			p.answer(m, arrivals, replacement)
		case start.Refusal == "":
			p.correct(pod, arrivals)
		default:
			p.On(pod, note.Note{Reason: note.CannotStart, Message: start.Refusal, Waiting: true})
		}
	}
}

// atBarrier reports whether a pod may still be waiting. A wait in front of the command shows in no status, so it counts for a minute.
func (p *step) atBarrier(pod *facts.Pod) bool {
	state := pod.Container(pod.Settings.Wait.In).State
	if pod.Settings.Wait.In == protocol.BarrierContainer || state.Running == nil {
		return state.Terminated == nil || state.Terminated.ExitCode != 0
	}
	return p.Job.Now.Sub(state.Running.StartedAt.Time) < staleAnswers || !pod.MayStart() ||
		p.Job.Now.Sub(time.Unix(pod.Signal().Start.At, 0)) < staleAnswers
}

func (p *step) answer(m *ranks.Member, arrivals *arrivals, replacement bool) {
	pod := m.Pod
	wait := m.Pod.Settings.Wait
	if why := p.impossible(wait); why != "" {
		p.refuse(pod, why, true)
		return
	}
	grouped := pod.Settings.Restarts != nil && p.Group.Has(m.Role)
	if grouped && p.Group.Attempts.Verdict != nil {
		return
	}
	if grouped && p.Group.Sizes() != nil {
		p.tell(pod, "start, since its coordinator chooses the members").Start = &protocol.Start{At: p.Job.Now.Unix(), Domain: p.Job.Domain()}
		return
	}
	// A role of the same group is Ready only during an attempt, and the coordinator starts that first.
	if grouped && p.Group.Has(wait.Ready) {
		wait = &protocol.Wait{Group: true, Timeout: wait.Timeout, In: wait.In}
	}
	// The coordinator starts no attempt without the replacement, and gives the others its address.
	rejoinsGroup := replacement && grouped && wait.Ready == ""
	needsNoDNS := arrivals.named[m.Host()] && (wait.Group || len(arrivals.named) == len(p.Members))
	if rejoinsGroup && needsNoDNS && len(p.VacanciesFor(pod)) == 0 {
		p.tell(pod, "start, since its group is waiting for it").Start = &protocol.Start{At: p.Job.Now.Unix(), Domain: p.Job.Domain()}
		return
	}
	own := &group{members: []*ranks.Member{m}}
	awaited := own
	missing := []string(nil)
	if wait.Ready != "" || !replacement {
		awaited = arrivals.group(wait)
		missing = p.Lacking(m.Of, pod, wait.Ready)
	}
	if len(missing) == 0 {
		missing = p.VacanciesFor(pod)
	}
	if len(missing) == 0 {
		missing = arrivals.missing(awaited, wait.Ready != "")
	}
	// A launcher's workers call it back, so its own name matters too.
	callsBack := wait.Ready != "" && p.PublishesEarly() && slices.Contains(p.Subdomains, m.Subdomain)
	if len(missing) == 0 && callsBack {
		missing = arrivals.missing(own, false)
	}

	unpublishable := len(missing) > 0 && p.unpublishable(pod)
	if unpublishable {
		missing = []string{fmt.Sprintf("the Service %s names only pods that are Ready, and none can be before it starts; set its publishNotReadyAddresses to true", m.Subdomain)}
	}
	running := pod.Container(wait.In).State.Running
	switch {
	case len(missing) == 0:
		peers := awaited.sample(m.Rank)
		if callsBack || wait.Ready == "" {
			maps.Copy(peers, own.sample(0))
		}
		maps.DeleteFunc(peers, func(host, _ string) bool { return arrivals.present()[host] == "" || (grouped && arrivals.named[host]) })
		p.tell(pod, "start, since all that it waits for has arrived").Start = &protocol.Start{At: p.Job.Now.Unix(), Peers: peers, Domain: p.Job.Domain()}
	case (!grouped || p.Group.Attempts.Tally.Started == 0) && p.hasTimedOut(pod, running, wait):
		p.refuse(pod, fmt.Sprintf("gave up after %s of waiting for %s: %s", wait.Timeout, wait, note.Some(missing)), false)
	default:
		if pod.Signal().Start != nil {
			p.tell(pod, "wait again, since its barrier can now be met").Start = nil
		}
		p.On(pod, note.Note{Reason: note.WaitingAtBarrier, Message: fmt.Sprintf("waiting for %s: %s", wait, note.Some(missing)), Waiting: true, Usual: !unpublishable})
	}
}

// unpublishable reports whether the user's own Service will never publish a pod that waits for its peers.
func (p *step) unpublishable(pod *facts.Pod) bool {
	if wait := pod.Settings.Wait; wait.Ready != "" || wait.In != protocol.BarrierContainer || slices.Contains(p.Subdomains, pod.Spec.Subdomain) {
		return false
	}
	service := p.Job.Services[pod.Spec.Subdomain]
	p.Poll(pod.Created(), time.Second)
	return serves(service, pod) && !service.Spec.PublishNotReadyAddresses
}

func (p *step) refuse(pod *facts.Pod, why string, impossible bool) {
	if start := pod.Signal().Start; start == nil || start.Refusal != why {
		p.tell(pod, "do not start: "+why).Start = &protocol.Start{At: p.Job.Now.Unix(), Refusal: why, Impossible: impossible}
	}
	p.On(pod, note.Note{Reason: note.CannotStart, Message: why, Waiting: true})
}

// impossible says why a barrier can never open, or returns "".
func (p *step) impossible(wait *protocol.Wait) string {
	for _, r := range p.Live() {
		why := r.Owner.NeverTogether()
		if why != "" && wait.Group && r.Settings.Restarts != nil {
			return "jobwire.io/max-restarts needs all members at once, and " + why
		}
		if p.Group.Sizes() != nil && len(p.Live()) > 1 {
			return "jobwire.io/size needs a job of one role, since any pod may take any rank; give the other workloads another " + job.NameLabel
		}
		if r.Settings.Restarts != nil && r.Owner.RenamesMembers(r.Name, r.Settings) {
			return "jobwire.io/max-restarts cannot be used with " + r.Owner.String() + ": " + workload.RenamingAdvice
		}
		if why != "" && !wait.Group && needsAllAtOnce(wait, r) {
			return fmt.Sprintf(`jobwire.io/wait: %q can never be met: %s, or jobwire.io/wait to "none"`, wait, why)
		}
	}
	var chain []string
	for next := wait; next != nil && next.Ready != "" && p.IsLive(next.Ready); next = p.Role(next.Ready).Settings.Wait {
		if slices.Contains(chain, next.Ready) {
			return fmt.Sprintf("jobwire.io/wait: %q can never be met: the roles %q wait for each other to be Ready; let one start first", wait, chain)
		}
		chain = append(chain, next.Ready)
	}
	return ""
}

// correct removes from a pod's signal the addresses of members that have since finished or moved.
func (p *step) correct(pod *facts.Pod, arrivals *arrivals) {
	start := pod.Signal().Start
	for host, address := range start.Peers {
		// Most pods are through within moments, and then need no write.
		if arrivals.present()[host] != address && p.Passed(time.Unix(start.At, 0).Add(2*time.Second)) {
			delete(p.tell(pod, "forget a peer that has moved or finished").Start.Peers, host)
		}
	}
}

// hasTimedOut takes the state of the container that waits, which is nil if that has not started.
func (p *step) hasTimedOut(pod *facts.Pod, running *corev1.ContainerStateRunning, wait *protocol.Wait) bool {
	return pod.GaveUp || (running != nil && p.Passed(running.StartedAt.Add(wait.Timeout)))
}

// needsAllAtOnce reports whether a barrier opens only while all of a role's pods are there.
func needsAllAtOnce(wait *protocol.Wait, r *ranks.Role) bool {
	if wait.Ready == "" {
		return true
	}
	return wait.Ready == r.Name && !r.Owner.Ordered && r.Settings.Wait != nil
}
