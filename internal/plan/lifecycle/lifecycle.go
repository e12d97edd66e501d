// Package lifecycle is a plan's last step: it decides what each pod is told, from its release to its saving.
package lifecycle

import (
	"slices"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/objects"
	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

// Update is one write to a pod.
type Update struct {
	Pod         *facts.Pod
	Annotations map[string]string
	// Release lifts the hold. It must wait until the job's objects exist.
	Release bool
	// Fail ends a pod that would otherwise run, or be restarted, for ever.
	Fail bool
	// Why says, for the log, what each change is for.
	Why []string

	signal *protocol.Signal
}

type step struct {
	*ranks.Roster
	note.Journal
	// stored is the state that is stored before any of the updates is made.
	stored  facts.State
	updates []*Update
	byPod   map[*facts.Pod]*Update
}

// stages follow a pod's life. A later one sees what an earlier one is about to tell a pod.
var stages = []func(*step){
	(*step).signalStart, (*step).signalStop, (*step).signalSave, (*step).noteReports, (*step).repeatSignals, (*step).failStuck, (*step).advise,
}

// Advance returns the writes that take each pod on.
func Advance(job *facts.Job, roster *ranks.Roster, set objects.Set) ([]*Update, note.Journal) {
	p := &step{Roster: roster, Journal: note.Journal{Job: job}, stored: set.State, byPod: map[*facts.Pod]*Update{}}
	if len(set.Objects) > 0 {
		p.release()
		p.completeWriters()
		p.refreshFiles()
	}
	for _, stage := range stages {
		stage(p)
	}
	for _, u := range p.updates {
		if u.signal != nil {
			u.signal.Version = protocol.Version
			u.Annotations[protocol.SignalAnnotation] = protocol.Encode(u.signal)
		}
	}
	return p.updates, p.Journal
}

func (p *step) update(pod *facts.Pod, why string) *Update {
	u := p.byPod[pod]
	if u == nil {
		u = &Update{Pod: pod, Annotations: map[string]string{}}
		p.byPod[pod], p.updates = u, append(p.updates, u)
	}
	if !slices.Contains(u.Why, why) {
		u.Why = append(u.Why, why)
	}
	return u
}

// tell returns the pod's next signal, to be changed.
func (p *step) tell(pod *facts.Pod, why string) *protocol.Signal {
	u := p.update(pod, why)
	if u.signal == nil {
		u.signal = protocol.ParseSignal(pod.Annotations[protocol.SignalAnnotation])
		u.signal.Sent, u.signal.Repeats = p.Job.Now.UnixMilli(), 0
	}
	return u.signal
}

// released reports whether a pod has its rank, or is about to get it.
func (p *step) released(pod *facts.Pod) bool {
	return pod.Told || (p.byPod[pod] != nil && p.byPod[pod].Release)
}
