package supervisor

import (
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
)

// answerSurvey tells the coordinator where this container's processes are.
func (m *membership) answerSurvey(id int) {
	summary := stacks.Summarize(m.inspector.Descendants())
	summary.LastOutput = m.output.lastTime()
	m.member.step(restart.Surveyed{ID: id, Summary: summary})
}

// stacksOnRequest answers with the JSON of a stacks.Report on the whole job.
func (m *membership) stacksOnRequest() controlAnswer {
	report := m.coordinator.Load().survey()
	if report == nil {
		return controlAnswer{Text: noAttempt}
	}
	return controlAnswer{Done: true, Text: protocol.Encode(report)}
}

// processesOnRequest answers with the JSON of each stacks.Process of this container.
func (w *wrapper) processesOnRequest() controlAnswer {
	return controlAnswer{Done: true, Text: protocol.Encode(w.inspector.Descendants())}
}
