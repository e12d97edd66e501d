package keeper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// restore gives every member the same generation, and then lets the attempt start.
func (r *round) restore(ctx context.Context, attempt protocol.AttemptID) error {
	place, err := r.claim(ctx, attempt, true)
	if err != nil {
		return err
	}
	late := func(s State) bool { return s.Released != attempt }
	var g *checkpoint.Generation
	var passedOver []string
	// If some have been let go already, the rest must have what they have.
	if i := slices.IndexFunc(r.states, func(s State) bool { return !late(s) }); i >= 0 {
		if g, err = place.Generation(ctx, r.states[i].Base); err == nil {
			err = r.stage(ctx, g, late)
		}
	} else if g, passedOver, err = place.Newest(ctx, func(g *checkpoint.Generation) error { return r.stage(ctx, g, late) }); errors.Is(err, checkpoint.ErrNone) {
		g, err = &checkpoint.Generation{}, r.checkNeverSaved()
	}
	if err != nil {
		return err
	}
	if _, err := r.call(ctx, Request{Step: apply, Generation: g.Number}, late); err != nil {
		return err
	}
	r.goOnFrom(g)
	if r.report.Since, r.report.Resumed, r.notice = r.Now().UTC(), "", ""; g.Number > 0 {
		r.report.Resumed = fmt.Sprintf("attempt %d resumes from generation %d, which the job %s/%s saved at %s with a size of %d",
			attempt.Number, g.Number, g.Namespace, g.Job, g.Taken.Format(time.RFC3339), g.Members)
		slog.Info(r.report.Resumed)
	}
	if len(passedOver) > 0 {
		r.notice = fmt.Sprintf("generation %d was restored in place of %s", g.Number, passedOver[0])
	}
	_, err = r.call(ctx, Request{Step: release, Attempt: attempt}, late)
	return err
}

func (r *round) stage(ctx context.Context, g *checkpoint.Generation, chosen func(State) bool) error {
	_, err := r.call(ctx, Request{Step: stage, Generation: g.Number}, chosen)
	return err
}

// checkNeverSaved keeps the members' folders from being emptied because somebody has emptied the store.
func (r *round) checkNeverSaved() error {
	if had := slices.MaxFunc(r.states, func(a, b State) int { return a.Base - b.Base }).Base; had > 0 {
		return fmt.Errorf("generation %d has gone from the store, and the pods may have the only copy of its files; to begin again, make the job again", had)
	}
	return nil
}
