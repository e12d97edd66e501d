package roster

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// showsInterruption reports whether a pod was told to stop before it had finished. Many programs exit 0 then.
func (p *Pod) showsInterruption() bool {
	if !p.Stopped() {
		return p.DeletionTimestamp != nil
	}
	if disruption := p.Condition(corev1.DisruptionTarget); disruption.Status == corev1.ConditionTrue {
		return !disruption.LastTransitionTime.After(p.FinishedAt())
	}
	if p.DeletionTimestamp == nil {
		return false
	}
	// Times are whole seconds. Only a pod that was still running gets a grace period, which its kubelet then takes back.
	grace := time.Duration(*cmp.Or(p.DeletionGracePeriodSeconds, new(int64))) * time.Second
	return grace > 0 || p.DeletionTimestamp.Time.Before(p.FinishedAt())
}

// Interrupted reports whether the pod was told to stop before it had finished.
func (p *Pod) Interrupted() bool { return p.interrupted }

// interruptions returns, by index, the pods of a claim that were interrupted and have no successor.
// It goes on from what was stored, since such a pod soon vanishes, and a Job may count it as succeeded.
func (p *planner) interruptions(name string, c *claim) map[int]string {
	if !slices.ContainsFunc(p.Pods, func(pod *Pod) bool { return slices.Contains(pod.Settings.Until, name) }) {
		return nil
	}
	found := map[int]string{}
	if before := p.State.role(name); before.Workload.UID == c.owner.UID {
		maps.Copy(found, before.Interrupted)
	}
	for _, pod := range c.pods {
		pod.interrupted = pod.interrupted || (pod.Told && found[pod.Index] == short(pod.UID))
	}
	for _, pod := range c.pods {
		if pod.Told && pod.interrupted {
			found[pod.Index] = short(pod.UID)
		}
	}
	for _, pod := range c.pods {
		if pod.Told && (pod.Active() || pod.succeeded()) {
			delete(found, pod.Index)
		}
	}
	maps.DeleteFunc(found, func(index int, _ string) bool { return index >= c.owner.Size && !c.owner.Opaque && !c.owner.Gone })
	return found
}
