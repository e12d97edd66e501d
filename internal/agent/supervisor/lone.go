package supervisor

import (
	"context"
	"crypto/rand"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
)

// superviseLone runs a container that restarts with nobody, as a group of one that has no restarts.
// Its coordinator is in this process, and it needs neither a key nor the manager. Each life of the container is an epoch.
func (w *wrapper) superviseLone() container.Exit {
	if stop := container.Signal().Stop; w.Until && stop != nil {
		return stoppedBy(stop)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	group := &protocol.Group{Epoch: rand.Text(), Ranks: [][2]int{{0, 0}}}
	self := restart.Identity{Joining: protocol.Joining{Epoch: group.Epoch}, Containers: 1, Lone: true}
	m := w.newMembership(group, self, nil)
	// Nobody else could have decided otherwise.
	standsAtOnce := func(_ context.Context, report protocol.AttemptsReport) (*protocol.Verdict, error) {
		return report.Verdict, nil
	}
	coordinator := newCoordinatorDriver(restart.NewCoordinator(time.Now(), self.UID, group.Epoch, 0))
	m.coordinator.Store(coordinator)
	pipe := peer.NewPipe(ctx, coordinator.handle, m.member.handle)
	coordinator.start(ctx, pipe.Listener, standsAtOnce)
	m.member.start(ctx, pipe.Dialler)
	m.applyGroup(group)
	pipe.Open()
	if w.Until {
		go w.watchSignal()
	}
	return m.awaitExit(nil)
}
