package supervisor

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
)

// report is the reportFunc of a group that has a manager.
func (m *membership) report(ctx context.Context, report protocol.AttemptsReport) (verdict *protocol.Verdict, err error) {
	answer, err := container.Post(ctx, protocol.AttemptsDir, m.Together.Manager, protocol.Encode(report))
	if err == nil {
		err = json.Unmarshal(answer, &verdict)
	}
	return verdict, err
}

// askAboutLineups is the askFunc.
func (m *membership) askAboutLineups(ctx context.Context, question protocol.LineupsQuestion) (answer protocol.LineupsAnswer, err error) {
	address := strings.TrimSuffix(m.Together.Manager, protocol.AttemptsPath) + protocol.LineupsPath
	text, err := container.Post(ctx, protocol.AttemptsDir, address, protocol.Encode(question))
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	return answer, err
}

// watchCoordinator reports the loss of the coordinator, which cannot report that itself.
// Low ranks go first, so that a large job does not swamp the manager.
func (m *membership) watchCoordinator(ctx context.Context) {
	due := restart.FencingDelay + time.Duration(m.self.Rank)*250*time.Millisecond
	for ctx.Err() == nil {
		state := m.member.state()
		pause := max(due-state.silence, time.Second)
		if state.silence >= due && !m.isInCoordinatorsPod() {
			if _, err := m.report(ctx, m.lossOfCoordinator(state)); err == nil {
				pause = protocol.LostFor / 4
			}
		}
		time.Sleep(pause)
	}
}

func (m *membership) lossOfCoordinator(state memberState) protocol.AttemptsReport {
	lost := []int{m.named.Load().CoordinatorRank}
	report := protocol.AttemptsReport{Epoch: m.group.Epoch, Tally: state.tally, Missing: lost, Lost: lost}
	if state.tally.Started > state.tally.Settled {
		report.History = []protocol.Attempt{{Number: state.tally.Started - 1, Stopped: time.Now().Add(-state.silence).UTC(), Suspected: &protocol.Cause{Kind: protocol.Lost}}}
	}
	return report
}
