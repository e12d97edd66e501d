//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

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
	config := filepath.Join(t.TempDir(), "kubeconfig")
	s.Must(os.WriteFile(config, []byte(s.kubectl("config", "view", "--raw")), 0o600))
	s.Cleanup(func() { s.Must(os.RemoveAll("bin/tutorial")) })
	out := s.must(command([]string{"KUBECONFIG=" + config}, "bash", "-ec", "kubectl config set-context --current --namespace $0\n"+blocks["sh"], s.ID))
	s.Contains(out, strings.Split(blocks["console"], "\n")...)
	_, resumed, _ := strings.Cut(out, "--- attempt 1 ---")
	s.Equal(fmt.Sprint(strings.Contains(resumed, "starts at step 0")), "false")
}
