package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"jobwire.io/jobwire/internal/retry"
)

// Probe tries on one small object each condition that jobwire relies on, and notes for Warnings what the store gets wrong.
// It fails if the store cannot be written, read or listed at all. The caller deletes the object, which it returns.
func (g *Guard) Probe(ctx context.Context, s Retrying, key string) (Object, error) {
	p := &probe{guard: g, store: WithRetry(g.Around(s.Store), s.Timeout), key: key}
	if err := p.create(ctx); err != nil {
		return Object{}, err
	}
	listed, err := s.List(ctx, key)
	if err != nil {
		return Object{}, fmt.Errorf("listing: %w", err)
	}
	g.listsLate.Store(!slices.ContainsFunc(listed, func(o Object) bool { return o.Key == key }))

	flaw, err := p.findFlaw(ctx)
	// A write that was given up for its slowness may land at any time, and make a sound store refuse a condition rightly.
	// A store that knows no conditions refuses again.
	if err == nil && flaw == refusesConditions {
		flaw, err = p.findFlaw(ctx)
	}
	if err != nil {
		return Object{}, err
	}
	if flaw != "" {
		g.flaw.CompareAndSwap(nil, &flaw)
	}
	return Object{Key: key, Size: p.size, Version: p.version}, nil
}

type probe struct {
	guard *Guard
	store Retrying
	key   string
	// version and size are those of the object when it was last read. version is empty if it was absent.
	version Version
	size    int64
}

// create leaves an object under the key. One that an earlier pod has left will do.
func (p *probe) create(ctx context.Context) error {
	if _, err := p.write(ctx, IfNotExists); err != nil || p.version != "" {
		return err
	}
	p.guard.flaw.CompareAndSwap(nil, new(refusesConditions))
	_, err := p.write(ctx, Unconditional)
	return err
}

// findFlaw tries each condition on the object, and returns "" if the store keeps them all.
func (p *probe) findFlaw(ctx context.Context) (string, error) {
	before := p.version
	for _, step := range []struct {
		expected  Version
		mustWrite bool
	}{{IfNotExists, false}, {before, true}, {before, false}} {
		written, err := p.write(ctx, step.expected)
		switch {
		case err != nil:
			return "", err
		case written && !step.mustWrite:
			return ignoresConditions, nil
		case !written && step.mustWrite:
			return refusesConditions, nil
		}
	}
	return "", nil
}

// write goes by what it reads back, since a write whose reply was lost is repeated, and then loses to itself.
func (p *probe) write(ctx context.Context, expected Version) (written bool, err error) {
	content := []byte("jobwire checks that it can save here: " + rand.Text() + "\n")
	err = p.store.PutBytes(ctx, p.key, content, expected)
	refused := errors.Is(err, ErrChanged)
	if err != nil && !refused {
		return false, fmt.Errorf("writing a probe: %w", err)
	}
	read, version, err := p.store.GetBytes(ctx, p.key)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("reading a probe: %w", err)
	}
	written = bytes.Equal(read, content)
	if !written && !refused {
		return false, retry.Permanent(errors.New("a probe did not come back as it was written, so jobwire cannot promise that what it has saved can be read; " +
			"use a store whose reads follow its writes, and no cache in front of it"))
	}
	p.version = version
	p.size = int64(len(read))
	return written, nil
}
