package tasks

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/meter"
)

const (
	// reportEvery paces reports, each of which costs the API server a write.
	reportEvery = 3 * time.Second
	// maxWarnings and maxWarning keep a report, and a termination message, within their limits.
	maxWarnings, maxWarning = 4, 400
)

// reporter posts a running container's progress and warnings to the manager, in the background.
type reporter struct {
	mutex   sync.Mutex
	report  protocol.Report
	changed container.Wakeup
}

// startReporter returns a context under which retries and progress are reported.
func startReporter(ctx context.Context, task protocol.Task) (context.Context, *reporter) {
	r := &reporter{report: protocol.Report{Version: protocol.Version, Container: task.Container}, changed: container.NewWakeup()}
	if task.Manager != "" {
		go r.run(ctx, task.Manager, protocol.Encode(r.report))
	}
	ctx, transfers := meter.New(ctx)
	go r.follow(ctx, transfers)
	return retry.Watched(ctx, r.retrying), r
}

// run sends each report that differs from the last one that was sent.
func (r *reporter) run(ctx context.Context, url, sent string) {
	pauses := retry.NewBackoff(2*reportEvery, time.Minute)
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
		}
		for text := protocol.Encode(r.now()); text != sent && ctx.Err() == nil; text = protocol.Encode(r.now()) {
			if _, err := container.Post(ctx, protocol.TokenDir, url, text); err != nil {
				pauses.Wait(ctx)
				continue
			}
			sent = text
			pauses.Reset()
			time.Sleep(reportEvery)
		}
	}
}

// flush sends the report once more, for a container that is about to end. It waits only briefly, since that holds up the pod.
func (r *reporter) flush(ctx context.Context, url string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = container.Post(ctx, protocol.TokenDir, url, protocol.Encode(r.now())) // the log has the warnings too
}

func (r *reporter) now() protocol.Report {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.report
}

func (r *reporter) change(change func(*protocol.Report)) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	change(&r.report)
	r.changed.Signal()
}

// retrying records why a transfer is being retried. A nil error means that it has recovered.
func (r *reporter) retrying(err error) {
	r.change(func(report *protocol.Report) {
		if err == nil {
			report.Retrying = ""
		} else if report.Retrying == "" {
			report.Retrying = abridged(err.Error())
		}
	})
}

func warnings(kind protocol.WarningKind, messages ...string) (list []protocol.Warning) {
	for _, message := range messages {
		list = append(list, protocol.Warning{Kind: kind, Message: message})
	}
	return list
}

func (r *reporter) warn(kind protocol.WarningKind, messages ...string) []protocol.Warning {
	return r.pass(warnings(kind, messages...))
}

// pass replaces the warnings, and returns as many of them as can be passed on. The log has them all.
func (r *reporter) pass(all []protocol.Warning) (passed []protocol.Warning) {
	for _, w := range all {
		log := slog.Warn
		if w.Kind == protocol.InputPinned {
			log = slog.Info
		}
		log(container.Sentence(w.Message))
		if len(passed) < maxWarnings {
			w.Message = abridged(w.Message)
			passed = append(passed, w)
		}
	}
	r.change(func(report *protocol.Report) { report.Warnings = passed })
	return passed
}

// follow logs and reports the progress of transfers, less often as one goes on. It looks only while one is under way.
func (r *reporter) follow(ctx context.Context, transfers *meter.Meter) {
	const first, last = 2 * time.Second, 30 * time.Second
	for {
		select {
		case <-ctx.Done():
			return
		case <-transfers.Begun:
		}
		pauses := retry.NewBackoff(first, last)
		for going := true; going && pauses.Wait(ctx); {
			// In this order, the last round reports no progress.
			going = transfers.Read(0) != nil
			var progress *protocol.Progress
			if going {
				progress = transfers.Read(first / 2)
			}
			if progress != nil {
				slog.Info("transferred "+progress.String(), "bytes", progress.Bytes, "ofBytes", progress.Total)
			}
			r.change(func(report *protocol.Report) { report.Progress = progress })
		}
	}
}

// abridged cuts out a long message's middle, since an error's cause is at its end.
func abridged(message string) string {
	message = container.Sentence(message)
	if len(message) <= maxWarning {
		return message
	}
	return protocol.Shorten(message, maxWarning/2) + " … " + strings.ToValidUTF8(message[len(message)-maxWarning/2:], "")
}
