package lifecycle

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

// arrivals caches which members have arrived at a barrier, so that this is worked out once for all pods.
type arrivals struct {
	*step
	groups map[protocol.Wait]*group
	hosts  map[string]string
	// named has the hosts that the group's members need not look up.
	named map[string]bool
}

// group is the members that a pod waits for.
type group struct {
	members []*ranks.Member
	checked bool
	missing []string
}

// group returns the members that a barrier is for, and that have not yet succeeded.
func (a *arrivals) group(wait *protocol.Wait) *group {
	key := protocol.Wait{Ready: wait.Ready, Group: wait.Group}
	g := a.groups[key]
	if g == nil {
		g = &group{}
		for i := range a.Members {
			m := &a.Members[i]
			hasAwaitedRole := wait.Ready == "" || m.Role == wait.Ready
			isInAwaitedGroup := !wait.Group || a.Group.Has(m.Role)
			if !m.Done && hasAwaitedRole && isInAwaitedGroup {
				g.members = append(g.members, m)
			}
		}
		a.groups[key] = g
	}
	return g
}

// present returns the address of each active member. A host that several pods share has none.
func (a *arrivals) present() map[string]string {
	if a.hosts == nil {
		a.hosts = map[string]string{}
		for _, m := range a.group(&protocol.Wait{}).members {
			if _, shared := a.hosts[m.Host()]; shared || m.Pod == nil {
				a.hosts[m.Host()] = ""
			} else {
				a.hosts[m.Host()] = m.Pod.Status.PodIP
			}
		}
	}
	return a.hosts
}

// missing names the members that are not there yet, and why.
func (a *arrivals) missing(g *group, ready bool) []string {
	if g.checked {
		return g.missing
	}
	g.checked = true
	for _, m := range g.members {
		if why := a.delay(m, ready); why != "" {
			g.missing = append(g.missing, m.Hostname+" "+why)
		}
	}
	if len(g.missing) > 0 {
		return g.missing
	}
	for _, m := range g.members {
		published := a.Job.Published[m.Subdomain][m.Hostname]
		if !slices.Contains(published, m.Pod.Status.PodIP) {
			g.missing = append(g.missing, fmt.Sprintf("%s is not published by the Service %s", m.Hostname, m.Subdomain))
			a.Poll(m.Pod.Created(), 30*time.Millisecond)
		}
	}
	return g.missing
}

func (p *step) delay(m *ranks.Member, ready bool) string {
	pod := m.Pod
	if pod == nil {
		return "has no pod (" + p.WhyNoPod(p.Job, m.Of, m.Index) + ")"
	}
	switch scheduled, unpulled := pod.Condition(corev1.PodScheduled), pod.Unpulled(); {
	case !pod.Told:
		return "is held"
	case scheduled.Reason == corev1.PodReasonUnschedulable:
		return "cannot be scheduled (" + scheduled.Message + ")"
	case pod.Spec.NodeName == "":
		return "is not scheduled"
	case pod.Status.PodIP == "":
		return "has no address"
	case unpulled != nil:
		return "cannot pull its image (" + unpulled.State.Waiting.Message + ")"
	case pod.Settings.Wait != nil && pod.Settings.Wait.InImage && !pod.HasRun(pod.Settings.Wait.In):
		return "is pulling its image, or starting"
	case ready && (pod.Condition(corev1.PodReady).Status != corev1.ConditionTrue || !pod.MayStart()):
		return "is not Ready"
	}
	return ""
}

// sample returns the hosts that the member with this rank looks up, with their addresses.
func (g *group) sample(rank int) map[string]string {
	peers := map[string]string{}
	for i := range g.members {
		if len(g.members) > maxChecked && i > 0 {
			if i > sampleSize {
				break
			}
			i = (rank + i) % len(g.members)
		}
		peers[g.members[i].Host()] = g.members[i].Pod.Status.PodIP
	}
	return peers
}
