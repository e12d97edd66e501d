package inputs

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// fromCheckpoint delivers the generation that is chosen, or the newest whole one, as a new member would get it.
func fromCheckpoint(ctx context.Context, place checkpoint.Place, in location.Input, known string, to *os.Root) (got Fetched, err error) {
	if in.SHA256 != "" || in.Unpack || in.Succeeded {
		return got, fmt.Errorf("%s is a checkpoint, and sha256, unpack and succeeded are not for those; remove them", in.Store)
	}
	if place, err = place.WithSaves(ctx); err != nil {
		return got, err
	}
	_, got.Warnings, err = place.Use(ctx, in.Choice, func(at checkpoint.Place, g *checkpoint.Generation) error {
		got.Version = g.SnapshotID
		if Unchanged(known, got.Version) {
			return nil
		}
		view := g.View(checkpoint.Nobody, false)
		if in.Chooses() {
			view = wantedOf(view, in)
			if len(view) == 0 {
				return errNoneWanted
			}
		}
		// The program's user may be known only to its image.
		for i, e := range view {
			view[i].Mode |= 0o444
			if e.Kind == checkpoint.Folder {
				view[i].Mode |= 0o755
			}
		}
		return at.Download(ctx, to, view)
	})
	return got, err
}

// wantedOf keeps the folders that wanted files are in.
func wantedOf(view []checkpoint.Entry, in location.Input) []checkpoint.Entry {
	kept := map[string]bool{}
	for _, e := range view {
		for name := e.Path; name != "." && !kept[name] && in.Wants(e.Path, e.Kind == checkpoint.Folder); name = path.Dir(name) {
			kept[name] = true
		}
	}
	return slices.DeleteFunc(view, func(e checkpoint.Entry) bool { return !kept[e.Path] })
}
