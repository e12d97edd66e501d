package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/protocol"
)

func restartCommand(cluster cluster) *cobra.Command {
	return &cobra.Command{
		Use: "restart JOB", Short: "Stop a job's programs, and start them again in the same pods", Args: cobra.ExactArgs(1), ValidArgsFunction: completeJobs(cluster),
		Long: `End the attempt as an interruption does: all programs get SIGTERM, and the pods' grace period for a last checkpoint.
It uses no restart. The job needs jobwire.io/max-restarts, and you need the right to pods/exec.`,
		Example: "  jobwire restart train",
		RunE: func(cmd *cobra.Command, args []string) error {
			pods, err := cluster.podsOf(cmd.Context(), args[0], "; jobwire status lists the jobs")
			if err != nil {
				return err
			}
			pod, container, err := findCoordinator(pods, "can be restarted in place")
			if err != nil {
				return err
			}
			out, err := cluster.askWrapper(cmd.Context(), pod, container, protocol.Restart)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Job %s: %s\n", args[0], status.Plain(strings.TrimSpace(string(out))))
			return err
		},
	}
}
