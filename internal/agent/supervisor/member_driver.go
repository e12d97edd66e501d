package supervisor

import (
	"context"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
)

// memberDriver runs a restart.Member with a real network and clock.
type memberDriver struct {
	// store and act carry out the effects that are not for the network. They must neither wait nor call step.
	store func(*restart.Memory)
	act   func(restart.MemberEffects)
	// knownAddress is as for a peer.Target.
	knownAddress func(host string) string

	mutex       sync.Mutex
	member      *restart.Member
	endpoint    peer.Sender[restart.Status]
	link        peer.Link
	lastOrderAt time.Time
}

// start runs the member until ctx ends. The events of its connection go to handle.
func (d *memberDriver) start(ctx context.Context, endpoint peer.Sender[restart.Status]) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.lastOrderAt = time.Now()
	d.endpoint = endpoint
	go container.Every(ctx, restart.TickInterval, func() { d.step(restart.Tick{}) })
}

// connect starts the member, and keeps it connected to the coordinator. address is asked before each try.
func (d *memberDriver) connect(ctx context.Context, address func() string, key *peer.Key) {
	endpoint := peer.New[restart.Order, restart.Status](ctx, peer.Options[restart.Order]{Key: key, Handle: d.handle})
	d.start(ctx, endpoint)
	go endpoint.Dial(peer.Target{Network: "tcp", ListenerGreets: true, Known: d.knownAddress, Address: func() string {
		if d.state().finished {
			return ""
		}
		return address()
	}})
}

// resetSilence keeps a new coordinator from being reported for its predecessor's silence.
func (d *memberDriver) resetSilence() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.lastOrderAt = time.Now()
}

func (d *memberDriver) handle(event peer.Event[restart.Order]) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	switch event.Kind {
	case peer.Opened:
		d.link = event.Link
	case peer.Received:
		d.lastOrderAt = time.Now()
		d.stepLocked(restart.OrderReceived{Order: event.Message})
	case peer.Closed:
		d.stepLocked(restart.Disconnected{})
	}
}

func (d *memberDriver) step(event restart.MemberEvent) {
	d.stepIf(func(*restart.Member) bool { return true }, event)
}

// stepIf gives the member an event if a condition holds. Nothing happens to the member in between.
func (d *memberDriver) stepIf(condition func(*restart.Member) bool, event restart.MemberEvent) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if condition(d.member) {
		d.stepLocked(event)
	}
}

func (d *memberDriver) stepLocked(event restart.MemberEvent) {
	effects := d.member.Step(time.Now(), event)
	if effects.Store != nil {
		d.store(effects.Store)
	}
	for _, status := range effects.Send {
		d.endpoint.Send(d.link, status)
	}
	if effects.Close && d.link != 0 {
		d.endpoint.Close(d.link)
	}
	d.act(effects)
}

// memberState is what the rest of the wrapper may know of the member.
type memberState struct {
	tally                             protocol.Tally
	verdict                           *protocol.Verdict
	finished, connected, hasProcesses bool
	unkillable                        string
	// silence is how long the coordinator has not been heard. It is zero if the member has no use for one.
	silence time.Duration
}

func (d *memberDriver) state() memberState {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	state := memberState{
		tally: d.member.Tally(), verdict: d.member.Verdict(), finished: d.member.Finished(),
		connected: d.member.Connected(), hasProcesses: d.member.HasProcesses(), unkillable: d.member.Unkillable(),
	}
	if !state.finished {
		state.silence = time.Since(d.lastOrderAt)
	}
	return state
}
