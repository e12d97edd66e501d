package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"jobwire.io/jobwire/internal/cli/runstore"
	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

// listedRun is one entry in the output of "jobwire runs -o json".
type listedRun struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Run       string    `json:"run"`
	Started   time.Time `json:"started"`
	State     string    `json:"state"`
	Goodput   float64   `json:"goodput"`
	Bytes     int64     `json:"bytes"`
	protocol.Origin
	// These are URLs, which the other commands take.
	Record     string `json:"record"`
	Checkpoint string `json:"checkpoint"`
	Outputs    string `json:"outputs"`
}

func runsCommand(cluster cluster) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "runs [NAME]", Short: "List the past and live runs in a store, newest first", Args: cobra.MaximumNArgs(1),
		Long: "List the runs that jobwire run has made with a store, as they were last recorded. It needs your own credentials, and no cluster.",
		Example: `  jobwire runs
  jobwire runs train --store s3://models -o json`,
	}
	format := addFormat(cmd, "", "json")
	from := addStoreFlags(cmd)
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "list those of every namespace")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var scope runstore.Scope
		var runs []*runstore.Run
		if !all {
			if scope, err = scopeOf(cluster, args); err != nil {
				return err
			}
		}
		stop := showWaiting(cmd.ErrOrStderr(), "Reading the store")
		err = from.use(cmd.Context(), func(s runstore.Store) (err error) {
			runs, err = s.Runs(cmd.Context(), scope)
			return err
		})
		stop()
		if err != nil {
			return err
		}
		runs = slices.DeleteFunc(runs, func(r *runstore.Run) bool {
			return r.IsRemoved || (len(args) > 0 && r.Name != job.ID(args[0], args[0]))
		})
		listed := []listedRun{}
		for _, r := range runs {
			listed = append(listed, listedRun{
				Namespace: r.Namespace, Name: r.Name, Run: r.ID, Started: protocol.RunStart(r.ID), State: r.State, Goodput: r.History.Goodput, Bytes: r.Bytes(), Origin: r.Origin,
				Record: from.urlOf(runstore.Records, r.Namespace, r.String()), Checkpoint: from.urlOf(runstore.Checkpoints, r.Namespace, r.String()), Outputs: from.urlOf(runstore.Outputs, r.Namespace, r.String()),
			})
		}
		text := runsTable(runs, all)
		if len(runs) == 0 {
			text = fmt.Sprintf("No runs found in %s. -A looks in every namespace.\n", from.urlOf(runstore.Records, scope.Namespace, scope.Name))
		}
		return printAs(cmd.OutOrStdout(), format, map[string][]listedRun{"runs": listed}, text)
	}
	return cmd
}

// scopeOf takes a name, or none.
func scopeOf(cluster cluster, args []string) (scope runstore.Scope, err error) {
	scope.Namespace, err = cluster.namespace()
	if err == nil && len(validation.IsDNS1123Label(scope.Namespace)) > 0 {
		err = fmt.Errorf("%q is no namespace's name", scope.Namespace)
	}
	if len(args) > 0 {
		scope.Name = job.ID(args[0], args[0])
	}
	return scope, err
}

func runsTable(runs []*runstore.Run, withNamespaces bool) string {
	const commitDigits, commandBytes = 7, 200
	rows := [][]string{{"NAMESPACE", "RUN", "STARTED", "BY", "STATE", "GOODPUT", "COMMIT", "BYTES", "COMMAND"}}
	for _, r := range runs {
		commit := protocol.Shorten(r.Origin.Commit, commitDigits)
		if r.Origin.Changed {
			commit += "+"
		}
		goodput := ""
		if r.History.Total > 0 {
			goodput = fmt.Sprintf("%.0f%%", 100*r.History.Goodput)
		}
		command := r.Command()
		if len(command) > commandBytes {
			command = protocol.Shorten(command, commandBytes) + "…"
		}
		started := protocol.RunStart(r.ID).Local().Format("2006-01-02 15:04")
		rows = append(rows, []string{r.Namespace, r.String(), started, r.Origin.User, r.State, goodput, commit, protocol.Bytes(r.Bytes()), command})
	}
	for i := range rows {
		if !withNamespaces {
			rows[i] = rows[i][1:]
		}
	}
	return status.Table(rows)
}
