package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/result"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/drivers"
)

// rotationTime lets a changed Secret reach the pod, which takes the kubelet up to 90 s.
const rotationTime = 2 * time.Minute

// probeTime is well within a pod's usual grace period, since a probe that has begun to write is not cancelled.
const probeTime = 10 * time.Second

// check probes the destinations at the pod's start, so that a lasting fault shows before hours of work. An unreachable store is not yet a fault.
func (s *saver) check(ctx context.Context, writer protocol.Writer) error {
	to := s.destinations()[0].place
	if to.Scheme == location.Secret {
		return nil
	}
	defer debug.FreeOSMemory()
	var present *result.Origin
	err := s.withPlace(ctx, to, func(place result.Place) (err error) {
		// A store that is away must end the probe by its deadline. Running out of timeout would count as a lasting fault.
		place.Timeout = time.Hour
		attempt, cancel := context.WithTimeout(ctx, min(s.task.Output.Timeout/2, probeTime))
		defer cancel()
		present, err = place.Probe(attempt, writer.Author, &s.guard, probeTime)
		return err
	})
	if retry.IsPermanent(err) {
		return fmt.Errorf("%s: %w", to, err)
	}
	if err := present.CheckNamespace(s.task.Namespace); err != nil {
		err = fmt.Errorf("%s: %w", withoutQuery(to), err)
		s.reporter.warn(protocol.SharedPlace, err.Error())
		return err
	}
	s.warnOfStore(to)
	s.checked = err == nil || ctx.Err() == nil
	return nil
}

// warnOfStore warns of what the store lacks.
func (s *saver) warnOfStore(at location.Location) {
	var all []protocol.Warning
	for _, lack := range s.guard.Warnings() {
		all = append(all, warnings(protocol.WeakStore, at.Scheme+"://"+at.Bucket+": "+lack)...)
	}
	if len(all) > 0 {
		s.warnings = s.reporter.pass(all)
	}
}

// withRenewal starts again with new credentials, so that a rotation at the wrong moment loses no result.
func (s *saver) withRenewal(ctx context.Context, at location.Location, use func(result.Place) error) error {
	for firstFailure := (time.Time{}); ; time.Sleep(2 * time.Second) {
		err := s.withPlace(ctx, at, use)
		firstFailure = cmp.Or(firstFailure, time.Now())
		if time.Since(firstFailure) >= s.renewalTime(err) {
			return err
		}
		s.reporter.retrying(err)
		slog.Warn("reading the credentials again", "error", location.Redact(err.Error()))
	}
}

// renewalTime is how long new credentials may yet cure an error. It is zero unless they worked at the pod's start.
func (s *saver) renewalTime(err error) time.Duration {
	switch {
	case s.checked && errors.Is(err, store.ErrNoCredentials):
		return s.task.Output.Timeout
	case s.checked && errors.Is(err, store.ErrRefused):
		return min(s.task.Output.Timeout, rotationTime)
	}
	return 0
}

func (s *saver) withPlace(ctx context.Context, at location.Location, use func(result.Place) error) error {
	if err := loadCredentials(); err != nil {
		return retry.Permanent(err)
	}
	opened, err := drivers.Open(ctx, at)
	if err != nil {
		return err
	}
	defer opened.Close()
	return use(result.Place{Store: s.guard.Around(opened), Path: at.Path, Timeout: s.task.Output.Timeout})
}
