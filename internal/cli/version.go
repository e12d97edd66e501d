package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/version"
)

// versionTimeout keeps the command quick where no cluster answers.
const versionTimeout = 5 * time.Second

func versionCommand(cluster cluster) *cobra.Command {
	var home string
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version of this command, and the images of the cluster's manager and agent", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), "jobwire version", version.Number)
			manager, agent, err := cluster.images(cmd.Context(), home)
			if err != nil {
				fmt.Fprintln(cmd.ErrOrStderr(), "the manager's and the agent's are unknown:", err)
				return
			}
			fmt.Fprintf(cmd.OutOrStdout(), "manager %s\nagent %s\n", manager, agent)
		},
	}
	cmd.Flags().StringVar(&home, "jobwire-namespace", "jobwire-system", "the namespace that jobwire is installed in")
	return cmd
}

func (c cluster) images(ctx context.Context, home string) (manager, agent string, err error) {
	if *c.Timeout == "0" {
		c.Timeout = new(versionTimeout.String())
	}
	api, _, err := c.connect()
	if err != nil {
		return "", "", err
	}
	var deployment appsv1.Deployment
	if err := api.Get(ctx, client.ObjectKey{Namespace: home, Name: "jobwire"}, &deployment); err != nil {
		return "", "", err
	}
	main := deployment.Spec.Template.Spec.Containers[0]
	for _, arg := range main.Args {
		if image, found := strings.CutPrefix(arg, "--agent-image="); found {
			agent = image
		}
	}
	return main.Image, agent, nil
}
