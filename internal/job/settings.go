package job

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/agnivade/levenshtein"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// Settings is what a pod's labels and annotations ask for.
type Settings struct {
	protocol.PodSettings
	ID, Role string

	Containers          []string
	Secrets, ConfigMaps PerContainer[Mount]
	SecretEnv           PerContainer[SecretVariable]
	Tools               []Tool
	Pre, Wrap, Post     PerContainer[string]

	Output        location.Location
	OutputAlways  bool
	OutputTimeout time.Duration
	Inputs        []location.Input
	InputsRefresh time.Duration
	StorageSecret string
	WaitTimeout   time.Duration

	StallTimeout    time.Duration
	ProgressPattern string

	// Sizes is nil without jobwire.io/size.
	Sizes    protocol.Sizes
	FailFast bool
	// Origin is nil unless the pod says how its run was made.
	Origin *protocol.Origin
	// SharedMemory is the size of /dev/shm, or nil.
	SharedMemory *resource.Quantity
	// AgentCPU and AgentMemory are for each sidecar, or nil.
	AgentCPU, AgentMemory *resource.Quantity

	// Keeps counts only if the pod has a checkpoint. PerPod says that the user has chosen a disk for each member.
	Keeps  protocol.Checkpoint
	PerPod bool

	// RecordTo has no scheme unless the pod has a record.
	RecordTo location.Location

	// Written holds the annotations that were set, without their prefix.
	Written map[string]string
	Faults  Faults
	// Doubts are warnings of values that may not mean what was intended.
	Doubts []string
}

// Mount is a Secret or ConfigMap and its folder.
type Mount struct{ Name, Path string }

// SecretVariable is a variable that comes from a Secret's key.
type SecretVariable struct{ Name, Secret, Key string }

// Tool is a folder to copy from an image.
type Tool struct{ Name, Image, Path string }

// PerContainer holds lists by container name. The empty name is for every container.
type PerContainer[T any] map[string][]T

// Merged returns a container's own entries, then those for every container.
func (p PerContainer[T]) Merged(container string) []T { return slices.Concat(p[container], p[""]) }

// Chosen returns a container's own list if it has one, and else the list for every container.
func (p PerContainer[T]) Chosen(container string) []T {
	if own, ok := p[container]; ok {
		return own
	}
	return p[""]
}

// Workdir returns the path of the input that the programs work in, or "".
func (s *Settings) Workdir() string {
	if i := slices.IndexFunc(s.Inputs, func(in location.Input) bool { return in.Workdir }); i >= 0 {
		return path.Join(protocol.InputsDir, s.Inputs[i].Name)
	}
	return ""
}

// Has reports whether the user set an annotation.
func (s *Settings) Has(key string) bool { return s.Written[key] != "" }

// Refuse records a fault in an annotation.
func (s *Settings) Refuse(key, advice string) { s.Faults.Add(Prefix+key, s.Written[key], advice) }

// Parse reads a pod's labels and annotations. What is wrong with them is in the result's Faults.
func Parse(labels, annotations map[string]string, defaults Defaults) *Settings {
	s := &Settings{
		PodSettings:   protocol.PodSettings{Version: protocol.Version},
		ID:            defaults.ID(labels[NameLabel]),
		Role:          Role(cmp.Or(labels[RoleLabel], defaults.Role)),
		OutputTimeout: time.Hour,
		WaitTimeout:   10 * time.Minute,
	}
	for _, key := range ours(labels) {
		s.checkLabel(key, labels[key])
	}
	for _, key := range ours(annotations) {
		s.parse(key, annotations[key])
	}
	s.completeCheckpoint()
	s.doubtPrefixes(labels, annotations)
	return s
}

// ours returns the keys that are meant for jobwire, in order.
func ours(values map[string]string) []string {
	var keys []string
	for key := range values {
		if len(key) >= len(Prefix) && strings.EqualFold(key[:len(Prefix)], Prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (s *Settings) checkLabel(key, value string) {
	name, _, _ := strings.Cut(key[len(Prefix):], ".")
	_, isAnnotation := annotations[name]
	switch {
	case key == NameLabel || key == RoleLabel:
		if !labelValue.MatchString(value) {
			s.Faults.Add(key, value, "write at most 63 letters, digits, dashes, dots and underscores, with a letter or digit at each end")
		}
	case key == IDLabel:
		if value != s.ID {
			s.Faults.Add(key, value, "jobwire sets this label; remove it, and name the job in "+NameLabel)
		}
	case isAnnotation:
		s.Faults.Add(key, value, "this is an annotation; move it from labels to annotations")
	default:
		s.Faults.Add(key, value, "unknown label; "+Suggest(key, []string{NameLabel, RoleLabel}))
	}
}

func (s *Settings) parse(key, value string) {
	short := key[len(Prefix):]
	name, container, scoped := strings.Cut(short, ".")
	a, known := annotations[name]
	switch {
	case key == NameLabel || key == RoleLabel:
		s.Faults.Add(key, value, "this is a label; move it from annotations to labels")
	case !known || !strings.HasPrefix(key, Prefix):
		s.Faults.Add(key, value, "unknown annotation; "+Suggest(Prefix+name, Annotations()))
	case scoped && (!a.perContainer || container == ""):
		s.Faults.Add(key, value, "this setting is for the whole pod; write "+Prefix+name)
	default:
		value = strings.TrimSpace(value)
		if s.Written == nil {
			s.Written = map[string]string{}
		}
		s.Written[short] = value
		// Templates leave blanks for what is unset. A blank for one container opts it out.
		if value == "" && !scoped {
			return
		}
		for _, err := range a.parse(s, container, value) {
			s.Refuse(short, err.Error())
		}
	}
}

// Annotations returns every annotation key, in order.
func Annotations() []string {
	keys := slices.Sorted(maps.Keys(annotations))
	for i := range keys {
		keys[i] = Prefix + keys[i]
	}
	return keys
}

// Suggest names the choice that a word is a misspelling of, or else all the choices.
func Suggest(word string, choices []string) string {
	word = strings.ToLower(word[:min(len(word), 2*maxName)])
	distance := func(choice string) int { return levenshtein.ComputeDistance(word, strings.ToLower(choice)) }
	if len(choices) > 0 {
		best := slices.MinFunc(choices, func(a, b string) int { return distance(a) - distance(b) })
		if distance(best) <= 1+len(strings.TrimPrefix(best, Prefix))/4 {
			return fmt.Sprintf("did you mean %q?", best)
		}
	}
	return "write one of " + strings.Join(choices, ", ")
}
