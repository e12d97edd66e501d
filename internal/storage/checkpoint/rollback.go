package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// Rollback adds a generation with the files of an earlier one, which a restore then takes. It has no effect until it is committed.
type Rollback struct {
	// Generation will be the newest. exists says that it is already.
	Generation *Generation
	exists     bool
	// original is nil if the generation has copies of the objects, which lay in a folder of their own.
	original *original
	// target names what is gone back to.
	target string
	// before has the generation that has been the newest. It is nil if there was no whole one.
	before *pinVersion
	// undoes says that the target is the pin which before replaces.
	undoes bool
}

// PrepareRollback does all that takes long. Nobody else may write generations until the rollback is committed.
func (p Place) PrepareRollback(ctx context.Context, target protocol.RollbackTarget) (*Rollback, error) {
	newest, err := p.NewestSummary(ctx)
	if err != nil && !errors.Is(err, ErrDamaged) {
		return nil, err
	}
	r := &Rollback{}
	if len(target.Unverified) > 0 {
		err = r.copyUnverified(ctx, p, newest.Generation, target.Unverified)
	} else {
		_, _, err = p.Use(ctx, target.Choice, func(from Place, g *Generation) error {
			r.target = fmt.Sprint("generation ", g.OriginalNumber())
			if from.Path != p.Path {
				r.target += " of " + from.Path
			}
			r.undoes = from.key("") == p.pin(BeforeRollback).key("")
			return r.copyGeneration(ctx, p, newest.Generation, from, g)
		})
	}
	if err != nil || r.exists {
		return r, err
	}
	if err := p.keepEarlierHead(ctx); err != nil {
		return nil, err
	}
	_, _, err = p.Newest(ctx, func(g *Generation) (err error) {
		r.before, err = p.preparePin(ctx, BeforeRollback, p, g, true)
		return err
	})
	// A rollback to a pin is the way out if every generation is damaged.
	if errors.Is(err, ErrNone) || errors.Is(err, errAllDamaged) {
		r.before = nil
		err = nil
	}
	return r, err
}

// keepEarlierHead gives what the last rollback has left behind a pin of its own, since this one replaces BeforeRollback.
func (p Place) keepEarlierHead(ctx context.Context) error {
	from := p.pin(BeforeRollback)
	_, _, err := from.Newest(ctx, func(g *Generation) error {
		version, err := p.preparePin(ctx, fmt.Sprint(BeforeRollback, "-", g.Pinned), from, g, true)
		if err != nil {
			return err
		}
		return version.commit(ctx)
	})
	if errors.Is(err, ErrNone) || errors.Is(err, errAllDamaged) {
		return nil
	}
	return err
}

// copySuffix ends the SnapshotID of each rollback to one snapshot.
func copySuffix(snapshotID string) string { return "-to-" + checksum([]byte(snapshotID))[:16] }

// follow gives the rollback its header.
func (r *Rollback) follow(newest, saved *Generation, snapshotID string) {
	g := saved.savedAs(newest.Number + 1)
	g.Parent = newest.Number
	g.SnapshotID = fmt.Sprint("rollback-", g.Number, copySuffix(snapshotID))
	g.RolledBack = true
	g.CopyOf = r.target
	g.LastPeriodic = newest.LastPeriodic
	// The place stays its job's, which so does not resume from another's work.
	if newest.Job != "" {
		g.Namespace, g.Job = newest.Namespace, newest.Job
		g.Run = newest.Run
		g.Inherited = newest.Inherited
	}
	r.Generation = g
}

func (r *Rollback) copyGeneration(ctx context.Context, p Place, newest *Generation, from Place, g *Generation) (err error) {
	// A rollback that is repeated must not pin its own result.
	if newest.SnapshotID == g.SnapshotID || strings.HasSuffix(newest.SnapshotID, copySuffix(g.SnapshotID)) {
		r.Generation, err = p.Generation(ctx, newest.Number)
		if err == nil {
			err = p.checkWhole(ctx, r.Generation.objects())
		}
		r.exists = err == nil
		if !errors.Is(err, ErrDamaged) {
			return err
		}
	}
	r.follow(newest, g, g.SnapshotID)
	if from.objectKey("") == p.objectKey("") {
		r.Generation.Entries = g.Entries
		r.original = &original{from, g.Number}
		return p.checkWhole(ctx, g.objects())
	}
	r.Generation.Entries, err = p.copyOf(ctx, from, g.Entries, r.Generation.Number)
	return err
}

// copyUnverified lays members' unverified files over the newest generation, as their disks had them.
func (r *Rollback) copyUnverified(ctx context.Context, p Place, newest *Generation, names []string) error {
	r.target = "the unverified files " + strings.Join(names, " and ")
	base, err := p.Generation(ctx, newest.Number)
	if err != nil {
		return fmt.Errorf("generation %d, which unverified files add to: %w", newest.Number, err)
	}
	if strings.HasSuffix(newest.SnapshotID, copySuffix(r.target)) {
		r.Generation = base
		r.exists = true
		return nil
	}
	var changes []Changes
	var saved *Generation
	for _, name := range names {
		from, err := p.FindUnverified(ctx, name)
		if err != nil {
			return err
		}
		saved, _, err = from.Newest(ctx, func(g *Generation) error {
			written, err := p.copyOf(ctx, from, g.Entries, newest.Number+1)
			if err == nil {
				changes = append(changes, Changes{Rank: Nobody, Written: written})
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	r.follow(newest, saved, r.target)
	r.Generation.Members = max(base.Members, len(names))
	r.Generation.Entries = base.After(changes, func(int) bool { return true })
	return nil
}

// Commit makes the generation exist, and pins the one before.
func (r *Rollback) Commit(ctx context.Context, p Place) error {
	if r.exists {
		return nil
	}
	// Whichever write an interruption comes before, no generation is lost that the user may still want.
	if r.before != nil && !r.undoes {
		if err := r.before.commit(ctx); err != nil {
			return err
		}
	}
	if err := p.commitReferring(ctx, r.Generation, r.original); err != nil || r.before == nil || !r.undoes {
		return err
	}
	return r.before.commit(ctx)
}

// String tells people what has been done.
func (r *Rollback) String() string {
	switch {
	case r.exists:
		return fmt.Sprintf("the newest generation, %d, already has %s", r.Generation.Number, r.target)
	case r.before == nil:
		return fmt.Sprintf("the newest generation is now %d, a copy of %s", r.Generation.Number, r.target)
	}
	return fmt.Sprintf("the newest generation is now %d, a copy of %s, and generation %d is pinned as %s", r.Generation.Number, r.target, r.before.Pinned, BeforeRollback)
}
