package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/cli/folder"
	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/cli/submit"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/preview"
	"jobwire.io/jobwire/mutate"
)

// runner is one call of "jobwire run".
type runner struct {
	submit.Request
	cluster                         cluster
	workdir, store                  string
	resume, replace, detach, dryRun bool

	cmd       *cobra.Command
	api       status.Cluster
	namespace string
	folder    *folder.Folder
	// secret has the folder, unless that goes to the store under its checksum.
	secret   *corev1.Secret
	checksum string
}

func runCommand(cluster cluster) *cobra.Command {
	r := &runner{cluster: cluster}
	cmd := &cobra.Command{
		Use: "run --image IMAGE [flags] -- COMMAND...", Short: "Run a command in this folder, as a job on the cluster",
		Long: `Send the present folder to the cluster, make an Indexed Job that runs a command in it, show its output, and exit as "jobwire wait" does.
Ctrl-C only detaches. The folder goes without .git, .env* and what .gitignore names. With no --store, it may have 1 MiB when compressed.`,
		Example: `  jobwire run --image python:3.13 -- python hello.py
  jobwire run --name tune --image trainer:1 --nodes 2 --gpus 8 --store s3://models --storage-secret store -- torchrun train.py`,
		RunE: func(cmd *cobra.Command, args []string) error {
			r.cmd = cmd
			r.Command = args
			return r.run(cmd.Context())
		},
	}
	f := cmd.Flags()
	// The command's own flags are not jobwire's, even without the two dashes.
	f.SetInterspersed(false)
	f.StringVar(&r.Name, "name", "", "the job's name (default the folder's)")
	f.StringVar(&r.Image, "image", "", "the container image")
	f.StringVar(&r.workdir, "workdir", ".", "the folder to send")
	f.IntVar(&r.Nodes, "nodes", 1, "how many pods run the command")
	f.IntVar(&r.GPUs, "gpus", 0, "NVIDIA GPUs for each pod")
	f.StringVar(&r.CPU, "cpu", "", "cores to request for each pod")
	f.StringVar(&r.Memory, "memory", "", "memory for each pod, such as 16Gi")
	f.StringVar(&r.store, "store", "", "the `URL` below which the folder, the checkpoints, the outputs and the record are kept")
	f.StringVar(&r.StorageSecret, "storage-secret", "", "the Secret with the pods' credentials for the store")
	f.StringVar(&r.CheckpointDir, "checkpoint-dir", "", "the `folder` that the program saves to (default /checkpoints)")
	f.StringVar(&r.CheckpointVolume, "checkpoint-volume", "", "what that folder is on: pvc://CLAIM, which the pods share, or per-pod")
	f.BoolVar(&r.resume, "resume", false, "go on from the newest checkpoint of this name")
	f.BoolVar(&r.replace, "replace", false, "delete a job of this name that has not ended")
	f.StringArrayVarP(&r.Annotations, "annotation", "a", nil, "set an annotation, as `KEY=VALUE`; a key with no slash is jobwire's")
	f.StringArrayVarP(&r.Env, "env", "e", nil, "set a variable, as `NAME=VALUE`, or pass on your own as NAME")
	f.StringArrayVar(&r.Labels, "label", nil, "label the Job and its pods, as `KEY=VALUE`")
	f.StringSliceVar(&r.Profiles, "profile", nil, "apply a profile")
	f.BoolVar(&r.detach, "detach", false, "return as soon as the Job is made")
	f.BoolVar(&r.dryRun, "dry-run", false, "print the YAML, and send nothing")
	return cmd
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

// prepare does all that needs neither the cluster nor the store, so that a mistake shows at once.
func (r *runner) prepare() (err error) {
	if r.store != "" {
		r.Store, err = submit.ParseStore(r.store)
	} else if r.resume {
		err = errors.New("--resume needs the --store of the earlier run")
	}
	if err := errors.Join(err, r.passOnVariables()); err != nil {
		return err
	}
	if r.Name == "" {
		absolute, _ := filepath.Abs(r.workdir) // the scan says what is wrong with it
		r.Name = submit.NameAfter(filepath.Base(absolute))
	}
	if _, err := r.Job(); err != nil {
		return err
	}
	r.folder, err = folder.Scan(r.workdir)
	if err != nil {
		return err
	}
	if outside := r.folder.Outside; len(outside) > 0 {
		r.say("Warning: these links lead out of the folder, and are not sent: " + note.Some(outside))
	}
	r.Framework = submit.FrameworkOf(r.Command, func(name string) string {
		script, _ := os.ReadFile(filepath.Join(r.folder.Path, name)) // it may be in the image
		return string(script)
	})
	return r.packFolder()
}

// passOnVariables gives each -e NAME the user's own value.
func (r *runner) passOnVariables() error {
	for i, name := range r.Env {
		if strings.Contains(name, "=") {
			continue
		}
		value, set := os.LookupEnv(name)
		if !set {
			return fmt.Errorf("-e %s: you have no such variable to pass on; write %[1]s=VALUE", name)
		}
		r.Env[i] += "=" + value
	}
	return nil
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
		return nil, nil, err
	}
	return j, all[0], nil
}

func (r *runner) printObjects(ctx context.Context) (err error) {
	if r.resume {
		if err := r.connect(); err != nil {
			return err
		}
		r.ResumeFrom, err = r.newestCheckpoint(ctx)
		if err != nil {
			return err
		}
	}
	j, pod, err := r.admitted()
	if err != nil {
		return err
	}
	for _, warning := range pod.Warnings {
		r.say("Warning: " + warning)
	}
	j.Namespace = *r.cluster.Namespace
	out := r.cmd.OutOrStdout()
	if r.secret == nil {
		r.say("The folder has not been sent, so the input code may not be in the store yet.")
		return printYAML(out, "", j)
	}
	// The Job comes last, where it stays on the screen.
	r.secret.Namespace = j.Namespace
	return errors.Join(printYAML(out, "", r.secret), printYAML(out, "---\n", j))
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
