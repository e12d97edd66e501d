package checkpoint

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/store"
)

// maxPrunedAtOnce bounds the names that are held between a listing and their deletion.
const maxPrunedAtOnce = 32 * store.BatchSize

// Prune keeps a generation and its ancestors, up to Keep saves in all, and with Every those that are Periodic. It removes the other earlier ones.
// It leaves alone whatever is later than that generation, so that a committer which has been replaced can do no harm.
// Manifests go first, so that none outlasts its objects. Those that a pin or a later rollback refers to stay.
func (p Place) Prune(ctx context.Context, newest *Generation, retention location.Retention) error {
	kept, needed, err := p.retained(ctx, newest, retention.Keep)
	if err != nil {
		return err
	}
	numbers, err := p.Numbers(ctx)
	if err != nil {
		return err
	}
	numbers = slices.DeleteFunc(numbers, func(number int) bool { return number >= newest.Number || kept[number] })
	pruned := 0
	if retention.Every > 0 {
		numbers, pruned, err = p.sparePeriodic(ctx, numbers, needed)
		if err != nil {
			return err
		}
	}
	for _, number := range slices.Backward(numbers) {
		if err := p.Delete(ctx, p.manifestKey(number), store.Unconditional); err != nil {
			return err
		}
	}
	newestNumber := newest.Number
	if p.within == "" {
		if _, err := p.noteReferences(ctx, newestNumber, needed); err != nil {
			return err
		}
	}
	return p.deleteWhere(ctx, data, func(name string) bool {
		number := sentFor(name)
		isInRange := number <= newestNumber && (number > pruned || pruned == 0)
		return needed[name] == 0 && objectName.MatchString(name) && isInRange
	})
}

// sweep deletes the objects that no manifest refers to, but for those of an upload that is under way.
func (p Place) sweep(ctx context.Context) error {
	needed := map[string]int64{}
	newest, err := p.noteReferences(ctx, 0, needed)
	if err != nil {
		return err
	}
	return p.deleteWhere(ctx, data, func(name string) bool {
		return needed[name] == 0 && objectName.MatchString(name) && sentFor(name) <= newest
	})
}

// sentFor returns the number of the generation that an object was sent for.
func sentFor(object string) int {
	digits, _, _ := strings.Cut(object, "-")
	number, _ := strconv.Atoi(digits)
	return number
}

// sparePeriodic takes the Periodic generations out of some, newest first, and notes their objects as needed.
// It stops at the second, up to which earlier prunings have dealt with everything, so its cost does not grow with the job's age.
func (p Place) sparePeriodic(ctx context.Context, numbers []int, needed map[string]int64) (unwanted []int, pruned int, err error) {
	periodic := 0
	for _, number := range numbers {
		objects := map[string]int64{}
		g, _, err := p.scanManifest(ctx, number, func(string) {}, func(e Entry) { noteObjects(objects, e.Pieces) })
		switch {
		case err != nil && !errors.Is(err, ErrDamaged):
			return nil, 0, err
		case err != nil || !g.Periodic:
			unwanted = append(unwanted, number)
			continue
		}
		maps.Copy(needed, objects)
		periodic++
		if periodic == 2 {
			return unwanted, number, nil
		}
	}
	return unwanted, 0, nil
}

// deleteWhere deletes the unwanted objects of a folder, in batches.
func (p Place) deleteWhere(ctx context.Context, folder string, isUnwanted func(name string) bool) error {
	for previous := ""; ; {
		var keys []string
		if err := p.Scan(ctx, p.key(folder), func(o store.Object) {
			if len(keys) < maxPrunedAtOnce && isUnwanted(strings.TrimPrefix(o.Key, p.key(folder))) {
				keys = append(keys, o.Key)
			}
		}); err != nil {
			return err
		}
		if slices.Contains(keys, previous) {
			return errors.New("the store still lists objects that it has deleted")
		}
		if err := p.DeleteAll(ctx, keys); err != nil || len(keys) < maxPrunedAtOnce {
			return err
		}
		previous = keys[0]
	}
}

// retained returns the generations that stay, and the least sizes of the objects that they need.
// An interim one does not count towards keep.
func (p Place) retained(ctx context.Context, newest *Generation, keep int) (kept map[int]bool, needed map[string]int64, err error) {
	kept = map[int]bool{}
	needed = newest.objects()
	saves := 0
	for g := newest; g.Number > 0 && !kept[g.Number]; {
		kept[g.Number] = true
		if !g.IsInterim() {
			saves++
		}
		if saves == keep {
			break
		}
		g, _, err = p.scanManifest(ctx, g.Parent, func(string) {}, func(e Entry) { noteObjects(needed, e.Pieces) })
		if errors.Is(err, ErrDamaged) {
			break
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return kept, needed, nil
}

// Clear removes all that the place of a pin or of unverified files holds.
func (p Place) Clear(ctx context.Context) error {
	for _, folder := range []string{generations, data} {
		if err := p.deleteWhere(ctx, folder, func(string) bool { return true }); err != nil {
			return err
		}
	}
	return nil
}
