package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"jobwire.io/jobwire/internal/cli/folder"
	"jobwire.io/jobwire/internal/cli/runstore"
	"jobwire.io/jobwire/internal/cli/submit"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/store"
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
	r.checksum = checksum
	r.codeSecret, r.Code = submit.CodeSecret(r.Name, checksum, archive)
	return nil
}

// sendFolder takes the name, and uploads the folder unless the store has one with its checksum. In that order, "jobwire rm" spares it.
func (r *runner) sendFolder(ctx context.Context, to runstore.Store) error {
	if err := to.Hold(ctx, r.scope(), r.Origin, time.Now()); err != nil {
		return err
	}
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
