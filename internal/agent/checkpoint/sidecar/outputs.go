package sidecar

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/outputs"
	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

const (
	// outputsInterval is how long a change to /outputs may go uncopied if no save follows it, as for a checkpoint's logs.
	outputsInterval = 45 * time.Second
	// outputsRetryDelay follows a restore that has failed.
	outputsRetryDelay = 2 * time.Second
	// outputsRestoredFile is in the folder of the sidecar's state, and keeps a sidecar that is restarted from restoring them again.
	outputsRestoredFile = "outputs-restored"
)

// outputsKeeper restores a pod's /outputs before its first attempt, and from then on keeps their copy up to date.
type outputsKeeper struct {
	restoredFile string
	// mayRestore and due are signalled when the folder is this job's, and when the copy is worth updating.
	mayRestore, due container.Wakeup
	isRestored      atomic.Bool
	// trouble says why the copy cannot be restored or updated, and is nil while all is well.
	trouble atomic.Pointer[string]

	wrappers *wrappers

	mutex sync.Mutex
	// rank is whose copy it is. mustClear says that the folder has another's files.
	rank      int
	mustClear bool
	copy      outputs.Copy
}

// startOutputs returns nil for a pod with no /outputs to keep.
func (k *keeper) startOutputs(ctx context.Context, rank int) *outputsKeeper {
	if len(k.Outputs) == 0 {
		return nil
	}
	o := &outputsKeeper{
		restoredFile: filepath.Join(k.State, outputsRestoredFile), mayRestore: container.NewWakeup(), due: container.NewWakeup(), wrappers: k.folders.wrappers, rank: rank,
	}
	o.copy = outputs.Copy{Folder: k.OutputsFolder, MayInherit: k.MayInherit, Header: checkpoint.Generation{Namespace: k.Namespace, Job: k.Job, Run: k.Run, Members: 1}}
	o.copy.Open = func(ctx context.Context) (checkpoint.Place, error) {
		// Those on a volume need no store to come back.
		if k.Lasts() {
			return k.member.directory.State().Outputs(o.rank), nil
		}
		place, err := k.Open(ctx)
		return place.Outputs(o.rank), err
	}
	go o.run(ctx)
	return o
}

func (k *outputsKeeper) run(ctx context.Context) {
	var retry <-chan time.Time
	for ctx.Err() == nil {
		if k.isRestored.Load() {
			retry = nil
			select {
			case <-ctx.Done():
			case <-k.due:
			case <-time.After(outputsInterval):
			}
			k.update(ctx)
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-k.mayRestore:
		case <-retry:
		}
		k.restore(ctx)
		retry = time.After(outputsRetryDelay)
	}
}

// changeRank has the next attempt wait for the /outputs of another rank. The earlier rank's stay in their own copy.
func (k *outputsKeeper) changeRank(rank int, hadAnother bool) {
	if k == nil {
		return
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.rank = rank
	k.mustClear = k.mustClear || hadAnother
	k.isRestored.Store(false)
	k.wrappers.setHeld(true)
	_ = os.Remove(k.restoredFile) // there is none before the first restore
	k.due.Signal()
}

func (k *outputsKeeper) restore(ctx context.Context) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	_, err := os.Stat(k.restoredFile)
	if err != nil && k.mustClear {
		err = cmp.Or(k.copy.Clear(), k.copy.Restore(ctx))
	} else if err != nil {
		err = k.copy.Restore(ctx)
	}
	// Waiting would not bring a damaged copy back.
	if errors.Is(err, checkpoint.ErrDamaged) {
		slog.Warn("the copy of the earlier pod's "+protocol.OutputsDir+" is lost", "error", err)
		err = nil
	}
	if err == nil {
		err = os.WriteFile(k.restoredFile, nil, 0o600)
	}
	k.note("the attempt waits, since the earlier pod's "+protocol.OutputsDir+" cannot be restored: ", err)
	k.isRestored.Store(err == nil)
	k.wrappers.setHeld(err != nil)
}

func (k *outputsKeeper) update(ctx context.Context) {
	if k == nil || !k.isRestored.Load() {
		return
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	// The rank may have changed meanwhile.
	if !k.isRestored.Load() {
		return
	}
	k.note(protocol.OutputsDir+" would not outlive the pod: ", k.copy.Update(ctx))
}

func (k *outputsKeeper) note(opening string, err error) {
	if err == nil {
		k.trouble.Store(nil)
	} else {
		k.trouble.Store(new(opening + err.Error()))
	}
}

// follow takes what a step of the member has brought.
func (k *outputsKeeper) follow(notice *protocol.Notice, saved bool) {
	if k != nil && notice != nil && notice.Attempt != (protocol.AttemptID{}) {
		k.mayRestore.Signal()
	}
	if k != nil && saved {
		k.due.Signal()
	}
}

func (k *outputsKeeper) warnings() []string {
	if k == nil {
		return nil
	}
	if trouble := k.trouble.Load(); trouble != nil {
		return []string{*trouble}
	}
	return nil
}
