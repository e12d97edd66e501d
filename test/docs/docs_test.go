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

	"jobwire.io/jobwire/internal/cli/render"
	"jobwire.io/jobwire/internal/job"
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

func pages() []string { return files("*.md", "docs/*.md", "docs/*/*.md") }

func TestEveryManifestRenders(t *testing.T) {
	for _, example := range files("examples/*.yaml", "examples/*/*.yaml") {
		if text := read(t, example); strings.Contains(text, job.NameLabel) {
			rendered(t, example, text)
		}
	}
	for _, page := range pages() {
		for _, manifest := range found("(?s)```yaml\n(.*?)```", read(t, page)) {
			rendered(t, page, manifest)
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages() {
		for _, link := range found(`\]\(([^):]+)\)`, read(t, page)) {
			name, anchor, _ := strings.Cut(link, "#")
			name = filepath.Join(filepath.Dir(page), name)
			if link[0] == '#' {
				name = page
			}
			if _, err := os.Stat(name); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(found(`(?m)^#+-(.*)$`, strings.ReplaceAll(strings.ToLower(read(t, name)), " ", "-")), anchor) {
				t.Errorf("%s: no heading for %s", page, link)
			}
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
	build := exec.Command("go", "build", "-race=false", "-ldflags=-s -w", "-o", program, "../../cmd/jobwire-wrapper")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	expect.Error(t, build.Run(), "")
	if size := expect.Must(os.Stat(program)).Size(); size >= 8<<20 {
		t.Errorf("it has %d bytes", size)
	}
}
