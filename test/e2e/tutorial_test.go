//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// shell returns a function that runs scripts as a reader of the manual would, with the test's namespace as the default.
func (s *space) shell() func(script string) string {
	config := filepath.Join(s.TempDir(), "kubeconfig")
	s.Must(os.WriteFile(config, []byte(s.kubectl("config", "view", "--raw")), 0o600))
	env := append(slices.Clone(s.env), "KUBECONFIG="+config)
	s.must(command(env, "kubectl", "config", "set-context", "--current", "--namespace", s.ID))
	return func(script string) string {
		s.Helper()
		return s.must(command(env, "bash", "-ec", script))
	}
}

// The tutorial's first step is what test/e2e/run has done.
func TestTheTutorial(t *testing.T) {
	needsNode(t)
	s := parallel(t)
	page, err := os.ReadFile("docs/tutorial.md")
	s.Must(err)
	_, steps, _ := strings.Cut(string(page), "\n## 2.")
	blocks := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```(sh|console)\n(.*?)```").FindAllStringSubmatch(steps, -1) {
		blocks[block[1]] += block[2]
	}
	s.Cleanup(func() { s.Must(os.RemoveAll("bin/tutorial")) })
	out := s.shell()(blocks["sh"])
	s.Contains(out, strings.Split(blocks["console"], "\n")...)
	_, resumed, _ := strings.Cut(out, "--- attempt 1 ---")
	s.Equal(fmt.Sprint(strings.Contains(resumed, "starts at step 0")), "false")
}
