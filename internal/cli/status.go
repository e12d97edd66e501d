package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/cli/status"
)

const watchEvery = 2 * time.Second

func statusCommand(cluster cluster) *cobra.Command {
	var all, watch bool
	cmd := &cobra.Command{
		Use:   "status [JOB|URL]",
		Short: "Show jobs, or one job's members, what each waits for, and where the outputs went",
		Example: `  jobwire status -A
  jobwire status train -w
  jobwire status train -o json
  jobwire status s3://models/records/ml/train`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeJobs(cluster),
	}
	format := addFormat(cmd, "", "wide", "json", "yaml")
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "look in every namespace")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "print again whenever something changes")
	reader := addRecordReader(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		name := cmp.Or(args...)
		var api status.Cluster
		var namespace string
		if !isURL(name) {
			api, namespace, err = cluster.connect()
		}
		if err != nil {
			return err
		}
		if all {
			namespace = ""
		}
		look := func(ctx context.Context) ([]status.Job, error) {
			if !isURL(name) {
				return status.List(ctx, api, namespace, name)
			}
			runs, err := reader.runsAt(ctx, name)
			if err != nil {
				return nil, err
			}
			j, err := reader.statusOf(ctx, runs[0])
			return []status.Job{j}, err
		}
		out := cmd.OutOrStdout()
		shown := ""
		style := status.Style{Wide: format.value == "wide", Namespaces: all, Colour: usesColour(out)}
		for {
			jobs, err := look(cmd.Context())
			if cmd.Context().Err() != nil {
				return nil //nolint:nilerr // Ctrl-C is how a watch ends
			} else if err != nil {
				return withRecordAdvice(err)
			}
			if state, _ := json.Marshal(jobs); string(state) != shown {
				// That a program goes on printing is no change.
				if !isURL(name) && len(jobs) == 1 {
					api.AddLastOutputs(cmd.Context(), &jobs[0])
				}
				style.Now = time.Now()
				if err := printStatus(out, jobs, format.value, style, name != "", shown != ""); err != nil {
					return err
				}
				shown = string(state)
			}
			if !watch {
				return nil
			}
			select {
			case <-cmd.Context().Done():
			case <-time.After(watchEvery):
			}
		}
	}
	return cmd
}

func printStatus(out io.Writer, jobs []status.Job, format string, style status.Style, named, again bool) (err error) {
	document := struct {
		Jobs []status.Job `json:"jobs"`
	}{jobs}
	var text []byte
	separator := "\n"
	switch {
	case format == "json":
		text, err = json.MarshalIndent(document, "", "  ")
		text = append(text, '\n')
		separator = ""
	case format == "yaml":
		text, err = yaml.Marshal(document)
		separator = "---\n"
	case len(jobs) == 0:
		text = []byte("No jobs found.\n")
	case !named:
		text = []byte(style.Overview(jobs))
	}
	for _, j := range jobs {
		isTable := format == "" || style.Wide
		wantsDetails := named || style.Wide || len(jobs) == 1
		if isTable && wantsDetails {
			if len(text) > 0 {
				text = append(text, '\n')
			}
			text = append(text, style.Details(j)...)
		}
	}
	if !again {
		separator = ""
	}
	if err == nil {
		_, err = fmt.Fprint(out, separator, string(text))
	}
	return err
}

func completeJobs(cluster cluster) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveFilterDirs
		}
		var names []string
		if api, namespace, err := cluster.connect(); err == nil {
			jobs, _ := status.List(cmd.Context(), api, namespace, "") // completion has nowhere to report
			for _, j := range jobs {
				names = append(names, j.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
