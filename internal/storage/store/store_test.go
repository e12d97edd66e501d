package store_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
)

func TestAnyNameIsFitForJSONAndComesBack(t *testing.T) {
	for _, name := range []string{"", "plain/é", "a\xffb", "\xc3", "\ufffd\xfe80"} {
		escaped := store.EscapeName(name)
		expect.Equal(t, utf8.ValidString(escaped), true)
		expect.Equal(t, store.UnescapeName(escaped), name)
	}
}

// flawed is a store that refuses a write with a condition, or else drops the condition.
type flawed struct {
	store.Store
	refuses bool
}

func (f flawed) Put(ctx context.Context, key string, content *io.SectionReader, expected store.Version) error {
	if f.refuses && expected != store.Unconditional {
		return store.ErrNoConditions
	}
	return f.Store.Put(ctx, key, content, store.Unconditional)
}

func TestAGuardNamesAStoresFlawAndMakesUpForIt(t *testing.T) {
	sound := func() store.Store { return expect.Must(volume.OpenFolder(t.TempDir())) }
	for want, s := range map[string]store.Store{"": sound(), "the store refuses": flawed{sound(), true}, "the store ignores": flawed{sound(), false}} {
		var guard store.Guard
		expect.Must(guard.Probe(t.Context(), store.WithRetry(s, 0), "probe"))
		warning, _, _ := strings.Cut(strings.Join(guard.Warnings(), ""), " conditional")
		expect.Equal(t, warning, want)
		guarded := store.WithRetry(guard.Around(s), 0)
		expect.Error(t, guarded.PutBytes(t.Context(), "key", []byte("first"), store.IfNotExists), "")
		expect.Equal(t, errors.Is(guarded.PutBytes(t.Context(), "key", []byte("second"), store.IfNotExists), store.ErrChanged), true)
	}
}

func TestContendingRepeatsOnlyALostRace(t *testing.T) {
	results := []error{store.ErrChanged, store.ErrVanished, io.ErrClosedPipe, nil}
	err := store.Contend(t.Context(), func() error {
		next := results[0]
		results = results[1:]
		return next
	})
	expect.Error(t, err, io.ErrClosedPipe.Error())
}

func TestParallelWorkStopsAtTheFirstError(t *testing.T) {
	calls := 0
	err := store.InParallel(t.Context(), 1, 1000, func(context.Context, int) error {
		calls++
		return io.ErrClosedPipe
	})
	expect.Error(t, err, io.ErrClosedPipe.Error())
	expect.Equal(t, calls <= 2, true)
}
