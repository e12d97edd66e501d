package submit

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"jobwire.io/jobwire/internal/duration"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/protocol"
)

const gpu corev1.ResourceName = "nvidia.com/gpu"

// Workdir is where the folder arrives.
const Workdir = protocol.InputsDir + "/" + codeInput

func (r Request) podSpec() (corev1.PodSpec, error) {
	c := corev1.Container{Name: "main", Image: r.Image, WorkingDir: Workdir}
	for _, word := range r.Command {
		c.Command = append(c.Command, literal(word))
	}
	spec := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: r.ServiceAccount, PriorityClassName: r.PriorityClass}
	if r.RuntimeClass != "" {
		spec.RuntimeClassName = &r.RuntimeClass
	}
	var badEnv, badResources, badSelector, badGrace error
	c.Env, badEnv = r.variables()
	c.Resources, badResources = r.resources()
	spec.NodeSelector, badSelector = pairs("--node-selector", r.NodeSelectors)
	spec.TerminationGracePeriodSeconds, badGrace = graceSeconds(r.Grace)
	faults := []error{badEnv, badResources, badSelector, badGrace}
	for _, text := range r.Tolerations {
		toleration, err := parseToleration(text)
		spec.Tolerations = append(spec.Tolerations, toleration)
		faults = append(faults, err)
	}
	for _, text := range r.Mounts {
		faults = append(faults, addMount(&spec, &c, text))
	}
	spec.Containers = []corev1.Container{c}
	return spec, errors.Join(faults...)
}

// literal keeps the kubelet from expanding $(NAME), and from turning $$ into $.
func literal(word string) string { return strings.ReplaceAll(word, "$", "$$") }

// variables takes the values from a Secret, since many more people may read a Job.
func (r Request) variables() (variables []corev1.EnvVar, _ error) {
	env, err := pairs("-e", r.Env)
	// Python would keep its lines back, since its output is no terminal.
	if _, isSet := env["PYTHONUNBUFFERED"]; !isSet {
		variables = append(variables, corev1.EnvVar{Name: "PYTHONUNBUFFERED", Value: "1"})
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if len(validation.IsConfigMapKey(name)) > 0 {
			err = errors.Join(err, fmt.Errorf("-e %q: write a name of letters, digits and underscores", name))
		}
		from := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: r.envSecretName()}, Key: name}
		variables = append(variables, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: from}})
	}
	return variables, err
}

func (r Request) envSecretName() string { return r.Name + "-env-" + r.Origin.ID }

// EnvSecret returns the Secret with the variables' values, or nil if there are none.
func (r Request) EnvSecret() *corev1.Secret {
	env, _ := pairs("-e", r.Env) // Job says what is wrong with them
	if len(env) == 0 {
		return nil
	}
	data := map[string][]byte{}
	for name, value := range env {
		data[name] = []byte(value)
	}
	return newSecret(r.envSecretName(), data)
}

func (r Request) resources() (corev1.ResourceRequirements, error) {
	requests, limits := corev1.ResourceList{}, corev1.ResourceList{}
	if r.GPUs > 0 {
		limits[gpu] = *resource.NewQuantity(int64(r.GPUs), resource.DecimalSI)
	}
	named, badPairs := pairs("--resource", r.Resources)
	faults := []error{
		badPairs,
		setAmount(requests, corev1.ResourceCPU, "--cpu", r.CPU, "1m", "4 or 500m"),
		setAmount(requests, corev1.ResourceMemory, "--memory", r.Memory, "8Mi", "16Gi"),
		setAmount(requests, corev1.ResourceEphemeralStorage, "--disk", r.Disk, "1Mi", "100Gi"),
	}
	if memory, asked := requests[corev1.ResourceMemory]; asked {
		limits[corev1.ResourceMemory] = memory
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		faults = append(faults, setAmount(limits, corev1.ResourceName(name), "--resource "+name, named[name], "0", "1"))
	}
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}, errors.Join(faults...)
}

// setAmount refuses one that is below any use, as is 512m of memory.
func setAmount(list corev1.ResourceList, name corev1.ResourceName, flag, text, least, example string) error {
	if text == "" {
		return nil
	}
	amount, err := resource.ParseQuantity(strings.TrimSpace(text))
	if err != nil || amount.Cmp(resource.MustParse(least)) < 0 {
		return fmt.Errorf("%s %q: write an amount such as %s", flag, text, example)
	}
	list[name] = amount
	return nil
}

// graceSeconds also takes a bare number, as a pod's spec has it.
func graceSeconds(text string) (*int64, error) {
	if text == "" {
		return nil, nil
	}
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	grace, err := duration.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("--grace %q: %w", text, err)
	}
	return new(int64(grace.Seconds())), nil
}

var effects = []string{string(corev1.TaintEffectNoSchedule), string(corev1.TaintEffectPreferNoSchedule), string(corev1.TaintEffectNoExecute)}

// parseToleration reads a taint as kubectl writes it. With no value or no effect, any will do.
func parseToleration(text string) (corev1.Toleration, error) {
	taint, effect, _ := strings.Cut(text, ":")
	key, value, hasValue := strings.Cut(taint, "=")
	t := corev1.Toleration{Key: strings.TrimSpace(key), Operator: corev1.TolerationOpExists}
	if hasValue {
		t.Operator = corev1.TolerationOpEqual
		t.Value = strings.TrimSpace(value)
	}
	if len(validation.IsQualifiedName(t.Key))+len(validation.IsValidLabelValue(t.Value)) > 0 {
		return t, fmt.Errorf("--toleration %q: write KEY, KEY=VALUE or KEY=VALUE:EFFECT", text)
	}
	if effect = strings.TrimSpace(effect); effect != "" {
		i := slices.IndexFunc(effects, func(known string) bool { return strings.EqualFold(known, effect) })
		if i < 0 {
			return t, fmt.Errorf("--toleration %q: the effect is unknown; %s", text, job.Suggest(effect, effects))
		}
		t.Effect = corev1.TaintEffect(effects[i])
	}
	return t, nil
}

var mountFlag = regexp.MustCompile(`^\s*(?:pvc://)?([^/:\s]+)(?:/([^:]*?))?\s*:\s*(/[^:]*?)\s*(?::\s*((?i)ro|rw))?\s*$`)

// addMount lets a later mount at one path replace an earlier one.
func addMount(spec *corev1.PodSpec, c *corev1.Container, text string) error {
	parts := mountFlag.FindStringSubmatch(text)
	if parts == nil || len(validation.IsDNS1123Subdomain(parts[1])) > 0 {
		return fmt.Errorf("--mount %q: write CLAIM:/PATH, as in datasets:/data, or datasets/images:/data:ro for one folder of it, read-only", text)
	}
	claim := parts[1]
	i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim.ClaimName == claim })
	if i < 0 {
		i = len(spec.Volumes)
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: fmt.Sprint("mount-", i), VolumeSource: source})
	}
	mount := corev1.VolumeMount{Name: spec.Volumes[i].Name, SubPath: parts[2], MountPath: path.Clean(parts[3]), ReadOnly: strings.EqualFold(parts[4], "ro")}
	c.VolumeMounts = append(slices.DeleteFunc(c.VolumeMounts, func(earlier corev1.VolumeMount) bool { return earlier.MountPath == mount.MountPath }), mount)
	return nil
}
