package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

func (d *downloader) getCommand() *cobra.Command {
	var choice location.Choice
	var rank int
	var unverified string
	cmd := &cobra.Command{
		Use: "get JOB|URL [DIR]", Short: "Download a generation and verify it", Args: cobra.RangeArgs(1, 2),
		Long: `Download the newest whole generation, with your own credentials, and verify it. DIR defaults to "checkpoints".
If each member has a checkpoint of its own, they go to DIR/RANK.`,
		Example: `  jobwire checkpoint get train
  jobwire checkpoint get train ./before --generation 7
  jobwire checkpoint get train ./best --pin best
  jobwire checkpoint get train ./rescued --unverified NAME`,
		RunE: func(cmd *cobra.Command, args []string) error {
			what, err := takeChoice(args[0], &choice)
			if err != nil {
				return err
			}
			d.folder = append(args, "checkpoints")[1]
			return d.eachCheckpoint(cmd, what, func(ctx context.Context, s source, place checkpoint.Place) error {
				if unverified != "" {
					return d.getUnverified(ctx, s, place, unverified, rank)
				}
				return d.getGeneration(ctx, s, place, choice, rank)
			})
		},
	}
	addChoiceFlags(cmd, &choice, "to get, in place of the newest")
	cmd.Flags().IntVar(&rank, "rank", checkpoint.Nobody, "where members wrote one path differently, take this one's, in place of the lowest rank's")
	cmd.Flags().StringVar(&unverified, "unverified", "", "get the unverified files that \"checkpoint list\" shows under this name")
	cmd.MarkFlagsMutuallyExclusive("generation", "pin", "unverified")
	return cmd
}

func (d *downloader) getGeneration(ctx context.Context, s source, place checkpoint.Place, choice location.Choice, rank int) error {
	g, files, err := d.downloadGeneration(ctx, s, place, choice, rank)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(d.out, "%s: generation %d, %d verified, in %s\n", s.from, g.OriginalNumber(), files, filepath.Join(d.folder, s.folder))
	return err
}

func (d *downloader) getUnverified(ctx context.Context, s source, place checkpoint.Place, name string, rank int) error {
	place, err := place.FindUnverified(ctx, name)
	if err != nil {
		return err
	}
	_, files, err := d.downloadGeneration(ctx, s, place, location.Choice{}, rank)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(d.out, "%s: %d files of %s, which may be half of a save, in %s\n", s.from, files, name, filepath.Join(d.folder, s.folder))
	return err
}

func (d *downloader) downloadGeneration(ctx context.Context, s source, place checkpoint.Place, choice location.Choice, rank int) (g *checkpoint.Generation, files int, err error) {
	g, passedOver, err := place.Use(ctx, choice, func(at checkpoint.Place, g *checkpoint.Generation) error {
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
		ctx, stop := showProgress(ctx, d.progress)
		defer stop()
		return at.Download(ctx, root, view)
	})
	d.warn(passedOver...)
	return g, files, err
}
