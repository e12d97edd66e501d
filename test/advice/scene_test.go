// Package advice follows every fix that a refusal advises.
package advice

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/preview"
	"jobwire.io/jobwire/mutate"
	"jobwire.io/jobwire/test/expect"
)

// scene is a workload and its surroundings. It begins as an Indexed Job that is admitted.
type scene struct {
	kind string
	// metadata, spec and template are JSON. The first two are the workload's.
	metadata, spec, template []byte
	options                  mutate.Options
	// profile has the keys of every profile's ConfigMap. With none, there is no profile.
	profile map[string]string
}

// change is something that a user types.
type change func(*scene)

func sceneAfter(changes ...change) *scene {
	s := &scene{kind: "Job", metadata: []byte("{}"), spec: []byte("{}"), template: []byte("{}")}
	all(
		named("j"), spec("completionMode: Indexed, completions: 2, parallelism: 2"), label("job", "auto"),
		pod("restartPolicy: Never"), containers(""), all(changes...),
	)(s)
	return s
}

func all(changes ...change) change {
	return func(s *scene) {
		for _, do := range changes {
			do(s)
		}
	}
}

// merge applies the inside of a YAML map, in which null removes a field.
func merge(document *[]byte, fields string) {
	*document = expect.Must(jsonpatch.MergePatch(*document, expect.Must(yaml.YAMLToJSON([]byte("{"+fields+"}")))))
}

func named(name string) change {
	return func(s *scene) { merge(&s.metadata, fmt.Sprintf("namespace: ns, name: %q", name)) }
}

func spec(fields string) change { return func(s *scene) { merge(&s.spec, fields) } }

func pod(fields string) change { return func(s *scene) { merge(&s.template, "spec: {"+fields+"}") } }

// containers gives the first its fields, and adds others.
func containers(fields string, others ...string) change {
	return pod("containers: [{name: main, command: [x], " + fields + "}, " + strings.Join(others, ",") + "]")
}

func setKey(kind, key, value string) change {
	return func(s *scene) {
		merge(&s.template, fmt.Sprintf("metadata: {%s: {%q: %s}}", kind, job.Prefix+key, value))
	}
}

// set gives a checkpoint a volume too, unless one is named afterwards.
func set(key, value string) change {
	if key == "checkpoint" {
		return all(setKey("annotations", key, fmt.Sprintf("%q", value)), perPodUnlessNamed)
	}
	return setKey("annotations", key, fmt.Sprintf("%q", value))
}

func perPodUnlessNamed(s *scene) {
	if !bytes.Contains(s.template, []byte("checkpoint-volume")) {
		set("checkpoint-volume", job.PerPod)(s)
	}
}

func unset(key string) change        { return setKey("annotations", key, "null") }
func label(key, value string) change { return setKey("labels", key, fmt.Sprintf("%q", value)) }
func unlabel(key string) change      { return setKey("labels", key, "null") }

// kind makes it another kind of workload, with a new spec.
func kind(name, fields string) change {
	return func(s *scene) {
		s.kind = name
		s.spec = []byte("{}")
		merge(&s.spec, fields)
	}
}

func profile(key, text string) change {
	return all(set("profile", "p"), func(s *scene) { s.profile = map[string]string{key: text} })
}

func rightsOverSecrets(has bool) change { return func(s *scene) { s.options.NoSecrets = !has } }

func decode[T any](text string) *T {
	var value T
	return expect.Must(&value, json.Unmarshal([]byte(text), &value))
}

// object returns the workload. A JobSet has two parts with the template, of which the second takes its spec's field "second".
func (s *scene) object() workload.Object {
	fields := s.spec
	merge(&fields, "template: "+string(s.template))
	text := fmt.Sprintf(`{"metadata": %s, "spec": %s}`, s.metadata, fields)
	switch s.kind {
	case "Job":
		return decode[batchv1.Job](text)
	case "StatefulSet":
		return decode[appsv1.StatefulSet](text)
	case "Deployment":
		return decode[appsv1.Deployment](text)
	case "Pod":
		bare := decode[corev1.Pod](string(s.template))
		return expect.Must(bare, json.Unmarshal(s.metadata, &bare.ObjectMeta))
	}
	own := decode[struct{ Set, Second, Job string }](string(s.spec))
	part := fmt.Sprintf("template: {spec: {%s template: %s}}", own.Job, s.template)
	return expect.YAML[unstructured.Unstructured](fmt.Sprintf(
		"{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: %s, spec: {%s replicatedJobs: [{name: a, %s}, {name: b, %s %[3]s}]}}", s.metadata, own.Set, part, own.Second))
}

// refusal is empty if the workload is admitted.
func (s *scene) refusal() string {
	admitted, err := preview.Admit(s.object(), s.options, mutate.Namespace{Profile: func(string) (*mutate.Profile, error) {
		if s.profile == nil {
			return nil, nil
		}
		return mutate.ParseProfile(&corev1.ConfigMap{Data: s.profile})
	}})
	if err == nil {
		err = preview.CheckNew(admitted)
	}
	if err != nil {
		return err.Error()
	}
	return ""
}
