package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
)

// Place is where a checkpoint's URL points.
type Place struct {
	store.Retrying
	Path string
}

const generations, data = "generations/", "data/"

// key keeps all of a checkpoint in one folder, which readers of results pass over.
func (p Place) key(name string) string {
	return strings.TrimPrefix(p.Path+"/", "/") + protocol.CheckpointFolder + "/" + name
}

func (p Place) manifestKey(number int) string {
	return p.key(fmt.Sprintf("%s%08d.json", generations, number))
}

// Numbers returns those of the generations that exist, newest first.
func (p Place) Numbers(ctx context.Context) (numbers []int, err error) {
	objects, err := p.List(ctx, p.key(generations))
	for _, o := range objects {
		if number, err := strconv.Atoi(strings.TrimSuffix(path.Base(o.Key), ".json")); err == nil && number > 0 && o.Key == p.manifestKey(number) {
			numbers = append(numbers, number)
		}
	}
	slices.SortFunc(numbers, func(a, b int) int { return b - a })
	return numbers, err
}

// Generation reads a manifest. Generation 0 is the empty folder that every job begins with.
func (p Place) Generation(ctx context.Context, number int) (g *Generation, err error) {
	if number == 0 {
		return &Generation{}, nil
	}
	text, _, err := p.GetBytes(ctx, p.manifestKey(number))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: its manifest has gone", ErrDamaged)
	} else if err == nil {
		g, err = decode(text)
	}
	if err == nil && g.Number != number {
		err = fmt.Errorf("%w: its manifest is that of generation %d", ErrDamaged, g.Number)
	}
	return g, err
}

// Commit makes a generation exist. It fails with store.ErrChanged if one has its number.
func (p Place) Commit(ctx context.Context, g *Generation) error {
	return p.PutBytes(ctx, p.manifestKey(g.Number), g.encode(), store.IfNotExists)
}

// Lost returns the objects that a generation needs, and that have gone from the store or been cut short.
func (p Place) Lost(ctx context.Context, g *Generation) (map[string]bool, error) {
	objects, err := p.List(ctx, p.key(data))
	sizes, lost := map[string]int64{}, map[string]bool{}
	for _, o := range objects {
		sizes[path.Base(o.Key)] = o.Size
	}
	for _, e := range g.Entries {
		for _, piece := range e.Pieces {
			if sizes[piece.Object] < piece.Offset+piece.Size {
				lost[piece.Object] = true
			}
		}
	}
	return lost, err
}

// Prune keeps a generation and its ancestors, up to keep in all. It leaves alone whatever is later than that one,
// so that a leader who has been replaced can do no harm. Manifests go first, so that none outlasts its objects.
func (p Place) Prune(ctx context.Context, newest *Generation, keep int) error {
	kept, needed := map[int]bool{}, map[string]bool{}
	for g, err := newest, error(nil); g != nil && g.Number > 0 && !kept[g.Number]; {
		kept[g.Number] = true
		for _, e := range g.Entries {
			for _, piece := range e.Pieces {
				needed[piece.Object] = true
			}
		}
		if len(kept) == keep {
			break
		}
		if g, err = p.Generation(ctx, g.Parent); errors.Is(err, ErrDamaged) {
			break
		} else if err != nil {
			return err
		}
	}
	numbers, err := p.Numbers(ctx)
	for _, number := range slices.Backward(numbers) {
		if err == nil && number < newest.Number && !kept[number] {
			err = p.Delete(ctx, p.manifestKey(number), store.Unconditional)
		}
	}
	if err != nil {
		return err
	}
	objects, err := p.List(ctx, p.key(data))
	if err != nil {
		return err
	}
	return store.Each(ctx, objects, func(ctx context.Context, i int) error {
		name := strings.TrimPrefix(objects[i].Key, p.key(data))
		digits, _, _ := strings.Cut(name, "-")
		if number, _ := strconv.Atoi(digits); needed[name] || !objectName.MatchString(name) || number > newest.Number {
			return nil
		}
		return p.Delete(ctx, objects[i].Key, store.Unconditional)
	})
}
