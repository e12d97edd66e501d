package sidecar

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/commit/operations"
	"jobwire.io/jobwire/internal/agent/checkpoint/dir"
	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	// resignTimeout is how long a committer that is leaving may take to prune and to free the URL.
	resignTimeout = 3 * time.Second
	// leavingPollInterval is how often a sidecar that has been told to stop asks whether it may.
	leavingPollInterval = 20 * time.Millisecond
)

// keeper keeps one folder.
type keeper struct {
	folderOptions
	folders *folders
	member  *memberDriver
	// inbox takes what comes from another keeper's steps, which must not wait for this one's.
	inbox        *container.Mailbox
	groupChanged container.Wakeup

	mutex sync.Mutex
	// committer is nil while the member follows another pod's.
	committer *committerDriver
	// place and isDisplaced are as in a standing.
	place       *protocol.Place
	isDisplaced bool
	isDemoted   bool
}

func newKeeper(ctx context.Context, f *folders, options folderOptions) *keeper {
	k := &keeper{folderOptions: options, folders: f, inbox: container.NewMailbox(ctx)}
	if options.IsSized {
		k.groupChanged = container.NewWakeup()
	} else if options.GroupChanged != nil {
		k.groupChanged = options.GroupChanged()
	}
	return k
}

func (k *keeper) post(step func()) { k.inbox.Post(step) }

func (k *keeper) run(ctx context.Context, stop <-chan struct{}) error {
	go func() {
		select {
		case <-stop:
			k.post(func() { k.member.step(commit.Stopping{}) })
		case <-ctx.Done():
		}
	}()
	// The programs have ended before the sidecar is told to, so this has their last outputs. It must not wait for a long upload.
	var lastOutputs sync.WaitGroup
	defer lastOutputs.Wait()
	left := make(chan struct{})
	defer close(left)
	lastOutputs.Go(func() {
		select {
		case <-stop:
		case <-left:
		}
		k.member.outputs.update(ctx)
	})
	if k.Key != nil && !k.follow(ctx, stop) {
		return nil
	}
	return k.runCommitter(ctx, stop)
}

// leader returns nil while the member follows another pod's committer.
func (k *keeper) leader() *committerDriver {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return k.committer
}

func (k *keeper) demote() {
	k.member.step(commit.Demoted{})
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.isDemoted = true
	if k.committer != nil {
		k.committer.post(commit.Demoted{})
	}
}

func (k *keeper) hello(s standing) commit.Hello {
	return commit.Hello{Tenure: s.tenure, Ungated: k.Ungated}
}

func (k *keeper) startMember(ctx context.Context) error {
	if err := os.MkdirAll(k.State, 0o700); err != nil {
		return err
	}
	memory, err := k.loadMemory()
	if err != nil {
		return err
	}
	d := &memberDriver{ctx: ctx, outbox: container.NewMailbox(ctx), member: commit.NewMember(time.Now(), k.Config, memory), cancels: map[commit.OperationID]context.CancelFunc{}}
	k.member = d
	d.followPlace = k.followPlace
	d.notify = func(notice protocol.Notice) { k.folders.notify(k, notice) }

	d.directory, err = dir.Open(ctx, dir.Options{
		Settings: k.Tracking(), Path: k.Directory, Ignore: k.Ignore, Workdir: k.Workdir, Copies: k.State, StorageLimit: k.StorageLimit, Known: memory.Adopted(),
		Volume: k.Volume, Progressed: d.progressOf(0),
	})
	if err != nil {
		return err
	}
	d.performer = &operations.Performer{
		Open: k.Open, Unfinished: k.Unfinished, Disk: d.directory, StoreMemory: k.storeMemory, IsShared: k.Volume == protocol.SharedVolume,
		FindWriting: func(ctx context.Context) ([]string, error) { return k.folders.wrappers.findWriting(ctx, k.Folder()) },
	}
	d.outputs = k.startOutputs(ctx, d.member.Rank)
	d.step(commit.Tick{})
	go container.Every(ctx, commit.MemberTickInterval, func() { d.step(commit.Tick{}) })
	return nil
}

func (k *keeper) programChanged(p protocol.Program) {
	k.member.step(commit.ProgramChanged{Program: p})
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.committer != nil {
		k.committer.post(commit.PollNow{})
	}
}

func (k *keeper) tell(report protocol.CheckpointReport, warnings []string) {
	k.folders.tell(k, report, append(warnings, k.member.outputs.warnings()...))
}

// follow answers another pod's committer. It returns true when this pod is to be the committer, and false when it may leave.
func (k *keeper) follow(ctx context.Context, stop <-chan struct{}) bool {
	// A wrapper connects once it is past the barrier. Asked any sooner for the committer's name, DNS would remember that there is none.
	select {
	case <-k.folders.wrappers.connected:
	case <-stop:
	case <-ctx.Done():
	}
	for s := k.standing(); !s.leads(); s = k.standing() {
		if !k.followAs(ctx, stop, s) {
			return false
		}
	}
	k.folders.wrappers.setUnreachable(k.port, "")
	k.tell(protocol.CheckpointReport{}, nil)
	return true
}

// followAs returns true when the keeper's standing needs another connection, and false when it may leave.
func (k *keeper) followAs(ctx context.Context, stop <-chan struct{}, first standing) bool {
	following, cancel := context.WithCancel(ctx)
	var dialling sync.WaitGroup
	defer dialling.Wait()
	defer cancel()
	holds := func(s standing) bool {
		hasMoved := k.IsSized && (s.Committer != first.Committer || s.tenure != first.tenure)
		return !s.leads() && !hasMoved
	}
	committer := peer.Target{Network: "tcp", Known: k.KnownAddress, Address: func() string {
		if s := k.standing(); holds(s) {
			return s.Committer
		}
		return ""
	}}
	dialling.Go(func() { k.member.follow(following, k.Key, k.hello(first), committer) })
	for s := first; holds(s); {
		if k.member.mayLeave() || ctx.Err() != nil {
			return false
		}
		k.reportAbsentCommitter(s.tenure.Rank, s.CommitterRank)
		if k.pause(ctx, stop) {
			s = k.standing()
		}
	}
	return true
}

func (k *keeper) reportAbsentCommitter(rank, committerRank int) {
	absence, attemptWaits := k.member.committerAbsence()
	if warning := commit.CommitterAbsent(absence, attemptWaits, rank, committerRank); warning != "" && committerRank >= 0 {
		k.folders.wrappers.setUnreachable(k.port, fmt.Sprintf("the checkpoint sidecar of rank %d on port %d", committerRank, k.port))
		k.tell(protocol.CheckpointReport{Waiting: attemptWaits}, []string{warning})
	} else {
		k.folders.wrappers.setUnreachable(k.port, "")
		k.tell(protocol.CheckpointReport{}, nil)
	}
}

// pause waits for a while, and less long once the sidecar has been told to stop. It reports whether the group may have changed.
func (k *keeper) pause(ctx context.Context, stop <-chan struct{}) (groupChanged bool) {
	interval := 2 * time.Second
	select {
	case <-stop:
		interval = leavingPollInterval
		stop = nil
	default:
	}
	select {
	case <-k.groupChanged:
		return true
	case <-stop:
	case <-ctx.Done():
	case <-time.After(interval):
	}
	return false
}

// runCommitter runs until the sidecar may leave.
func (k *keeper) runCommitter(ctx context.Context, stop <-chan struct{}) error {
	var listener net.Listener
	if k.Key != nil {
		var err error
		listener, err = peer.Listen(ctx, k.Listen)
		if err != nil {
			return fmt.Errorf("jobwire.io/checkpoint needs port %d: %w", k.port, err)
		}
	}
	gone := container.NewWakeup()
	first := k.standing()
	config := k.Config
	config.Rank = first.tenure.Rank
	d := &committerDriver{
		ctx: ctx, own: k.member, committer: commit.NewCommitter(time.Now(), config, rand.Text()),
		performer: &operations.Performer{Open: k.OpenToCommit, OpenSource: k.OpenSource, Part: k.part, Unfinished: k.Unfinished},
		stepped: func(committer *commit.Committer) {
			report, warnings := committer.Status()
			k.tell(report, append(warnings, k.StoreWarnings()...))
			if committer.Gone() {
				gone.Signal()
			}
		},
	}
	d.start(k.hello(first))
	if listener != nil {
		d.serve(listener, k.Key)
	}
	k.mutex.Lock()
	k.committer = d
	if k.isDemoted {
		d.post(commit.Demoted{})
	}
	k.mutex.Unlock()

	for changed := true; !k.member.mayLeave() && ctx.Err() == nil; changed = k.pause(ctx, stop) {
		if !changed {
			continue
		}
		s := k.standing()
		// A signal that is being replaced reads as empty, and names no committer.
		if s.isDisplaced || (!s.leads() && s.CommitterRank >= 0) {
			return ErrNoLongerCommitter
		}
		if s.leads() {
			d.post(s.expected())
		}
	}
	d.post(commit.Resign{})
	select {
	case <-gone:
	case <-ctx.Done():
	case <-time.After(resignTimeout):
	}
	return nil
}
