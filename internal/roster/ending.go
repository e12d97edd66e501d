package roster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// remakeWindow is how long a role that vanished unfinished has to come back, as under "kubectl replace --force".
const remakeWindow = 30 * time.Second

// ending reports whether a workload has left the job, and how.
func (p *planner) ending(c *claim) (End, bool) {
	w := c.owner
	var succeeded, active int
	var failed *Pod
	var last time.Time
	for _, pod := range c.pods {
		switch {
		case pod.Active():
			active++
		case pod.succeeded():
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
	case !w.Finished.IsZero() && !w.Failed && len(c.interrupted) > 0 && w.Completions > 0 && !w.EndsEarly:
		return End{At: w.Finished, ExitCode: protocol.ExitInterrupted, Interrupted: true}, true
	case !w.Finished.IsZero() && !w.Failed:
		return End{At: w.Finished}, true
	case !w.Finished.IsZero() && failed != nil:
		return End{At: w.Finished, ExitCode: failed.exitCode()}, true
	case !w.Finished.IsZero():
		return End{At: w.Finished, ExitCode: 1}, true
	// The pods show it a second before the Job does, and still do if a TTL has removed it.
	case w.Completions > 0 && active == 0 && succeeded >= w.Completions:
		return End{At: last}, true
	case !w.Gone && (!w.Opaque || active > 0):
		return End{}, false
	case succeeded > 0 && succeeded == len(c.pods) && len(c.interrupted) == 0:
		return End{At: last}, true
	case failed != nil && w.Kind == "":
		return End{At: last, ExitCode: failed.exitCode()}, true
	}
	return End{At: p.Now, ExitCode: 1, Unfinished: true}, true
}

// FinishedAt returns when the last of its containers exited.
func (p *Pod) FinishedAt() time.Time {
	last := p.created()
	for _, s := range p.Status.ContainerStatuses {
		if end := s.State.Terminated; end != nil && end.FinishedAt.After(last) {
			last = end.FinishedAt.Time
		}
	}
	return last
}

// remember records with each live workload the roles that ended in its time.
// One that is created later knows nothing of them, and waits for a run of its own.
func (p *planner) remember(ends map[string]End) {
	for _, r := range p.live() {
		witness := p.State.role(r.Name).Workload.UID == r.owner.UID
		ended := map[string]End{}
		maps.Copy(ended, r.Ended)
		for name, end := range ends {
			if old, known := ended[name]; known && (!old.Unfinished || end.Unfinished) {
				continue
			}
			if (end.Unfinished && witness) || (!end.Unfinished && !r.createdAfter(end.At)) {
				ended[name] = end
			}
		}
		maps.DeleteFunc(ended, func(name string, _ End) bool { return p.isLive(name) })
		r.Ended = ended
	}
}

func (r *role) createdAfter(moment time.Time) bool {
	if r.owner.Created.IsZero() && len(r.pods) > 0 {
		return r.pods[0].created().After(moment)
	}
	return r.owner.Created.After(moment)
}

// signalStop stops the pods whose jobwire.io/until has come.
func (p *planner) signalStop() {
	for _, r := range p.live() {
		for _, pod := range r.pods {
			if len(pod.Settings.Until) == 0 || !pod.Active() || !p.released(pod) || pod.Signal().Stop != nil {
				continue
			}
			if stop := p.stopFor(r, pod.Settings.Until); stop != nil {
				p.tell(pod, "stop, because "+stop.Reason).Stop = stop
			}
		}
	}
}

func (p *planner) stopFor(r *role, until []string) *protocol.Stop {
	if slices.ContainsFunc(until, func(name string) bool {
		end, ended := r.Ended[name]
		return !ended || (end.Unfinished && !p.passed(end.At.Add(remakeWindow)))
	}) {
		return nil
	}
	for _, name := range until {
		if end := r.Ended[name]; end.Unfinished {
			return &protocol.Stop{ExitCode: end.ExitCode, Reason: name + " went away without finishing"}
		} else if end.Interrupted {
			return &protocol.Stop{ExitCode: end.ExitCode, Reason: name + " was interrupted before it had finished"}
		} else if end.ExitCode != 0 {
			return &protocol.Stop{ExitCode: end.ExitCode, Reason: fmt.Sprintf("%s failed with exit code %d", name, end.ExitCode)}
		}
	}
	return &protocol.Stop{Reason: strings.Join(until, " and ") + " succeeded"}
}
