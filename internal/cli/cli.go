// Package cli is the jobwire command.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/version"
)

// New returns the root command. program is the name that it was started under.
func New(program string) *cobra.Command {
	root := &cobra.Command{
		Use: "jobwire", Short: "Run jobs, see how they are doing, and get what they saved",
		Version: version.Number, SilenceUsage: true, SilenceErrors: true,
	}
	if strings.Contains(program, "kubectl-jobwire") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl jobwire"}
	}
	cluster := cluster{genericclioptions.NewConfigFlags(false)}
	cluster.AddFlags(root.PersistentFlags())
	// All of kubectl's flags work. The help shows those that people look for.
	root.PersistentFlags().VisitAll(func(f *pflag.Flag) {
		f.Hidden = !slices.Contains([]string{"namespace", "context", "kubeconfig"}, f.Name)
	})

	root.AddCommand(renderCommand(cluster), statusCommand(cluster), logsCommand(cluster), stacksCommand(cluster), historyCommand(cluster), waitCommand(cluster))
	root.AddCommand(runCommand(cluster), runsCommand(cluster), cancelCommand(cluster), removeCommand(cluster))
	root.AddCommand(execCommand(cluster), restartCommand(cluster), outputCommand(cluster), checkpointCommand(cluster))
	root.AddCommand(versionCommand(cluster))
	return root
}

// group returns a command that only has others below it. Left to itself, cobra would answer an unknown one with the help, and succeed.
func group(name, short string) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var names []string
		for _, known := range cmd.Commands() {
			names = append(names, known.Name())
		}
		return fmt.Errorf("%q has no command %q; %s", cmd.CommandPath(), args[0], job.Suggest(args[0], names))
	}}
}

type cluster struct{ *genericclioptions.ConfigFlags }

func (c cluster) connect() (api status.Cluster, namespace string, err error) {
	config, err := c.ToRESTConfig()
	if err != nil {
		return api, "", err
	}
	namespace, _, err = c.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return api, "", err
	}
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return api, "", err
	}
	api.OpenLog = func(ctx context.Context, pod *corev1.Pod, options *corev1.PodLogOptions) (io.ReadCloser, error) {
		return core.Pods(pod.Namespace).GetLogs(pod.Name, options).Stream(ctx)
	}
	api.Client, err = client.NewWithWatch(config, client.Options{})
	return api, namespace, err
}

// namespace needs no cluster.
func (c cluster) namespace() (string, error) {
	namespace, _, err := c.ToRawKubeConfigLoader().Namespace()
	if clientcmd.IsEmptyConfig(err) {
		return corev1.NamespaceDefault, nil
	}
	return namespace, err
}

// podsOf fails, with advice, if a job has no pods.
func (c cluster) podsOf(ctx context.Context, name, advice string) ([]corev1.Pod, error) {
	api, namespace, err := c.connect()
	if err != nil {
		return nil, err
	}
	pods, err := podsIn(ctx, api, namespace, name)
	if err == nil && len(pods) == 0 {
		err = fmt.Errorf("the namespace %q has no pods of a job %q%s", namespace, name, advice)
	}
	return pods, err
}

func podsIn(ctx context.Context, api client.Reader, namespace, name string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := api.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels{job.IDLabel: job.ID(name, name)})
	return pods.Items, err
}

// format is the value of -o.
type format struct {
	value   string
	choices []string
}

func addFormat(cmd *cobra.Command, usual string, choices ...string) *format {
	f := &format{usual, choices}
	cmd.Flags().VarP(f, "output", "o", "the format: "+strings.Join(choices, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *format) String() string { return f.value }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	f.value = strings.ToLower(value)
	if !slices.Contains(f.choices, f.value) {
		return errors.New(job.Suggest(value, f.choices))
	}
	return nil
}

// printAs prints a value as JSON if the format asks for that, and else its text.
func printAs[T any](out io.Writer, f *format, value T, text string) error {
	if f.value != "json" {
		_, err := io.WriteString(out, text)
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func usesColour(w io.Writer) bool {
	return isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
