package lifecycle

import (
	"fmt"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

// signalStop stops the pods whose jobwire.io/until has come.
func (p *step) signalStop() {
	for _, r := range p.Live() {
		for _, pod := range r.Pods {
			if len(pod.Settings.Until) == 0 || !p.isUnderWay(pod) || pod.Signal().Stop != nil {
				continue
			}
			if stop := p.stopFor(r, pod.Settings.Until); stop != nil {
				p.tell(pod, "stop, because "+stop.Reason).Stop = stop
			}
		}
	}
}

func (p *step) stopFor(r *ranks.Role, until []string) *protocol.Stop {
	if slices.ContainsFunc(until, func(name string) bool {
		end, ended := r.Ended[name]
		return !ended || (end.Unfinished && !p.Passed(end.At.Add(ranks.RemakeWindow)))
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
