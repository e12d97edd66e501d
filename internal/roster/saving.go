package roster

import (
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job/location"
	"jobwire.io/jobwire/internal/protocol"
)

// signalSave tells a sidecar that its containers have exited. That holds for a pod that has left the job, too.
func (p *planner) signalSave() {
	for _, pod := range p.Pods {
		if len(pod.Settings.Saved) == 0 {
			continue
		}
		codes := pod.FinalExitCodes()
		if codes == nil || !pod.Active() {
			continue
		}
		save := protocol.Save{ExitCodes: codes}
		if strings.HasPrefix(pod.Settings.SavedTo, location.Secret) {
			save.CA = p.Facts.CA()
			p.poll(time.Time{}, 0)
		}
		if sent := pod.Signal().Save; sent != nil && sent.CA == save.CA && maps.Equal(sent.ExitCodes, codes) {
			continue
		}
		signal := p.tell(pod, "save, since its containers have exited")
		signal.Save = &save
		if signal.Writer != nil {
			p.describeRun(signal.Writer, pod)
		}
	}
}

// FinalExitCodes returns nil until no saved container will run again.
func (p *Pod) FinalExitCodes() map[string]int32 {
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
