package runstore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
)

// Choice says which runs to delete. It needs a Namespace.
type Choice struct {
	Scope
	// ID names one run, which is then not spared.
	ID string
	// Before, unless it is zero, chooses those of which nothing has been heard since.
	Before time.Time
}

// Cluster is what runs in the namespace.
type Cluster struct {
	// Err says why that is not known.
	Err error
	// Live has, by name, the jobs that have not ended, or whose pods still run.
	Live map[string]LiveJob
}

// LiveJob is one of those.
type LiveJob struct {
	// Run is empty until it has had a pod. Needs is the run whose checkpoint it has yet to copy, if any.
	Run, Needs string
}

// Removal is what is to be deleted.
type Removal struct {
	Runs []*Run
	// Code has the archives that no other run needs.
	Code []store.Object
	// IsUnknownName says that no run has the name or the ID that was asked for.
	IsUnknownName bool
	// Spared says why some runs or archives stay.
	Spared []string

	names []Scope
	// knownCalls has the IDs of the holders that the plan has allowed for.
	knownCalls map[string]bool
}

// IsEmpty reports whether there is nothing to delete.
func (r *Removal) IsEmpty() bool { return len(r.Runs)+len(r.Code)+len(r.names) == 0 }

// PlanRemoval writes nothing. It fails if a run that has been asked for by its name is live.
func (s Store) PlanRemoval(ctx context.Context, choice Choice, cluster Cluster, now time.Time) (*Removal, error) {
	// An archive that is sent after this listing stays. One that was sent before has had its holder for longer.
	archives, err := s.list(ctx, code)
	if err != nil {
		return nil, err
	}
	holders, err := s.holders(ctx)
	if err != nil {
		return nil, err
	}
	runs, err := s.Runs(ctx, Scope{})
	if err != nil {
		return nil, err
	}
	r := &Removal{knownCalls: map[string]bool{}}
	var staying []*Run
	for _, run := range runs {
		goes, err := s.decide(ctx, r, run, choice, cluster, now)
		if err != nil {
			return nil, err
		}
		if goes {
			r.Runs = append(r.Runs, run)
		} else {
			staying = append(staying, run)
		}
	}
	needed := r.releaseNames(holders, runs, staying, choice, cluster)
	isNamed := func(run *Run) bool { return choice.Has(run.Scope) && (choice.ID == "" || choice.ID == run.ID) }
	if choice.Name != "" && !slices.ContainsFunc(runs, isNamed) && (choice.ID != "" || holders[choice.Scope] == nil) {
		return &Removal{IsUnknownName: true}, nil
	}
	archives = slices.DeleteFunc(archives, func(o store.Object) bool { return !codeName.MatchString(s.below(code, o.Key)) })
	r.releaseCode(archives, needed, staying)
	return r, nil
}

func (c Choice) has(run *Run) bool {
	isOldEnough := c.Before.IsZero() || run.LastHeard.Before(c.Before)
	return c.Has(run.Scope) && (c.ID == "" || c.ID == run.ID) && isOldEnough
}

// decide reports whether a run goes, and notes why one that is chosen does not.
func (s Store) decide(ctx context.Context, r *Removal, run *Run, choice Choice, cluster Cluster, now time.Time) (goes bool, _ error) {
	if run.IsRemoved {
		return choice.Has(run.Scope), nil
	}
	if !choice.has(run) {
		return false, nil
	}
	obstacle, err := s.obstacle(ctx, run, cluster, now)
	switch {
	case err != nil:
		return false, err
	case obstacle != "" && choice.Before.IsZero():
		return false, fmt.Errorf("nothing is deleted, since %s %s", run, obstacle)
	case obstacle != "":
		r.Spared = append(r.Spared, fmt.Sprintf("%s %s", run, obstacle))
	case choice.ID != "":
		return true, nil
	case slices.ContainsFunc(run.objects, func(o store.Object) bool { return checkpoint.IsOfPin(o.Key) }):
		r.Spared = append(r.Spared, fmt.Sprintf("%s has pins; to delete it all the same: jobwire rm %[1]s", run))
	case !run.HasEnded():
		r.Spared = append(r.Spared, fmt.Sprintf("%s has no recorded end; to delete it all the same: jobwire rm %[1]s", run))
	default:
		return true, nil
	}
	return false, nil
}

// obstacle says why a run may not be deleted even if it is named, or returns "".
func (s Store) obstacle(ctx context.Context, run *Run, cluster Cluster, now time.Time) (string, error) {
	switch live := cluster.Live[run.Name]; {
	case live.Run == run.ID:
		return "is live or suspended; end it first: jobwire cancel " + run.Name, nil
	case live.Needs == run.ID:
		return "is what the live job is about to resume from", nil
	case run.HasEnded():
		return "", nil
	case cluster.Err != nil:
		return fmt.Sprintf("may be live, and the cluster cannot be asked (%v)", cluster.Err), nil //nolint:nilerr // it is this run's obstacle, and others may still go
	}
	for _, path := range s.checkpointsOf(run) {
		if isClaimed, err := (checkpoint.Place{Retrying: s.Retrying, Path: path}).IsClaimed(ctx, now); err != nil || isClaimed {
			return "has written its checkpoint in the last 90 s, and may be live in another cluster", err
		}
	}
	return "", nil
}

// releaseNames frees those that no run and no Job has any more. It returns the archives of the calls that may yet start a run.
func (r *Removal) releaseNames(holders map[Scope]*Holder, runs, staying []*Run, choice Choice, cluster Cluster) (needed map[string]bool) {
	needed = map[string]bool{}
	for _, job := range slices.SortedFunc(maps.Keys(holders), func(a, b Scope) int { return cmp.Compare(a.Name, b.Name) }) {
		holder := holders[job]
		r.knownCalls[holder.Origin.ID] = true
		hasRun := slices.ContainsFunc(runs, func(run *Run) bool { return run.Origin.ID == holder.Origin.ID })
		_, isLive := cluster.Live[job.Name]
		isChosen := choice.Has(job) && (choice.Before.IsZero() || holder.At.Before(choice.Before))
		mayStart := !hasRun && (!isChosen || isLive || cluster.Err != nil)
		if mayStart {
			needed[holder.Origin.Folder] = true
		} else if choice.Has(job) && !slices.ContainsFunc(staying, func(run *Run) bool { return run.Scope == job }) {
			r.names = append(r.names, job)
		}
	}
	return needed
}

func (r *Removal) releaseCode(archives []store.Object, needed map[string]bool, staying []*Run) {
	var unknown *Run
	for _, run := range staying {
		needed[run.Origin.Folder] = true
		if run.Origin.Folder == "" && !run.HasEnded() && !run.IsRemoved {
			unknown = run
		}
	}
	for _, o := range archives {
		if checksum := codeName.FindStringSubmatch(path.Base(o.Key))[1]; !needed[checksum] {
			r.Code = append(r.Code, o)
		}
	}
	if unknown != nil && len(r.Code) > 0 {
		r.Code = nil
		r.Spared = append(r.Spared, fmt.Sprintf("the folders of code stay, since %s/%s has no recorded end, and does not say which is its", unknown.Namespace, unknown))
	}
}

// Remove can be interrupted at any request. Each run is then whole or marked, and another call finishes it.
func (s Store) Remove(ctx context.Context, r *Removal, progress func(deleted, total int)) error {
	marks := make([]string, len(r.Runs))
	var keys []string
	for _, job := range r.names {
		keys = append(keys, s.holderKey(job))
	}
	for i, run := range r.Runs {
		marks[i] = s.recordOf(run) + "/" + removalMark
		for _, o := range run.objects {
			if o.Key != marks[i] {
				keys = append(keys, o.Key)
			}
		}
	}
	err := store.InParallel(ctx, atOnce, len(marks), func(ctx context.Context, i int) error { return s.PutBytes(ctx, marks[i], nil, store.Unconditional) })
	if err != nil {
		return err
	}
	for done := 0; done < len(keys); done += store.BatchSize {
		progress(done, len(keys))
		if err := s.DeleteAll(ctx, keys[done:min(done+store.BatchSize, len(keys))]); err != nil {
			return err
		}
	}
	if err := s.removeCode(ctx, r); err != nil {
		return err
	}
	return s.DeleteAll(ctx, marks)
}

// removeCode spares an archive that a call has taken up since the plan was made.
func (s Store) removeCode(ctx context.Context, r *Removal) error {
	holders, err := s.holders(ctx)
	if err != nil {
		return err
	}
	var keys []string
	for _, o := range r.Code {
		keys = append(keys, o.Key)
	}
	for _, holder := range holders {
		if !r.knownCalls[holder.Origin.ID] {
			keys = slices.DeleteFunc(keys, func(key string) bool { return key == s.key(CodeKey(holder.Origin.Folder)) })
		}
	}
	return s.DeleteAll(ctx, keys)
}
