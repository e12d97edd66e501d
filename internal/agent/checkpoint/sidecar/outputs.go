package sidecar

import (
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

	mutex sync.Mutex
	copy  outputs.Copy
}

// startOutputs returns nil for a pod with no /outputs to keep.
func (k *keeper) startOutputs(ctx context.Context) *outputsKeeper {
	if len(k.Outputs) == 0 {
		return nil
	}
	o := &outputsKeeper{restoredFile: filepath.Join(k.State, outputsRestoredFile), mayRestore: container.NewWakeup(), due: container.NewWakeup()}
	o.copy = outputs.Copy{Folder: k.OutputsFolder, MayInherit: k.MayInherit, Header: checkpoint.Generation{Namespace: k.Namespace, Job: k.Job, Run: k.Run, Members: 1}}
	o.copy.Open = func(ctx context.Context) (checkpoint.Place, error) {
		// Those on a volume need no store to come back.
		if k.Lasts() {
			return k.member.directory.State().Outputs(k.Rank), nil
		}
		place, err := k.Open(ctx)
		return place.Outputs(k.Rank), err
	}
	go o.run(ctx, k.folders.wrappers)
	return o
}

func (k *outputsKeeper) run(ctx context.Context, w *wrappers) {
	for wait := (<-chan time.Time)(nil); !k.isRestored.Load(); wait = time.After(outputsRetryDelay) {
		select {
		case <-ctx.Done():
			return
		case <-k.mayRestore:
		case <-wait:
		}
		k.restore(ctx)
	}
	w.release()
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.due:
		case <-time.After(outputsInterval):
		}
		k.update(ctx)
	}
}

func (k *outputsKeeper) restore(ctx context.Context) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	_, err := os.Stat(k.restoredFile)
	if err != nil {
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
}

func (k *outputsKeeper) update(ctx context.Context) {
	if k == nil || !k.isRestored.Load() {
		return
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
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
