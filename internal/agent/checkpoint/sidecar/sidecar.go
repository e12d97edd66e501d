// Package sidecar is the container jobwire-checkpoint. It drives a commit.Member, and in the lowest rank's pod a commit.Committer too.
package sidecar

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/checkpoint/commit/operations"
	"jobwire.io/jobwire/internal/agent/checkpoint/dir"
	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

const (
	// resignTimeout is how long a committer that is leaving may take to prune and to free the URL.
	resignTimeout = 3 * time.Second
	// leavingPollInterval is how often a sidecar that has been told to stop asks whether it may.
	leavingPollInterval = 20 * time.Millisecond
)

// Options are a sidecar's surroundings.
type Options struct {
	commit.Config
	// Ungated is when the pod got its rank.
	Ungated time.Time

	// Directory is the program's folder, State one that the program does not see, and Socket where the wrappers connect.
	Directory, State, Socket string
	// OutputsFolder has the /outputs of the containers in Outputs.
	OutputsFolder string
	// Key is nil for a member that has a checkpoint of its own. Listen is the committer's address.
	Key    *peer.Key
	Listen string
	// Group returns who shares the checkpoint. Its Committer is an address with a port. GroupChanged is signalled when that may have changed.
	Group        func() protocol.Sidecars
	GroupChanged container.Wakeup
	// KnownAddress is as for a peer.Target.
	KnownAddress func(host string) string

	// Open is for the member, and OpenToCommit for the committer. StoreWarnings says what that has found the store to lack.
	Open, OpenToCommit func(context.Context) (checkpoint.Place, error)
	OpenSource         func(context.Context, location.Location) (checkpoint.Place, error)
	StoreWarnings      func() []string
	Unfinished         checkpoint.Unfinished
	// Report gets what users should know, whenever that changes.
	Report func(protocol.CheckpointReport, []string)
}

// ErrNoLongerCommitter ends a sidecar whose pod is no longer the lowest rank's. It starts again, and follows.
var ErrNoLongerCommitter = errors.New("another member is the committer now, and this sidecar starts again")

type sidecar struct {
	Options
	member *memberDriver

	mutex sync.Mutex
	// committer is nil while the member follows another pod's.
	committer *committerDriver
	report    protocol.CheckpointReport
	warnings  []string
}

// Run keeps a pod's directory until stop is closed and the last files are safe. Work goes on until then, or until ctx ends.
// It reports whether the pod has led.
func Run(ctx context.Context, stop <-chan struct{}, options Options) (led bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &sidecar{Options: options}
	if err := s.startMember(ctx); err != nil {
		return false, err
	}
	go func() {
		select {
		case <-stop:
			s.member.step(commit.Stopping{})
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
		s.member.outputs.update(ctx)
	})
	if s.Key != nil && !s.follow(ctx, stop) {
		return false, nil
	}
	return true, s.runCommitter(ctx, stop)
}

func (s *sidecar) hello() commit.Hello {
	return commit.Hello{Rank: s.Rank, Ungated: s.Ungated}
}

func (s *sidecar) startMember(ctx context.Context) error {
	memory, err := s.loadMemory()
	if err != nil {
		return err
	}
	d := &memberDriver{ctx: ctx, outbox: container.NewMailbox(ctx), member: commit.NewMember(time.Now(), s.Config, memory), cancels: map[commit.OperationID]context.CancelFunc{}}
	s.member = d
	d.wrappers = newWrappers(ctx, s.programChanged, len(s.Outputs) > 0)

	d.directory, err = dir.Open(ctx, dir.Options{
		Settings: s.Tracking(), Path: s.Directory, Ignore: s.Ignore, Copies: s.State, StorageLimit: s.StorageLimit, Known: memory.Adopted(),
		Volume: s.Volume, Progressed: d.progressOf(0),
	})
	if err != nil {
		return err
	}
	d.performer = &operations.Performer{
		Open: s.Open, Unfinished: s.Unfinished, Disk: d.directory, StoreMemory: s.storeMemory, IsShared: s.Volume == protocol.SharedVolume,
		FindWriting: func(ctx context.Context) ([]string, error) { return d.wrappers.findWriting(ctx, s.Folder()) },
	}
	d.outputs = s.startOutputs(ctx)
	listener, err := peer.ListenInPod(s.Socket)
	if err != nil {
		return err
	}
	d.step(commit.Tick{})
	go d.wrappers.endpoint.Serve(listener)
	go container.Every(ctx, commit.MemberTickInterval, func() { d.step(commit.Tick{}) })
	return nil
}

func (s *sidecar) programChanged(p protocol.Program) {
	s.member.step(commit.ProgramChanged{Program: p})
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.committer != nil {
		s.committer.post(commit.PollNow{})
	}
}

// tell passes on what users should know, if it has changed.
func (s *sidecar) tell(report protocol.CheckpointReport, warnings []string) {
	warnings = append(warnings, s.member.outputs.warnings()...)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if report != s.report || !slices.Equal(warnings, s.warnings) {
		s.report = report
		s.warnings = warnings
		s.Report(report, warnings)
	}
}

// follow answers another pod's committer. It returns true when this pod is to be the committer, and false when it may leave.
func (s *sidecar) follow(ctx context.Context, stop <-chan struct{}) bool {
	// A wrapper connects once it is past the barrier. Asked any sooner for the committer's name, DNS would remember that there is none.
	select {
	case <-s.member.wrappers.connected:
	case <-stop:
	case <-ctx.Done():
	}
	following, cancel := context.WithCancel(ctx)
	var dialling sync.WaitGroup
	defer dialling.Wait()
	defer cancel()
	committer := peer.Target{Network: "tcp", Known: s.KnownAddress, Address: func() string {
		if group := s.Group(); group.CommitterRank != s.Rank {
			return group.Committer
		}
		return ""
	}}
	dialling.Go(func() { s.member.follow(following, s.Key, s.hello(), committer) })
	for group := s.Group(); group.CommitterRank != s.Rank; {
		if s.member.mayLeave() || ctx.Err() != nil {
			return false
		}
		s.reportAbsentCommitter(group.CommitterRank)
		if s.pause(ctx, stop) {
			group = s.Group()
		}
	}
	s.member.wrappers.setUnreachable("")
	s.tell(protocol.CheckpointReport{}, nil)
	return true
}

func (s *sidecar) reportAbsentCommitter(committerRank int) {
	absence, attemptWaits := s.member.committerAbsence()
	if warning := commit.CommitterAbsent(absence, attemptWaits, s.Rank, committerRank); warning != "" && committerRank >= 0 {
		s.member.wrappers.setUnreachable(fmt.Sprintf("the checkpoint sidecar of rank %d on port %d", committerRank, protocol.CheckpointPort))
		s.tell(protocol.CheckpointReport{Waiting: attemptWaits}, []string{warning})
	} else {
		s.member.wrappers.setUnreachable("")
		s.tell(protocol.CheckpointReport{}, nil)
	}
}

// pause waits for a while, and less long once the sidecar has been told to stop. It reports whether the group may have changed.
func (s *sidecar) pause(ctx context.Context, stop <-chan struct{}) (groupChanged bool) {
	interval := 2 * time.Second
	select {
	case <-stop:
		interval = leavingPollInterval
		stop = nil
	default:
	}
	select {
	case <-s.GroupChanged:
		return true
	case <-stop:
	case <-ctx.Done():
	case <-time.After(interval):
	}
	return false
}

// runCommitter runs until the sidecar may leave.
func (s *sidecar) runCommitter(ctx context.Context, stop <-chan struct{}) error {
	var listener net.Listener
	if s.Key != nil {
		var err error
		listener, err = peer.Listen(ctx, s.Listen)
		if err != nil {
			return fmt.Errorf("jobwire.io/checkpoint needs port %d: %w", protocol.CheckpointPort, err)
		}
	}
	gone := container.NewWakeup()
	d := &committerDriver{
		ctx: ctx, own: s.member, committer: commit.NewCommitter(time.Now(), s.Config, rand.Text()),
		performer: &operations.Performer{Open: s.OpenToCommit, OpenSource: s.OpenSource, Unfinished: s.Unfinished},
		stepped: func(committer *commit.Committer) {
			report, warnings := committer.Status()
			s.tell(report, append(warnings, s.StoreWarnings()...))
			if committer.Gone() {
				gone.Signal()
			}
		},
	}
	d.start(s.hello())
	if err := d.serveRollbacks(s.State); err != nil {
		return err
	}
	if listener != nil {
		d.serve(listener, s.Key)
	}
	s.mutex.Lock()
	s.committer = d
	s.mutex.Unlock()

	for changed := true; !s.member.mayLeave() && ctx.Err() == nil; changed = s.pause(ctx, stop) {
		if !changed {
			continue
		}
		group := s.Group()
		// A signal that is being replaced reads as empty, and names no committer.
		if group.CommitterRank != s.Rank && group.CommitterRank >= 0 {
			return ErrNoLongerCommitter
		}
		if group.CommitterRank == s.Rank {
			d.post(commit.RanksExpected{Ranks: group.Ranks})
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
