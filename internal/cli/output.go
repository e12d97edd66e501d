package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/location"
)

func outputCommand(cluster cluster) *cobra.Command {
	d := downloader{cluster: cluster}
	get := &cobra.Command{
		Use:   "get JOB|URL [DIR]",
		Short: "Download outputs and verify them",
		Long: `Download outputs, with your own credentials, and verify each file against its manifest.
A job's go to DIR/MEMBER/CONTAINER, and a URL's keep the layout below it. DIR defaults to "outputs".`,
		Example: `  jobwire output get train
  jobwire output get s3://models/train/worker-0/main ./model
  jobwire output get secret://creds-v2`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeJobs(cluster),
		RunE: func(cmd *cobra.Command, args []string) error {
			d.out, d.progress = cmd.OutOrStdout(), cmd.ErrOrStderr()
			folder := append(args, "outputs")[1]
			if strings.Contains(args[0], "://") {
				from, err := location.Parse(args[0])
				if err != nil {
					return fmt.Errorf("%s: %w", location.Redact(args[0]), err)
				}
				return d.download(cmd.Context(), from, folder)
			}
			sources, err := d.outputsOf(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			var failures []error
			for _, s := range sources {
				failures = append(failures, d.download(cmd.Context(), s.from, filepath.Join(folder, s.folder)))
			}
			return errors.Join(failures...)
		},
	}
	get.Flags().StringVar(&d.volume, "volume", "", "for pvc://, the folder where this machine has the volume")
	cmd := &cobra.Command{Use: "output", Short: "Work with saved outputs"}
	cmd.AddCommand(get)
	return cmd
}
