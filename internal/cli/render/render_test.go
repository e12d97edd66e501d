package render

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/mutate"
	"jobwire.io/jobwire/test/expect"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func rendered(path, stdin, format string) (out string, warnings []string, err error) {
	result, err := Render(Input{Paths: []string{path}, Stdin: strings.NewReader(stdin), Namespace: "default", Options: mutate.Options{ClusterDomain: "cluster.local"}})
	var text bytes.Buffer
	if err == nil {
		err = result.Write(&text, format)
	}
	return text.String(), result.Warnings, err
}

func TestGolden(t *testing.T) {
	inputs, _ := filepath.Glob("testdata/*.in.yaml")
	for _, input := range inputs {
		got, _, err := rendered(input, "", "yaml")
		golden := strings.Replace(input, ".in.", ".out.", 1)
		if *update && err == nil {
			err = os.WriteFile(golden, []byte(got), 0o644)
		}
		if want, _ := os.ReadFile(golden); err != nil || got != string(want) {
			t.Errorf("%s: %v\n%s", input, err, cmp.Diff(string(want), got))
		}
	}
}

const clean = `apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations:
        jobwire.io/secrets: |
          a
          b
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer}]
`

func TestEveryFormOfAFileRendersAlike(t *testing.T) {
	want, _, err := rendered("-", clean, "json")
	if err != nil || !strings.Contains(want, `"train-0.train-peers\ntrain-1.train-peers\n"`) || !strings.Contains(want, `"kind": "List"`) {
		t.Fatal(err, want)
	}
	asJSON, _ := yaml.YAMLToJSON([]byte(clean))
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, form := range map[string]string{
		"Windows":     "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":      utf16,
		"JSON":        "\ufeff" + string(asJSON),
		"a List":      `{"apiVersion": "v1", "kind": "List", "items": [` + string(asJSON) + `]}`,
		"helm":        "---\n# Source: chart/empty.yaml\n---\n# Source: chart/job.yaml\n" + clean + "---\n",
		"other kinds": "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\n---\n" + clean + "---\napiVersion: v1\nkind: Service\nmetadata: {name: s}\n",
		"kubectl get": clean + "status: {succeeded: 2, conditions: [{type: Complete, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}]}\n",
	} {
		folder := t.TempDir()
		if err := os.WriteFile(filepath.Join(folder, "job.yaml"), []byte(form), 0o644); err != nil {
			t.Fatal(err)
		}
		for _, path := range []string{"-", folder} {
			if got, _, err := rendered(path, form, "json"); err != nil || got != want {
				t.Errorf("%s from %s: %v\n%s", name, path, err, cmp.Diff(want, got))
			}
		}
	}
}

func TestMessagesNameTheFileTheObjectAndTheCause(t *testing.T) {
	for _, c := range [][3]string{
		{"job: auto", "job: ", "YAML reads this as null"},
		{"job: auto", "job: 2024", "YAML reads this as a number"},
		{"annotations:", "annotations:\n        jobwire.io/publish-not-ready: no", "YAML reads this as a boolean"},
		{"secrets", "secret", `did you mean "jobwire.io/secrets"?`},
		{"secrets: |\n          a\n          b", "profile: base", "no such profile in the input"},
		{"{name: train}", "{name: train, annotations: {jobwire.io/wait: peers}}", "move it to the metadata of the pod template"},
		{"completions", "completion", `unknown field "spec.completion"`},
	} {
		_, warnings, err := rendered("-", strings.Replace(clean, c[0], c[1], 1), "yaml")
		if said := fmt.Sprint(warnings, err); !strings.Contains(said, c[2]) || !strings.Contains(said, "standard input: Job train: ") {
			t.Errorf("%q: got %s", c[1], said)
		}
	}
}

func TestAKindThatKubernetesDoesNotHaveIsNamed(t *testing.T) {
	for typed, want := range map[string]string{"JOB": `batch/v1 has no kind "JOB"; write "Job"`, "Jobs": `batch/v1 has no kind "Jobs"`, "StatefulSet": "check the kind and the apiVersion"} {
		_, _, err := rendered("-", strings.Replace(clean, "kind: Job", "kind: "+typed, 1), "yaml")
		expect.ErrorWith(t, err, want)
	}
}

func TestAWorkloadThatWasMeantForJobwireAndHasNoLabelIsNamed(t *testing.T) {
	const label = "labels: {jobwire.io/job: auto}"
	for typed, want := range map[string]string{
		"labels: {app: a}":                `they have jobwire.io/secrets and no label jobwire.io/job; add "jobwire.io/job: auto"`,
		"labels: {jobwire.io/jobs: auto}": "they have the label jobwire.io/jobs; write jobwire.io/job",
		"labels: {jobwire/job: auto}":     "they have the label jobwire/job; write jobwire.io/job",
		"labels: {JobWire.io/Job: auto}":  "they have the label JobWire.io/Job; write jobwire.io/job",
		"labels: {jobwrie.io/job: auto}":  "they have the label jobwrie.io/job; write jobwire.io/job",
	} {
		_, warnings, err := rendered("-", strings.Replace(clean, label, typed, 1), "yaml")
		if err != nil || !strings.Contains(strings.Join(warnings, "\n"), "Job train: jobwire ignores its pods, since "+want) {
			t.Errorf("%s: %v %q", typed, err, warnings)
		}
	}
}

func TestTheTemplatesOfOtherOperatorsAreRendered(t *testing.T) {
	const template = `template: {metadata: {labels: {jobwire.io/job: auto}, annotations: {jobwire.io/output: "%s"}}, spec: {containers: [{name: main, image: i}]}}`
	for text, want := range map[string]string{
		`kind: PyTorchJob, spec: {pytorchReplicaSpecs: {Master: {restartPolicy: OnFailure, TEMPLATE}, Worker: {replicas: 3, TEMPLATE}}}`: "j-master-0 j-worker-0",
		`kind: MPIJob, spec: {mpiReplicaSpecs: {Launcher: {TEMPLATE}}}`:                                                                  "j-launcher-0",
		`kind: RayJob, spec: {rayClusterSpec: {headGroupSpec: {TEMPLATE}, workerGroupSpecs: [{groupName: gpu, TEMPLATE}]}}`:              "j-head-0 j-gpu-0",
	} {
		text = "apiVersion: example.com/v1\nmetadata: {name: j}\n" + strings.Replace(text, ", ", "\n", 1)
		result, err := Render(Input{Paths: []string{"-"}, Stdin: strings.NewReader(strings.ReplaceAll(text, "TEMPLATE", fmt.Sprintf(template, "s3://b")))})
		var names []string
		for _, admitted := range result.Workloads {
			names = append(names, admitted.Pod.Name)
		}
		if got := strings.Join(names, " "); err != nil || got != want || len(result.Warnings) != 1 {
			t.Errorf("%s: got %q, %q and %v", text, got, result.Warnings, err)
		}
		if _, _, err := rendered("-", strings.ReplaceAll(text, "TEMPLATE", fmt.Sprintf(template, "nowhere")), "yaml"); !strings.Contains(fmt.Sprint(err), `jobwire.io/output: "nowhere"`) {
			t.Errorf("%s: got %v", text, err)
		}
	}
	_, warnings, _ := rendered("-", "apiVersion: example.com/v1\nkind: TrainJob\nmetadata: {name: j, labels: {jobwire.io/job: auto}}", "yaml")
	if !strings.Contains(fmt.Sprint(warnings), "no pod template of this TrainJob has jobwire's keys") {
		t.Error(warnings)
	}
}
