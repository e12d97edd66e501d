// Package lifecycle is a plan's last step: it decides what each pod is told, from its ungating to its saving.
package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/moves"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/objects"
	"jobwire.io/jobwire/internal/plan/ranks"
	"jobwire.io/jobwire/internal/protocol"
)

// Update is one write to a pod.
type Update struct {
	Pod                 *facts.Pod
	Annotations, Labels map[string]string
	// Ungate lifts the hold. It must wait until the job's objects exist.
	Ungate bool
	// Fail ends a pod that would otherwise run, or be restarted, for ever.
	Fail bool
	// Remove fails a pod whose node is lost, and deletes it, without its kubelet.
	Remove bool
	// Disrupt deletes a pod with its own grace period, unless it is empty. It is the reason of the pod's condition DisruptionTarget.
	Disrupt string
	// Affinity replaces that of a pod that is ungated, unless it is nil.
	Affinity *corev1.NodeAffinity
	// Uncount takes its Job's finalizer from a pod that is being deleted, so that the Job replaces it with no back-off.
	Uncount bool
	// Why says, for the log, what each change is for.
	Why []string

	signal *protocol.Signal
}

type step struct {
	*ranks.Roster
	note.Sheet
	// stored is the state that is stored before any of the updates is made.
	stored  facts.State
	moves   moves.Decision
	updates []*Update
	byPod   map[*facts.Pod]*Update
	// culprit is the pod that must end before the other members of a failed job do, or nil.
	culprit *facts.Pod
}

// stages follow a pod's life. A later one sees what an earlier one is about to tell a pod.
var stages = []func(*step){
	(*step).signalStart, (*step).signalAddresses, (*step).signalStop, (*step).signalSave, (*step).noteReports, (*step).repeatSignals, (*step).failStuck,
	(*step).failBroken, (*step).removeLost, (*step).uncountDisrupted, (*step).noteAttempts, (*step).noteCheckpoints, (*step).advise,
}

// Advance returns the updates that move each pod to its next stage.
func Advance(job *facts.Job, roster *ranks.Roster, decision moves.Decision, set objects.Set) ([]*Update, note.Sheet) {
	p := &step{Roster: roster, Sheet: note.Sheet{Job: job}, stored: set.State, moves: decision, byPod: map[*facts.Pod]*Update{}}
	if len(set.Objects) > 0 {
		p.upgrade()
		p.ungate()
		p.repairWriters()
		p.signalGroup()
		p.refreshFiles()
		p.move()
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
	return p.updates, p.Sheet
}

func (p *step) update(pod *facts.Pod, why string) *Update {
	u := p.byPod[pod]
	if u == nil {
		u = &Update{Pod: pod, Annotations: map[string]string{}}
		p.byPod[pod] = u
		p.updates = append(p.updates, u)
	}
	if !slices.Contains(u.Why, why) {
		u.Why = append(u.Why, why)
	}
	return u
}

// tell returns the signal that this plan will write to a pod. The caller changes it in place.
func (p *step) tell(pod *facts.Pod, why string) *protocol.Signal {
	u := p.update(pod, why)
	if u.signal == nil {
		u.signal = protocol.ParseSignal(pod.Annotations[protocol.SignalAnnotation])
		u.signal.Sent = p.Job.Now.UnixMilli()
		u.signal.Repeats = 0
	}
	return u.signal
}

// signalOf returns what a pod will have been told after this plan, as far as that has got.
func (p *step) signalOf(pod *facts.Pod) *protocol.Signal {
	if u := p.byPod[pod]; u != nil && u.signal != nil {
		return u.signal
	}
	return pod.Signal()
}

// ungated reports whether a pod has its rank, or is about to get it.
func (p *step) ungated(pod *facts.Pod) bool {
	return pod.Told || (p.byPod[pod] != nil && p.byPod[pod].Ungate)
}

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
			again.Sent = signal.Sent
			again.Repeats = signal.Repeats + 1
		}
	}
}

func repeatsWanted(p *facts.Pod) int {
	// A signal is repeated four times while the pod's status shows that it was missed, and once where the status cannot show that.
	const unheard, unknown = 4, 1
	signal := p.Signal()
	wait := p.Settings.Wait
	saving := p.Report(protocol.PersistContainer)
	switch {
	// A save that takes longer than the first interval reports its progress, or its trouble.
	case signal.Save != nil && (p.Outcome() != nil || isAtWork(saving)):
		return 0
	case signal.Save != nil:
		return unheard
	case signal.Stop != nil || (signal.Group != nil && signal.Group.Verdict != nil):
		return unheard
	case signal.Start == nil || wait == nil || p.Container(wait.In).State.Running == nil:
		return 0
	case wait.In == protocol.BarrierContainer:
		return unheard
	}
	return unknown
}

func isAtWork(report protocol.Report) bool { return report.Progress != nil || report.Retrying != "" }

// isUnderWay reports whether there is a pod, which has been ungated or is about to be, and is not ending.
func (p *step) isUnderWay(pod *facts.Pod) bool { return pod != nil && pod.Active() && p.ungated(pod) }
