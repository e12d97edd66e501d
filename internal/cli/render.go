package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/cli/render"
)

func renderCommand(cluster cluster) *cobra.Command {
	var in render.Input
	cmd := &cobra.Command{
		Use:   "render -f FILE",
		Short: "Show each labelled workload's first pod as it would be admitted, and its job's objects",
		Long: `Show each labelled workload's first pod as it would be admitted, and its job's objects.
It needs no cluster, takes profiles from its input, and exits with 1 if anything would be refused.`,
		Example: `  jobwire render -f job.yaml
  jobwire render -f profiles/ -f job.yaml -o patch
  helm template ./chart | jobwire render -f -`,
	}
	format := addFormat(cmd, "yaml", render.Formats...)
	f := cmd.Flags()
	f.StringSliceVarP(&in.Paths, "filename", "f", nil, `a file or folder of YAML or JSON, or "-" for standard input`)
	f.BoolVarP(&in.Recursive, "recursive", "R", false, "read subfolders too")
	f.StringVar(&in.Home, "jobwire-namespace", "jobwire-system", "the namespace of cluster/ profiles")
	f.StringVar(&in.Options.ClusterDomain, "cluster-domain", "cluster.local", "the cluster's DNS domain")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in.Paths = append(in.Paths, args...)
		if len(in.Paths) == 0 {
			return errors.New(`name a file or folder with -f, or "-f -" for standard input`)
		}
		in.Stdin = cmd.InOrStdin()
		in.Namespace = cmp.Or(*cluster.Namespace, "default")
		result, err := render.Render(in)
		for _, warning := range result.Warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", warning)
		}
		if err != nil {
			return err
		}
		return result.Write(cmd.OutOrStdout(), format.value)
	}
	return cmd
}
