package mutate

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/job"
)

const profileKey = "pod.yaml"

// By the time of admission the API server has defaulted the other fields, or a queue has counted them.
var (
	metadataFields  = []string{"labels", "annotations"}
	specFields      = []string{"volumes", "imagePullSecrets", "tolerations", "nodeSelector", "securityContext", "containers", "initContainers"}
	containerFields = []string{
		"name", "env", "envFrom", "volumeMounts", "ports", "readinessProbe", "livenessProbe", "startupProbe",
		"lifecycle", "workingDir", "securityContext",
	}
)

// Profile is a parsed profile. It is never changed, so any number of admissions may share it.
type Profile struct {
	pod corev1.Pod
}

// ParseProfile reads a profile's ConfigMap. An error names every field that is at fault.
func ParseProfile(configMap *corev1.ConfigMap) (*Profile, error) {
	text, found := configMap.Data[profileKey]
	if !found {
		return nil, fmt.Errorf("the ConfigMap has the keys %q; put the settings under %s", slices.Sorted(maps.Keys(configMap.Data)), profileKey)
	}
	data, err := onlyDocument(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", profileKey, err)
	}
	profile := &Profile{}
	unknown, err := strictjson.UnmarshalStrict(data, &profile.pod)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", profileKey, err)
	}
	var faults []string
	for _, fault := range unknown {
		faults = append(faults, fault.Error()+": check its spelling and its place in a pod template")
	}
	faults = append(faults, profile.faults()...)
	if len(faults) > 0 {
		return nil, fmt.Errorf("%s: %s", profileKey, strings.Join(faults, "; "))
	}
	return profile, nil
}

// onlyDocument returns, as JSON, the one YAML document in text that is not empty.
func onlyDocument(text string) ([]byte, error) {
	const empty = "null"
	only := []byte(empty)
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return only, nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		switch {
		case err != nil:
			return nil, err
		case string(document) == empty:
		case string(only) != empty:
			return nil, errors.New("there are several documents; write one, and put the others in profiles of their own")
		default:
			only = document
		}
	}
}

func (p *Profile) faults() []string {
	faults := slices.Concat(forbidden("metadata", p.pod.ObjectMeta, metadataFields), forbidden("spec", p.pod.Spec, specFields))
	for _, list := range []struct {
		path       string
		containers []corev1.Container
	}{{"spec.containers", p.pod.Spec.Containers}, {"spec.initContainers", p.pod.Spec.InitContainers}} {
		for i, c := range list.containers {
			path := fmt.Sprintf("%s[%d]", list.path, i)
			switch {
			case c.Name != everyContainer && len(validation.IsDNS1123Label(c.Name)) > 0:
				faults = append(faults, path+`.name: write a container's name, or "*" for every wired one`)
			case slices.ContainsFunc(list.containers[:i], func(other corev1.Container) bool { return other.Name == c.Name }):
				faults = append(faults, fmt.Sprintf("%s.name: %q is listed twice: join the two entries", path, c.Name))
			case c.Image == "" || c.Name == everyContainer:
				faults = append(faults, forbidden(path, c, containerFields)...)
			}
		}
	}
	return append(faults, p.settingFaults()...)
}

// settingFaults checks jobwire's own keys as far as that is possible without a pod.
func (p *Profile) settingFaults() []string {
	faults := job.Parse(p.pod.Labels, p.pod.Annotations, job.Defaults{}).Faults
	if name, found := p.pod.Labels[job.NameLabel]; found {
		faults.Add(job.NameLabel, name, "a profile cannot name the job: put this label on the pod")
	}
	if names, found := p.pod.Annotations[job.ProfileLabel]; found {
		faults.Add(job.ProfileLabel, names, "a profile cannot name others: list them all on the pod")
	}
	for _, key := range slices.Concat(stateKeys(p.pod.Labels), stateKeys(p.pod.Annotations)) {
		faults = append(faults, key+": jobwire keeps its own state here: remove it")
	}
	return faults
}

// forbidden names the fields of a struct that are set and not allowed.
func forbidden[T any](path string, object T, allowed []string) []string {
	var faults []string
	for field, value := range reflect.ValueOf(object).Fields() {
		if name := jsonName(field); !value.IsZero() && !slices.Contains(allowed, name) {
			faults = append(faults, fmt.Sprintf("%s.%s: a profile cannot set this: move it to the workload's pod template", path, name))
		}
	}
	return faults
}

func (w *wiring) findProfile(name string) (*Profile, error) {
	short, shared := strings.CutPrefix(name, job.SharedProfile)
	if len(validation.IsDNS1123Subdomain(short)) > 0 {
		return nil, errors.New("write a ConfigMap's name, or cluster/NAME for one in jobwire's namespace")
	}
	if w.namespace.Profile != nil {
		if profile, err := w.namespace.Profile(name); profile != nil || err != nil {
			return profile, err
		}
	}
	where := "the pod's namespace"
	if shared {
		where = "jobwire's namespace"
	}
	return nil, fmt.Errorf("no such profile; create the ConfigMap %q in %s, with the label %s and the key %s", short, where, job.ProfileLabel, profileKey)
}
