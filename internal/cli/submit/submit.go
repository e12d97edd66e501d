// Package submit turns the flags of "jobwire run" into an ordinary Job. It does no I/O.
package submit

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	// codeInput is the name of the input that has the folder.
	codeInput = "code"
	// maxName leaves a pod's hostname room for its index.
	maxName = 56

	gpu corev1.ResourceName = "nvidia.com/gpu"
)

// Request is what the user has asked for.
type Request struct {
	Name, Image string
	Command     []string
	Nodes, GPUs int
	CPU, Memory string
	// Store is nil for a job that keeps nothing.
	Store         *Store
	StorageSecret string
	Profiles      []string
	// These are the values of the annotations, or "".
	CheckpointDir, CheckpointVolume string
	// These are written KEY=VALUE.
	Annotations, Labels, Env []string

	// Framework is the one that follows from the command, or "".
	Framework string
	// Code is the URL of the folder's archive. ResumeFrom is that of a checkpoint, or "".
	Code, ResumeFrom string
}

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
	container, badContainer := r.container()
	if err := errors.Join(r.check(), badLabels, badAnnotations, badContainer); err != nil {
		return nil, err
	}
	podLabels := map[string]string{job.NameLabel: r.Name}
	maps.Copy(podLabels, labels)
	if podLabels[job.NameLabel] != r.Name {
		return nil, fmt.Errorf("--label %s: name the job with --name", job.NameLabel)
	}
	return &batchv1.Job{
		TypeMeta:   metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Name: r.Name, Labels: labels},
		Spec: batchv1.JobSpec{
			CompletionMode: new(batchv1.IndexedCompletion), Completions: new(int32(r.Nodes)), Parallelism: new(int32(r.Nodes)),
			PodFailurePolicy: failurePolicy(),
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: podLabels, Annotations: annotations},
				Spec:       corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{container}},
			},
		},
	}, nil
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

// annotations lets the user's own replace the usual ones. A blank value removes one, and further inputs come beside the folder.
func (r Request) annotations() (map[string]string, error) {
	// With nothing to resume from, a program that fails would only fail again.
	usual := map[string]string{"max-restarts": "0", "framework": r.Framework, "storage-secret": r.StorageSecret, "profile": strings.Join(r.Profiles, ",")}
	if r.Store != nil {
		maps.Copy(usual, r.Store.annotations())
		usual["max-restarts"] = "3"
		usual["checkpoint-from"] = r.ResumeFrom
	}
	usual["checkpoint-dir"] = r.CheckpointDir
	usual["checkpoint-volume"] = r.CheckpointVolume
	if claim, _, err := location.ParseKept(r.CheckpointVolume); err == nil {
		usual["max-restarts"] = "3"
		// Each run begins afresh, as it does in the store.
		if !strings.Contains(claim.Path, "{") {
			claim.Path = path.Join(claim.Path, "{namespace}/{job}/{run}")
			usual["checkpoint-volume"] = claim.String()
		}
	}
	// A container's usual 64 MiB are too little for NCCL, and for a DataLoader.
	if r.GPUs > 0 {
		usual["shm"] = "8Gi"
	}
	all := map[string]string{}
	for key, value := range usual {
		all[job.Prefix+key] = value
	}
	given, err := pairs("-a", r.Annotations)
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if strings.Contains(key, "/") {
			all[key] = given[key]
		} else {
			all[job.Prefix+key] = given[key]
		}
	}
	const inputs = job.Prefix + "inputs"
	all[inputs] = strings.TrimSpace(fmt.Sprintf("%s=%s#unpack&writable\n%s", codeInput, r.Code, all[inputs]))
	maps.DeleteFunc(all, func(key, value string) bool { return value == "" && strings.HasPrefix(key, job.Prefix) })
	return all, err
}

func (r Request) container() (corev1.Container, error) {
	c := corev1.Container{Name: "main", Image: r.Image, WorkingDir: path.Join(protocol.InputsDir, codeInput)}
	for _, word := range r.Command {
		c.Command = append(c.Command, literal(word))
	}
	// Python would keep its lines back, since its output is no terminal.
	env, err := pairs("-e", slices.Concat([]string{"PYTHONUNBUFFERED=1"}, r.Env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: literal(env[name])})
	}
	c.Resources = corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	if r.GPUs > 0 {
		c.Resources.Limits[gpu] = *resource.NewQuantity(int64(r.GPUs), resource.DecimalSI)
	}
	badCPU := setAmount(c.Resources.Requests, corev1.ResourceCPU, r.CPU, "1m", "4 or 500m")
	badMemory := setAmount(c.Resources.Requests, corev1.ResourceMemory, r.Memory, "8Mi", "16Gi")
	if memory, asked := c.Resources.Requests[corev1.ResourceMemory]; asked {
		c.Resources.Limits[corev1.ResourceMemory] = memory
	}
	return c, errors.Join(err, badCPU, badMemory)
}

// setAmount refuses one that is below any use, as is 512m of memory.
func setAmount(list corev1.ResourceList, name corev1.ResourceName, text, least, example string) error {
	if text == "" {
		return nil
	}
	amount, err := resource.ParseQuantity(strings.TrimSpace(text))
	if err != nil || amount.Cmp(resource.MustParse(least)) < 0 {
		return fmt.Errorf("--%s %q: write an amount such as %s", name, text, example)
	}
	list[name] = amount
	return nil
}

// literal keeps the kubelet from expanding $(NAME), and from turning $$ into $.
func literal(word string) string { return strings.ReplaceAll(word, "$", "$$") }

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
