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
	_, _, err := from.Use(ctx, source.Choice, func(at Place, original *Generation) (err error) {
		g := original.savedAs(1)
		g.Namespace, g.Job = owner.Namespace, owner.Job
		g.Run = owner.Run
		g.SnapshotID = "fork" + copySuffix(original.SnapshotID)
		g.CopyOf = fmt.Sprintf("generation %d of %s", original.OriginalNumber(), source)
		g.Entries, err = p.copyOf(ctx, at, original.Entries, g.Number)
		if err != nil {
			return err
		}
		// Another program may save under other names.
		for i := range g.Entries {
			g.Entries[i].Save = 0
		}
		return p.commitOnce(ctx, g)
	})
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
