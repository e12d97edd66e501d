package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"jobwire.io/jobwire/internal/storage/checkpoint"
)

func (d *downloader) getGeneration(ctx context.Context, s source, place checkpoint.Place, number, rank int) error {
	g, files, err := d.downloadGeneration(ctx, s, place, number, rank)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(d.out, "%s: generation %d, %d verified, in %s\n", s.from, g.Number, files, filepath.Join(d.folder, s.folder))
	return err
}

func (d *downloader) getUnverified(ctx context.Context, s source, place checkpoint.Place, name string, rank int) error {
	names, err := place.UnverifiedNames(ctx)
	if err != nil {
		return err
	}
	if !slices.Contains(names, name) {
		return fmt.Errorf("there are no unverified files named %q; there are %q", name, names)
	}
	_, files, err := d.downloadGeneration(ctx, s, place.Unverified(name), 0, rank)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(d.out, "%s: %d files of %s, which may be half of a save, in %s\n", s.from, files, name, filepath.Join(d.folder, s.folder))
	return err
}

// downloadGeneration takes the newest whole generation if number is 0.
func (d *downloader) downloadGeneration(ctx context.Context, s source, place checkpoint.Place, number, rank int) (g *checkpoint.Generation, files int, err error) {
	download := func(g *checkpoint.Generation) error {
		if present, _ := os.ReadDir(filepath.Join(d.folder, s.folder)); len(present) > 0 && files == 0 {
			d.warn(filepath.Join(d.folder, s.folder) + " is not empty; what this generation does not replace stays there, and is no part of it")
		}
		root, err := d.openFolder(s.folder)
		if err != nil {
			return err
		}
		defer root.Close()
		view := g.View(rank, false)
		files, _ = checkpoint.Size(view)
		if len(view) < len(g.Entries) && rank == checkpoint.Nobody {
			if all, _ := checkpoint.Size(g.Entries); all > files {
				d.warn("members wrote some paths each for itself, and these are the lowest rank's; choose another's with --rank")
			}
		}
		ctx, stop := d.showProgress(ctx)
		defer stop()
		return place.Download(ctx, root, view)
	}
	numbers, err := place.Numbers(ctx)
	var passedOver []string
	switch {
	case err != nil:
	case number == 0:
		g, passedOver, err = place.Newest(ctx, download)
	case !slices.Contains(numbers, number):
		err = fmt.Errorf("there is no generation %d; there are %v", number, numbers)
	default:
		g, err = place.Generation(ctx, number)
		if err == nil {
			err = download(g)
		}
	}
	d.warn(passedOver...)
	return g, files, err
}
