package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/supervisor/process"
	"jobwire.io/jobwire/internal/protocol"
)

// sidecar is the wrapper's connection to the pod's checkpoint sidecar. A nil one has nothing to restore or save.
//
// Each message is the whole state of its sender, so nothing is lost with a connection.
type sidecar struct {
	endpoint *peer.Endpoint[protocol.Notice, protocol.Program]

	mutex   sync.Mutex
	link    peer.Link
	program protocol.Program
	notice  protocol.Notice
	// noticed is closed, and replaced, with each notice.
	noticed chan struct{}
	watcher attemptWatcher
	// onNotice gets each, whatever the attempt.
	onNotice func(protocol.Notice)
}

// attemptWatcher hears what the sidecar says of the present attempt.
type attemptWatcher struct {
	progressed func()
	// abandoned is called, perhaps more than once, when the checkpoint has been rolled back.
	abandoned func()
}

// errAbandoned says that the attempt must end, and neither succeeds nor fails.
var errAbandoned = errors.New("the checkpoint was rolled back")

// connectSidecar keeps a connection for as long as the process lives, since the sidecar may start late, or again.
func connectSidecar(container string) *sidecar {
	if container == "" {
		return nil
	}
	s := &sidecar{program: protocol.Program{Container: container}, noticed: make(chan struct{}), watcher: attemptWatcher{func() {}, func() {}}, onNotice: func(protocol.Notice) {}}
	s.endpoint = peer.New[protocol.Notice, protocol.Program](context.Background(), peer.Options[protocol.Notice]{
		Handle: s.handle,
	})
	// The first attempt waits for this connection, and a try costs next to nothing.
	const maxPause = 30 * time.Millisecond
	go s.endpoint.Dial(peer.Target{Network: "unix", Address: func() string { return protocol.CheckpointSocket }, MaxPause: maxPause})
	return s
}

func (s *sidecar) handle(event peer.Event[protocol.Notice]) {
	switch event.Kind {
	case peer.Opened:
		s.update(func(*protocol.Program) { s.link = event.Link })
	case peer.Received:
		s.mutex.Lock()
		advanced := event.Message.Progress != s.notice.Progress
		abandoned := event.Message.Abandoned && event.Message.Attempt == s.program.Attempt
		isAsked := event.Message.WritingAsked != s.notice.WritingAsked
		watcher := s.watcher
		onNotice := s.onNotice
		s.notice = event.Message
		close(s.noticed)
		s.noticed = make(chan struct{})
		s.mutex.Unlock()
		onNotice(event.Message)
		if isAsked {
			writing := &protocol.Writing{Question: event.Message.WritingAsked, Paths: process.Writing(event.Message.Folder)}
			s.endpoint.Send(event.Link, protocol.Program{Writing: writing})
		}
		if advanced {
			watcher.progressed()
		}
		if abandoned {
			watcher.abandoned()
		}
	}
}

func (s *sidecar) watch(onNotice func(protocol.Notice)) {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.onNotice = onNotice
}

// update changes the program's state, and sends it.
func (s *sidecar) update(change func(*protocol.Program)) {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	before := s.program
	change(&s.program)
	if s.program.State != before.State || s.program.Interrupted != before.Interrupted {
		s.program.At = time.Now()
	}
	if s.program.State != "" {
		s.endpoint.Send(s.link, s.program)
	}
}

// await returns the first notice of the present attempt for which met holds. It reports false if ctx ends first.
// Until then it calls waiting a few times a second.
func (s *sidecar) await(ctx context.Context, met func(protocol.Notice) bool, waiting func()) (protocol.Notice, bool) {
	for {
		s.mutex.Lock()
		notice := s.notice
		noticed := s.noticed
		attempt := s.program.Attempt
		s.mutex.Unlock()
		if notice.Refused == attempt || (notice.Attempt == attempt && met(notice)) {
			return notice, true
		}
		select {
		case <-ctx.Done():
			return notice, false
		case <-noticed:
		case <-time.After(250 * time.Millisecond):
		}
		waiting()
	}
}

// restoreWait is what a restore waits for. limited says that this is neither a transfer nor a store, so that wait-timeout applies.
type restoreWait struct {
	what    string
	limited bool
}

func (s *sidecar) restoreWait() restoreWait {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch {
	case s.link == 0:
		return restoreWait{"the container " + protocol.CheckpointContainer + " to start", true}
	case s.notice.Unreachable != "":
		return restoreWait{"a connection to " + s.notice.Unreachable + policyAdvice, true}
	}
	return restoreWait{what: "its checkpoint to be restored"}
}

// awaitRestore returns once the checkpoint's folder is ready for an attempt. It reports false if ctx ends first, and then with an error if it never will be.
// That wait counts as progress, and waiting is told of it a few times a second.
func (s *sidecar) awaitRestore(ctx context.Context, attempt protocol.AttemptID, place *protocol.Place, watcher attemptWatcher, waiting func(restoreWait)) (ready bool, refusal error) {
	if s == nil {
		return true, nil
	}
	s.update(func(p *protocol.Program) {
		*p = protocol.Program{Container: p.Container, Attempt: attempt, Place: place, State: protocol.ProgramWaiting}
		s.watcher = watcher
	})
	notice, ready := s.await(ctx, func(n protocol.Notice) bool {
		if n.Abandoned {
			watcher.abandoned()
		}
		return !n.Abandoned
	}, func() {
		watcher.progressed()
		waiting(s.restoreWait())
	})
	if notice.Refused == attempt {
		refusal = errors.New(notice.Refusal)
	}
	if !ready || refusal != nil {
		s.update(func(p *protocol.Program) { p.State = protocol.ProgramFailed })
		return false, refusal
	}
	s.update(func(p *protocol.Program) { p.State = protocol.ProgramRunning })
	_ = os.Setenv(resumedVariable, strconv.FormatBool(notice.Resumed)) // the name is valid
	return true, nil
}

// logOrigin says in the program's log what the attempt starts from.
func (s *sidecar) logOrigin() {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.notice.Origin != "" {
		fmt.Fprintln(os.Stderr, protocol.MessagePrefix+s.notice.Origin)
	}
}

// resumedFrom returns when the save ended that the attempt starts from, or the zero time.
func (s *sidecar) resumedFrom() time.Time {
	if s == nil {
		return time.Time{}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.notice.ResumedFrom
}

// lastSave returns when the newest save ended, or the zero time.
func (s *sidecar) lastSave() time.Time {
	if s == nil {
		return time.Time{}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.MaxFunc([]time.Time{s.notice.ResumedFrom, s.notice.Saved}, time.Time.Compare)
}

// stopping says that the program has failed, or been told to stop. Its files can no longer be trusted for being quiet.
func (s *sidecar) stopping(interrupted bool) {
	s.update(func(p *protocol.Program) {
		p.Interrupted = p.Interrupted || interrupted
		if p.State == protocol.ProgramRunning {
			p.State = protocol.ProgramStopping
		}
	})
}

// stopped says that no process is left of a program that has not succeeded.
func (s *sidecar) stopped(outcome process.Outcome) {
	s.update(func(p *protocol.Program) {
		p.State = protocol.ProgramFailed
		if outcome.ExitedZero {
			p.State = protocol.ProgramQuit
		}
		p.Killed = outcome.Killed
	})
}

// jobEnded says that no attempt follows, so that files which no generation holds are not lost with the pod.
func (s *sidecar) jobEnded() { s.update(func(p *protocol.Program) { p.JobEnded = true }) }

// awaitLastSave says that the program has succeeded. It returns once its last files are in a generation, or ctx has ended.
func (s *sidecar) awaitLastSave(ctx context.Context) error {
	if s == nil {
		return nil
	}
	s.update(func(p *protocol.Program) { p.State = protocol.ProgramSucceeded })
	switch notice, _ := s.await(ctx, func(n protocol.Notice) bool { return n.Finished }, func() {}); {
	case notice.Abandoned:
		return errAbandoned
	case notice.Unsaved != "":
		return errors.New("the last checkpoint was not saved: " + notice.Unsaved)
	}
	return nil
}
