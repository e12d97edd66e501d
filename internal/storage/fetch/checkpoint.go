package fetch

import (
	"context"
	"fmt"
	"io"
	"os"

	"jobwire.io/jobwire/internal/job/location"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// fromCheckpoint delivers the newest whole generation, as a new member would get it.
func fromCheckpoint(ctx context.Context, place checkpoint.Place, in location.Input, known string, to *os.Root) (got Fetched, err error) {
	if in.SHA256 != "" || in.Unpack || in.Succeeded {
		return got, fmt.Errorf("%s is a checkpoint, and sha256, unpack and succeeded are not for those; remove them", in.Store)
	}
	_, got.Warnings, err = place.Newest(ctx, func(g *checkpoint.Generation) error {
		if got.Version = g.Take; Unchanged(known, got.Version) {
			return nil
		}
		view := g.View(checkpoint.Nobody, false)
		// The program's user may be known only to its image.
		for i, e := range view {
			if view[i].Mode |= 0o444; e.Kind == checkpoint.Folder {
				view[i].Mode |= 0o755
			}
		}
		return place.Download(ctx, to, view, io.Discard)
	})
	return got, err
}
