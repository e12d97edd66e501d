package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync/atomic"

	"jobwire.io/jobwire/internal/retry"
)

// Guard makes up for a store that refuses or ignores conditional writes, by looking before it writes.
// It outlives the openings of one store. The zero value trusts the store until that refuses a condition, or fails Probe.
type Guard struct {
	// flaw says what the store does with a condition, if it does not keep it.
	flaw atomic.Pointer[string]
	// listsLate says that a listing has lacked an object that had been written.
	listsLate atomic.Bool
}

// The flaws.
const (
	refusesConditions = "refuses"
	ignoresConditions = "ignores"
)

// Warnings names each of jobwire's promises that the store cannot keep.
func (g *Guard) Warnings() (warnings []string) {
	if flaw := g.flaw.Load(); flaw != nil {
		warnings = append(warnings, "the store "+*flaw+" conditional writes, so jobwire cannot promise that of two pods which write at the same moment only one wins; "+
			"it looks before it writes, and for the full promise you need another store, or a later version of this one")
	}
	if g.listsLate.Load() {
		warnings = append(warnings, "the store does not list an object as soon as it has been written, so jobwire cannot promise that a reader gets the newest "+
			"result or generation; use a store with consistent listings, and no cache in front of it")
	}
	return warnings
}

// Around decorates a store.
func (g *Guard) Around(s Store) Store { return guarded{s, g} }

type guarded struct {
	Store
	guard *Guard
}

func (g guarded) Put(ctx context.Context, key string, content *io.SectionReader, expected Version) error {
	return g.change(ctx, key, expected, func(condition Version) error {
		return g.Store.Put(ctx, key, io.NewSectionReader(content, 0, content.Size()), condition)
	})
}

func (g guarded) Delete(ctx context.Context, key string, expected Version) error {
	err := g.change(ctx, key, expected, func(condition Version) error { return g.Store.Delete(ctx, key, condition) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (g guarded) change(ctx context.Context, key string, expected Version, send func(condition Version) error) error {
	if expected == Unconditional {
		return send(Unconditional)
	}
	if g.guard.flaw.Load() == nil {
		if err := send(expected); !errors.Is(err, ErrNoConditions) {
			return err
		}
		g.guard.flaw.Store(new(refusesConditions))
	}
	if err := g.compare(ctx, key, expected); err != nil {
		return err
	}
	return send(Unconditional)
}

func (g guarded) compare(ctx context.Context, key string, expected Version) error {
	content, err := g.Get(ctx, key, Span{})
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && expected == IfNotExists:
		return nil
	case absent:
		return ErrVanished
	case err != nil:
		return err
	}
	content.Close()
	if content.Version != expected {
		return retry.Permanent(ErrChanged)
	}
	return nil
}
