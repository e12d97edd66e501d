package keeper

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// Surroundings are what a member and a leader need from outside.
type Surroundings struct {
	protocol.Checkpoint
	// Open returns the checkpoint's place.
	Open func(context.Context) (checkpoint.Place, error)
	Now  func() time.Time
}

// Member keeps one pod's folder.
type Member struct {
	Surroundings
	rank   int
	folder folder
	// remember stores what a restarted sidecar needs, and notify tells the wrappers.
	remember func([]byte) error
	notify   func(protocol.Notice)

	// calling keeps a call on a broken connection apart from the next, and guards the three fields below.
	calling sync.Mutex
	base    *checkpoint.Generation
	known   *checkpoint.Known
	// suspect is the file that was last found open for writing.
	suspect string

	// scanning keeps scans in order, and out of a folder that is being restored.
	scanning sync.Mutex

	mutex sync.Mutex
	memory
	sight
	wanted   protocol.AttemptID
	programs map[string]protocol.Program
	progress int
	told     protocol.Notice
	// short says that the leader lacks members.
	short bool
}

var _ Peer = (*Member)(nil)

// memory outlives the sidecar's container. Only calls change it.
type memory struct {
	Base     int
	BaseTake string
	// Held has each path as it was in the last generation, or when it was restored.
	Held     map[string]held
	Takes    []*taken
	Released protocol.AttemptID
	Settled  bool
	Resumed  bool
	Unsaved  string
}

type held struct {
	Stamp stamp
	Entry checkpoint.Entry
}

// NewMember takes what remember was last given, if anything.
func NewMember(s Surroundings, rank int, root *os.Root, remembered []byte, remember func([]byte) error, notify func(protocol.Notice)) (*Member, error) {
	m := &Member{
		Surroundings: s, rank: rank, folder: folder{root, s.Ignore}, remember: remember, notify: notify,
		programs: map[string]protocol.Program{}, memory: memory{Held: map[string]held{}},
	}
	if len(remembered) == 0 {
		return m, nil
	}
	return m, gob.NewDecoder(bytes.NewReader(remembered)).Decode(&m.memory)
}

// change makes a change under the lock, and tells the wrappers what has come of it.
func (m *Member) change(do func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	do()
	succeeded := !slices.ContainsFunc(m.Containers, func(name string) bool { return m.programs[name].State != protocol.ProgramSucceeded })
	notice := protocol.Notice{
		Attempt: m.Released, Resumed: m.Resumed, Unsaved: m.Unsaved, Progress: m.progress,
		Settled: m.Settled || (succeeded && m.unsavedSince.IsZero() && m.unreadable == nil),
	}
	if notice != m.told {
		m.told = notice
		m.notify(notice)
	}
}

// record is change for the memory. If that cannot be stored, as on a full disk, an older one must not be left to mislead.
func (m *Member) record(do func()) {
	m.change(func() {
		do()
		m.compare()
		var data bytes.Buffer
		if err := errors.Join(gob.NewEncoder(&data).Encode(&m.memory), m.remember(data.Bytes())); err != nil {
			_ = m.remember(nil) // there is nothing more to try
		}
	})
}

// Hear takes a wrapper's word.
func (m *Member) Hear(program protocol.Program) {
	// Whether it has anything to wait for depends on its last files.
	if program.State == protocol.ProgramSucceeded {
		m.scan()
	}
	m.change(func() {
		switch {
		case program.Attempt == m.Released:
			m.programs[program.Container] = program
		case program.State == protocol.ProgramWaiting:
			m.wanted = program.Attempt
		case program.Attempt == m.wanted:
			m.wanted = protocol.AttemptID{}
		}
	})
}

// MayLeave reports whether a pod that is being stopped has done its part.
func (m *Member) MayLeave() (may bool) {
	m.change(func() { may = m.short || m.Settled || m.Released == protocol.AttemptID{} })
	return may
}

func (m *Member) state() (s State) {
	m.change(func() {
		s = State{
			Rank: m.rank, Now: time.Now(), Base: m.Base, BaseTake: m.BaseTake, Released: m.Released, Wanted: m.wanted, Until: m.Until, Settled: m.Settled,
			Version: m.version, Busy: m.busy, Still: m.scanned.Sub(m.changed),
		}
		if !m.unsavedSince.IsZero() {
			s.Unsaved = max(m.Now().Sub(m.unsavedSince), 1)
		}
		if m.unreadable != nil {
			s.Unreadable = m.unreadable.Error()
		}
		for _, t := range m.Takes {
			s.Takes = append(s.Takes, t.Take)
		}
		for _, name := range m.Containers {
			s.Programs = append(s.Programs, m.programs[name])
		}
	})
	return s
}

// refusal is no fault: the files are not as a step needs them.
type refusal string

func (r refusal) Error() string { return string(r) }

var steps = map[Step]func(*Member, context.Context, Request, *Answer) error{
	look: (*Member).look, take: (*Member).take, accept: (*Member).accept, send: (*Member).send, adopt: (*Member).adopt, void: (*Member).void,
	settle: (*Member).settle, stage: (*Member).stage, apply: (*Member).apply, release: (*Member).release,
}

// Call does a step. Whatever goes wrong is in the answer.
func (m *Member) Call(ctx context.Context, request Request) (answer Answer, _ error) {
	m.calling.Lock()
	defer m.calling.Unlock()
	err := fmt.Errorf("its release of jobwire does not know the step %q", request.Step)
	if step, known := steps[request.Step]; known {
		err = step(m, ctx, request, &answer)
	}
	if why, refused := errors.AsType[refusal](err); refused {
		answer.Refusal = string(why)
	} else if errors.Is(err, checkpoint.ErrDamaged) && (request.Step == stage || request.Step == adopt) {
		answer.Damage = err.Error()
	} else if err != nil {
		answer.Failure = err.Error()
	}
	answer.State = m.state()
	return answer, nil
}

func (m *Member) look(_ context.Context, request Request, _ *Answer) error {
	m.change(func() {
		// A program that has succeeded, and waits for its last files to be sent, has not stalled.
		if m.short = request.Short; len(m.Takes) > 0 && m.Takes[len(m.Takes)-1].Last && !m.Settled {
			m.progress++
		}
	})
	return nil
}

func (m *Member) settle(_ context.Context, request Request, _ *Answer) error {
	m.record(func() { m.Settled, m.Unsaved = true, request.Unsaved })
	return nil
}

// generation reads a manifest, and notes its pieces. It keeps only the last.
func (m *Member) generation(ctx context.Context, place checkpoint.Place, number int) (*checkpoint.Generation, error) {
	if m.base == nil || m.base.Number != number {
		g, err := place.Generation(ctx, number)
		if err != nil {
			return nil, err
		}
		m.base, m.known = g, &checkpoint.Known{}
		for _, e := range g.Entries {
			m.known.Add(e.Pieces...)
		}
	}
	return m.base, nil
}
