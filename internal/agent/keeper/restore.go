package keeper

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// restoration is what it takes to make the folder equal to a generation.
type restoration struct {
	*checkpoint.Generation
	view []checkpoint.Entry
	// has are the paths that are right already, and surplus those that are not.
	has, surplus map[string]bool
}

func (m *Member) planRestoration(ctx context.Context, number int) (place checkpoint.Place, r restoration, err error) {
	if slices.ContainsFunc(m.state().Programs, isAlive) {
		return place, r, errors.New("its program is still running")
	}
	if place, err = m.Open(ctx); err != nil {
		return place, r, err
	}
	if r.Generation, err = m.generation(ctx, place, number); err != nil {
		return place, r, err
	}
	found, err := m.folder.scan(true, 0)
	r.view = slices.DeleteFunc(r.View(m.rank, m.Own), func(e checkpoint.Entry) bool { return m.folder.ignore.Cover(e.Path, e.Kind == checkpoint.Folder) })
	r.has, r.surplus = map[string]bool{}, map[string]bool{}
	for _, e := range r.view {
		now, before := found[e.Path], m.Held[e.Path]
		r.has[e.Path] = now.kind() == e.Kind && (now.isFolder() || (now == before.Stamp && e.SameContent(before.Entry)))
	}
	for name := range found {
		if !r.has[name] {
			r.surplus[name] = true
		}
	}
	return place, r, err
}

// stage erases nothing while the disk has room, since the generation may yet turn out to be damaged for another member.
func (m *Member) stage(ctx context.Context, request Request, _ *Answer) error {
	// Another job may have used the number since.
	m.base = nil
	place, r, err := m.planRestoration(ctx, request.Generation)
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(r.view, func(e checkpoint.Entry) bool { return r.has[e.Path] })
	if err = place.Stage(ctx, m.folder.Root, missing); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		err = errors.Join(m.folder.erase(r.surplus), place.Stage(ctx, m.folder.Root, missing))
	}
	return err
}

func (m *Member) apply(ctx context.Context, request Request, _ *Answer) error {
	_, r, err := m.planRestoration(ctx, request.Generation)
	if err != nil {
		return err
	}
	// Half of one generation and half of another must never be taken for the last attempt's work.
	m.record(func() { m.Takes, m.Settled = nil, true })
	m.scanning.Lock()
	err = m.folder.erase(r.surplus)
	if err == nil {
		err = checkpoint.Apply(m.folder.Root, r.view, func(e checkpoint.Entry) bool { return r.has[e.Path] })
	}
	if m.scanning.Unlock(); err != nil {
		return err
	}
	found, restored := m.scan(), map[string]held{}
	for _, e := range r.view {
		restored[e.Path] = held{found[e.Path], e}
	}
	m.record(func() { m.Held, m.Base, m.BaseTake = restored, r.Number, r.Take })
	return nil
}

func (m *Member) release(_ context.Context, request Request, _ *Answer) error {
	m.record(func() {
		m.Released, m.Resumed, m.Settled, m.Unsaved = request.Attempt, m.Base > 0, false, ""
		m.wanted, m.programs, m.unsavedSince = protocol.AttemptID{}, map[string]protocol.Program{}, time.Time{}
	})
	return nil
}
