package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/recordstore"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

// sideTimeout is for a live job's record, which only adds to what the cluster has.
const sideTimeout = 5 * time.Second

// recordReader opens records. A store stays open until the command ends.
type recordReader struct {
	volume string
	// at is the URL that was last opened.
	at location.Location
}

func addRecordReader(cmd *cobra.Command) *recordReader {
	r := &recordReader{}
	cmd.Flags().StringVar(&r.volume, "volume", "", "for a record in pvc://, the folder where this machine has the volume")
	return r
}

// runsAt returns the records at or below a URL that the user has given, newest first.
func (r *recordReader) runsAt(ctx context.Context, url string) ([]recordstore.Run, error) {
	at, err := location.Parse(url)
	switch {
	case err != nil:
	case at.Scheme == location.Secret:
		err = errors.New("a record is in " + location.FileStores)
	case strings.Contains(at.Path, "{"):
		err = errors.New("fill in the placeholders, or end the URL before them")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location.Redact(url), err)
	}
	return r.find(ctx, at, timeout)
}

func (r *recordReader) find(ctx context.Context, at location.Location, patience time.Duration) (runs []recordstore.Run, _ error) {
	r.at = at
	opened, err := openStore(context.WithoutCancel(ctx), at, r.volume)
	if err == nil {
		runs, err = recordstore.Find(ctx, recordstore.Place{Retrying: store.WithRetry(opened, patience), Path: at.Path})
	}
	if err != nil {
		return nil, &recordError{r.urlOf(at.Path), err}
	}
	return runs, nil
}

type recordError struct {
	url string
	err error
}

func (e *recordError) Error() string {
	return e.url + ": " + status.Plain(location.Redact(e.err.Error()))
}
func (e *recordError) Unwrap() error { return e.err }

// urlOf returns that of a folder in the store that was last opened.
func (r *recordReader) urlOf(folder string) string {
	return location.Location{Scheme: r.at.Scheme, Bucket: r.at.Bucket, Path: folder}.String()
}

// ofJob returns a live job's record. It returns nil if the job has none yet, and warns if that cannot be read.
func (r *recordReader) ofJob(cmd *cobra.Command, j status.Job, missing string) *recordstore.Run {
	at, has := j.RecordLocation()
	if !has {
		return nil
	}
	ctx, cancel := context.WithTimeout(retry.Watched(cmd.Context(), func(error) {}), sideTimeout)
	defer cancel()
	at, err := trusted(at)
	var runs []recordstore.Run
	if err == nil {
		runs, err = r.find(ctx, at, 0)
	}
	if err != nil && !errors.Is(err, recordstore.ErrNone) {
		cmd.PrintErrf("Warning: %s, since the record cannot be read: %s\n", missing, status.Plain(err.Error()))
	}
	if err != nil || runs[0].Job.Run != j.Outline().Job.Run {
		return nil
	}
	return &runs[0]
}

// statusOf returns a run's status as it was last recorded.
func (r *recordReader) statusOf(ctx context.Context, run recordstore.Run) (status.Job, error) {
	members, err := run.Members(ctx, false)
	return status.FromRecord(record.Run{Job: run.Job, Members: members}, r.urlOf(run.Path)), err
}

// withRecordAdvice is for the commands that take a URL in place of a job.
func withRecordAdvice(err error) error {
	if errors.Is(err, status.ErrNoJob) {
		return fmt.Errorf("%w; if it had jobwire.io/record, give that URL in place of its name", err)
	}
	return err
}
