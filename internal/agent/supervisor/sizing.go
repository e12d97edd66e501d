package supervisor

import (
	"errors"
	"fmt"
	"os"
	"time"

	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
)

// This file is the wrapper's part in jobwire.io/size.

func (w *wrapper) isSized() bool { return w.Together != nil && len(w.Together.Sizes) > 0 }

// followNaming turns to the coordinator that the manager has named. A connection to an earlier one lasts until that ends it.
func (m *membership) followNaming(g *protocol.Group) error {
	if g.Term <= m.term || g.Verdict != nil {
		return nil
	}
	m.term = g.Term
	m.named.Store(g)
	m.member.resetSilence()
	if earlier := m.coordinator.Load(); earlier != nil {
		earlier.step(restart.Deposed{})
	}
	if !m.isInCoordinatorsPod() {
		return nil
	}
	return m.startCoordinator(restart.NewSizingCoordinator(time.Now(), m.self.UID, g.Epoch, m.Together.Max, m.Together.Sizes, g.Term))
}

// followLineup gives the programs the variables and the files of an attempt's members.
func (w *wrapper) followLineup(start *restart.Start) (err error) {
	variables, files := w.Together.Following.For(start.Rank, start.Hosts)
	for name, value := range variables {
		err = errors.Join(err, os.Setenv(name, value))
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(name, []byte(content), 0o644))
	}
	return err
}

func placeOf(start *restart.Start) *protocol.Place {
	if len(start.Hosts) == 0 {
		return nil
	}
	return &protocol.Place{Attempt: start.Attempt, Rank: start.Rank, Since: start.Since, Committer: start.Leader}
}

func logRank(start *restart.Start) {
	fmt.Fprintf(os.Stderr, "%sattempt %d has a size of %d, and this pod has rank %d\n", protocol.MessagePrefix, start.Attempt, start.Size, start.Rank)
}

func logSpare(sitOut *restart.SitOut) {
	fmt.Fprintf(os.Stderr, "%sattempt %d has a size of %d, and this pod is a spare\n", protocol.MessagePrefix, sitOut.Attempt, sitOut.Size)
}
