package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/cli/advice"
	"jobwire.io/jobwire/internal/cli/folder"
	"jobwire.io/jobwire/internal/cli/runstore"
	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/cli/submit"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/preview"
	"jobwire.io/jobwire/mutate"
)

// runner is one call of "jobwire run".
type runner struct {
	submit.Request
	cluster                    cluster
	store                      storeFlag
	workdir, patchFile, resume string
	include                    []string
	replace, detach, dryRun    bool
	// isNamed says that the name comes from the command line.
	isNamed bool

	cmd       *cobra.Command
	api       status.Cluster
	namespace string
	folder    *folder.Folder
	// codeSecret has the folder, unless that goes to the store under its checksum.
	codeSecret *corev1.Secret
	checksum   string
}

func runCommand(cluster cluster) *cobra.Command {
	r := &runner{cluster: cluster}
	cmd := &cobra.Command{
		Use: "run --image IMAGE [flags] -- COMMAND...", Short: "Run a command in this folder, as a job on the cluster",
		Long: `Send the present folder to the cluster, make an Indexed Job that runs a command in it, show its output, and exit as "jobwire wait" does.
Ctrl-C only detaches. It sends what git would commit, less keys, .env* and virtual environments. With no --store, that may have 1 MiB when compressed.
jobwire.yaml in the folder holds the defaults of these flags.`,
		Example: `  jobwire run --image python:3.13 -- python hello.py
  jobwire run --name tune --image trainer:1 --nodes 2 --gpus 8 --store s3://models --storage-secret store --checkpoint-volume pvc://scratch -- torchrun train.py`,
		RunE: func(cmd *cobra.Command, args []string) error {
			r.cmd = cmd
			r.Command = args
			return r.run(cmd.Context())
		},
	}
	// The command's own flags are not jobwire's, even without the two dashes.
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().AddFlagSet(r.flags())
	return cmd
}

func (r *runner) scope() runstore.Scope {
	return runstore.Scope{Namespace: r.namespace, Name: job.ID(r.Name, r.Name)}
}

// secrets returns those that go with the Job.
func (r *runner) secrets() []*corev1.Secret {
	return slices.DeleteFunc([]*corev1.Secret{r.codeSecret, r.EnvSecret()}, func(s *corev1.Secret) bool { return s == nil })
}

func (r *runner) run(ctx context.Context) error {
	if err := r.prepare(); err != nil {
		return err
	}
	if r.dryRun {
		return r.printObjects(ctx)
	}
	j, err := r.submit(ctx)
	if err != nil {
		return err
	}
	if r.detach {
		_, err := fmt.Fprintf(r.cmd.OutOrStdout(), "Job %s is made. Follow it with: %s\n", r.Name, r.advised("logs", "-f"))
		return err
	}
	return r.follow(ctx, j)
}

// admitted returns the Job, and its first pod as the webhook would wire it. Only the cluster knows the profiles, so they count as empty.
func (r *runner) admitted() (*batchv1.Job, *preview.Admitted, error) {
	j, err := r.Job()
	if err != nil {
		return nil, nil, err
	}
	anyProfile := mutate.Namespace{Profile: func(string) (*mutate.Profile, error) { return &mutate.Profile{}, nil }}
	all, err := preview.Admit(j.DeepCopy(), mutate.Options{}, anyProfile)
	// A profile may bring the volume.
	if err == nil && len(r.Profiles) == 0 {
		err = preview.CheckNew(all)
	}
	if err != nil {
		return nil, nil, errors.New(advice.WithFlags(err.Error()))
	}
	return j, all[0], nil
}

func (r *runner) printObjects(ctx context.Context) (err error) {
	if r.resume != "" {
		if err := r.connect(); err != nil {
			return err
		}
		if err := r.chooseResume(ctx); err != nil {
			return err
		}
	}
	j, pod, err := r.admitted()
	if err != nil {
		return err
	}
	r.warn(pod.Warnings)
	j.Namespace = *r.cluster.Namespace
	out := r.cmd.OutOrStdout()
	if r.codeSecret == nil {
		r.say("The folder has not been sent, so the input code may not be in the store yet.")
	}
	// The Job comes last, where it stays on the screen.
	separator := ""
	for _, secret := range r.secrets() {
		secret.Namespace = j.Namespace
		err = errors.Join(err, printYAML(out, separator, secret))
		separator = "---\n"
	}
	return errors.Join(err, printYAML(out, separator, j))
}

func (r *runner) warn(warnings []string) {
	for _, warning := range warnings {
		r.say("Warning: " + advice.WithFlags(warning))
	}
}

func printYAML[T any](out io.Writer, before string, object T) error {
	text, err := yaml.Marshal(object)
	if err == nil {
		_, err = io.WriteString(out, before+strings.TrimSuffix(string(text), "status: {}\n"))
	}
	return err
}

// say tells the user what is going on. Standard output is the program's.
func (r *runner) say(text string) { r.cmd.PrintErrln(status.Plain(text)) }

// advised returns one of jobwire's commands for this job.
func (r *runner) advised(command string, flags ...string) string {
	words := []string{"jobwire", command, r.Name}
	if *r.cluster.Namespace != "" {
		words = append(words, "-n", r.namespace)
	}
	return strings.Join(append(words, flags...), " ")
}
