package roster

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

const (
	// Up to maxChecked members, each pod looks up every name. Beyond, the lookups would swamp
	// the cluster's DNS, so each takes the first and sampleSize others, and every name is still checked.
	maxChecked, sampleSize = 256, 16
	// staleAnswers is the longest that a DNS cache is expected to delay a pod after its signal.
	staleAnswers = time.Minute
)

// signalStart answers the pods at the barrier. None may ask DNS before the names are published,
// because a cache would remember "no such name".
func (p *planner) signalStart() {
	arrivals := &arrivals{planner: p, groups: map[string]*group{}, addresses: map[string]map[string][]string{}}
	var firstStart time.Time
	if slices.ContainsFunc(p.live(), func(r *role) bool { return r.Settings.Wait != nil }) {
		firstStart = p.firstStart()
	}
	for i := range p.Members {
		m := &p.Members[i]
		pod := m.Pod
		if pod == nil || pod.Settings.Wait == nil || !pod.Active() || !p.released(pod) || !p.atBarrier(pod) {
			continue
		}
		switch start := pod.Signal().Start; {
		case start == nil || start.Impossible:
			replacement := !firstStart.IsZero() && pod.created().After(firstStart)
			p.answer(m, arrivals, replacement)
		case start.Refusal == "":
			p.correct(pod, arrivals)
		default:
			p.noteOn(pod, Note{Reason: CannotStart, Message: start.Refusal, Waiting: true})
		}
	}
}

// firstStart returns when the first of the running members was let through the barrier for peers, or zero.
func (p *planner) firstStart() time.Time {
	var first time.Time
	for _, r := range p.live() {
		for _, pod := range r.pods {
			if pod.Settings.Wait == nil || pod.Settings.Wait.Ready != "" || !pod.Active() || !pod.started() {
				continue
			}
			if at := time.Unix(pod.Signal().Start.At, 0); first.IsZero() || at.Before(first) {
				first = at
			}
		}
	}
	return first
}

// started reports whether the pod has leave to pass its barrier, if it has one.
func (p *Pod) started() bool {
	return p.Settings.Wait == nil || (p.Signal().Start != nil && p.Signal().Start.Refusal == "")
}

// atBarrier reports whether a pod may still be waiting. Of a wait in the command, only time tells.
func (p *planner) atBarrier(pod *Pod) bool {
	state := pod.Container(pod.Settings.Wait.In).State
	if pod.Settings.Wait.In == protocol.BarrierContainer || state.Running == nil {
		return state.Terminated == nil || state.Terminated.ExitCode != 0
	}
	return p.Now.Sub(state.Running.StartedAt.Time) < staleAnswers || !pod.started() ||
		p.Now.Sub(time.Unix(pod.Signal().Start.At, 0)) < staleAnswers
}

func (p *planner) answer(m *Member, arrivals *arrivals, replacement bool) {
	pod, wait := m.Pod, m.Pod.Settings.Wait
	if why := p.impossible(wait); why != "" {
		p.refuse(pod, why, true)
		return
	}
	own := &group{members: []*Member{m}}
	awaited, missing := own, []string(nil)
	if wait.Ready != "" || !replacement {
		awaited, missing = arrivals.group(wait.Ready), p.lacking(m.role, pod, wait.Ready)
	}
	if len(missing) == 0 {
		missing = p.vacanciesFor(pod)
	}
	if len(missing) == 0 {
		missing = arrivals.missing(awaited, wait.Ready != "")
	}
	// A launcher's workers call it back, so its own name matters too.
	callsBack := wait.Ready != "" && p.publishesEarly() && slices.Contains(arrivals.served(), m.Subdomain)
	if len(missing) == 0 && callsBack {
		missing = arrivals.missing(own, false)
	}

	unpublishable := len(missing) > 0 && p.unpublishable(pod, arrivals)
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
		maps.DeleteFunc(peers, func(host, _ string) bool { return arrivals.present()[host] == "" })
		p.tell(pod, "start, since all that it waits for has arrived").Start = &protocol.Start{At: p.Now.Unix(), Peers: peers, Domain: p.domain()}
	case pod.gaveUp || (running != nil && p.passed(running.StartedAt.Add(wait.Timeout))):
		p.refuse(pod, fmt.Sprintf("gave up after %s of waiting for %s: %s", wait.Timeout, wait, some(missing)), false)
	default:
		if pod.Signal().Start != nil {
			p.tell(pod, "wait again, since its barrier can now be met").Start = nil
		}
		p.noteOn(pod, Note{Reason: WaitingAtBarrier, Message: fmt.Sprintf("waiting for %s: %s", wait, some(missing)), Waiting: true, Usual: !unpublishable})
	}
}

// unpublishable reports whether the user's own Service will never publish a pod that waits for its peers.
func (p *planner) unpublishable(pod *Pod, arrivals *arrivals) bool {
	if wait := pod.Settings.Wait; wait.Ready != "" || wait.In != protocol.BarrierContainer || slices.Contains(arrivals.served(), pod.Spec.Subdomain) {
		return false
	}
	service := p.Facts.Service(pod.Spec.Subdomain)
	p.poll(pod.created(), time.Second)
	return serves(service, pod) && !service.Spec.PublishNotReadyAddresses
}

func (p *planner) refuse(pod *Pod, why string, impossible bool) {
	if start := pod.Signal().Start; start == nil || start.Refusal != why {
		p.tell(pod, "do not start: "+why).Start = &protocol.Start{At: p.Now.Unix(), Refusal: why, Impossible: impossible}
	}
	p.noteOn(pod, Note{Reason: CannotStart, Message: why, Waiting: true})
}

// impossible says why a barrier can never open, or returns "".
func (p *planner) impossible(wait *protocol.Wait) string {
	for _, r := range p.live() {
		why := r.owner.NeverTogether()
		if why != "" && (wait.Ready == "" || (wait.Ready == r.Name && !r.owner.Ordered && r.Settings.Wait != nil)) {
			return fmt.Sprintf(`jobwire.io/wait: %q can never be met: %s, or jobwire.io/wait to "none"`, wait, why)
		}
	}
	var chain []string
	for next := wait; next != nil && next.Ready != "" && p.isLive(next.Ready); next = p.role(next.Ready).Settings.Wait {
		if slices.Contains(chain, next.Ready) {
			return fmt.Sprintf("jobwire.io/wait: %q can never be met: the roles %q wait for each other to be Ready; let one start first", wait, chain)
		}
		chain = append(chain, next.Ready)
	}
	return ""
}

// correct takes back the addresses of members that have finished or moved since the pod's signal.
func (p *planner) correct(pod *Pod, arrivals *arrivals) {
	start := pod.Signal().Start
	for host, address := range start.Peers {
		// Most pods are through within moments, and then need no write.
		if arrivals.present()[host] != address && p.passed(time.Unix(start.At, 0).Add(2*time.Second)) {
			delete(p.tell(pod, "forget a peer that has moved or finished").Start.Peers, host)
		}
	}
}
