package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

const ungateWhy = "take a rank, since all that it needs exists"

// ungate writes the rank to each pod that has a seat and is not held.
func (p *step) ungate() {
	holders := map[string]*facts.Pod{}
	for _, pod := range p.Leaving {
		holders[strconv.Itoa(pod.Rank)], holders[pod.Role+"/"+strconv.Itoa(pod.Index)] = pod, pod
	}
	frameworkRanks := map[string][]int{}
	scribe := slices.IndexFunc(p.Members, func(m ranks.Member) bool { return m.Of.Settings.Record != "" })
	for i := range p.Members {
		m := &p.Members[i]
		pod := m.Pod
		if pod == nil || pod.Told || !pod.Active() {
			continue
		}
		if pod.Held || p.awaitsUpgrade(pod) {
			continue
		}
		rank := strconv.Itoa(m.Rank)
		index := strconv.Itoa(m.Index)
		if holder := cmp.Or(holders[rank], holders[m.Role+"/"+index]); holder != nil {
			p.waitForHolder(pod, holder)
			continue
		}
		if missing := p.missing(pod); len(missing) > 0 {
			p.Hold(pod, note.MissingReference, "waiting for "+note.Some(missing)+": create what is missing, or correct the name")
			p.Poll(pod.Created(), 500*time.Millisecond)
			continue
		}

		u := p.update(pod, ungateWhy)
		u.Ungate = true
		u.Annotations[protocol.RankAnnotation] = rank
		u.Annotations[protocol.IndexAnnotation] = index
		u.Annotations[protocol.RunAnnotation] = m.Of.Run
		u.Annotations[protocol.FilesAnnotation] = p.stored.Files
		p.avoid(u)
		if pod.Settings.PortsOnLeader {
			u.Labels = map[string]string{protocol.IndexLabel: index}
		}
		for _, name := range pod.Settings.Frameworks {
			if frameworkRanks[name] == nil {
				frameworkRanks[name] = p.FrameworkRanks(name)
			}
			place, _ := slices.BinarySearch(frameworkRanks[name], m.Rank)
			u.Annotations[protocol.FrameworkRankAnnotation(name)] = strconv.Itoa(place)
		}
		if pod.Settings.Writes() {
			p.tell(pod, ungateWhy).Writer = p.writer(m.Of, pod, p.Job.Now)
		}
		if i == scribe && pod.Settings.Record != "" {
			p.tell(pod, ungateWhy).Scribe = true
		}
	}
}

func (p *step) waitForHolder(pod, holder *facts.Pod) {
	message := fmt.Sprintf("waiting for pod %s, which holds this rank, to stop", holder.Name)
	if p.Passed(holder.OverdueAt()) {
		message += "; it is past its grace period, so its node may be lost: " + note.LostNodeAdvice(holder.Spec.NodeName)
	}
	p.Hold(pod, note.WaitingForRank, message)
}

func (p *step) missing(pod *facts.Pod) []string {
	var missing []string
	for _, need := range pod.Needs() {
		if p.Job.Absent[need] {
			missing = append(missing, need.Kind+" "+need.Name)
		}
	}
	return missing
}

// refreshFiles touches the pods whose files are old. It waits for the roster to stop changing, longer in a
// larger job, so that many changes cost one write for each pod and reach the kubelet before the touch does.
func (p *step) refreshFiles() {
	steadyAt := p.stored.FilesAt.Add(150*time.Millisecond + time.Duration(len(p.Members))*time.Millisecond)
	for _, r := range p.Live() {
		for _, pod := range r.Occupants {
			isOnNode := pod != nil && pod.Told && pod.Spec.NodeName != ""
			if isOnNode && pod.Annotations[protocol.FilesAnnotation] != p.stored.Files && p.Passed(steadyAt) {
				p.update(pod, "refresh the hosts files, which have changed").Annotations[protocol.FilesAnnotation] = p.stored.Files
			}
		}
	}
}
