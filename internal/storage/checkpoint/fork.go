package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/store"
)

// Fork makes the place's first generation a copy of one from another place, which it only reads.
// owner has the Namespace, Job and Run of the job that starts from it.
func (p Place) Fork(ctx context.Context, from Place, source location.Source, owner Generation) error {
	from, err := from.WithSaves(ctx)
	if err == nil {
		err = p.fork(ctx, from, source, owner, nil)
	}
	return explainFork(source, err)
}

// ErrNothingToFork is for a folder that may begin empty.
var ErrNothingToFork = errors.New("there is nothing to start from")

// Part is one of the two folders of a job that also keeps its working folder.
type Part struct {
	IsWorkdir bool
	// Skips reports whether a file is left out. It may be nil.
	Skips func(name string) bool
	// MayLack lets it begin empty even if the other folder does.
	MayLack bool
}

// ForkPart is Fork for such a folder. The user's choice is for the one that has the saves, and the other gets its newest generation.
func (p Place) ForkPart(ctx context.Context, from Place, source location.Source, owner Generation, part Part) error {
	withSaves, err := from.WithSaves(ctx)
	if err != nil {
		return explainFork(source, err)
	}
	if part.IsWorkdir {
		from = from.Workdir()
	}
	hasSaves := from.Path == withSaves.Path
	if !hasSaves {
		source.Choice = location.Choice{}
	}
	err = p.fork(ctx, from, source, owner, part.Skips)
	if errors.Is(err, ErrNone) && (!hasSaves || part.MayLack) {
		return ErrNothingToFork
	}
	return explainFork(source, err)
}

func (p Place) fork(ctx context.Context, from Place, source location.Source, owner Generation, skips func(string) bool) error {
	_, _, err := from.Use(ctx, source.Choice, func(at Place, original *Generation) (err error) {
		g := original.savedAs(1)
		g.Namespace, g.Job = owner.Namespace, owner.Job
		g.Run = owner.Run
		g.SnapshotID = "fork" + copySuffix(original.SnapshotID)
		g.CopyOf = fmt.Sprintf("generation %d of %s", original.OriginalNumber(), source)
		entries := original.Entries
		if skips != nil {
			entries = slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return skips(e.Path) })
		}
		g.Entries, err = p.copyOf(ctx, at, entries, g.Number)
		if err != nil {
			return err
		}
		// Another program may save under other names.
		for i := range g.Entries {
			g.Entries[i].Save = 0
		}
		if isSameJob := !from.Foreign && original.Namespace == owner.Namespace && original.Job == owner.Job; isSameJob {
			if err := p.descendFrom(ctx, from); err != nil {
				return err
			}
		}
		return p.commitOnce(ctx, g)
	})
	return err
}

func explainFork(source location.Source, err error) error {
	if errors.Is(err, ErrNone) {
		err = fmt.Errorf("%w; jobwire adds /NAMESPACE/JOB to a checkpoint's URL that has no placeholder, so name that folder", err)
	}
	if err != nil {
		return fmt.Errorf("jobwire.io/checkpoint-from %s: %w", source, err)
	}
	return nil
}

// IsMissing reports whether an error says that a generation is not there, or not whole, so that waiting would not help.
func IsMissing(err error) bool {
	_, isMissing := errors.AsType[MissingError](err)
	return isMissing || slices.ContainsFunc([]error{ErrNone, ErrDamaged, errAllDamaged, store.ErrNoBucket}, func(kind error) bool { return errors.Is(err, kind) })
}
