package wrapper

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// sidecar is the pod's checkpoint sidecar. A nil one has nothing to restore or save.
type sidecar struct {
	mutex      sync.Mutex
	connection net.Conn
	program    protocol.Program
	notice     protocol.Notice
	// heard is closed, and replaced, with each notice.
	heard      chan struct{}
	progressed func()
}

// connectSidecar keeps a connection for as long as the process lives, since the sidecar may start late, or again.
func connectSidecar(container string) *sidecar {
	if container == "" {
		return nil
	}
	s := &sidecar{program: protocol.Program{Container: container}, heard: make(chan struct{})}
	go func() {
		for ; ; time.Sleep(20 * time.Millisecond) {
			if connection, err := net.Dial("unix", protocol.CheckpointSocket); err == nil {
				s.listen(connection)
			}
		}
	}()
	return s
}

func (s *sidecar) listen(connection net.Conn) {
	defer connection.Close()
	s.tell(func(*protocol.Program) { s.connection = connection })
	for lines := bufio.NewScanner(connection); lines.Scan(); {
		var notice protocol.Notice
		if json.Unmarshal(lines.Bytes(), &notice) != nil {
			return
		}
		s.mutex.Lock()
		progressed := s.progressed
		if notice.Progress == s.notice.Progress {
			progressed = nil
		}
		close(s.heard)
		s.notice, s.heard = notice, make(chan struct{})
		if s.mutex.Unlock(); progressed != nil {
			progressed()
		}
	}
}

func (s *sidecar) tell(change func(*protocol.Program)) {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if change(&s.program); s.connection != nil && s.program.State != "" {
		_ = json.NewEncoder(s.connection).Encode(s.program) // it is said again on the next connection
	}
}

// await returns the first notice for which met holds, and calls waiting now and then until then. It reports false if ctx ends first.
func (s *sidecar) await(ctx context.Context, met func(protocol.Notice) bool, waiting func()) (protocol.Notice, bool) {
	for ; ; waiting() {
		s.mutex.Lock()
		notice, heard, attempt := s.notice, s.heard, s.program.Attempt
		if s.mutex.Unlock(); notice.Attempt == attempt && met(notice) {
			return notice, true
		}
		select {
		case <-ctx.Done():
			return notice, false
		case <-heard:
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// restore returns once /checkpoints is ready for an attempt, and reports false if ctx ends first. Waiting for that is no stall.
func (s *sidecar) restore(ctx context.Context, attempt protocol.AttemptID, progressed func()) bool {
	if s == nil {
		return true
	}
	s.tell(func(p *protocol.Program) {
		p.Attempt, p.State, p.Interrupted, s.progressed = attempt, protocol.ProgramWaiting, false, progressed
	})
	notice, ready := s.await(ctx, func(protocol.Notice) bool { return true }, progressed)
	s.tell(func(p *protocol.Program) {
		if p.State = protocol.ProgramRunning; !ready {
			p.State = protocol.ProgramFailed
		}
	})
	_ = os.Setenv("JOBWIRE_RESUMED", strconv.FormatBool(notice.Resumed)) // the name is valid
	return ready
}

// stopping says that the program has failed, or been told to stop. Its files can no longer be trusted for being quiet.
func (s *sidecar) stopping(interrupted bool) {
	s.tell(func(p *protocol.Program) {
		if p.Interrupted = p.Interrupted || interrupted; p.State == protocol.ProgramRunning {
			p.State = protocol.ProgramStopping
		}
	})
}

// stopped says that no process is left of a program that has not succeeded.
func (s *sidecar) stopped(exitedZero bool) {
	s.tell(func(p *protocol.Program) {
		if p.State = protocol.ProgramFailed; exitedZero {
			p.State = protocol.ProgramQuit
		}
	})
}

// succeeded returns once the program's last files are in a generation, or ctx has ended.
func (s *sidecar) succeeded(ctx context.Context) error {
	if s == nil {
		return nil
	}
	s.tell(func(p *protocol.Program) { p.State = protocol.ProgramSucceeded })
	if notice, _ := s.await(ctx, func(n protocol.Notice) bool { return n.Settled }, func() {}); notice.Unsaved != "" {
		return errors.New("the last checkpoint was not saved: " + notice.Unsaved)
	}
	return nil
}
