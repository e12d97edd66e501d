package ranks

import (
	"maps"
	"slices"

	"jobwire.io/jobwire/internal/plan/facts"
)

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
