package tasks

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"jobwire.io/jobwire/internal/storage/meter"
)

// abortTime is what is kept of the grace period for removing an unfinished upload's parts.
const abortTime = 2 * time.Second

var errOutOfTime = errors.New("the pod's grace period is ending")

// lastMomentOf returns a channel that is closed abortTime before SIGKILL is due. stopping ends on SIGTERM.
func lastMomentOf(stopping context.Context, grace time.Duration) <-chan struct{} {
	if grace <= abortTime {
		return nil
	}
	moment := make(chan struct{})
	context.AfterFunc(stopping, func() {
		time.Sleep(grace - abortTime)
		close(moment)
	})
	return moment
}

// sparingTheLastMoment cancels a save that cannot end before SIGKILL, so that it leaves no parts to be billed.
// Whoever deletes a pod may give it longer, and the save then begins again.
func (s *saver) sparingTheLastMoment(ctx context.Context, save func(context.Context) error) error {
	saving, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func(lastMoment <-chan struct{}) {
		select {
		case <-lastMoment:
			if meter.TimeLeft(ctx) > 2*abortTime {
				cancel(errOutOfTime)
			}
		case <-saving.Done():
		}
	}(s.lastMoment)
	err := save(saving)
	if err == nil || !errors.Is(context.Cause(saving), errOutOfTime) {
		return err
	}
	slog.Warn("the outputs cannot be saved before the grace period ends, so the upload has been aborted; raise terminationGracePeriodSeconds")
	s.lastMoment = nil
	time.Sleep(2 * abortTime)
	return save(ctx)
}
