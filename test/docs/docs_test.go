// Package docs keeps the manual and the generated files in step with the code.
package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/cli/render"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/test/expect"
)

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func files(patterns ...string) (names []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob("../../" + pattern)
		names = append(names, matches...)
	}
	return names
}

func found(pattern, text string) (matches []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		matches = append(matches, match[1])
	}
	return matches
}

func rendered(t *testing.T, origin, manifest string) *render.Result {
	t.Helper()
	result, err := render.Render(render.Input{Paths: []string{"-"}, Stdin: strings.NewReader(manifest), Namespace: "default"})
	if err != nil || len(result.Warnings) > 0 {
		t.Errorf("%s: %v %v", origin, err, result.Warnings)
	}
	return result
}

func TestEveryManifestRendersAndEveryLinkLeadsSomewhere(t *testing.T) {
	for _, example := range files("examples/*.yaml", "examples/*/*.yaml") {
		rendered(t, example, read(t, example))
	}
	for _, page := range files("*.md", "docs/*.md") {
		for _, manifest := range found("(?s)```yaml\n(.*?)```", read(t, page)) {
			rendered(t, page, manifest)
		}
		for _, link := range found(`\]\(([^):#]+)[)#]`, read(t, page)) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link)); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestTheReferenceHasExactlyTheKeysThatTheCodeHas(t *testing.T) {
	documented := found("(?m)^\\| `(jobwire.io/[a-z-]+)`", read(t, "../../docs/reference.md"))
	known := append(job.Annotations(), job.NameLabel, job.RoleLabel, job.IDLabel)
	if diff := cmp.Diff(slices.Sorted(slices.Values(known)), slices.Sorted(slices.Values(documented))); diff != "" {
		t.Error(diff)
	}
}

func TestEveryVariableFileAndEventIsDocumented(t *testing.T) {
	result := rendered(t, "every framework", "---\n"+`{apiVersion: v1, kind: Pod, spec: {containers: [{name: main}]}, metadata: {name: p, labels: {jobwire.io/job: j},
  annotations: {jobwire.io/roles: "head=1,launcher=1,worker=1", jobwire.io/framework: "`+strings.Join(framework.Names(), ",")+`"}}}`)
	names := found(`Reason = "(\w+)"`, read(t, "../../internal/plan/note/note.go"))
	for _, variable := range result.Workloads[0].Pod.Spec.Containers[0].Env {
		names = append(names, variable.Name)
	}
	for _, object := range result.Objects {
		if configMap, ok := object.(*corev1.ConfigMap); ok {
			for key := range configMap.Data {
				names = append(names, key)
			}
		}
	}
	manual := read(t, "../../docs/reference.md") + read(t, "../../docs/frameworks.md") + read(t, "../../docs/troubleshooting.md")
	anyRole := strings.NewReplacer("WORKER", "<ROLE>", "HEAD", "<ROLE>", "LAUNCHER_N", "<ROLE>_N", "LAUNCHER_H", "<ROLE>_H", "worker", "<role>", "head", "<role>", "launcher", "<role>")
	for _, name := range names {
		if !strings.Contains(manual, anyRole.Replace(name)+"`") {
			t.Errorf("%s is not in the manual", name)
		}
	}
}

func TestTheKustomizeBaseIsTheChart(t *testing.T) {
	generate := exec.Command("../../config/generate", "../../config/chart")
	generate.Stderr = os.Stderr
	want, err := generate.Output()
	if diff := cmp.Diff(string(want), read(t, "../../config/kustomize/jobwire.yaml")); err != nil || diff != "" {
		t.Errorf("run make generate: %v\n%s", err, diff)
	}
}

func TestTheWrapperIsAsSmallAsTheReferenceSays(t *testing.T) {
	program := filepath.Join(t.TempDir(), "wrapper")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "../../cmd/jobwire-wrapper")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	expect.Error(t, build.Run(), "")
	if size := expect.Must(os.Stat(program)).Size(); size >= 8_000_000 {
		t.Errorf("it has %d bytes", size)
	}
}
