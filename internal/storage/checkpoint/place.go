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
	// within is the folder below the checkpoint's own, with a slash at its end, if this place holds unverified files.
	within string
}

// The folders of a checkpoint. Release 4af02a2 restores the highest number in generations/, and prunes data/ to match.
// So whatever it must neither restore nor prune is in other folders.
const (
	generations = "generations/"
	data        = "data/"
	unverified  = "unverified/"
)

// Unverified returns the place of files that no generation holds. It has the layout of a checkpoint, under a name of its own.
func (p Place) Unverified(name string) Place {
	p.within = unverified + name + "/"
	return p
}

// UnverifiedNames returns the names under which such files have been uploaded, in order.
func (p Place) UnverifiedNames(ctx context.Context) (names []string, err error) {
	objects, err := p.List(ctx, p.key(unverified))
	for _, o := range objects {
		if name, rest, _ := strings.Cut(strings.TrimPrefix(o.Key, p.key(unverified)), "/"); strings.HasPrefix(rest, generations) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// key keeps all of a checkpoint in one folder, which readers of results pass over.
func (p Place) key(name string) string {
	return strings.TrimPrefix(p.Path+"/", "/") + protocol.CheckpointFolder + "/" + p.within + name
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
	sizes := map[string]int64{}
	lost := map[string]bool{}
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
