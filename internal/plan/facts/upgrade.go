package facts

import (
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// MixesProtocols reports whether some pods that restart together, and have not ended, cannot talk to each other.
func MixesProtocols(pods []*Pod) bool {
	spoken := map[int]bool{}
	for _, pod := range pods {
		if pod.Settings.Restarts != nil && !pod.Stopped() {
			spoken[pod.Settings.Restarts.PeerProtocol()] = true
		}
	}
	return len(spoken) > 1
}

// Unstored says why a running pod may hold a save that the store does not have yet. It returns "" if it reports nothing of the kind.
func (p *Pod) Unstored() string {
	if p.Container(protocol.CheckpointContainer).State.Running == nil {
		return ""
	}
	report := p.Report(protocol.CheckpointContainer)
	for _, warning := range report.Warnings {
		if strings.Contains(warning.Message, protocol.CannotSave) {
			return warning.Message
		}
	}
	if report.Progress != nil {
		return "pod " + p.Name + " has transferred " + report.Progress.String()
	}
	return ""
}
