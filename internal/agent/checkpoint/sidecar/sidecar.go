// Package sidecar is the container jobwire-checkpoint. For each folder that it keeps, it drives a commit.Member, and in the lowest rank's pod a commit.Committer too.
package sidecar

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/workdir"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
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
	// Workdir is the programs' working folder, if that is kept too. WorkdirListen is its committer's address, and WorkdirGroup as Group.
	Workdir       *workdir.Folder
	WorkdirListen string
	WorkdirGroup  func() protocol.Sidecars
	// Key is nil for a member that has a checkpoint of its own. Listen is the committer's address.
	Key    *peer.Key
	Listen string
	// Group returns who shares the checkpoint. Its Committer is an address with a port. GroupChanged returns a new Wakeup, which is signalled when that may have changed.
	Group        func() protocol.Sidecars
	GroupChanged func() container.Wakeup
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

// Run keeps a pod's folders until stop is closed and the last files are safe. Work goes on until then, or until ctx ends.
// It reports whether the pod has led.
func Run(ctx context.Context, stop <-chan struct{}, options Options) (led bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f := &folders{report: options.Report, notices: map[*keeper]protocol.Notice{}, statuses: map[*keeper]folderStatus{}, deferred: map[string]protocol.Program{}}
	f.wrappers = newWrappers(ctx, f.programChanged, len(options.Outputs) > 0)
	f.saves = newKeeper(ctx, f, options.ofSaves())
	keepers := []*keeper{f.saves}
	if options.Workdir != nil {
		f.workdir = newKeeper(ctx, f, options.ofWorkdir())
		// It must be there when the other's first notice demotes it.
		keepers = []*keeper{f.workdir, f.saves}
	}
	for _, k := range keepers {
		if err := k.startMember(ctx); err != nil {
			return false, err
		}
	}
	listener, err := peer.ListenInPod(options.Socket)
	if err != nil {
		return false, err
	}
	go f.wrappers.endpoint.Serve(listener)
	if err := f.serveRollbacks(ctx, options.State); err != nil {
		return false, err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, k := range keepers {
		group.Go(func() error { return k.run(ctx, stop) })
	}
	err = group.Wait()
	return f.saves.leader() != nil, err
}

// folderOptions are those of one folder.
type folderOptions struct {
	Options
	// part is nil in a pod that keeps only one.
	part *checkpoint.Part
	port int
}

func (o Options) ofSaves() folderOptions {
	saves := folderOptions{Options: o, port: protocol.CheckpointPort}
	if o.Workdir != nil {
		// One trial of many may have failed before its first save.
		saves.part = &checkpoint.Part{MayLack: o.IsPerMember()}
		saves.Workdir = nil
	}
	return saves
}

func (o Options) ofWorkdir() folderOptions {
	w := folderOptions{Options: o, port: protocol.WorkdirPort}
	// A file that the user has just sent outranks what an earlier run has made of it.
	w.part = &checkpoint.Part{IsWorkdir: true, Skips: o.Workdir.WasSent, MayLack: o.IsPerMember()}
	w.IsWorkdir = true
	w.Checkpoint = protocol.Checkpoint{
		To: o.To, From: o.From, Containers: o.Containers, Keep: o.Keep, Every: o.Every, Quiet: o.Quiet, Marker: o.Marker, Auto: o.Auto,
		Grace: o.Grace, InStep: o.InStep, StorageLimit: o.StorageLimit, Own: o.Own, All: o.All, Until: o.Until, IsSized: o.IsSized, Dir: o.Workdir.Path,
	}
	// A marker is for the checkpoint's folder.
	if o.Marker != "" {
		w.Marker, w.Quiet, w.Auto = "", protocol.DefaultQuiet, true
	}
	w.Directory = o.Workdir.Path
	w.State = filepath.Join(o.State, protocol.WorkdirFolder)
	w.Listen = o.WorkdirListen
	w.Group = o.WorkdirGroup
	w.Open = inWorkdir(o.Open)
	w.OpenToCommit = inWorkdir(o.OpenToCommit)
	return w
}

func inWorkdir(open func(context.Context) (checkpoint.Place, error)) func(context.Context) (checkpoint.Place, error) {
	return func(ctx context.Context) (checkpoint.Place, error) {
		place, err := open(ctx)
		return place.Workdir(), err
	}
}
