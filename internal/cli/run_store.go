package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"jobwire.io/jobwire/internal/cli/folder"
	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/cli/submit"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/drivers"
)

// reachesStore reports whether this machine can use the store. Only a pod can use a volume.
func (r *runner) reachesStore() bool { return r.Store != nil && r.Store.Scheme != location.Volume }

// packFolder decides where the pods find the folder.
func (r *runner) packFolder() (err error) {
	if r.reachesStore() {
		r.checksum, err = r.folder.Checksum()
		r.Code = r.Store.Code(r.checksum).String()
		return err
	}
	archive, checksum, err := r.folder.CompressWithin(submit.MaxSecret)
	if errors.Is(err, folder.ErrBeyondLimit) {
		return r.folder.TooLarge("without a bucket in --store at most 1 MiB is sent, when compressed")
	} else if err != nil {
		return err
	}
	r.secret, r.Code = submit.CodeSecret(r.Name, checksum, archive)
	return nil
}

// withStore uses the store with the user's own credentials.
func (r *runner) withStore(ctx context.Context, use func(store.Retrying) error) error {
	opened, err := drivers.Open(ctx, r.Store.Location)
	if err == nil {
		defer opened.Close()
		err = use(store.WithRetry(opened, timeout))
	}
	if err == nil {
		return nil
	}
	text := status.Plain(location.Redact(err.Error()))
	if errors.Is(err, store.ErrNoCredentials) || errors.Is(err, store.ErrRefused) {
		text += "; this machine needs credentials of its own in its environment, since --storage-secret is only for the pods"
	}
	return fmt.Errorf("--store %s: %s", location.Redact(r.store), text)
}

// sendFolder uploads the folder, unless the store has one with its checksum.
func (r *runner) sendFolder(ctx context.Context, to store.Retrying) error {
	key := r.Store.Code(r.checksum).Path
	err := retry.Do(ctx, to.Timeout, func(attempt retry.Attempt) error {
		content, err := to.Store.Get(attempt, key, store.Span{Length: 1})
		if err == nil {
			content.Close()
		}
		return err
	})
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	r.say(fmt.Sprintf("Sending %s, which has %s.", r.folder.Path, protocol.Bytes(r.folder.Bytes)))
	archive, err := os.CreateTemp("", "jobwire-code-")
	if err != nil {
		return err
	}
	defer os.Remove(archive.Name())
	defer archive.Close()
	checksum, err := r.folder.Compress(archive)
	if err != nil {
		return err
	}
	if checksum != r.checksum {
		return errors.New("the folder changed while it was read; try again")
	}
	size, err := archive.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	ctx, stop := showProgress(ctx, r.cmd.ErrOrStderr())
	defer stop()
	defer meter.Begin(ctx, size)()
	return to.Put(ctx, key, meter.Source(ctx, archive, size), size, store.Unconditional)
}

// newestCheckpoint returns the URL of the last run's that has a save.
func (r *runner) newestCheckpoint(ctx context.Context) (url string, err error) {
	if !r.reachesStore() {
		return r.checkpointOfPods(ctx)
	}
	at := r.Store.Checkpoints(r.namespace, job.ID(r.Name, r.Name))
	err = r.withStore(ctx, func(opened store.Retrying) error {
		runs, err := checkpoint.Place{Retrying: opened, Path: at.Path}.Below(ctx)
		// The runs' names sort by time.
		for _, run := range slices.Backward(runs) {
			var numbers []int
			numbers, err = checkpoint.Place{Retrying: opened, Path: run}.Numbers(ctx)
			if err != nil {
				break
			}
			if len(numbers) > 0 {
				at.Path = run
				url = at.String()
				break
			}
		}
		return err
	})
	if err == nil && url == "" {
		at.Query = ""
		err = fmt.Errorf("--resume: there is no checkpoint below %s; leave that out to begin afresh, or give the --name and the --store of the earlier run", at)
	}
	return url, err
}

// checkpointOfPods goes by what the last run's pods have reported, for a store that this machine cannot list.
func (r *runner) checkpointOfPods(ctx context.Context) (string, error) {
	pods, err := podsIn(ctx, r.api, r.namespace, r.Name)
	if err != nil {
		return "", err
	}
	for _, pod := range membersOf(pods) {
		at, known := facts.CheckpointOf(pod.Pod)
		isOnTheVolume := known && at.Scheme == location.Volume && at.Bucket == r.Store.Bucket
		if isOnTheVolume && pod.Checkpoint().Generation > 0 {
			return at.String(), nil
		}
	}
	return "", fmt.Errorf("--resume: no pod of the job %q reports a checkpoint, and this machine cannot list a volume; name the earlier run with -a checkpoint-from=%s/RUN",
		r.Name, r.Store.Checkpoints(r.namespace, r.Name))
}
