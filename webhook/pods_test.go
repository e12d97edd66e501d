package webhook_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/mutate"
	"jobwire.io/jobwire/test/reviews"
	"jobwire.io/jobwire/webhook"
)

const profileText = `
metadata: {labels: {team: ml}, annotations: {a~b/c: d}}
spec:
  tolerations: [{key: gpu, operator: Exists}]
  nodeSelector: {pool: batch}
  securityContext: {fsGroup: 5}
  volumes: [{name: scratch, emptyDir: {}}]
  containers:
  - name: "*"
    env: [{name: CACHE, value: /scratch}]
    volumeMounts: [{name: scratch, mountPath: /scratch}]
    securityContext: {capabilities: {add: [KILL]}}
`

var handler = func() http.Handler {
	profile, err := mutate.ParseProfile(&corev1.ConfigMap{Data: map[string]string{"pod.yaml": profileText}})
	namespace := mutate.Namespace{Profile: func(string) (*mutate.Profile, error) { return profile, err }}
	return webhook.Pods(webhook.Options{Namespace: func(context.Context, string) mutate.Namespace { return namespace }})
}()

var features = [][2]string{
	{"secrets", "a,b:/etc/jobwire"}, {"configmaps", "c"}, {"secret-env", "T=a/k"}, {"output", "secret://out"}, {"wait", "peers"},
	{"framework", "pytorch,mpi,volcano"}, {"inputs", "d=pvc://c/p"}, {"inputs-refresh", "1m"}, {"tools", "t=image=/opt"},
	{"wrap", "env A=$$"}, {"post", "true"}, {"ports", "80"}, {"profile", "p"},
}

// TestMain seeds the property tests. -rapid.seed=0 makes them random.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "300")
	m.Run()
}

// admit applies the handler's patch with a library that shares no code with it.
func admit(pod []byte) (admitted, patch []byte, err error) {
	answer := reviews.Answer(reviews.Send(handler, reviews.Create(pod)))
	if answer == nil || !answer.Allowed {
		return nil, nil, fmt.Errorf("refused: %v", answer)
	}
	if len(answer.Patch) == 0 {
		return pod, nil, nil
	}
	operations, err := jsonpatch.DecodePatch(answer.Patch)
	if err == nil {
		admitted, err = operations.Apply(pod)
	}
	return admitted, answer.Patch, err
}

// somePod draws JSON, so that lists may be absent or empty, and fields may be unknown to our types.
func somePod(t *rapid.T) []byte {
	maybe := func(choices ...string) string { return rapid.SampledFrom(append(choices, "")).Draw(t, "field") }
	containers := func(name string, least int) (list string) {
		for i := range rapid.IntRange(least, 2).Draw(t, name) {
			list += fmt.Sprintf("{name: %s%d, command: [run, '--', x], futureField: 1, %s %s %s %s %s},", name, i,
				maybe("env: [],", "env: [{name: JOBWIRE_RANK, value: own}, {name: RANK, value: $(X), future: 2}],"),
				maybe("envFrom: [],", "envFrom: [{secretRef: {name: s}}],"),
				maybe("volumeMounts: [],", "volumeMounts: [{name: v, mountPath: /outputs/}, {name: v, mountPath: /etc/jobwire}],"),
				maybe("resources: {limits: {cpu: '1', memory: 8Mi, example.com/gpu: '2'}},"),
				maybe("securityContext: {},", "securityContext: {runAsNonRoot: true, capabilities: {drop: [ALL]}},"))
		}
		return list
	}
	annotations := maybe("x~y/z: kept,")
	for _, feature := range features {
		annotations += maybe(fmt.Sprintf("jobwire.io/%s: %q,", feature[0], feature[1]))
	}
	if annotations != "" {
		annotations = "annotations: {" + annotations + "},"
	}
	pod, err := yaml.YAMLToJSON(fmt.Appendf(nil, `{metadata: {%s labels: {jobwire.io/job: %q}, %s}, spec: {restartPolicy: Never, futureSpec: {a: [1]}, %s %s %s %s containers: [%s], initContainers: [%s]}}`,
		rapid.SampledFrom([]string{"name: p.q,", "generateName: g-,"}).Draw(t, "name"), maybe("auto", "My_Job"), annotations,
		maybe("hostname: own,", "subdomain: own,"), maybe("nodeName: node,", "schedulingGates: [{name: other}],"),
		maybe("volumes: [],", "volumes: [{name: v, futureVolume: {}}],"), maybe("dnsConfig: {},", "securityContext: {runAsUser: 7},"), containers("c", 1), containers("i", 0)))
	if err != nil {
		t.Fatal(err)
	}
	return pod
}

// within reports whether all of one JSON value is in another, with lists in their order.
func within(part, whole reflect.Value) bool {
	part, whole = part.Elem(), whole.Elem()
	if part.Kind() != whole.Kind() {
		return false
	}
	switch part.Kind() {
	case reflect.Map:
		return !slices.ContainsFunc(part.MapKeys(), func(key reflect.Value) bool {
			return !whole.MapIndex(key).IsValid() || !within(part.MapIndex(key), whole.MapIndex(key))
		})
	case reflect.Slice:
		found := 0
		for i := 0; i < whole.Len() && found < part.Len(); i++ {
			if within(part.Index(found), whole.Index(i)) {
				found++
			}
		}
		return found == part.Len()
	}
	return part.Equal(whole)
}

func tree(data []byte) reflect.Value {
	var value any
	_ = json.Unmarshal(data, &value)
	return reflect.ValueOf(&value).Elem()
}

func TestThePatchAppliesKeepsWhatTheUserWroteAndAddsNothingTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pod := somePod(t)
		admitted, _, err := admit(pod)
		if err != nil || !within(tree(pod), tree(admitted)) {
			t.Fatalf("%v\nbefore: %s\nafter: %s", err, pod, admitted)
		}
		var typed corev1.Pod
		_ = json.Unmarshal(admitted, &typed)
		for _, c := range slices.Concat(typed.Spec.Containers, typed.Spec.InitContainers) {
			seen := map[string]bool{}
			for _, v := range c.Env {
				seen[v.Name] = true
			}
			for _, m := range c.VolumeMounts {
				seen[filepath.Clean(m.MountPath)] = true
			}
			if len(seen) != len(c.Env)+len(c.VolumeMounts) {
				t.Fatalf("%s has a variable or a mount twice: %s", c.Name, admitted)
			}
		}
		if again, patch, err := admit(admitted); err != nil || patch != nil {
			t.Fatalf("a second pass: %v\n%s", err, cmp.Diff(tree(admitted).Interface(), tree(again).Interface()))
		}
	})
}

// TestGolden holds the webhook to the pods that "jobwire render" shows.
func TestGolden(t *testing.T) {
	inputs, _ := filepath.Glob("../internal/cli/render/testdata/*.in.yaml")
	for _, input := range inputs {
		var pod, want, got corev1.Pod
		text, _ := os.ReadFile(input)
		golden, _ := os.ReadFile(strings.Replace(input, ".in.", ".out.", 1))
		first, _, _ := bytes.Cut(golden, []byte("\n---\n"))
		_, _ = yaml.Unmarshal(text, &pod), yaml.Unmarshal(first, &want)
		admitted, _, err := admit(reviews.JSON(workload.FirstPod(&pod)))
		_ = json.Unmarshal(admitted, &got)
		if err != nil || cmp.Diff(want, got) != "" {
			t.Errorf("%s: %v\n%s", input, err, cmp.Diff(want, got))
		}
	}
	if len(inputs) == 0 {
		t.Error("no golden files")
	}
}

func TestBadRequests(t *testing.T) {
	for body, want := range map[string]int{"": 400, "{}": 400, `{"request": 1}`: 400, strings.Repeat(" ", 8<<20): 413} {
		if got := reviews.Send(handler, []byte(body)).Code; got != want {
			t.Errorf("%.20q: got %d, want %d", body, got, want)
		}
	}
}

func TestAllocationCeiling(t *testing.T) {
	review := reviews.Create(reviews.JSON(reviews.Pod(40)))
	if got := testing.AllocsPerRun(50, func() { reviews.Send(handler, review) }); got > 400 {
		t.Errorf("an ordinary pod takes %.0f allocations", got)
	}
}

func FuzzHandler(f *testing.F) {
	f.Add(reviews.JSON(reviews.Pod(2)))
	for seed := range 8 {
		pod := rapid.Custom(somePod).Example(seed)
		admitted, _, _ := admit(pod)
		f.Add(pod)
		f.Add(admitted)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// The API server sends only what it has decoded and encoded again.
		var pod corev1.Pod
		if json.Unmarshal(data, &pod) != nil {
			reviews.Send(handler, data)
		} else if _, patch, err := admit(reviews.JSON(pod)); err != nil && patch != nil {
			t.Errorf("the patch does not apply: %v\n%s", err, patch)
		}
	})
}

func BenchmarkPods(b *testing.B) {
	for _, size := range reviews.Sizes {
		b.Run(size.Name, func(b *testing.B) { reviews.Measure(b, handler, reviews.Pod(size.Variables), true) })
	}
	pod := reviews.Pod(40)
	pod.Annotations = map[string]string{"jobwire.io/profile": "p"}
	b.Run("profile", func(b *testing.B) { reviews.Measure(b, handler, pod, true) })
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	for _, feature := range features {
		pod.Annotations["jobwire.io/"+feature[0]] = feature[1]
	}
	b.Run("everything", func(b *testing.B) { reviews.Measure(b, handler, pod, true) })
}
