package roster

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/wire"
)

// signalSave tells a sidecar that its containers have exited. That holds for a pod that has left the job, too.
func (p *planner) signalSave() {
	for _, pod := range p.Pods {
		if len(pod.Settings.Saved) == 0 {
			continue
		}
		p.noteOutcome(pod)
		codes := pod.finalExitCodes()
		if codes == nil || !pod.Active() {
			continue
		}
		save := wire.Save{ExitCodes: codes}
		if strings.HasPrefix(pod.Settings.SavedTo, location.Secret) {
			save.CA = p.Facts.CA()
			p.poll(time.Time{}, 0)
		}
		if sent := pod.Signal().Save; sent != nil && sent.CA == save.CA && maps.Equal(sent.ExitCodes, codes) {
			continue
		}
		signal := p.tell(pod)
		signal.Save = &save
		if signal.Writer != nil {
			signal.Writer.Run = distinct(slices.Concat(signal.Writer.Run, p.run(p.role(pod.Role))))
		}
	}
}

// finalExitCodes returns nil until no saved container will run again.
func (p *Pod) finalExitCodes() map[string]int32 {
	codes := map[string]int32{}
	for _, name := range p.Settings.Saved {
		end := p.Container(name).State.Terminated
		if end == nil || (end.ExitCode != 0 && p.Spec.RestartPolicy != corev1.RestartPolicyNever) {
			return nil
		}
		codes[name] = end.ExitCode
	}
	return codes
}

func (p *planner) writer(r *role, pod *Pod) *wire.Writer {
	member := r.Name + "-" + strconv.Itoa(pod.Index)
	if r.owner.Kind == "" {
		member = pod.Name
	} else if turn := r.Seats[pod.Index].Turn; turn > 0 {
		member += "." + strconv.Itoa(turn)
	}
	return &wire.Writer{Author: wire.Author{Workload: string(r.owner.UID), Member: member}, Run: p.run(r)}
}

// run lists the workloads that are live, or have ended in the time of this role's.
func (p *planner) run(r *role) []string {
	var run []string
	for _, other := range p.live() {
		run = append(run, string(other.owner.UID))
	}
	if r != nil {
		for _, name := range slices.Sorted(maps.Keys(r.Ended)) {
			run = append(run, string(r.Ended[name].Workload))
		}
	}
	return run
}

// Outcome returns how saving ended, or nil if it has not.
func (p *Pod) Outcome() *corev1.ContainerStateTerminated {
	// The sidecar's word stands only if it was stopped before it had told the waiter.
	if end := agentEnd(p.Container(job.PersistContainer)); end != nil && p.Stopped() {
		return end
	}
	return agentEnd(p.Container(job.WaiterContainer))
}

// agentEnd returns a container's last end, if it was the agent that ended it.
func agentEnd(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	for _, end := range [2]*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
		if end != nil && strings.HasPrefix(end.Message, wire.MessagePrefix) {
			return end
		}
	}
	return nil
}

func (p *planner) noteOutcome(pod *Pod) {
	if end := pod.Outcome(); end != nil {
		note := Note{Reason: OutputSaved, Message: strings.TrimPrefix(end.Message, wire.MessagePrefix), Usual: end.ExitCode == 0, At: end.FinishedAt.Time}
		if !strings.HasPrefix(note.Message, wire.SavedPrefix) {
			note.Reason = OutputNotSaved
		}
		p.noteOn(pod, note)
	}
}
