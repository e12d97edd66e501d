package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
)

// Pins that jobwire makes, and that each replace their predecessor.
const (
	BeforeRollback = "before-rollback"
	BeforeResume   = "before-resume"
)

// NotResumed names the pin of a generation that a program was given, and did not read.
func NotResumed(number int) string { return fmt.Sprint("not-resumed-", number) }

// pin returns the place of a pin, which has the layout of a checkpoint. Its manifests count the pin's versions, of which the highest counts.
func (p Place) pin(name string) Place {
	p.within = pins + name + "/"
	return p
}

// IsOfPin reports whether an object is a pin's manifest.
func IsOfPin(key string) bool {
	_, within, _ := strings.Cut(key, protocol.CheckpointFolder+"/"+pins)
	return strings.Contains(within, "/"+generations)
}

// Pin is a generation that is kept under a name.
type Pin struct {
	Name string
	Summary
}

// Pins returns all pins in order of name, and what is wrong with those that are damaged.
func (p Place) Pins(ctx context.Context) (all []Pin, damaged []string, err error) {
	names, err := p.namesIn(ctx, pins)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range names {
		summary, err := p.pin(name).NewestSummary(ctx)
		switch {
		case errors.Is(err, ErrDamaged):
			damaged = append(damaged, fmt.Sprintf("the pin %s: %v", name, err))
		case err != nil:
			return nil, nil, err
		case summary.Number > 0:
			all = append(all, Pin{name, summary})
		}
	}
	return all, damaged, nil
}

// NewestSummary returns generation 0 if there is none. With ErrDamaged, it returns the number alone.
func (p Place) NewestSummary(ctx context.Context) (Summary, error) {
	numbers, err := p.Numbers(ctx)
	if err != nil {
		return Summary{}, err
	}
	number := Newest(numbers)
	summary, err := p.Summary(ctx, number)
	if errors.Is(err, ErrDamaged) {
		summary = Summary{Generation: &Generation{Number: number}}
	}
	return summary, err
}

// Pin keeps a generation under a name that is not in use, or is in use for that very generation. It returns the generation.
func (p Place) Pin(ctx context.Context, name string, choice location.Choice) (g *Generation, passedOver []string, err error) {
	if err := location.CheckPin(name); err != nil {
		return nil, nil, err
	}
	if name == BeforeRollback || name == BeforeResume {
		return nil, nil, fmt.Errorf("jobwire replaces the pin %s by itself; choose another name", name)
	}
	return p.Use(ctx, choice, func(from Place, g *Generation) error {
		if from.Path != p.Path {
			return fmt.Errorf("that pin is an earlier run's, in %s; name that checkpoint, or roll back to the pin first", from.Path)
		}
		version, err := p.preparePin(ctx, name, from, g, false)
		if err != nil {
			return err
		}
		return version.commit(ctx)
	})
}

// PinOwn keeps a generation under one of jobwire's own names, unless it has been pruned.
func (p Place) PinOwn(ctx context.Context, name string, number int) error {
	g, err := p.Generation(ctx, number)
	var version *pinVersion
	if err == nil {
		version, err = p.preparePin(ctx, name, p, g, true)
	}
	if errors.Is(err, ErrDamaged) {
		return nil
	} else if err != nil {
		return err
	}
	return version.commit(ctx)
}

// pinVersion is a version of a pin that is ready to be written.
type pinVersion struct {
	at Place
	*Generation
	// original is nil for one with copies of the objects.
	original *original
	exists   bool
}

func (p Place) preparePin(ctx context.Context, name string, from Place, g *Generation, replace bool) (*pinVersion, error) {
	at := p.pin(name)
	present, err := at.NewestSummary(ctx)
	damaged := errors.Is(err, ErrDamaged)
	if err != nil && !damaged {
		return nil, err
	}
	version := &pinVersion{at: at, exists: present.Pinned == g.OriginalNumber() && present.SnapshotID == g.SnapshotID}
	switch {
	case version.exists:
		version.Generation, err = at.Generation(ctx, present.Number)
		return version, err
	case present.Number > 0 && !replace && !damaged:
		return nil, fmt.Errorf("the pin %s has generation %d; unpin that first, or choose another name", name, present.Pinned)
	}
	version.Generation = g.savedAs(present.Number + 1)
	version.SnapshotID = g.SnapshotID
	version.CopyOf = g.CopyOf
	version.Pinned = g.OriginalNumber()
	// Whatever wrote a generation of format 1 may still be pruning, and knows of no references.
	version.IsFormat1 = g.IsFormat1
	if !g.IsFormat1 {
		version.Entries = g.Entries
		version.original = &original{from, g.Number}
		return version, nil
	}
	version.Entries, err = at.copyOf(ctx, from, g.Entries, version.Number)
	return version, err
}

// commit makes the version the one that counts, and removes the earlier ones and whatever an interruption has left.
func (v *pinVersion) commit(ctx context.Context) error {
	if !v.exists {
		if err := v.at.commitReferring(ctx, v.Generation, v.original); err != nil {
			return err
		}
	}
	if err := v.at.Prune(ctx, v.Generation, location.Retention{Keep: 1}); err != nil || v.original != nil {
		return err
	}
	// Somebody may have unpinned it meanwhile.
	return v.at.holding(v.Generation).checkWhole(ctx, v.objects())
}

// commitOnce is Commit for a caller that does not try again. A write whose reply was lost is repeated, and then loses to itself.
func (p Place) commitOnce(ctx context.Context, g *Generation) error {
	err := p.Commit(ctx, g)
	if !errors.Is(err, store.ErrChanged) {
		return err
	}
	found, err := p.Summary(ctx, g.Number)
	if err == nil && found.SnapshotID != g.SnapshotID {
		err = errors.New("somebody else has written there at the same moment; try again")
	}
	return err
}

// Unpin removes a pin and the objects that only it needs, or what an interrupted Pin or Unpin has left of it.
func (p Place) Unpin(ctx context.Context, name string) error {
	if err := location.CheckPin(name); err != nil {
		return err
	}
	found := false
	if err := p.Scan(ctx, p.pin(name).key(""), func(store.Object) { found = true }); err != nil {
		return err
	}
	if !found {
		return p.noSuchPin(ctx, name)
	}
	// This is found if the command has to be repeated.
	unfinished := p.pin(name).key("unpinning")
	if err := p.PutBytes(ctx, unfinished, nil, store.Unconditional); err != nil {
		return err
	}
	if err := p.pin(name).Clear(ctx); err != nil {
		return err
	}
	if err := p.sweep(ctx); err != nil {
		return err
	}
	return p.Delete(ctx, unfinished, store.Unconditional)
}
