package render

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/kubernetes/scheme"
	strictjson "sigs.k8s.io/json"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/protocol"
)

// document is an object that matters to jobwire, and where it came from.
type document struct {
	workload.Object
	origin string
}

// metadataIn returns an object's metadata, and that of the templates in its spec at any depth.
func metadataIn(value any) (all []map[string]any) {
	if list, isList := value.([]any); isList {
		for _, item := range list {
			all = append(all, metadataIn(item)...)
		}
	}
	fields, _ := value.(map[string]any)
	if metadata, has := fields["metadata"].(map[string]any); has {
		all = append(all, metadata)
	}
	for _, name := range []string{"spec", "template", "jobTemplate", "replicatedJobs", "leaderWorkerTemplate", "leaderTemplate", "workerTemplate"} {
		if fields[name] != nil {
			all = append(all, metadataIn(fields[name])...)
		}
	}
	return all
}

// read uses kubectl's readers, and so takes whatever it takes.
func read(paths []string, recursive bool, stdin io.Reader, namespace string) (documents []document, warnings []string, err error) {
	builder := resource.NewLocalBuilder().Unstructured().ContinueOnError().Flatten()
	for _, path := range paths {
		if path == "-" {
			builder.Stream(withoutBOM(stdin), "standard input")
		} else {
			builder.Path(recursive, path)
		}
	}
	var faults []error
	err = builder.Do().Visit(func(info *resource.Info, err error) error {
		if err != nil {
			return err
		}
		raw := info.Object.(*unstructured.Unstructured)
		origin := fmt.Sprintf("%s: %s %s", info.Source, raw.GetKind(), raw.GetName()+raw.GetGenerateName())
		parts := []*unstructured.Unstructured{raw}
		if err := misspeltKind(raw); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", origin, err))
			return nil
		}
		if isForeign(raw) {
			parts = podsOf(raw)
			warnings = append(warnings, foreignWarnings(raw, origin, len(parts))...)
		}
		for _, part := range parts {
			object, unknown, err := convert(part)
			if err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", origin, err))
			} else if object != nil {
				object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
				documents = append(documents, document{object, origin})
			}
			for _, field := range unknown {
				warnings = append(warnings, fmt.Sprintf("%s: %v, which is left out here", origin, field))
			}
		}
		return nil
	})
	return documents, warnings, errors.Join(append(faults, err)...)
}

// misspeltKind refuses a kind that one of Kubernetes' own groups does not have, in an object that mentions jobwire.
func misspeltKind(raw *unstructured.Unstructured) error {
	kind := raw.GroupVersionKind()
	known := slices.Sorted(maps.Keys(scheme.Scheme.KnownTypes(kind.GroupVersion())))
	if mentioned, _ := checkMetadata(raw); !mentioned || len(known) == 0 || slices.Contains(known, kind.Kind) {
		return nil
	}
	if i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, kind.Kind) }); i >= 0 {
		return fmt.Errorf("%s has no kind %q; write %q", kind.GroupVersion(), kind.Kind, known[i])
	}
	return fmt.Errorf("%s has no kind %q; check the kind and the apiVersion", kind.GroupVersion(), kind.Kind)
}

// withoutBOM treats a stream as the builder treats a file.
func withoutBOM(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// convert returns nil for an object that has nothing to do with jobwire.
func convert(raw *unstructured.Unstructured) (object workload.Object, unknownFields []error, err error) {
	empty, _ := scheme.Scheme.New(raw.GroupVersionKind()) // nil for a kind that Kubernetes does not have
	object, _ = empty.(workload.Object)
	mentioned, faults := checkMetadata(raw)
	switch empty.(type) {
	case nil:
		if !mentioned {
			return nil, nil, nil
		}
		return raw, nil, faults.Err()
	case *corev1.LimitRange:
	case *corev1.Pod, *corev1.ConfigMap:
		if !mentioned {
			return nil, nil, nil
		}
	default:
		if !mentioned || object == nil || workload.Of(object) == nil {
			return nil, nil, nil
		}
	}
	if err := faults.Err(); err != nil {
		return nil, nil, err
	}
	unknownFields, err = strictjson.UnmarshalStrict([]byte(protocol.Encode(raw)), object)
	return object, unknownFields, err
}

// checkMetadata reports whether an object has any of jobwire's keys, and which values YAML did not read as text.
func checkMetadata(raw runtime.Unstructured) (mentioned bool, faults job.Faults) {
	for _, metadata := range metadataIn(raw.UnstructuredContent()) {
		for _, kind := range []string{"labels", "annotations"} {
			values, _ := metadata[kind].(map[string]any)
			for _, key := range slices.Sorted(maps.Keys(values)) {
				ours := strings.HasPrefix(strings.ToLower(key), job.Prefix)
				mentioned = mentioned || job.MeantForJobwire(key)
				switch value := values[key].(type) {
				case string:
				case nil:
					if ours {
						faults.Add(key, "null", `YAML reads this as null, and kubectl drops it; write a value, or ""`)
					}
				case bool:
					faults.Add(key, fmt.Sprint(value), "YAML reads this as a boolean; put it in quotes")
				case int64, float64:
					faults.Add(key, fmt.Sprint(value), "YAML reads this as a number; put it in quotes")
				default:
					faults.Add(key, protocol.Encode(value), "YAML reads this as a list or a map; write text, with commas between entries")
				}
			}
		}
	}
	return mentioned, faults
}
