package ranks

import (
	"maps"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// ending reports whether a workload has left the job, and how.
func (p *step) ending(c *claim) (facts.End, bool) {
	w := c.Owner
	var succeeded, active int
	var failed *facts.Pod
	var last time.Time
	for _, pod := range c.Pods {
		switch {
		case pod.Active():
			active++
		case pod.Succeeded():
			succeeded++
		case pod.Stopped() && pod.DeletionTimestamp == nil:
			failed = pod
		}
		if at := pod.FinishedAt(); at.After(last) {
			last = at
		}
	}
	switch {
	// A Job that needs all its completions, and has them, has counted the interrupted pod.
	case !w.Finished.IsZero() && !w.Failed && c.hasCountedInterruption():
		return facts.End{At: w.Finished, ExitCode: protocol.ExitInterrupted, Interrupted: true}, true
	case !w.Finished.IsZero() && !w.Failed:
		return facts.End{At: w.Finished}, true
	case !w.Finished.IsZero() && failed != nil:
		return facts.End{At: w.Finished, ExitCode: failed.ExitCode()}, true
	case !w.Finished.IsZero():
		return facts.End{At: w.Finished, ExitCode: 1}, true
	// Enough pods have succeeded. The Job says so only a second later, or never if a TTL has removed it.
	case w.Completions > 0 && active == 0 && succeeded >= w.Completions:
		return facts.End{At: last}, true
	case !w.Gone && (!w.Opaque || active > 0):
		return facts.End{}, false
	case succeeded > 0 && succeeded == len(c.Pods) && len(c.interrupted) == 0:
		return facts.End{At: last}, true
	case failed != nil && w.Kind == "":
		return facts.End{At: last, ExitCode: failed.ExitCode()}, true
	}
	return facts.End{At: p.Job.Now, ExitCode: 1, Unfinished: true}, true
}

// remember records with each live workload the roles that ended in its time.
// One that is created later knows nothing of them, and waits for a run of its own.
func (p *step) remember(ends map[string]facts.End) {
	for _, r := range p.Live() {
		witness := p.Job.State.Role(r.Name).Workload.UID == r.Owner.UID
		ended := map[string]facts.End{}
		maps.Copy(ended, r.Ended)
		for name, end := range ends {
			if old, known := ended[name]; known && (!old.Unfinished || end.Unfinished) {
				continue
			}
			endedInItsTime := witness
			if !end.Unfinished {
				endedInItsTime = !r.createdAfter(end.At)
			}
			if endedInItsTime {
				ended[name] = end
			}
		}
		maps.DeleteFunc(ended, func(name string, _ facts.End) bool { return p.IsLive(name) })
		r.Ended = ended
	}
}

func (r *Role) createdAfter(moment time.Time) bool {
	if r.Owner.Created.IsZero() && len(r.Pods) > 0 {
		return r.Pods[0].Created().After(moment)
	}
	return r.Owner.Created.After(moment)
}

// interruptions returns, by index, the pods of a claim that were interrupted and have no successor.
// It goes on from what was stored, since such a pod soon vanishes, and a Job may count it as succeeded.
func (p *step) interruptions(name string, c *claim) map[int]string {
	if !slices.ContainsFunc(p.Pods, func(pod *facts.Pod) bool { return slices.Contains(pod.Settings.Until, name) }) {
		return nil
	}
	found := map[int]string{}
	if before := p.Job.State.Role(name); before.Workload.UID == c.Owner.UID {
		maps.Copy(found, before.Interrupted)
	}
	for _, pod := range c.Pods {
		pod.Interrupted = pod.Interrupted || (pod.Told && found[pod.Index] == facts.Short(pod.UID))
	}
	for _, pod := range c.Pods {
		if pod.Told && pod.Interrupted {
			found[pod.Index] = facts.Short(pod.UID)
		}
	}
	for _, pod := range c.Pods {
		if pod.Told && (pod.Active() || pod.Succeeded()) {
			delete(found, pod.Index)
		}
	}
	maps.DeleteFunc(found, func(index int, _ string) bool { return index >= c.Owner.Size && !c.Owner.Opaque && !c.Owner.Gone })
	return found
}

// hasCountedInterruption is for a workload that has completed.
func (c *claim) hasCountedInterruption() bool {
	return len(c.interrupted) > 0 && c.Owner.Completions > 0 && !c.Owner.EndsEarly
}
