package runstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/gitignore"
	"jobwire.io/jobwire/internal/record/history"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// ErrNothingToResume says that no run has saved anything.
var ErrNothingToResume = errors.New("there is no checkpoint")

// saved is what a run's newest generation has.
type saved int

const (
	nothing saved = iota
	// logs may be all that a program needs, if no run has more.
	logs
	work
)

// logNames tell the files of a run that has got nowhere. They only ever make --resume pass over such a run.
var logNames = gitignore.Patterns{"*.log", "log.txt", "*.tfevents.*", "wandb/"}

// Resumable is a run to resume from.
type Resumable struct {
	*Run
	// HasTrials says that each member has a checkpoint of its own.
	HasTrials bool
}

// ToResume returns the run of a job with an ID, or with none the newest that has saved more than logs.
func (s Store) ToResume(ctx context.Context, job Scope, id string) (Resumable, error) {
	runs, err := s.Runs(ctx, job)
	if err != nil {
		return Resumable{}, err
	}
	runs = slices.DeleteFunc(runs, func(r *Run) bool { return r.IsRemoved })
	run, err := chooseToResume(runs, id, func(r *Run) (saved, error) { return s.savedBy(ctx, r) })
	if err != nil {
		return Resumable{}, err
	}
	return Resumable{run, !slices.Contains(s.checkpointsOf(run), s.key(Checkpoints, run.Namespace, run.Name, run.ID))}, nil
}

// chooseToResume takes runs newest first.
func chooseToResume(runs []*Run, id string, savedBy func(*Run) (saved, error)) (*Run, error) {
	if id != "" {
		return namedToResume(runs, id, savedBy)
	}
	var withLogs *Run
	for i, run := range runs {
		switch has, err := savedBy(run); {
		case err != nil:
			return nil, err
		case has == work:
			return run, checkNothingIsLeftBehind(run, runs[i+1:], savedBy)
		case has == logs && withLogs == nil:
			withLogs = run
		}
	}
	if withLogs == nil {
		return nil, ErrNothingToResume
	}
	return withLogs, nil
}

func namedToResume(runs []*Run, id string, savedBy func(*Run) (saved, error)) (*Run, error) {
	i := slices.IndexFunc(runs, func(r *Run) bool { return r.ID == id })
	if i < 0 {
		return nil, fmt.Errorf("this name has no run %s; jobwire runs lists them", id)
	}
	has, err := savedBy(runs[i])
	if err == nil && has == nothing {
		err = fmt.Errorf("the run %s has saved nothing", id)
	}
	return runs[i], err
}

// checkNothingIsLeftBehind refuses a run that began afresh, if an earlier one has got further. Somebody may have forgotten --resume.
func checkNothingIsLeftBehind(run *Run, earlier []*Run, savedBy func(*Run) (saved, error)) error {
	if run.Resumed || run.State == Unknown {
		return nil
	}
	for i, other := range earlier {
		if usefulTime(other, earlier[i+1:]) <= usefulTime(run, nil) {
			continue
		}
		has, err := savedBy(other)
		if err != nil {
			return err
		}
		if has == work {
			return fmt.Errorf("the newest run with a save began afresh, and an earlier one has got further; choose one:\n%s\n%s", offer(run, nil), offer(other, earlier[i+1:]))
		}
	}
	return nil
}

func offer(run *Run, earlier []*Run) string {
	return strings.TrimSpace(fmt.Sprintf("--resume=%s   %s of useful time   %s", run.ID, usefulTime(run, earlier).Round(time.Second), run.Command()))
}

// usefulTime counts that of the runs which it descends from too.
func usefulTime(run *Run, earlier []*Run) time.Duration {
	own := time.Duration(run.History.Seconds[history.Useful] * float64(time.Second))
	if i := slices.IndexFunc(earlier, func(r *Run) bool { return r.ID == run.Origin.ResumedFrom }); i >= 0 {
		return own + usefulTime(earlier[i], earlier[i+1:])
	}
	return own
}

func (s Store) savedBy(ctx context.Context, r *Run) (most saved, _ error) {
	for _, path := range s.checkpointsOf(r) {
		own := checkpoint.Place{Retrying: s.Retrying, Path: path}
		for _, place := range []checkpoint.Place{own, own.Workdir()} {
			g, _, err := place.Newest(ctx, func(*checkpoint.Generation) error { return nil })
			if errors.Is(err, checkpoint.ErrNone) {
				continue
			} else if err != nil {
				return nothing, fmt.Errorf("the run %s: %w", r.ID, err)
			}
			if most = max(most, savedIn(g)); most == work {
				return work, nil
			}
		}
	}
	return most, nil
}

func savedIn(g *checkpoint.Generation) saved {
	isWork := func(e checkpoint.Entry) bool { return e.Kind == checkpoint.File && !logNames.Cover(e.Path, false) }
	if !g.NothingToResume && slices.ContainsFunc(g.Entries, isWork) {
		return work
	}
	return logs
}

// Command returns the run's as a shell would take it, on one line.
func (r *Run) Command() string { return status.Plain(shellquote.Join(r.Origin.Command...)) }
