package cli

import (
	"github.com/spf13/pflag"

	"jobwire.io/jobwire/internal/cli/submit"
)

// newest is the value of a bare --resume.
const newest = "true"

// flags returns those of "jobwire run", which are also the keys of jobwire.yaml.
func (r *runner) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("run", pflag.ContinueOnError)
	f.StringVar(&r.Name, "name", "", "the job's name (default the folder's)")
	f.StringVar(&r.Image, "image", "", "the container image")
	f.StringVar(&r.workdir, "workdir", ".", "the folder to send")
	f.StringArrayVar(&r.include, "include", nil, "also send what a `GLOB` matches, although it would be left out")
	f.StringVar(&r.Setup, "setup", "", "a shell `COMMAND` to run once in each pod, before the program")
	r.Nodes = 1
	f.Var(submit.NodesFlag{Request: &r.Request}, "nodes", "how many pods run the command together; with a range such as 4-8, as many as there are")
	f.IntVar(&r.Spares, "spares", 0, "how many more pods wait to take the place of one that is lost")
	f.IntVar(&r.Trials, "trials", 0, "how many pods run it apart, each with its own checkpoint and result")

	f.IntVar(&r.GPUs, "gpus", 0, "NVIDIA GPUs for each pod")
	f.StringVar(&r.CPU, "cpu", "", "cores to request for each pod")
	f.StringVar(&r.Memory, "memory", "", "memory for each pod, such as 16Gi")
	f.StringVar(&r.Disk, "disk", "", "room on its node's disk to request for each pod, such as 100Gi")
	f.StringArrayVar(&r.Resources, "resource", nil, "give each pod another resource, as `NAME=N`")
	f.StringArrayVar(&r.Mounts, "mount", nil, "mount a claim, as `CLAIM:/PATH`")
	f.StringArrayVar(&r.NodeSelectors, "node-selector", nil, "run only on nodes with a label, as `KEY=VALUE`")
	f.StringArrayVar(&r.Tolerations, "toleration", nil, "tolerate a taint, as `KEY[=VALUE][:EFFECT]`")
	f.StringVar(&r.ServiceAccount, "service-account", "", "the pods' ServiceAccount")
	f.StringVar(&r.PriorityClass, "priority-class", "", "the pods' PriorityClass")
	f.StringVar(&r.RuntimeClass, "runtime-class", "", "the pods' RuntimeClass")
	f.StringVar(&r.Grace, "grace", "", "how long a pod that is stopped has for a last save (default 30s)")
	f.StringVar(&r.patchFile, "patch", "", "a `FILE` with a strategic merge patch on the Job, for all else")

	f.StringVar(&r.store.url, "store", "", "the `URL` below which the folder, the checkpoints, the outputs and the record are kept")
	f.StringVar(&r.StorageSecret, "storage-secret", "", "the Secret with the pods' credentials for the store")
	f.StringVar(&r.CheckpointDir, "checkpoint-dir", "", "the `folder` that the program saves to (default /checkpoints)")
	f.StringVar(&r.CheckpointVolume, "checkpoint-volume", "", "what that folder is on: pvc://CLAIM, which the pods share, or per-pod")
	f.StringVar(&r.resume, "resume", "", "go on from the newest save of this name, or with =`RUN` from that run's")
	f.Lookup("resume").NoOptDefVal = newest

	f.StringArrayVarP(&r.Annotations, "annotation", "a", nil, "set an annotation, as `KEY=VALUE`; a key with no slash is jobwire's")
	f.StringArrayVarP(&r.Env, "env", "e", nil, "set a variable, as `NAME=VALUE`, or pass on your own as NAME")
	f.StringArrayVar(&r.Labels, "label", nil, "label the Job and its pods, as `KEY=VALUE`")
	f.StringSliceVar(&r.Profiles, "profile", nil, "apply a profile")

	f.BoolVar(&r.replace, "replace", false, "delete a job of this name that has not ended")
	f.BoolVar(&r.detach, "detach", false, "return as soon as the Job is made")
	f.BoolVar(&r.dryRun, "dry-run", false, "print the YAML, and send nothing")
	return f
}
