package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

func (d *downloader) pinCommand() *cobra.Command {
	var choice location.Choice
	cmd := &cobra.Command{
		Use: "pin JOB|URL NAME", Short: "Keep a generation under a name, until it is unpinned", Args: cobra.ExactArgs(2),
		Long: `Keep a generation, by default the newest, under a name. The store copies it, at the request of your own credentials.
If that is interrupted, repeat the command.`,
		Example: `  jobwire checkpoint pin train best
  jobwire checkpoint pin train warm --generation 7
  jobwire checkpoint pin train diverged --pin before-rollback`,
		RunE: func(cmd *cobra.Command, args []string) error {
			what, err := takeChoice(args[0], &choice)
			if err != nil {
				return err
			}
			return d.eachCheckpoint(cmd, what, func(ctx context.Context, s source, place checkpoint.Place) error {
				ctx, stop := showProgress(ctx, d.progress)
				g, passedOver, err := place.Pin(ctx, args[1], choice)
				stop()
				d.warn(passedOver...)
				if err == nil {
					_, err = fmt.Fprintf(d.out, "%s: generation %d is pinned as %s\n", s.from, g.OriginalNumber(), args[1])
				}
				return err
			})
		},
	}
	addChoiceFlags(cmd, &choice, "to keep, in place of the newest")
	return cmd
}

func (d *downloader) unpinCommand() *cobra.Command {
	return &cobra.Command{
		Use: "unpin JOB|URL NAME", Short: "Delete a pin", Args: cobra.ExactArgs(2), Example: "  jobwire checkpoint unpin train best",
		RunE: func(cmd *cobra.Command, args []string) error {
			return d.eachCheckpoint(cmd, args[0], func(ctx context.Context, s source, place checkpoint.Place) error {
				err := place.Unpin(ctx, args[1])
				if err == nil {
					_, err = fmt.Fprintf(d.out, "%s: the pin %s has been deleted\n", s.from, args[1])
				}
				return err
			})
		},
	}
}
