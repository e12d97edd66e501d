// Package submit turns the flags of "jobwire run" into an ordinary Job. It does no I/O.
package submit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	// codeInput is the name of the input that has the folder.
	codeInput = "code"
	// maxName leaves a pod's hostname room for its index.
	maxName = 56
)

// Request is what the user has asked for.
type Request struct {
	Name, Image string
	Command     []string
	// Setup is a script, or "".
	Setup string
	// Trials is zero unless the pods work apart.
	Nodes, Trials, GPUs int
	// Sizes is nil if Nodes, which is the largest, is the only one.
	Sizes             protocol.Sizes
	Spares            int
	CPU, Memory, Disk string
	// These are fields of the pod, or "".
	ServiceAccount, PriorityClass, RuntimeClass, Grace string
	Mounts, Tolerations                                []string
	// Store is nil for a job that keeps nothing.
	Store         *Store
	StorageSecret string
	Profiles      []string
	// These are the values of the annotations, or "".
	CheckpointDir, CheckpointVolume string
	// These are written KEY=VALUE.
	Annotations, Labels, Env, Resources, NodeSelectors []string
	// Patch is JSON, or nil.
	Patch []byte

	// Framework is the one that follows from the command, or "".
	Framework string
	// Code is the URL of the folder's archive. ResumeFrom is that of a checkpoint, or "".
	Code, ResumeFrom string
	Origin           protocol.Origin
}

// Pods returns how many the Job has.
func (r Request) Pods() int { return max(r.Nodes+r.Spares, r.Trials) }

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// NameAfter makes a job's name of a folder's.
func NameAfter(folder string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(folder), "-"), "-")
	if name == "" || name[0] < 'a' {
		name = "job-" + name
	}
	return strings.TrimRight(name[:min(len(name), maxName)], "-")
}

// Job returns the Job that the docs would have the user write.
func (r Request) Job() (*batchv1.Job, error) {
	labels, badLabels := pairs("--label", r.Labels)
	annotations, badAnnotations := r.annotations()
	spec, badSpec := r.podSpec()
	if err := errors.Join(r.check(), badLabels, badAnnotations, badSpec); err != nil {
		return nil, err
	}
	podLabels := map[string]string{job.NameLabel: r.Name}
	maps.Copy(podLabels, labels)
	if podLabels[job.NameLabel] != r.Name {
		return nil, fmt.Errorf("--label %s: name the job with --name", job.NameLabel)
	}
	j := &batchv1.Job{
		TypeMeta:   metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Name: r.Name, Labels: labels},
		Spec: batchv1.JobSpec{
			CompletionMode: new(batchv1.IndexedCompletion), Completions: new(int32(r.Pods())), Parallelism: new(int32(r.Pods())),
			PodFailurePolicy: failurePolicy(),
			Template:         corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: podLabels, Annotations: annotations}, Spec: spec},
		},
	}
	if err := r.allowForRestarts(j); err != nil || r.Patch == nil {
		return j, err
	}
	j, err := patched(j, r.Patch)
	if err != nil {
		return nil, fmt.Errorf("--patch: %w", err)
	}
	return j, nil
}

// allowForRestarts keeps the Job from giving up before jobwire does. A trial restarts alone, in a new pod.
func (r Request) allowForRestarts(j *batchv1.Job) error {
	const key = job.Prefix + "max-restarts"
	annotations := j.Spec.Template.Annotations
	restarts, err := strconv.ParseUint(strings.TrimSpace(cmp.Or(annotations[key], "0")), 10, 31)
	if err != nil {
		return fmt.Errorf("-a max-restarts=%s: write how many times the job may restart, 0 or more", annotations[key])
	}
	if r.Trials == 0 {
		if needed := workload.BackoffLimitFor(int(restarts), r.Pods()); needed > workload.DefaultBackoffLimit {
			j.Spec.BackoffLimit = &needed
		}
		return nil
	}
	for _, together := range []string{"stall-timeout", "move-after"} {
		if annotations[job.Prefix+together] != "" {
			return fmt.Errorf("-a %s is for pods that restart together, and trials do not; leave out one of the two", together)
		}
	}
	delete(annotations, key)
	delete(annotations, job.Prefix+"fail-fast")
	j.Spec.BackoffLimitPerIndex = new(int32(restarts))
	// No exit code of one trial's may end the others.
	j.Spec.PodFailurePolicy.Rules = j.Spec.PodFailurePolicy.Rules[:1]
	return nil
}

func (r Request) check() error {
	switch {
	case len(r.Command) == 0:
		return errors.New("give the command after two dashes, as in: jobwire run --image IMAGE -- python train.py")
	case r.Image == "":
		return errors.New("give --image, which has all that the command needs but the folder")
	case len(validation.IsDNS1123Label(r.Name)) > 0 || len(r.Name) > maxName:
		return fmt.Errorf("--name %q: write at most %d lower-case letters, digits and dashes, such as %s", r.Name, maxName, NameAfter(r.Name))
	case r.Nodes < 1 || r.Nodes > job.MaxListed:
		return fmt.Errorf("--nodes %d: write a number from 1 to %d", r.Nodes, job.MaxListed)
	case r.Trials < 0 || r.Trials > job.MaxListed:
		return fmt.Errorf("--trials %d: write a number from 1 to %d", r.Trials, job.MaxListed)
	case r.Spares < 0 || r.Spares > protocol.MaxNamed:
		return fmt.Errorf("--spares %d: write a number from 0 to %d", r.Spares, protocol.MaxNamed)
	case r.Trials > 0 && r.size() != "":
		return errors.New("a trial restarts in a new pod of its own; leave out --spares, and give --nodes 1")
	case r.Trials > 0 && r.Nodes > 1:
		return errors.New("each trial has one pod; give --nodes 1 beside --trials")
	case r.GPUs < 0:
		return fmt.Errorf("--gpus %d: write how many each pod gets", r.GPUs)
	case r.Nodes > 1 && slices.Contains([]string{"mpirun", "mpiexec"}, path.Base(r.Command[0])):
		return errors.New("every pod runs the command, and MPI on several needs one launcher beside its workers; write those two Jobs, as docs/how-to/mpi.md shows")
	}
	return nil
}

func failurePolicy() *batchv1.PodFailurePolicy {
	return &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{
		{Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}},
		{Action: batchv1.PodFailurePolicyActionFailJob, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{
			Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{protocol.ExitPeerFailed},
		}},
	}}
}

// pairs reads KEY=VALUE. Of two with one key, the later counts.
func pairs(flag string, texts []string) (map[string]string, error) {
	values := map[string]string{}
	for _, text := range texts {
		key, value, found := strings.Cut(text, "=")
		if key = strings.TrimSpace(key); !found || key == "" {
			return values, fmt.Errorf("%s %q: write KEY=VALUE", flag, text)
		}
		values[key] = value
	}
	return values, nil
}
