package lifecycle

import (
	"time"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

// repeatSignals sends a signal again, at doubling intervals, to a pod that shows no sign of having heard it.
// A busy kubelet can miss a change that comes while it is writing the file, until its next round a minute later.
func (p *step) repeatSignals() {
	interval := 3*time.Second + time.Duration(len(p.Members))*10*time.Millisecond
	for _, pod := range p.Pods {
		if !pod.Active() || p.byPod[pod] != nil || pod.Annotations[protocol.SignalAnnotation] == "" {
			continue
		}
		signal := pod.Signal()
		if signal.Repeats < repeatsWanted(pod) && p.Passed(time.UnixMilli(signal.Sent).Add(interval<<signal.Repeats)) {
			again := p.tell(pod, "hear its last signal again, which has shown no effect")
			again.Sent, again.Repeats = signal.Sent, signal.Repeats+1
		}
	}
}

func repeatsWanted(p *facts.Pod) int {
	// Where no status tells hearing from not hearing, one repeat has to do.
	const unheard, unknown = 4, 1
	signal, wait := p.Signal(), p.Settings.Wait
	switch {
	case signal.Save != nil:
		return unknown
	case signal.Stop != nil:
		return unheard
	case signal.Start == nil || wait == nil || p.Container(wait.In).State.Running == nil:
		return 0
	case wait.In == protocol.BarrierContainer:
		return unheard
	}
	return unknown
}
