package cli

import "github.com/spf13/cobra"

func outputCommand(cluster cluster) *cobra.Command {
	d := downloader{cluster: cluster}
	get := &cobra.Command{
		Use:   "get JOB|URL [DIR]",
		Short: "Download outputs and verify them",
		Long: `Download outputs, with your own credentials, and verify each file against its manifest.
A job's go to DIR/MEMBER/CONTAINER, and a URL's keep the layout below it. DIR defaults to "outputs".
Only the job's newest run is taken. With #succeeded after the job or URL, one that failed or lacks members is refused.`,
		Example: `  jobwire output get train
  jobwire output get s3://models/train/worker-0/main ./model
  jobwire output get secret://creds-v2`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeJobs(cluster),
		RunE: func(cmd *cobra.Command, args []string) error {
			d.out, d.progress = cmd.OutOrStdout(), cmd.ErrOrStderr()
			d.folder = append(args, "outputs")[1]
			return d.get(cmd.Context(), args[0])
		},
	}
	get.Flags().StringVar(&d.volume, "volume", "", "for pvc://, the folder where this machine has the volume")
	cmd := &cobra.Command{Use: "output", Short: "Work with saved outputs"}
	cmd.AddCommand(get)
	return cmd
}
