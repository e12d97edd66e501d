package runstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/history"
	"jobwire.io/jobwire/internal/record/recordstore"
	"jobwire.io/jobwire/internal/storage/store"
)

// Unknown is the state of a run whose record is missing, or cannot be read.
const Unknown = "Unknown"

// removalMark is in the record of a run that is being deleted. It is written first, and deleted last.
const removalMark = "removed"

// Run is one that has anything in the store.
type Run struct {
	Scope
	ID string
	// State is a job's, as it was last recorded at LastHeard.
	State     string
	LastHeard time.Time
	// Origin is empty if the record has none.
	Origin  protocol.Origin
	History history.History
	// Resumed says that it began from a save.
	Resumed bool
	// IsRemoved says that it is gone, whatever is left of its objects.
	IsRemoved bool

	objects []store.Object
}

func (r *Run) String() string { return r.Name + "/" + r.ID }

// HasEnded reports whether its end is recorded.
func (r *Run) HasEnded() bool {
	return r.State == status.Succeeded || r.State == status.Failed || r.State == status.Deleted
}

// Bytes returns the size of its checkpoints, outputs and record.
func (r *Run) Bytes() (bytes int64) {
	for _, o := range r.objects {
		bytes += o.Size
	}
	return bytes
}

type runKey struct {
	Scope
	id string
}

// Runs returns those of a scope, newest first, and with them those that are being removed.
func (s Store) Runs(ctx context.Context, scope Scope) ([]*Run, error) {
	var checkpoints, outputs []store.Object
	found := map[runKey]*Run{}
	reading, ctx := errgroup.WithContext(ctx)
	reading.Go(func() (err error) {
		checkpoints, err = s.list(ctx, Checkpoints, scope.Namespace, scope.Name)
		return err
	})
	reading.Go(func() (err error) {
		outputs, err = s.list(ctx, Outputs, scope.Namespace, scope.Name)
		return err
	})
	reading.Go(func() error { return s.readRecords(ctx, scope, found) })
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	s.gather(found, Checkpoints, checkpoints)
	s.gather(found, Outputs, outputs)
	return newestFirst(found), nil
}

func newestFirst(found map[runKey]*Run) []*Run {
	return slices.SortedFunc(maps.Values(found), func(a, b *Run) int {
		return cmp.Or(strings.Compare(b.ID, a.ID), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
}

// gather gives some objects of a folder to their runs. It passes over those that are no run's.
func (s Store) gather(found map[runKey]*Run, folder string, objects []store.Object) {
	for _, o := range objects {
		parts := strings.SplitN(s.below(folder, o.Key), "/", 4)
		if len(parts) < 4 {
			continue
		}
		if folder == Records && parts[2]+"/" == record.RunsFolder {
			parts[2], parts[3] = parts[3], ""
		}
		if !IsRunID(parts[2]) {
			continue
		}
		key := runKey{Scope{parts[0], parts[1]}, parts[2]}
		if found[key] == nil {
			found[key] = &Run{Scope: key.Scope, ID: key.id, State: Unknown, LastHeard: protocol.RunStart(key.id)}
		}
		run := found[key]
		run.objects = append(run.objects, o)
		run.IsRemoved = run.IsRemoved || (folder == Records && parts[3] == removalMark)
	}
}

func (s Store) readRecords(ctx context.Context, scope Scope, found map[runKey]*Run) error {
	objects, err := s.list(ctx, Records, scope.Namespace, scope.Name)
	if err != nil {
		return err
	}
	s.gather(found, Records, objects)
	runs := newestFirst(found)
	return store.InParallel(ctx, atOnce, len(runs), func(ctx context.Context, i int) error {
		if err := s.describe(ctx, runs[i]); !recordstore.IsUnreadable(err) {
			return err
		}
		return nil
	})
}

func (s Store) recordOf(r *Run) string { return s.key(Records, r.Namespace, r.Name, r.ID) }

// describe reads only the job's document if that tells all, since a store may have thousands of runs.
func (s Store) describe(ctx context.Context, r *Run) error {
	stored, err := recordstore.Open(ctx, recordstore.Place{Retrying: s.Retrying, Path: s.recordOf(r)})
	if err != nil || stored.Job.Run == "" {
		return err
	}
	run := record.Run{Job: stored.Job}
	j := run.Job
	if hasVerdict := j.Together && j.Verdict != nil && !j.Unsaved; !hasVerdict {
		if run.Members, err = stored.Members(ctx, true); err != nil {
			return err
		}
	}
	r.LastHeard = run.LastHeard()
	r.History = history.Of(run, r.LastHeard)
	r.Origin = *cmp.Or(j.Origin, &protocol.Origin{})
	r.Resumed = r.Origin.ResumedFrom != "" || (len(j.Attempts) > 0 && !j.Attempts[0].ResumedFrom.IsZero())
	r.State = status.FromRecord(run.WithNewestPods(), "").State
	return nil
}

// checkpointsOf returns the paths of a run's checkpoints: one, or one for each trial.
func (s Store) checkpointsOf(r *Run) []string {
	paths := map[string]bool{}
	for _, o := range r.objects {
		above, _, isInOne := strings.Cut(o.Key, "/"+protocol.CheckpointFolder+"/")
		if isInOne && strings.HasPrefix(o.Key, s.key(Checkpoints)+"/") {
			paths[strings.TrimSuffix(above, "/"+protocol.WorkdirFolder)] = true
		}
	}
	return slices.Sorted(maps.Keys(paths))
}
