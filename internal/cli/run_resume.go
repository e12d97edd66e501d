package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"jobwire.io/jobwire/internal/cli/runstore"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/plan/facts"
)

// checkResume leaves the flag empty, newest, or a run's ID.
func (r *runner) checkResume() error {
	r.resume = strings.TrimPrefix(r.resume, r.Name+"/")
	switch {
	case r.resume == "" || r.resume == "false":
		r.resume = ""
	case r.Store == nil:
		return errors.New("--resume needs the --store of the earlier run")
	case r.resume != newest && !runstore.IsRunID(r.resume):
		return fmt.Errorf("--resume=%s: write a run of the name %s, as jobwire runs shows it", r.resume, r.Name)
	case len(r.Command) > 0 && runstore.IsRunID(path.Base(r.Command[0])):
		return fmt.Errorf("write --resume=%s, with the equals sign", r.Command[0])
	}
	return nil
}

// chooseResume finds the checkpoint to start from, if the user wants one.
func (r *runner) chooseResume(ctx context.Context) (err error) {
	id := strings.TrimPrefix(r.resume, newest)
	switch {
	case r.resume == "":
		return nil
	case r.reachesStore():
		id, err = r.runInStore(ctx, id)
	case id == "":
		id, err = r.runOfPods(ctx)
	}
	r.Origin.ResumedFrom = id
	if r.Trials > 0 {
		id += "/{rank}"
	}
	r.ResumeFrom = r.Store.Checkpoints(r.namespace, r.scope().Name, id).String()
	return err
}

func (r *runner) runInStore(ctx context.Context, id string) (string, error) {
	err := r.store.use(ctx, func(s runstore.Store) error {
		run, err := s.ToResume(ctx, r.scope(), id)
		switch {
		case errors.Is(err, runstore.ErrNothingToResume):
			return fmt.Errorf("%w below %s; leave out --resume to begin afresh, or give the --name and the --store of the earlier run", err, r.store.urlOf(runstore.Checkpoints, r.namespace, r.scope().Name))
		case err != nil:
			return fmt.Errorf("--resume: %w", err)
		case run.HasTrials && r.Trials == 0:
			return fmt.Errorf("the run %s had trials; give --trials too, or start from one of them with -a checkpoint-from=%s", run.ID, r.store.urlOf(runstore.Checkpoints, r.namespace, run.String(), "0"))
		case !run.HasTrials && r.Trials > 0:
			return fmt.Errorf("the run %s had no trials; to start each from its save, give -a checkpoint-from=%s in place of --resume", run.ID, r.store.urlOf(runstore.Checkpoints, r.namespace, run.String()))
		}
		id = run.ID
		return nil
	})
	return id, err
}

// runOfPods goes by what the last run's pods have reported, for a store that this machine cannot list.
func (r *runner) runOfPods(ctx context.Context) (string, error) {
	pods, err := podsIn(ctx, r.api, r.namespace, r.Name)
	if err != nil {
		return "", err
	}
	for _, pod := range membersOf(pods) {
		at, known := facts.CheckpointOf(pod.Pod)
		isOnTheVolume := known && at.Scheme == location.Volume && at.Bucket == r.Store.Bucket
		if isOnTheVolume && pod.Checkpoint().Generation > 0 {
			return pod.Run(), nil
		}
	}
	return "", fmt.Errorf("--resume: no pod of the job %q reports a checkpoint, and this machine cannot list a volume; name the earlier run with --resume=RUN", r.Name)
}
