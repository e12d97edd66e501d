package mutate

import (
	"slices"

	"jobwire.io/jobwire/internal/protocol"
)

func addBarrier(w *wiring) {
	wait := w.settings.Wait
	a := &w.added
	main := w.programs()[0]
	if wait == nil {
		return
	}
	first := len(w.pod.Spec.InitContainers) == 0 && len(a.before) == 0
	wait.Timeout = w.settings.WaitTimeout
	wait.In = protocol.BarrierContainer
	wait.InImage = first && wait.Ready == "" && len(a.setup.Inputs) == 0
	switch {
	case w.canWaitInCommand():
		wait.In = main.Name
	case first && !wait.InImage:
		a.setup.Wait = wait.Timeout
	default:
		barrier := w.agent(protocol.BarrierContainer, protocol.Prepare, protocol.Task{Wait: wait.Timeout}, signalVolume)
		// The kubelet pulls an image only when its container is next, which would be after the barrier.
		if wait.InImage {
			w.inImage(&barrier, main.Image, main.ImagePullPolicy)
		}
		a.after = append(a.after, barrier)
	}
}

// canWaitInCommand reports whether the containers may start and then wait, which is a second faster.
// Their variables are then fixed before the barrier, so every host must be known in advance.
// A probe or a hook would take the wait for the program, and a Service would take it for readiness.
func (w *wiring) canWaitInCommand() bool {
	s := w.settings
	predicted := s.Wait.Ready == "" && isIndexed(w.pod) && len(s.Roles) <= 1
	mayServe := len(s.Ports) > 0 || w.restartsForEver()
	return predicted && !mayServe &&
		!slices.ContainsFunc(w.programs(), func(c container) bool {
			return len(c.Command) == 0 || c.LivenessProbe != nil || c.StartupProbe != nil || c.Lifecycle != nil
		})
}
