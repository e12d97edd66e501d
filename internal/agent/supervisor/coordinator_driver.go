package supervisor

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/internal/retry"
)

// coordinatorGCPercent trades a little of the coordinator's time for the program's memory, whose limit it shares.
const coordinatorGCPercent = 20

// reportFunc sends a report to the manager, and returns the verdict that stands, if one does.
type reportFunc func(context.Context, protocol.AttemptsReport) (*protocol.Verdict, error)

// askFunc puts a question about lineups to the manager.
type askFunc func(context.Context, protocol.LineupsQuestion) (protocol.LineupsAnswer, error)

// coordinatorDriver runs a restart.Coordinator with a real network and clock.
type coordinatorDriver struct {
	endpoint peer.Sender[restart.Order]
	// reportDue and questionDue wake the goroutines that send those.
	reportDue, questionDue container.Wakeup

	mutex       sync.Mutex
	coordinator *restart.Coordinator
	// unsent is the report that the manager has yet to take.
	unsent *protocol.AttemptsReport
	// unasked is the question that it has yet to answer.
	unasked *protocol.LineupsQuestion
	// unsentStacks are those of the stalls and silences that the manager has not heard of, oldest first.
	unsentStacks []*stacks.Report
	// surveyors wait for the survey that is under way.
	surveyors []chan<- *stacks.Report
	// unreachable says that the tries to send one have failed for longer than is usual.
	unreachable atomic.Bool
}

// coordinate runs a coordinator until ctx ends, and then closes the listener and all connections.
func coordinate(ctx context.Context, listener net.Listener, key *peer.Key, coordinator *restart.Coordinator, report reportFunc) *coordinatorDriver {
	debug.SetGCPercent(coordinatorGCPercent)
	d := newCoordinatorDriver(coordinator)
	endpoint := peer.New[restart.Status, restart.Order](ctx, peer.Options[restart.Status]{Key: key, Handle: d.handle})
	d.start(ctx, endpoint, report)
	go endpoint.Serve(listener)
	return d
}

func newCoordinatorDriver(coordinator *restart.Coordinator) *coordinatorDriver {
	return &coordinatorDriver{coordinator: coordinator, reportDue: container.NewWakeup(), questionDue: container.NewWakeup()}
}

// start runs the coordinator until ctx ends. The events of its connections go to handle.
func (d *coordinatorDriver) start(ctx context.Context, endpoint peer.Sender[restart.Order], report reportFunc) {
	d.endpoint = endpoint
	go container.Every(ctx, restart.TickInterval, func() { d.step(restart.Tick{}) })
	go d.sendReports(ctx, report)
}

func (d *coordinatorDriver) handle(event peer.Event[restart.Status]) {
	link := restart.Link(event.Link)
	switch event.Kind {
	case peer.Opened:
		d.step(restart.LinkOpened{Link: link})
	case peer.Received:
		d.step(restart.StatusReceived{Link: link, Status: event.Message})
	case peer.Closed:
		d.step(restart.LinkClosed{Link: link})
	}
}

func (d *coordinatorDriver) step(event restart.CoordinatorEvent) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.stepLocked(event)
}

func (d *coordinatorDriver) stepLocked(event restart.CoordinatorEvent) {
	effects := d.coordinator.Step(time.Now(), event)
	for _, envelope := range effects.Send {
		d.endpoint.Send(peer.Link(envelope.To), envelope.Order)
	}
	for _, link := range effects.Close {
		d.endpoint.Close(peer.Link(link))
	}
	if effects.Surveyed != nil {
		for _, surveyor := range d.surveyors {
			surveyor <- effects.Surveyed
		}
		d.surveyors = nil
	}
	if effects.StoreStacks {
		d.unsentStacks = append(d.unsentStacks, effects.Surveyed)
		d.unsentStacks = d.unsentStacks[max(len(d.unsentStacks)-protocol.MaxStacks, 0):]
	}
	if effects.Ask != nil {
		d.unasked = effects.Ask
		d.questionDue.Signal()
	}
	if effects.Report != nil {
		d.unsent = effects.Report
		d.unsent.Stacks = d.unsentStacks
		d.reportDue.Signal()
	}
}

// sendReports sends the newest report until the manager has it. Only a verdict waits for that.
func (d *coordinatorDriver) sendReports(ctx context.Context, send reportFunc) {
	pauses := retry.NewBackoff(250*time.Millisecond, 5*time.Second)
	var again <-chan time.Time
	var failingSince time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.reportDue:
		case <-again:
		}
		report, _ := d.state()
		if report == nil {
			continue
		}
		verdict, err := send(ctx, *report)
		if err != nil {
			failingSince = cmp.Or(failingSince, time.Now())
			// One request that fails is no news: a new pod's network may lag, and so may the manager's cache.
			if time.Since(failingSince) >= usualWait && ctx.Err() == nil && !d.unreachable.Swap(true) {
				slog.Warn("cannot reach the manager, and will keep trying; restarts go on, but the job cannot end", "error", err)
			}
			again = time.After(pauses.NextBackOff())
			continue
		}
		again = nil
		failingSince = time.Time{}
		d.unreachable.Store(false)
		pauses.Reset()
		d.markSent(report)
		if verdict != nil {
			d.step(restart.VerdictRecorded{Verdict: verdict})
		}
	}
}

// sendQuestions asks the newest question until the manager has answered it.
func (d *coordinatorDriver) sendQuestions(ctx context.Context, ask askFunc) {
	pauses := retry.NewBackoff(100*time.Millisecond, 2*time.Second)
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.questionDue:
		}
		d.mutex.Lock()
		question := *d.unasked
		d.mutex.Unlock()
		answer, err := ask(ctx, question)
		if err != nil {
			pauses.Wait(ctx)
			d.questionDue.Signal()
			continue
		}
		pauses.Reset()
		d.step(restart.LineupsAnswered{Answer: answer})
	}
}

func (d *coordinatorDriver) managerIsUnreachable() bool { return d.unreachable.Load() }

// restart ends the attempt that runs, and returns its number. It reports false if none runs.
func (d *coordinatorDriver) restart(grace time.Duration) (attempt int, ran bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	attempt, ran = d.coordinator.RunningAttempt()
	d.stepLocked(restart.StopRequested{Grace: grace})
	return attempt, ran
}

// survey returns where all members are, or nil if the coordinator does not find that out in time.
func (d *coordinatorDriver) survey() *stacks.Report {
	result := make(chan *stacks.Report, 1)
	d.mutex.Lock()
	d.surveyors = append(d.surveyors, result)
	d.stepLocked(restart.SurveyRequested{})
	d.mutex.Unlock()
	select {
	case report := <-result:
		return report
	case <-time.After(2 * restart.SurveyTimeout):
		return nil
	}
}

func (d *coordinatorDriver) state() (unsent *protocol.AttemptsReport, finished bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.unsent, d.coordinator.Finished()
}

func (d *coordinatorDriver) markSent(report *protocol.AttemptsReport) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.unsent == report {
		d.unsent = nil
	}
	d.unsentStacks = slices.DeleteFunc(slices.Clone(d.unsentStacks), func(r *stacks.Report) bool { return slices.Contains(report.Stacks, r) })
}

// drain returns once the members have had the coordinator's last orders, or the timeout has passed.
func (d *coordinatorDriver) drain(timeout time.Duration) {
	// A pod that is being stopped cannot wait long for the manager to take the last report.
	const managerTimeout = 2 * time.Second
	for start := time.Now(); time.Since(start) < timeout; time.Sleep(5 * time.Millisecond) {
		if unsent, finished := d.state(); finished && (unsent == nil || time.Since(start) > managerTimeout) {
			return
		}
	}
}
