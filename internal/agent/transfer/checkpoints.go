package transfer

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/group"
	"jobwire.io/jobwire/internal/agent/keeper"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/retry"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/drivers"
)

const (
	// keeperFile has what a checkpoint sidecar remembers across its restarts.
	keeperFile = "keeper"
	// keeperPatience is short, since the leader tries again, and takes newer generations meanwhile.
	keeperPatience = 10 * time.Second
	// leaderless is how long a sidecar that is being stopped waits for a leader to be back.
	leaderless = 2 * time.Second
	// gcPercent is low since most of the heap is buffers, which cost nothing to scan and would otherwise count twice.
	gcPercent = 25
)

// keeping is a checkpoint sidecar.
type keeping struct {
	task     protocol.Task
	id       protocol.Identity
	to       location.Location
	rank     int
	writer   protocol.Writer
	reporter *reporter
	wrappers *keeper.Wrappers
	member   *keeper.Member
	// stopping ends on SIGTERM, which comes once the programs' containers have gone. The rest of the grace period is for a last generation.
	stopping context.Context

	opening sync.Mutex
	opened  store.Store
	since   time.Time
}

func keep(stopping context.Context, task protocol.Task) container.Exit {
	debug.SetGCPercent(gcPercent)
	ctx := context.WithoutCancel(stopping)
	// Retries are not reported one by one: the leader says what is failing.
	ctx, reporter := startReporter(ctx, task)
	ctx = retry.Watched(ctx, func(error) {})
	k := &keeping{task: task, reporter: reporter, stopping: stopping}
	if err := k.start(ctx); stopping.Err() != nil && k.member == nil {
		return container.Exit{}
	} else if err != nil {
		return container.Fail(1, err)
	}
	if task.Checkpoint.To.PerMember() {
		return k.lead(ctx, &keeper.Gathering{})
	}
	key, err := container.JobKey(group.NewKey)
	if err != nil {
		return container.Fail(1, err)
	}
	// A wrapper connects once it is past the barrier. Asked any sooner for the leader's name, DNS would remember that there is none.
	select {
	case <-k.wrappers.Spoke:
	case <-stopping.Done():
	}
	if k.follow(ctx, key); stopping.Err() != nil && !k.leads() {
		return container.Exit{}
	}
	gathering, err := keeper.Gather(ctx, fmt.Sprint(":", protocol.CheckpointPort), key.Config())
	if err != nil {
		return container.Fail(1, fmt.Errorf("jobwire.io/checkpoint needs port %d: %w", protocol.CheckpointPort, err))
	}
	return k.lead(ctx, gathering)
}

func (k *keeping) start(ctx context.Context) (err error) {
	if k.id, err = container.AwaitIdentity(k.stopping); err != nil {
		return err
	}
	if !container.Await(k.stopping, protocol.SignalDir, container.Eager, func() bool { k.writer = container.Writer(); return k.writer.RunID != "" }) {
		return k.stopping.Err()
	}
	k.id.Run = k.writer.RunID
	k.rank, _ = strconv.Atoi(k.id.Rank) // the controller wrote it
	k.to = k.task.Checkpoint.To.Expand(k.task.Placeholders(k.id, ""))
	root, err := os.OpenRoot(protocol.CheckpointsDir)
	if err != nil {
		return err
	}
	if k.wrappers, err = keeper.Listen(protocol.CheckpointSocket); err != nil {
		return err
	}
	remember := func(data []byte) error { return writeState(keeperFile, data) }
	if k.member, err = keeper.NewMember(k.surroundings(), k.rank, root, readState(keeperFile), remember, k.wrappers.Notify); err != nil {
		return err
	}
	go k.wrappers.Serve(k.member)
	go k.member.Watch(ctx)
	return nil
}

func (k *keeping) surroundings() keeper.Surroundings {
	return keeper.Surroundings{Checkpoint: *k.task.Checkpoint, Open: k.open, Now: time.Now}
}

// open reads the credentials anew each minute, since they may be rotated. The store that it replaces may still be in use, and holds nothing that lasts.
func (k *keeping) open(ctx context.Context) (checkpoint.Place, error) {
	k.opening.Lock()
	defer k.opening.Unlock()
	if time.Since(k.since) > time.Minute {
		if err := loadCredentials(); err != nil {
			return checkpoint.Place{}, err
		}
		opened, err := drivers.Open(context.WithoutCancel(ctx), k.to)
		if err != nil {
			return checkpoint.Place{}, err
		}
		k.opened, k.since = opened, time.Now()
	}
	return checkpoint.Place{Retrying: store.WithRetry(k.opened, keeperPatience), Path: k.to.Path}, nil
}

func keepers() *protocol.Keepers {
	return cmp.Or(cmp.Or(container.Signal().Group, &protocol.Group{}).Keepers, &protocol.Keepers{LeaderRank: -1})
}

func (k *keeping) leads() bool { return keepers().LeaderRank == k.rank }

// follow returns when this member is the leader, or may leave.
func (k *keeping) follow(ctx context.Context, key group.Key) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var connected atomic.Bool
	go func() {
		for pause := 10 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Second) {
			if leader := keepers(); leader.Leader != "" && leader.LeaderRank != k.rank {
				address := net.JoinHostPort(leader.Leader+".", strconv.Itoa(protocol.CheckpointPort))
				_ = k.member.Follow(ctx, address, key.Config(), k.writer.Released, func() { connected.Store(true) }) // the leader tells who is missing
				connected.Store(false)
			}
			time.Sleep(pause)
		}
	}()
	container.Await(k.stopping, protocol.SignalDir, container.Idle, k.leads)
	for since := time.Now(); !k.leads() && !k.member.MayLeave() && time.Since(since) < leaderless; time.Sleep(20 * time.Millisecond) {
		if connected.Load() {
			since = time.Now()
		}
	}
}

func (k *keeping) lead(ctx context.Context, gathering *keeper.Gathering) container.Exit {
	alone := k.task.Checkpoint.To.PerMember()
	leader := &keeper.Leader{Surroundings: k.surroundings(), Claim: checkpoint.Claim{
		Namespace: k.task.Namespace, Job: k.id.Job, Holder: k.id.Pod + " " + k.writer.Released.Format(time.RFC3339Nano),
	}}
	if alone {
		leader.Claim.Run, leader.Claim.Turn = k.writer.Workload+"/"+k.id.Rank, k.writer.Released.UnixMilli()
	}
	go func() {
		for range time.Tick(checkpoint.RenewEvery) {
			leader.Renew(ctx, false)
		}
	}()
	var said troubles
	for stopped := k.stopping.Done(); ; {
		ranks := [][2]int{{k.rank, k.rank}}
		if !alone {
			ranks = keepers().Ranks
		}
		peers, missing := gathering.Peers(ranks, k.member)
		report, trouble := leader.Step(ctx, peers, missing)
		warnings := said.pass(k.reporter, k.to, trouble)
		k.reporter.change(func(r *protocol.Report) { r.Checkpoint = &report })
		switch {
		case k.stopping.Err() != nil && k.member.MayLeave():
			freeing, cancel := context.WithTimeout(ctx, leaderless)
			defer cancel()
			leader.Renew(freeing, true)
			return container.Exit{Ending: protocol.Ending{Sentence: lastWord(report), Checkpoint: &report, Warnings: warnings}}
		case !alone && !k.leads():
			return container.Say(0, "another member leads the checkpoint now, and this sidecar starts again")
		}
		pause := 250*time.Millisecond + time.Duration(len(peers))*time.Millisecond
		if report.Waiting {
			pause += 2 * time.Second
		}
		select {
		case <-stopped:
			stopped = nil
		case <-k.wrappers.Spoke:
		case <-gathering.Joined:
		case <-time.After(pause):
		}
	}
}

func lastWord(report protocol.CheckpointReport) string {
	if report.Generation == 0 {
		return "the checkpoint has no generation"
	}
	return fmt.Sprint("the checkpoint's newest generation is ", report.Generation)
}

// troubles keeps a store's error, whose words differ with each request, from costing a report each time.
type troubles struct {
	text     string
	since    time.Time
	warnings []protocol.Warning
}

func (t *troubles) pass(r *reporter, at location.Location, text string) []protocol.Warning {
	const opening = 40
	sameKind := protocol.Shorten(text, opening) == protocol.Shorten(t.text, opening)
	switch at.Query = ""; {
	case text == t.text || (sameKind && time.Since(t.since) < 30*time.Second):
		return t.warnings
	case text == "":
		slog.Info("the trouble is over")
		t.warnings = r.warn(protocol.CheckpointTrouble)
	default:
		t.warnings = r.warn(protocol.CheckpointTrouble, at.String()+": "+text)
	}
	t.text, t.since = text, time.Now()
	return t.warnings
}
